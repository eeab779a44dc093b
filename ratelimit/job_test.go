package ratelimit_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/testsize"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

func TestAJobFinishesAsEarlyAsItsQuotaAllows(t *testing.T) {
	const calls = 14500
	quotas := map[string]func() *quota{
		"stated limit": func() *quota { return &quota{limit: 1500, says: stated} },
		"bare refusal": func() *quota { return &quota{limit: 1500, says: bare} },
		"neighbour": func() *quota {
			return &quota{limit: 1500, says: stated, neighbour: func(int) int { return 600 }}
		},
		"restless neighbour": func() *quota {
			return &quota{limit: 1500, says: stated, jitter: 20 * ms, neighbour: func(w int) int { return 500 + w*w*73%200 }}
		},
		"unaligned 100 s":  func() *quota { return &quota{limit: 2000, window: 100 * second, phase: 37 * second, says: bare} },
		"unaligned minute": func() *quota { return &quota{limit: 1500, phase: 23 * second, says: stated} },
		"unaligned 45 s":   func() *quota { return &quota{limit: 1500, window: 45 * second, phase: 7 * second, says: bare} },
		"clock 20 s slow":  func() *quota { return &quota{limit: 1500, says: bare, skew: 20300 * ms} },
		"clock 20 s fast":  func() *quota { return &quota{limit: 1500, says: bare, skew: -20300 * ms} },
		"jitter":           func() *quota { return &quota{limit: 1500, says: bare, jitter: 100 * ms} },
		"2 s answers":      func() *quota { return &quota{limit: 1500, says: bare, latency: 2 * second} },
		"hints":            func() *quota { return &quota{limit: 1500, says: bare, hints: true} },
	}
	runs := []struct {
		start   time.Duration
		workers int
	}{{15 * second, 64}, {58100 * ms, 64}, {41300 * ms, 16}}
	for name, newQuota := range testsize.Rows(quotas, "stated limit", "restless neighbour", "unaligned 100 s", "clock 20 s fast") {
		for _, run := range testsize.Pick(runs[:1], runs) {
			bubble(t, fmt.Sprintf("%s/%d workers at %v", name, run.workers, run.start), func(t *testing.T) {
				time.Sleep(run.start)
				q := newQuota()
				took, best := job(t, q, calls, run.workers, ratelimit.New()), q.best(run.start, calls, run.workers)
				if took > best*102/100 {
					t.Errorf("took %v, and the best is %v", took, best)
				}
				if q.refusals*50 > q.requests {
					t.Errorf("%d of %d requests were refused, want at most 2%%", q.refusals, q.requests)
				}
			})
		}
	}
}

func TestAQuotaThatIsNotAFixedWindowIsStillUsed(t *testing.T) {
	const calls, limit = 9000, 1500
	bubble(t, "token bucket", func(t *testing.T) {
		tokens, last := float64(limit), time.Duration(0)
		q := &quota{says: stated, jitter: 20 * ms, instead: func(now time.Duration) bool {
			tokens, last = min(limit, tokens+(now-last).Minutes()*limit), now
			if tokens < 1 {
				return false
			}
			tokens--
			return true
		}}
		if took, best := job(t, q, calls, 64, ratelimit.New()), 5*minute; took > best*105/100 || q.refusals*10 > q.requests {
			t.Errorf("took %v (best %v) with %d of %d refused", took, best, q.refusals, q.requests)
		}
	})
	bubble(t, "sliding window", func(t *testing.T) {
		var log []time.Duration
		q := &quota{says: stated, instead: func(now time.Duration) bool {
			if len(log) >= limit && now-log[len(log)-limit] < minute {
				return false
			}
			log = append(log, now)
			return true
		}}
		time.Sleep(15 * second)
		if took, best := job(t, q, calls, 64, ratelimit.New()), 5*minute; took > best*105/100 || q.refusals*10 > q.requests {
			t.Errorf("took %v (best %v) with %d of %d refused", took, best, q.refusals, q.requests)
		}
	})
}

func TestAShortWindowIsNotMistakenForAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The first refill comes on the minute, just as a minute's would.
		const start = 30 * second
		time.Sleep(start)
		q := &quota{limit: 500, window: 30 * second, says: bare}
		if took, best := job(t, q, 9800, 64, ratelimit.New()), q.best(start, 9800, 64); took > best+q.window+2*second {
			t.Errorf("took %v, and the best is %v; windows took %v", took, best, q.accepted)
		}
	})
}

func TestAChangedLimitIsFollowed(t *testing.T) {
	for _, limit := range []int{3000, 750} {
		for name, says := range map[string]ratelimit.Refusal{"stated": stated, "bare": bare} {
			bubble(t, fmt.Sprintf("%d %s", limit, name), func(t *testing.T) {
				q, l := &quota{limit: 1500, says: says}, ratelimit.New()
				var wg sync.WaitGroup
				wg.Go(func() { job(t, q, 4500+4*limit, 64, l) })
				time.Sleep(3*minute - 5*second)
				q.mu.Lock()
				q.accepted[2], q.limit = 3000, limit // so that it takes effect with window 3
				if q.says.Limit > 0 {
					q.says.Limit = limit
				}
				q.mu.Unlock()
				time.Sleep(minute)
				if s := stateOf(t, l, reads, ""); s.Size != limit {
					t.Errorf("a window later the size is %d, want %d", s.Size, limit)
				}
				before := q.refused()
				wg.Wait()
				if got := []int{q.accepted[3], q.accepted[4], q.accepted[5]}; !slices.Equal(got, []int{limit, limit, limit}) {
					t.Errorf("the next windows took %v, want %d each", got, limit)
				}
				if n := q.refusals - before; n > 20 {
					t.Errorf("the next three windows drew %d refusals", n)
				}
			})
		}
	}
}

func TestANeighbourThatLeavesIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &quota{limit: 1500, says: stated, neighbour: func(w int) int { return 1200 * max(0, min(1, 3-w)) }}
		job(t, q, 900+3000, 64, ratelimit.New())
		if q.accepted[2] != 300 || q.accepted[3] != 1500 {
			t.Errorf("windows took %v, want 300 and then all 1500", q.accepted)
		}
	})
}

func TestABusyNeighbourCostsLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// It asks for 10 a second all through each window, so it gets what we leave.
		ours := map[time.Duration]int{}
		q := &quota{says: stated, instead: func(now time.Duration) bool {
			if ours[now/minute]+int(now%minute/(100*ms)) >= 1500 {
				return false
			}
			ours[now/minute]++
			return true
		}}
		time.Sleep(15 * second)
		if took := job(t, q, 14500, 64, ratelimit.New()); took > 9*minute || q.refusals*50 > q.requests {
			t.Errorf("took %v with %d of %d refused", took, q.refusals, q.requests)
		}
	})
}

func TestALongQueueIsServedInOrderAndFailsNoOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := testsize.Pick(6000, 30000)
		time.Sleep(15 * second)
		q, l := &quota{limit: 1500, says: bare}, ratelimit.New()
		windows := make([]int, calls)
		var wg sync.WaitGroup
		for i := range calls {
			wg.Go(func() {
				var err error
				if windows[i], err = call(t.Context(), l, q, ratelimit.Request{Key: reads}); err != nil {
					t.Errorf("call %d: %v", i, err)
				}
			})
			time.Sleep(time.Microsecond)
		}
		wg.Wait()
		for i, w := range windows {
			if w != i/1500 {
				t.Fatalf("call %d went in window %d, want %d", i, w, i/1500)
			}
		}
		// Every call of the first burst is in flight before the first refusal.
		if later := q.refusals - (calls - 1500); later > 100 {
			t.Errorf("%d refusals followed the first burst", later)
		}
	})
}

func TestATinyQuotaStarvesNoCall(t *testing.T) {
	for _, limit := range []int{1, 2, 5} {
		for _, hints := range []bool{false, true} {
			bubble(t, fmt.Sprintf("%d a minute, hints %v", limit, hints), func(t *testing.T) {
				time.Sleep(15 * second)
				q, l := &quota{limit: limit, hints: hints, says: ratelimit.Refusal{Quota: "accounts"}}, ratelimit.New()
				var wg sync.WaitGroup
				for i := range 12 * limit {
					wg.Go(func() {
						w, err := call(t.Context(), l, q, ratelimit.Request{Key: reads, Method: method("create")})
						if err != nil || w != i/limit {
							t.Errorf("call %d went in window %d (%v), want %d", i, w, err, i/limit)
						}
					})
					time.Sleep(200 * ms)
				}
				wg.Wait()
			})
		}
		bubble(t, fmt.Sprintf("%d a minute, one serial caller", limit), func(t *testing.T) {
			time.Sleep(15 * second)
			q := &quota{limit: limit, says: bare}
			if took, best := job(t, q, 12*limit, 1, ratelimit.New()), q.best(15*second, 12*limit, 1); took > best+2*second {
				t.Errorf("took %v, and the best is %v", took, best)
			}
			if q.refusals > 20+3*11 {
				t.Errorf("%d refusals in 11 closures", q.refusals)
			}
		})
	}
}

func TestABacklogFindsTokensBetweenTheRefillsOfASupposedWindow(t *testing.T) {
	for name, says := range map[string]ratelimit.Refusal{"stated": stated, "bare": bare} {
		bubble(t, name, func(t *testing.T) {
			// A token comes every 10 s, and others take it after 5. At first they leave only
			// the one on the minute, so the quota looks like a window of one request.
			const calls, gap = 60, 10 * second
			var taken time.Duration
			q := &quota{says: says, instead: func(now time.Duration) bool {
				token := now.Truncate(gap)
				if token == taken || now-token > gap/2 || now < 3*minute && token%minute != 0 {
					return false
				}
				taken = token
				return true
			}}
			time.Sleep(15 * second)
			if took, best := job(t, q, calls, calls, ratelimit.New()), 3*minute+(calls-3)*gap; took > best*3/2 {
				t.Errorf("took %v, and the best is %v", took, best)
			}
		})
	}
}

func TestLongPollsUseTheWholeQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, l := &quota{limit: 1500, says: bare}, ratelimit.New()
		var wg sync.WaitGroup
		for range 6000 {
			wg.Go(func() {
				if _, err := call(t.Context(), l, q, ratelimit.Request{Key: reads, LongPoll: true}); err != nil {
					t.Error(err)
				}
			})
			time.Sleep(2 * ms)
		}
		wg.Wait()
		if took := sinceEpoch(); took > 3*minute+110*second || q.refusals > 120 {
			t.Errorf("took %v with %d refusals; windows took %v", took, q.refusals, q.accepted)
		}
	})
}
