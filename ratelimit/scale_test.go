package ratelimit_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/ratelimit"
)

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestCallsToOneBucketFreeTheIdleOnes(t *testing.T) {
	for name, send := range map[string]func(*testing.T, *ratelimit.Limiter){
		"Try":     func(_ *testing.T, l *ratelimit.Limiter) { l.Try(ratelimit.Request{Key: reads}) },
		"Acquire": func(t *testing.T, l *ratelimit.Limiter) { waitFor(t, l, ratelimit.Request{Key: reads}) },
	} {
		bubble(t, name, func(t *testing.T) {
			l, empty := ratelimit.New(), heapInUse()
			send(t, l)
			for i := range 20000 {
				l.Try(ratelimit.Request{Key: ratelimit.Key{Project: fmt.Sprint(i)}})
			}
			full := heapInUse() - empty
			for sinceEpoch() < 13*minute {
				send(t, l)
				time.Sleep(second)
			}
			if left := heapInUse() - empty; left > full/10 {
				t.Errorf("%d of %d bytes are still held", left, full)
			}
			runtime.KeepAlive(l)
		})
	}
}

func TestABucketHoldsABoundedNumberOfMethods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, held := ratelimit.New(), 0
		refused := func(i int) bool {
			name := fmt.Sprint(i)
			return acquire(t, l, ratelimit.Request{Key: reads, Method: method(name)}).Refused(ratelimit.Refusal{Quota: name})
		}
		for i := range 2000 {
			if refused(i) {
				held++
			}
		}
		if states := len(l.Buckets()); held != 128 || states != 1+held {
			t.Errorf("%d refusals were held, in %d states", held, states)
		}
		if !refused(0) {
			t.Error("a method that has a gate was not held")
		}
		time.Sleep(11 * minute)
		if !refused(2000) {
			t.Error("old methods did not make room")
		}
	})
}

func TestCallsLeaveALongQueueByTheirDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ratelimit.New(ratelimit.WithRate(reads, 1, 1))
		refuse(t, l, ratelimit.Request{Key: reads}, hold(stated, 100*second))
		var wg sync.WaitGroup
		for i := range 60 {
			r := ratelimit.Request{Key: reads, Deadline: epoch.Add(time.Duration(101+i*37%60)*second + 500*ms)}
			wg.Go(func() {
				ticket, err := l.Acquire(t.Context(), r)
				ticket.Accepted()
				if late := time.Until(r.Deadline); late <= 0 || err != nil && late > second {
					t.Errorf("call %d got %v with %v left", i, err, late)
				}
			})
			synctest.Wait()
		}
		wg.Wait()
	})
}

// The time for each call should not depend on the length of the queue.
func BenchmarkAHopelessCallBehindAQueue(b *testing.B) {
	for _, queued := range []int{300, 30000} {
		b.Run(fmt.Sprint(queued), func(b *testing.B) {
			l := ratelimit.New()
			ticket, _ := l.Try(ratelimit.Request{Key: reads})
			ticket.Refused(hold(stated, 2*minute))
			ctx, cancel := context.WithCancel(b.Context())
			var waiting, done sync.WaitGroup
			waiting.Add(queued)
			for range queued {
				done.Go(func() {
					_, _ = l.Acquire(ctx, ratelimit.Request{Key: reads, OnQueue: func(ratelimit.State) { waiting.Done() }})
				})
			}
			waiting.Wait()
			for b.Loop() {
				if _, err := l.Acquire(ctx, ratelimit.Request{Key: reads, Deadline: time.Now().Add(second)}); err == nil {
					b.Fatal("the call was let go")
				}
			}
			cancel()
			done.Wait()
		})
	}
}
