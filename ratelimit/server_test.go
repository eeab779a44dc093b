package ratelimit_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	disksURL = "https://compute.googleapis.com/compute/v1/projects/p/zones/us-central1-a/disks/"
	waitURL  = "https://compute.googleapis.com/compute/v1/projects/p/zones/us-central1-a/operations/op/wait"

	bareBody = `{"error":{"code":403,"message":"Rate Limit Exceeded",` +
		`"errors":[{"message":"Rate Limit Exceeded","domain":"usageLimits","reason":"rateLimitExceeded"}]}}`
)

// A server is a second model of a quota, for tests that go through package
// transport. Unlike a quota it speaks HTTP, sends no Date header, and counts a
// request either as it arrives or as it is answered.
type server struct {
	limit    int
	window   time.Duration // a minute if zero
	phase    time.Duration
	latency  time.Duration
	jitter   time.Duration                       // the most that is added to latency
	onAnswer bool                                // count at the end of the latency
	script   func(n int, now time.Duration) bool // replaces the windows

	mu       sync.Mutex
	random   *rand.Rand
	used     map[int]int
	requests int
	refusals int
	order    []int // the numbers of the accepted calls
}

func (s *server) windowAt(t time.Duration) int {
	length := cmp.Or(s.window, minute)
	return int((t+length-s.phase)/length) - 1
}

func (s *server) delay() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.random == nil {
		s.random, s.used = rand.New(rand.NewPCG(3, 4)), map[int]int{}
	}
	return s.latency + time.Duration(s.random.Int64N(int64(s.jitter)+1))
}

func (s *server) admit(req *http.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests++
	window := s.windowAt(sinceEpoch())
	if s.script == nil && s.used[window] >= s.limit || s.script != nil && !s.script(s.requests, sinceEpoch()) {
		s.refusals++
		return false
	}
	s.used[window]++
	if n, err := strconv.Atoi(strings.TrimPrefix(req.URL.String(), disksURL)); err == nil {
		s.order = append(s.order, n)
	}
	return true
}

func (s *server) RoundTrip(req *http.Request) (*http.Response, error) {
	d := s.delay()
	ok := s.onAnswer || s.admit(req)
	if err := sleep(req.Context(), d); err != nil {
		return nil, err
	}
	if s.onAnswer {
		ok = s.admit(req)
	}
	status, body := http.StatusOK, "{}"
	if !ok {
		status, body = http.StatusForbidden, bareBody
	} else if req.URL.String() == waitURL {
		if err := sleep(req.Context(), 2*minute); err != nil {
			return nil, err
		}
	}
	return &http.Response{
		StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(strings.NewReader(body)), Request: req,
	}, nil
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// best returns how long workers need for calls from start, if every answer
// takes the longest that it can.
func (s *server) best(start time.Duration, calls, workers int) time.Duration {
	rtt, now := s.latency+s.jitter, start
	for window, used := s.windowAt(now), 0; calls > 0; {
		if w := s.windowAt(now); w != window {
			window, used = w, 0
		}
		n := min(calls, workers, s.limit-used)
		if n == 0 {
			now = time.Duration(window+1)*cmp.Or(s.window, minute) + s.phase
			continue
		}
		calls, used, now = calls-n, used+n, now+rtt
	}
	return now - start
}

// fetch makes one call, and returns its status.
func fetch(ctx context.Context, rt http.RoundTripper, url string) (int, error) {
	verb := http.MethodGet
	if url == waitURL {
		verb = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, verb, url, nil)
	if err != nil {
		return 0, err
	}
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

// readDisk makes the call numbered n, which must succeed.
func readDisk(t *testing.T, rt http.RoundTripper, n int) {
	t.Helper()
	if status, err := fetch(t.Context(), rt, fmt.Sprint(disksURL, n)); status != http.StatusOK {
		t.Errorf("call %d got %d, %v at %v", n, status, err, sinceEpoch())
	}
}

// readDisks makes calls reads with workers, and returns how long that took.
func readDisks(t *testing.T, rt http.RoundTripper, calls, workers int) time.Duration {
	t.Helper()
	start := time.Now()
	var taken atomic.Int64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for n := int(taken.Add(1)); n <= calls && !t.Failed(); n = int(taken.Add(1)) {
				readDisk(t, rt, n)
			}
		})
	}
	wg.Wait()
	return time.Since(start)
}
