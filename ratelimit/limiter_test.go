package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/gcpsettle/gcpsettle/ratelimit"
)

type unnameable struct{ t *testing.T }

func (u *unnameable) String() string {
	u.t.Error("the method's name was asked for")
	return ""
}

func TestAnUnrefusedRequestAllocatesNothing(t *testing.T) {
	l, r := ratelimit.New(), ratelimit.Request{Key: reads, Method: &unnameable{t}}
	allocs := testing.AllocsPerRun(1000, func() {
		ticket, ok := l.Try(r)
		if !ok {
			t.Fatal("Try failed")
		}
		ticket.Accepted()
	})
	if allocs != 0 {
		t.Errorf("%v allocations a request", allocs)
	}
}

func TestABadOptionLetsNothingGo(t *testing.T) {
	for name, opt := range map[string]ratelimit.Option{
		"nil":           nil,
		"zero rate":     ratelimit.WithRate(reads, 0, 1),
		"negative rate": ratelimit.WithRate(reads, -1, 1),
		"NaN":           ratelimit.WithRate(reads, rate.Limit(math.NaN()), 1),
		"zero burst":    ratelimit.WithRate(reads, 1, 0),
		"unknown class": ratelimit.WithRate(ratelimit.Key{Class: 9}, 1, 1),
	} {
		l := ratelimit.New(opt)
		_, ok := l.Try(ratelimit.Request{Key: reads})
		_, err := l.Acquire(t.Context(), ratelimit.Request{Key: reads})
		if l.Err() == nil || ok || !errors.Is(err, l.Err()) {
			t.Errorf("%s: Err is %v, Try %v and Acquire %v", name, l.Err(), ok, err)
		}
	}
}

func TestTheMostSpecificRateWins(t *testing.T) {
	opts := []ratelimit.Option{
		ratelimit.WithRate(ratelimit.Key{Service: "compute", Class: ratelimit.Write}, 1, 1),
		ratelimit.WithRate(ratelimit.Key{Project: "free"}, rate.Inf, 0),
		ratelimit.WithRate(ratelimit.Key{Service: "compute"}, 5, 1),
		ratelimit.WithRate(ratelimit.Key{}, 20, 1),
		ratelimit.WithRate(ratelimit.Key{}, 10, 1),
	}
	for key, want := range map[ratelimit.Key]time.Duration{
		{Service: "compute", Project: "p", Class: ratelimit.Write}:    second,
		{Service: "compute", Project: "free", Class: ratelimit.Write}: second,
		{Service: "compute", Project: "p", Class: ratelimit.Read}:     200 * ms,
		{Service: "compute", Project: "free", Class: ratelimit.Read}:  0,
		{Service: "iam", Project: "p", Class: ratelimit.Read}:         100 * ms,
		{Service: "iam", Class: ratelimit.Read}:                       100 * ms,
	} {
		bubble(t, key.String(), func(t *testing.T) {
			l, other := ratelimit.New(opts...), key
			other.Region = "elsewhere"
			waitFor(t, l, ratelimit.Request{Key: other})
			first, next := waitFor(t, l, ratelimit.Request{Key: key}), waitFor(t, l, ratelimit.Request{Key: key})
			if first != 0 || next != want {
				t.Errorf("two calls waited %v and %v, want 0s and %v", first, next, want)
			}
		})
	}
}

func TestAFixedRateServesInOrderAndItsQueueFailsNoOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ratelimit.New(ratelimit.WithRate(reads, 1, 3))
		var wg sync.WaitGroup
		for i := range 100 {
			wg.Go(func() {
				want := time.Duration(max(0, i-2)) * second
				if d := waitFor(t, l, ratelimit.Request{Key: reads, Patience: 5 * second}); d != want {
					t.Errorf("call %d waited %v, want %v", i, d, want)
				}
			})
			synctest.Wait()
		}
		if _, ok := l.Try(ratelimit.Request{Key: reads}); ok {
			t.Error("Try jumped the queue")
		}
		_, err := l.Acquire(t.Context(), ratelimit.Request{Key: reads, Priority: ratelimit.LowPriority, Deadline: time.Now().Add(90 * second)})
		var wait *ratelimit.WaitError
		if !errors.As(err, &wait) || wait.Waited != 0 || time.Until(wait.OpensAt) != 98*second {
			t.Errorf("a call whose turn is past its deadline got %#v", err)
		}
		wg.Wait()
	})
}

func TestACancelledCallGivesItsTokenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, r := ratelimit.New(ratelimit.WithRate(reads, 1, 1)), ratelimit.Request{Key: reads}
		waitFor(t, l, r)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(300*ms, cancel)
		if _, err := l.Acquire(ctx, r); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want context.Canceled", err)
		}
		time.Sleep(700 * ms)
		if _, ok := l.Try(r); !ok {
			t.Error("the token is gone")
		}
	})
}

func TestAFixedRateHoldsWhenABucketReopens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var times []time.Duration
		q := &quota{says: stated, instead: func(now time.Duration) bool {
			times = append(times, now)
			return now > minute
		}}
		job(t, q, 200, 64, ratelimit.New(ratelimit.WithRate(reads, 10, 5)))
		for i := 15; i < len(times); i++ {
			if d := times[i] - times[i-15]; d <= second {
				t.Fatalf("16 requests went within %v, at %v", d, times[i])
			}
		}
	})
}

func TestWhatWasLearnedIsForgottenAndIdleBucketsAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, r := ratelimit.New(), ratelimit.Request{Key: reads}
		refuse(t, l, r, stated)
		var hanging ratelimit.Ticket
		for i := range 1000 {
			hanging, _ = l.Try(ratelimit.Request{Key: ratelimit.Key{Service: "iam", Project: fmt.Sprint(i)}})
		}
		if n := len(l.Buckets()); n != 1001 {
			t.Fatalf("%d buckets, want 1001", n)
		}
		for range 12 * 60 {
			waitFor(t, l, r)
			time.Sleep(second)
		}
		if _, ok := l.Try(r); !ok {
			t.Error("a bucket that has long been unrefused is off the fast path")
		}
		if got := l.Buckets(); !slices.Equal(got, []ratelimit.State{{Key: reads}}) {
			t.Errorf("%d buckets are left, want only the busy one", len(got))
		}
		if !hanging.Refused(bare) || !stateOf(t, l, ratelimit.Key{Service: "iam", Project: "999"}, "").Closed {
			t.Error("a refusal for a dropped bucket was lost")
		}
	})
}

func TestConcurrentCallsShareOneBucketForEachKey(t *testing.T) {
	l := ratelimit.New(ratelimit.WithRate(ratelimit.Key{}, rate.Every(time.Hour), 1))
	var wg sync.WaitGroup
	passed := make([]int, 8)
	for w := range passed {
		wg.Go(func() {
			for i := range 500 {
				if _, ok := l.Try(ratelimit.Request{Key: ratelimit.Key{Project: fmt.Sprint(i)}}); ok {
					passed[w]++
				}
			}
		})
	}
	wg.Wait()
	total := 0
	for _, n := range passed {
		total += n
	}
	if total != 500 {
		t.Errorf("%d calls passed 500 buckets of one token each", total)
	}
}
