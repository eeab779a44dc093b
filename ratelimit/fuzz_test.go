package ratelimit_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/ratelimit"
)

// Whatever a store holds, calls get through a quota that has room, without a
// flood of exchanges, and a refusal is still noticed.
func FuzzStoredRecord(f *testing.F) {
	f.Add(closedRecordV1, "", 880)
	f.Add(closedRecordV1, "create", math.MaxInt)
	f.Add(openRecordV1, "create", 1)
	f.Add(openRecordV1, "", math.MinInt)
	f.Add(`{"v":1,"period":100000,"closed":true,"size":9223372036854775807}`, "", 0)
	f.Fuzz(func(t *testing.T, state, gate string, count int) {
		synctest.Test(t, func(t *testing.T) {
			store := &memStore{}
			plant(store, gate, state, count)
			l, r := store.limiters(1)[0], ratelimit.Request{Key: reads, Method: method("create")}
			defer time.Sleep(second)

			// A record may hold a call for a window, which may be a day.
			r.Deadline = time.Now().Add(10 * minute)
			ticket, err := l.Acquire(t.Context(), r)
			if err != nil {
				for _, s := range l.Buckets() {
					if s.Window > 5*minute && s.Window <= 24*time.Hour {
						return
					}
				}
				t.Fatalf("got %v with %+v", err, l.Buckets())
			}
			ticket.Accepted()

			r.Deadline = time.Time{}
			time.Sleep(2 * second)
			refuse(t, l, r, hold(bare, 10*second))
			if d := waitFor(t, l, r); d < 9*second {
				t.Errorf("a refusal then held the next call for %v, want 10s", d)
			}
			store.locked(func() {
				if most := 100 + int(sinceEpoch()/(5*ms)); store.exchanges > most {
					t.Errorf("%d exchanges in %v", store.exchanges, sinceEpoch())
				}
			})
		})
	})
}
