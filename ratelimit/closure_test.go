package ratelimit_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/ratelimit"
)

// refuse sends one request and has it refused.
func refuse(t *testing.T, l *ratelimit.Limiter, r ratelimit.Request, why ratelimit.Refusal) ratelimit.Ticket {
	t.Helper()
	ticket := acquire(t, l, r)
	if !ticket.Refused(why) {
		t.Errorf("the refusal of %v was not held", r.Key)
	}
	return ticket
}

// hold returns a refusal that keeps even probes back for d.
func hold(r ratelimit.Refusal, d time.Duration) ratelimit.Refusal {
	r.RetryAfter = d
	return r
}

func TestAClosureHoldsOnlyItsBucket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ratelimit.New()
		refuse(t, l, ratelimit.Request{Key: reads, Method: method("GET disks")}, hold(bare, 30*second))
		for _, change := range []func(*ratelimit.Key){
			func(k *ratelimit.Key) { k.Class = ratelimit.Write },
			func(k *ratelimit.Key) { k.Region = "europe-west1" },
			func(k *ratelimit.Key) { k.Region = "global" },
			func(k *ratelimit.Key) { k.Project = "q" },
			func(k *ratelimit.Key) { k.Service = "storage" },
		} {
			key := reads
			change(&key)
			if _, ok := l.Try(ratelimit.Request{Key: key}); !ok {
				t.Errorf("%v is held", key)
			}
		}
		if d := waitFor(t, l, ratelimit.Request{Key: reads, Method: method("GET instances")}); d < 30*second {
			t.Errorf("another method of the bucket waited only %v", d)
		}
	})
}

func TestOneProbeGoesAtATime(t *testing.T) {
	outcomes := map[string]struct {
		report func(ratelimit.Ticket)
		want   int // calls let go at once by the outcome
	}{
		"accepted": {ratelimit.Ticket.Accepted, 4},
		"released": {ratelimit.Ticket.Release, 1},
		"refused":  {func(t ratelimit.Ticket) { t.Refused(stated) }, 0},
	}
	for name, outcome := range outcomes {
		bubble(t, name, func(t *testing.T) {
			l := ratelimit.New()
			refuse(t, l, ratelimit.Request{Key: reads}, stated)
			tickets := make(chan ratelimit.Ticket, 10)
			for range cap(tickets) {
				go func() {
					if ticket, err := l.Acquire(t.Context(), ratelimit.Request{Key: reads}); err == nil {
						tickets <- ticket
					}
				}()
			}
			probe := <-tickets
			time.Sleep(latency)
			if len(tickets) != 0 {
				t.Fatalf("%d calls went beside the probe", len(tickets))
			}
			outcome.report(probe)
			time.Sleep(10 * time.Microsecond) // they leave a microsecond apart
			if len(tickets) != outcome.want {
				t.Errorf("%d calls went after it, want %d", len(tickets), outcome.want)
			}
		})
	}
}

func TestASilentProbeDoesNotStallTheQueue(t *testing.T) {
	for name, c := range map[string]struct {
		longPoll bool
		within   time.Duration
	}{"long poll": {true, 100 * ms}, "upload": {false, second}} {
		bubble(t, name, func(t *testing.T) {
			l := ratelimit.New()
			refuse(t, l, ratelimit.Request{Key: reads}, stated)
			hanging := acquire(t, l, ratelimit.Request{Key: reads, LongPoll: c.longPoll})
			if d := waitFor(t, l, ratelimit.Request{Key: reads}); d == 0 || d > c.within {
				t.Errorf("the next call waited %v, want a wait of at most %v", d, c.within)
			}
			if stateOf(t, l, reads, "").Closed {
				t.Error("the bucket is still closed")
			}
			hanging.Accepted()
		})
	}
}

func TestARefusalFromTheLastWindowDoesNotCloseThisOne(t *testing.T) {
	bubble(t, "after the bucket has reopened", func(t *testing.T) {
		l := ratelimit.New()
		r := ratelimit.Request{Key: reads}
		late, _ := l.Try(r)
		lateToo := acquire(t, l, r)
		refuse(t, l, r, stated)
		waitFor(t, l, r)
		if !late.Refused(stated) || !lateToo.Refused(stated) || stateOf(t, l, reads, "").Closed {
			t.Errorf("the bucket is %+v", l.Buckets())
		}
	})
	bubble(t, "dated in the new minute", func(t *testing.T) {
		l := ratelimit.New()
		time.Sleep(minute - 40*ms)
		late, _ := l.Try(ratelimit.Request{Key: reads})
		time.Sleep(latency)
		why := stated
		why.Date = epoch.Add(minute)
		late.Refused(why)
		if d := waitFor(t, l, ratelimit.Request{Key: reads, Previous: late}); d > second {
			t.Errorf("the resend waited %v", d)
		}
	})
}

func TestTheRefillIsExpectedByTheServersClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ratelimit.New()
		why := stated
		why.Date = epoch.Add(35 * second)
		var queued []ratelimit.State
		r := ratelimit.Request{Key: reads, OnQueue: func(s ratelimit.State) {
			l.Buckets() // would deadlock under a lock
			queued = append(queued, s)
		}}
		refuse(t, l, r, why)
		waitFor(t, l, r)
		if len(queued) != 1 || !queued[0].OpensAt.Equal(epoch.Add(25*second)) {
			t.Fatalf("OnQueue got %+v, want one state that opens at 25 s", queued)
		}
		want := ratelimit.State{
			Key: reads, Quota: why.Quota, Closed: true, OpensAt: queued[0].OpensAt, Size: 1500, Window: minute, Queued: 1,
		}
		if queued[0] != want {
			t.Errorf("OnQueue got %+v, want %+v", queued[0], want)
		}
	})
}

func TestAQuotaThatNeverReopensFailsEveryCallAtItsPatience(t *testing.T) {
	for name, says := range map[string]ratelimit.Refusal{"bucket": stated, "method": {Quota: "accounts"}} {
		bubble(t, name, func(t *testing.T) {
			q, l := &quota{says: says}, ratelimit.New()
			var wg sync.WaitGroup
			for range 20 {
				wg.Go(func() {
					_, err := call(t.Context(), l, q, ratelimit.Request{Key: reads})
					var wait *ratelimit.WaitError
					ok := errors.As(err, &wait)
					if !ok || wait.Key != reads || wait.Quota != says.Quota || wait.Waited < 5*minute || wait.Waited > 5*minute+second {
						t.Errorf("got %#v, want a WaitError after 5 minutes", err)
					} else if !strings.Contains(err.Error(), says.Quota) || !strings.Contains(err.Error(), "not sent") {
						t.Errorf("the error says %q", err)
					}
				})
			}
			wg.Wait()
			if probes := q.requests - 20; probes > 70 {
				t.Errorf("%d probes in 5 minutes", probes)
			}
		})
	}
}

func TestAnotherMethodsSuccessDoesNotRenewPatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, l := &quota{says: ratelimit.Refusal{Quota: "accounts"}}, ratelimit.New()
		var wg sync.WaitGroup
		wg.Go(func() {
			for range 300 {
				waitFor(t, l, ratelimit.Request{Key: reads, Method: method("other")})
				time.Sleep(second)
			}
		})
		_, err := call(t.Context(), l, q, ratelimit.Request{Key: reads, Method: method("create"), Patience: minute})
		if err == nil || sinceEpoch() > minute+second {
			t.Errorf("got %v after %v, want an error after a minute", err, sinceEpoch())
		}
		wg.Wait()
	})
}

func TestAMethodsCallOutlastsItsBucketsLongQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, l := &quota{limit: 5, says: bare}, ratelimit.New()
		create := ratelimit.Request{Key: reads, Method: method("create"), Priority: ratelimit.LowPriority}
		refuse(t, l, create, ratelimit.Refusal{Quota: "accounts"})
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() { job(t, q, 1, 1, l) })
		}
		time.Sleep(second)
		// Its turn comes after twice its patience, and then it is refused once more.
		create.Start, create.Patience = time.Now(), 5*minute
		create.Previous = refuse(t, l, create, ratelimit.Refusal{Quota: "accounts"})
		if w, err := call(t.Context(), l, q, create); err != nil || w != 10 {
			t.Errorf("the call went in window %d (%v), want 10", w, err)
		}
		wg.Wait()
	})
}

func TestAWaitThatCannotFitItsDeadlineFailsAtOnce(t *testing.T) {
	for _, byContext := range []bool{true, false} {
		bubble(t, map[bool]string{true: "context", false: "request"}[byContext], func(t *testing.T) {
			l := ratelimit.New()
			refuse(t, l, ratelimit.Request{Key: reads}, stated)
			probe := acquire(t, l, ratelimit.Request{Key: reads})
			ctx, r := t.Context(), ratelimit.Request{Key: reads, Deadline: time.Now().Add(20 * second)}
			if byContext {
				var cancel context.CancelFunc
				ctx, cancel = context.WithDeadline(ctx, r.Deadline)
				defer cancel()
				r.Deadline = time.Time{}
			}
			time.AfterFunc(latency, func() { probe.Refused(hold(stated, 30*second)) })
			// The first learns of the hint as it waits, and the second on arrival.
			for _, want := range []time.Duration{latency, 0} {
				_, err := l.Acquire(ctx, r)
				var wait *ratelimit.WaitError
				ok := errors.As(err, &wait)
				if !ok || wait.Waited != want || time.Until(wait.OpensAt) != 30*second {
					t.Errorf("got %#v, want a WaitError after %v", err, want)
				}
			}
		})
	}
}

func TestACancelledCallLeavesTheQueueAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ratelimit.New()
		refuse(t, l, ratelimit.Request{Key: reads}, stated)
		ctx, cancel := context.WithCancel(t.Context())
		var order []string
		var wg sync.WaitGroup
		wg.Go(func() {
			if _, err := l.Acquire(ctx, ratelimit.Request{Key: reads}); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v, want context.Canceled", err)
			}
			order = append(order, "cancelled")
		})
		synctest.Wait()
		wg.Go(func() { waitFor(t, l, ratelimit.Request{Key: reads}) })
		synctest.Wait()
		cancel()
		synctest.Wait()
		if s := stateOf(t, l, reads, ""); s.Queued != 1 || !slices.Equal(order, []string{"cancelled"}) {
			t.Errorf("after cancelling, %d are queued and %v returned", s.Queued, order)
		}
		wg.Wait()
		if sinceEpoch() > second {
			t.Errorf("the call behind it went after %v", sinceEpoch())
		}
	})
}

func TestSomeRefusalsAreLeftToTheCaller(t *testing.T) {
	noProject := reads
	noProject.Project = ""
	paced := ratelimit.WithRate(ratelimit.Key{}, 100, 10)
	for name, c := range map[string]struct {
		key  ratelimit.Key
		opts []ratelimit.Option
	}{
		"no project":          {noProject, nil},
		"no project, paced":   {noProject, []ratelimit.Option{paced}},
		"learning off":        {reads, []ratelimit.Option{ratelimit.WithoutLearning()}},
		"learning off, paced": {reads, []ratelimit.Option{ratelimit.WithoutLearning(), paced}},
	} {
		bubble(t, name, func(t *testing.T) {
			l, r := ratelimit.New(c.opts...), ratelimit.Request{Key: c.key}
			if acquire(t, l, r).Refused(stated) {
				t.Error("the refusal was held")
			}
			if _, ok := l.Try(r); !ok {
				t.Error("the next call is held")
			}
		})
	}
}

func TestAFirstHintHoldsForTheWindowThatComesWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, r := ratelimit.New(), ratelimit.Request{Key: reads}
		refuse(t, l, r, ratelimit.Refusal{Window: time.Hour, RetryAfter: 20 * minute})
		if d := waitFor(t, l, r); d.Round(minute) != 20*minute {
			t.Errorf("the next call waited %v, want 20m", d)
		}
	})
}

func TestAbsurdRefusalsCannotHoldABucketForLong(t *testing.T) {
	for name, why := range map[string]ratelimit.Refusal{
		"negative":    {Limit: -1, Window: -minute, RetryAfter: -minute},
		"tiny window": {Window: 1},
		"huge window": {Window: 1<<63 - 1, Limit: 1<<31 - 1},
		"huge hint":   {RetryAfter: 1<<63 - 1},
		"far date":    {Date: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)},
	} {
		bubble(t, name, func(t *testing.T) {
			l, r := ratelimit.New(), ratelimit.Request{Key: reads}
			refuse(t, l, r, why)
			if d := waitFor(t, l, r); d == 0 || d > 2*minute+second {
				t.Errorf("the next call waited %v", d)
			}
		})
	}
}
