//go:build unix

package speed

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"
)

func benchmarkOnly(t *testing.T) {
	if os.Getenv("GCPSETTLE_BENCH") != "1" {
		t.Skip("a benchmark; run scripts/bench")
	}
}

// A cost is what one call takes.
type cost struct {
	cpu    time.Duration // of the whole process, the garbage collector included
	allocs float64
}

func (c cost) over(base cost) cost { return cost{c.cpu - base.cpu, c.allocs - base.allocs} }

func (c cost) times(peer cost) float64 { return float64(c.cpu) / float64(peer.cpu) }

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// compare runs each function in turn, n times a round, and returns the cost of
// each in its median round. Taking turns spreads any noise over all of them.
func compare(n int, calls ...func()) []cost {
	const rounds = 11
	all := make([][]cost, len(calls))
	for range rounds {
		for i, call := range calls {
			var before, after runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&before)
			start := cpuTime()
			for range n {
				call()
			}
			cpu := cpuTime() - start
			runtime.ReadMemStats(&after)
			all[i] = append(all[i], cost{cpu / time.Duration(n), float64(after.Mallocs-before.Mallocs) / float64(n)})
		}
	}
	medians := make([]cost, len(calls))
	for i, costs := range all {
		slices.SortFunc(costs, func(a, b cost) int { return int(a.cpu - b.cpu) })
		medians[i] = costs[rounds/2]
	}
	return medians
}

func table(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n|", title)
	for _, column := range columns {
		fmt.Printf(" %s |", column)
	}
	fmt.Printf("\n|%s\n", bytes.Repeat([]byte("---|"), len(columns)))
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

var jsonHeader = http.Header{"Content-Type": {"application/json; charset=UTF-8"}}

// answer consumes a request and answers it from memory, with no stated length, as Google does.
func answer(req *http.Request, body io.Reader) (*http.Response, error) {
	if req.Body != nil {
		_, _ = io.Copy(io.Discard, req.Body)
		_ = req.Body.Close()
	}
	return &http.Response{StatusCode: http.StatusOK, Header: jsonHeader, Body: io.NopCloser(body), ContentLength: -1, Request: req}, nil
}

func answering(body []byte) http.RoundTripper {
	return roundTripFunc(func(req *http.Request) (*http.Response, error) { return answer(req, bytes.NewReader(body)) })
}

// exchange sends a request and reads its answer.
func exchange(rt http.RoundTripper, req *http.Request) int64 {
	resp, err := rt.RoundTrip(req)
	check(err)
	n, err := io.Copy(io.Discard, resp.Body)
	check(err)
	check(resp.Body.Close())
	return n
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
