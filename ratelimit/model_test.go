package ratelimit_test

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/ratelimit"
)

const (
	ms      = time.Millisecond
	second  = time.Second
	minute  = time.Minute
	latency = 80 * ms
)

// epoch is when a synctest bubble starts: on a whole minute.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

var reads = ratelimit.Key{Service: "compute", Project: "p", Region: "us-central1", Class: ratelimit.Read}

var (
	bare   = ratelimit.Refusal{Shared: true}
	stated = ratelimit.Refusal{Shared: true, Quota: "ReadRequestsPerMinutePerRegion", Limit: 1500, Window: minute}
)

type method string

func (m method) String() string { return string(m) }

func sinceEpoch() time.Duration { return time.Since(epoch) }

func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// A quota models one of Google's: a count in fixed windows.
type quota struct {
	limit     int
	window    time.Duration // a minute if zero
	phase     time.Duration // how long after the epoch a window begins
	says      ratelimit.Refusal
	hints     bool                         // refusals carry the time to the next window
	skew      time.Duration                // how far the server's clock is ahead
	latency   time.Duration                // 80 ms if zero
	jitter    time.Duration                // the spread around it
	neighbour func(window int) int         // what others take as a window begins
	instead   func(now time.Duration) bool // replaces the fixed windows

	mu       sync.Mutex
	random   *rand.Rand
	accepted map[int]int // by window
	requests int
	refusals int
}

func (q *quota) length() time.Duration { return cmp.Or(q.window, minute) }

func (q *quota) windowAt(t time.Duration) int {
	return int((t+q.skew-q.phase+q.length())/q.length()) - 1
}

func (q *quota) startOf(window int) time.Duration {
	return time.Duration(window)*q.length() + q.phase - q.skew
}

func (q *quota) ours(window int) int {
	if q.neighbour == nil {
		return q.limit
	}
	return q.limit - q.neighbour(window)
}

func (q *quota) travel() {
	d := cmp.Or(q.latency, latency) / 2
	if q.jitter > 0 {
		q.mu.Lock()
		if q.random == nil {
			q.random = rand.New(rand.NewPCG(1, 2))
		}
		d += time.Duration(q.random.Int64N(int64(q.jitter/2))) - q.jitter/4
		q.mu.Unlock()
	}
	time.Sleep(d)
}

// send makes one request, and returns the window that counted it or a refusal.
func (q *quota) send() (window int, refusal *ratelimit.Refusal) {
	q.travel()
	defer q.travel()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.accepted == nil {
		q.accepted = map[int]int{}
	}
	now := sinceEpoch()
	window = q.windowAt(now)
	q.requests++
	if q.instead == nil && q.accepted[window] < q.ours(window) || q.instead != nil && q.instead(now) {
		q.accepted[window]++
		return window, nil
	}
	q.refusals++
	r := q.says
	r.Date = time.Now().Add(q.skew).Truncate(second)
	if q.hints {
		r.RetryAfter = q.startOf(window+1) - now
	}
	return window, &r
}

func (q *quota) refused() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.refusals
}

// best returns how long workers need at least for calls, starting at start.
func (q *quota) best(start time.Duration, calls, workers int) time.Duration {
	rtt, now := cmp.Or(q.latency, latency), start
	for window, used := q.windowAt(now+rtt/2), 0; calls > 0; {
		if w := q.windowAt(now + rtt/2); w != window {
			window, used = w, 0
		}
		n := min(calls, workers, q.ours(window)-used)
		if n == 0 {
			now = q.startOf(window+1) - rtt/2
			continue
		}
		calls, used, now = calls-n, used+n, now+rtt
	}
	return now - start
}

// call drives the limiter as the transport does, until the request is accepted.
func call(ctx context.Context, l *ratelimit.Limiter, q *quota, r ratelimit.Request) (window int, err error) {
	r.Start = cmp.Or(r.Start, time.Now())
	r.Patience = cmp.Or(r.Patience, 5*minute)
	for {
		ticket, ok := l.Try(r)
		if !ok {
			if ticket, err = l.Acquire(ctx, r); err != nil {
				return 0, err
			}
		}
		window, refusal := q.send()
		if refusal == nil {
			if r.LongPoll {
				time.Sleep(100 * second)
			}
			ticket.Accepted()
			return window, nil
		}
		ticket.Refused(*refusal)
		if refusal.RetryAfter > 0 {
			time.Sleep(refusal.RetryAfter + 100*ms)
		}
		r.Previous = ticket
	}
}

// job makes calls reads with workers that are spread over the limiters, and
// returns how long that took.
func job(t *testing.T, q *quota, calls, workers int, limiters ...*ratelimit.Limiter) time.Duration {
	t.Helper()
	start := time.Now()
	var taken, failed atomic.Int64
	var wg sync.WaitGroup
	for i := range workers {
		wg.Go(func() {
			for taken.Add(1) <= int64(calls) {
				if _, err := call(t.Context(), limiters[i%len(limiters)], q, ratelimit.Request{Key: reads}); err != nil {
					failed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	if n := failed.Load(); n > 0 {
		t.Errorf("%d calls failed", n)
	}
	return time.Since(start)
}

// acquire returns a ticket, however long that takes.
func acquire(t *testing.T, l *ratelimit.Limiter, r ratelimit.Request) ratelimit.Ticket {
	t.Helper()
	ticket, err := l.Acquire(t.Context(), r)
	if err != nil {
		t.Errorf("Acquire(%v): %v", r.Key, err)
	}
	return ticket
}

// waitFor returns how long a request waits, and reports it accepted.
func waitFor(t *testing.T, l *ratelimit.Limiter, r ratelimit.Request) time.Duration {
	t.Helper()
	start := time.Now()
	acquire(t, l, r).Accepted()
	return time.Since(start)
}

// stateOf returns the state of a bucket, or of one of its methods.
func stateOf(t *testing.T, l *ratelimit.Limiter, key ratelimit.Key, method string) ratelimit.State {
	t.Helper()
	for _, s := range l.Buckets() {
		if s.Key == key && s.Method == method {
			return s
		}
	}
	t.Fatalf("no state for %v %q in %+v", key, method, l.Buckets())
	return ratelimit.State{}
}
