package ratelimit_test

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/ratelimit"
)

func TestTheOrderOfAQueue(t *testing.T) {
	// A call's first letter is its method. A capital is a poll, and a last sign gives
	// it high (+) or low (-) priority, or a deadline that is near (!) or far (~).
	for name, c := range map[string]struct{ arrive, leave string }{
		"one method is first come, first served": {"a1 a2 a3", "a1 a2 a3"},
		"methods take turns":                     {"a1 a2 a3 b1 b2 c1", "a1 b1 c1 a2 b2 a3"},
		"all polls are one method":               {"P1 Q1 P2 a1 a2", "P1 a1 Q1 a2 P2"},
		"a near deadline goes first":             {"a1 b1 a2~ a3!", "a3! b1 a1 a2~"},
		"priority comes before all":              {"a1- a2 a3! b1+", "b1+ a3! a2 a1-"},
	} {
		bubble(t, name, func(t *testing.T) {
			l := ratelimit.New(ratelimit.WithRate(reads, 1, 1))
			waitFor(t, l, ratelimit.Request{Key: reads})
			var wg sync.WaitGroup
			left := make(chan string, 10)
			for call := range strings.FieldsSeq(c.arrive) {
				r := ratelimit.Request{Key: reads, Method: method(call[:1]), Poll: call[0] < 'a'}
				switch call[len(call)-1] {
				case '+':
					r.Priority = ratelimit.HighPriority
				case '-':
					r.Priority = ratelimit.LowPriority
				case '!':
					r.Deadline = time.Now().Add(59 * second)
				case '~':
					r.Deadline = time.Now().Add(time.Hour)
				}
				wg.Go(func() {
					waitFor(t, l, r)
					left <- call
				})
				synctest.Wait()
			}
			wg.Wait()
			close(left)
			var got []string
			for call := range left {
				got = append(got, call)
			}
			if strings.Join(got, " ") != c.leave {
				t.Errorf("they left as %v, want %s", got, c.leave)
			}
		})
	}
}

func TestACallMovesUpAsItsDeadlineNears(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ratelimit.New(ratelimit.WithRate(reads, 1, 1))
		var wg sync.WaitGroup
		for range 200 {
			wg.Go(func() { waitFor(t, l, ratelimit.Request{Key: reads}) })
		}
		synctest.Wait()
		if d := waitFor(t, l, ratelimit.Request{Key: reads, Deadline: time.Now().Add(90 * second)}); d < 30*second || d > 32*second {
			t.Errorf("it waited %v, want until a minute before its deadline", d)
		}
		wg.Wait()
	})
}

func TestAReserveForUrgentCallsCostsNoQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, l := &quota{limit: 600, says: bare}, ratelimit.New()
		var wg sync.WaitGroup
		wg.Go(func() { job(t, q, 3600, 32, l) })
		time.Sleep(minute + 30*second)
		for i := range 24 {
			began := time.Now()
			_, err := call(t.Context(), l, q, ratelimit.Request{Key: reads, Deadline: began.Add(45 * second)})
			if took := time.Since(began); err != nil || i > 0 && took > 3*second {
				t.Errorf("urgent call %d got %v after %v", i, err, took)
			}
			time.Sleep(7 * second)
		}
		wg.Wait()
		for window := range 6 {
			if q.accepted[window] != q.limit {
				t.Errorf("window %d took %d of %d", window, q.accepted[window], q.limit)
			}
		}
	})
}
