package durations_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/durations"
)

func TestAMemoryIsBoundedAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m durations.Memory
		for i := range 100 {
			m.Add("first", time.Duration(i)*time.Second)
		}
		if got, want := m.Usual("first"), (durations.Usual{Short: 71 * time.Second, Median: 84 * time.Second, Long: 96 * time.Second}); got != want {
			t.Errorf("the last 32 give %+v, want %+v", got, want)
		}
		for i := range 600 {
			time.Sleep(time.Second)
			m.Add(fmt.Sprint(i), time.Second)
		}
		if m.Usual("first").Median != 0 || m.Usual("599").Median != time.Second {
			t.Error("the oldest method did not make room for the newest")
		}
		if time.Sleep(25 * time.Hour); m.Usual("599").Median != 0 {
			t.Error("a method is remembered after a day")
		}
	})
}

// An operation may be nothing like those before it.
func TestNoHistoryMakesAGapAbsurd(t *testing.T) {
	for _, usual := range []durations.Usual{
		{}, {Short: 1, Median: 1, Long: 1}, {Short: time.Hour, Median: time.Hour, Long: time.Hour}, {Short: time.Second, Median: time.Minute, Long: time.Hour},
	} {
		polls := 0
		for age := time.Duration(0); age < 2*time.Hour; polls++ {
			gap, plain := usual.Gap(age), durations.Usual{}.Gap(age)
			if gap < time.Second/2 || gap > 3*plain || gap > time.Minute {
				t.Fatalf("with %+v the gap at %v is %v", usual, age, gap)
			}
			age += gap
		}
		if polls > 500 {
			t.Errorf("with %+v two hours take %d polls", usual, polls)
		}
	}
}
