package throttle

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/transport"
)

const (
	latency = 80 * time.Millisecond
	// slack is how much longer than usual a call may take and not count as delayed.
	slack = 10 * time.Millisecond
	// slowest is the most that the limiter may take, as a multiple of plain backoff's time.
	slowest = 1.15
)

// A cloud is the fake, with a record of what each call asked of it.
type cloud struct {
	*gcptest.Server
	t *testing.T
	// wording, if set, replaces the body of each refusal.
	wording string
}

// onCloud runs f on virtual time, which starts on the minute. The APIs that the
// fake lacks answer with an empty object.
func onCloud(t *testing.T, f func(*testing.T, *cloud)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		empty := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") })
		f(t, &cloud{Server: &gcptest.Server{Latency: latency, DisableLog: true, Fallback: empty}, t: t})
	})
}

// runOnCloud is onCloud in a subtest.
func runOnCloud(t *testing.T, name string, f func(*testing.T, *cloud)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { onCloud(t, f) })
}

func (c *cloud) seed(names ...string) {
	for _, name := range names {
		if err := c.Seed(name, ""); err != nil {
			c.t.Fatal(err)
		}
	}
}

// operationsTake sets the length of the operations that no later plan covers.
func (c *cloud) operationsTake(d time.Duration) {
	c.Plan(gcptest.Match{}, gcptest.Outcome{Duration: d})
}

// shareQuota puts one quota, which must have a Metric, over several kinds of request.
func (c *cloud) shareQuota(q gcptest.Quota, matches ...gcptest.Match) {
	for _, m := range matches {
		c.SetQuota(m, q)
	}
}

// resultKey finds a call's *result in the context of its requests.
type resultKey struct{}

// RoundTrip stands for the base transport. Like Google's authenticated one, it
// adds the quota project of the caller's credentials to a copy of the request.
func (c *cloud) RoundTrip(req *http.Request) (*http.Response, error) {
	r, ok := req.Context().Value(resultKey{}).(*result)
	if !ok {
		return nil, errors.New("the request does not have its call's context")
	}
	if r.call.tenant != "" {
		req = req.Clone(req.Context())
		req.Header.Set("X-Goog-User-Project", r.call.tenant)
	}
	r.requests++
	resp, err := c.Server.RoundTrip(req)
	switch {
	case err != nil:
	case resp.StatusCode == http.StatusOK && r.accepted.IsZero():
		r.accepted = time.Now()
	case resp.StatusCode/100 == 4:
		r.refusals++
		if c.wording != "" {
			resp.Body, resp.ContentLength = io.NopCloser(strings.NewReader(c.wording)), -1
			resp.Header.Del("Content-Length")
		}
	}
	return resp, err
}

// A result is what became of a call.
type result struct {
	call               call
	began, ended       time.Time
	accepted           time.Time // when its first success came back
	requests, refusals int       // polls included
	err                error
}

func (r result) took() time.Duration { return r.ended.Sub(r.began) }

func do(ctx context.Context, rt http.RoundTripper, c call) result {
	r := result{call: c, began: time.Now()}
	ctx = context.WithValue(ctx, resultKey{}, &r)
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	r.err = send(ctx, rt, c)
	r.ended = time.Now()
	return r
}

// send returns an error unless the call succeeds and its change has happened.
func send(ctx context.Context, rt http.RoundTripper, c call) error {
	req, err := http.NewRequestWithContext(ctx, c.method, c.url, strings.NewReader(c.body))
	if err != nil {
		return err
	}
	if c.headerName != "" {
		req.Header.Set(c.headerName, c.headerValue)
	}
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, resp.Body)
	switch {
	case resp.StatusCode != http.StatusOK:
		err = errors.New(resp.Status)
	case resp.Header.Get(transport.UnsettledHeader) != "":
		err = errors.New("the operation was handed back unfinished")
	}
	return errors.Join(err, resp.Body.Close())
}

// stream starts n calls, gap apart, and waits for them all.
func stream(ctx context.Context, rt http.RoundTripper, n int, gap time.Duration, nth func(int) call) results {
	all := make(results, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { all[i] = do(ctx, rt, nth(i)) })
		time.Sleep(gap)
	}
	wg.Wait()
	return all
}

// pool has some workers make n calls between them.
func pool(ctx context.Context, rt http.RoundTripper, n, workers int, nth func(int) call) results {
	all := make(results, n)
	var taken atomic.Int64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for i := int(taken.Add(1)) - 1; i < n; i = int(taken.Add(1)) - 1 {
				all[i] = do(ctx, rt, nth(i))
			}
		})
	}
	wg.Wait()
	return all
}

// keepCalling has some workers make calls until ctx ends, pausing for a second
// after a failure. It passes each result to report, one at a time.
func keepCalling(ctx context.Context, rt http.RoundTripper, workers int, nth func(int) call, report func(result)) {
	var taken atomic.Int64
	var mu sync.Mutex
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for ctx.Err() == nil {
				r := do(ctx, rt, nth(int(taken.Add(1))-1))
				mu.Lock()
				report(r)
				mu.Unlock()
				if r.err != nil {
					time.Sleep(time.Second)
				}
			}
		})
	}
	wg.Wait()
}

// background runs f, and returns a function that waits for its results.
func background(f func() results) (wait func() results) {
	done := make(chan results, 1)
	go func() { done <- f() }()
	return func() results { return <-done }
}

type results []result

func (rs results) where(keep func(result) bool) (kept results) {
	for _, r := range rs {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

func (rs results) failed() results { return rs.where(func(r result) bool { return r.err != nil }) }

func (rs results) requests() (n int) {
	for _, r := range rs {
		n += r.requests
	}
	return n
}

func (rs results) refusals() (n int) {
	for _, r := range rs {
		n += r.refusals
	}
	return n
}

func (rs results) end() (last time.Time) {
	for _, r := range rs {
		if r.ended.After(last) {
			last = r.ended
		}
	}
	return last
}

// took is the time from the first call's start to the last one's end.
func (rs results) took() time.Duration { return rs.end().Sub(rs[0].began) }

func ratio[N int | time.Duration](a, b N) float64 { return float64(a) / float64(b) }

func wantNoFailures(t *testing.T, what string, rs results) {
	t.Helper()
	if failed := rs.failed(); len(failed) > 0 {
		t.Errorf("%d of %d %s failed, want none; the first: %v", len(failed), len(rs), what, failed[0].err)
	}
}

func wantAtMost[N int | float64 | time.Duration](t *testing.T, what string, got, most N) {
	t.Helper()
	if got > most {
		t.Errorf("%s: got %v, want at most %v", what, got, most)
	}
}
