package bench

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

const (
	quotaLatency = 80 * time.Millisecond
	quotaDisk    = "projects/demo/zones/us-central1-a/disks/data"
	computeRoot  = "https://compute.googleapis.com/compute/v1/"
)

var computeReads = gcptest.Match{Service: gcptest.Compute, Class: gcptest.Read}

// A quotaCloud is the fake, with a count of what it was asked and refused.
type quotaCloud struct {
	*gcptest.Server
	requests, refusals atomic.Int64
}

func newQuotaCloud(t *testing.T) *quotaCloud {
	t.Helper()
	c := &quotaCloud{Server: &gcptest.Server{Latency: quotaLatency, DisableLog: true}}
	c.seed(t, quotaDisk)
	return c
}

func (c *quotaCloud) seed(t *testing.T, name string) {
	t.Helper()
	if err := c.Seed(name, ""); err != nil {
		t.Fatal(err)
	}
}

func (c *quotaCloud) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := c.Server.RoundTrip(req)
	c.requests.Add(1)
	if err == nil && (resp.StatusCode == http.StatusForbidden || resp.StatusCode == http.StatusTooManyRequests) {
		c.refusals.Add(1)
	}
	return resp, err
}

// refusedPercent returns the share of requests that were refused.
func (c *quotaCloud) refusedPercent() float64 {
	return 100 * float64(c.refusals.Load()) / float64(c.requests.Load())
}

// quotaCall makes one call, and returns an error unless it succeeds.
func quotaCall(t *testing.T, rt http.RoundTripper, method, url string) error {
	req, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		return err
	}
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, resp.Body)
	if resp.StatusCode != http.StatusOK {
		err = errors.New(resp.Status)
	}
	return errors.Join(err, resp.Body.Close())
}

// readDisks makes calls reads with a pool of workers, and returns how many failed.
func readDisks(t *testing.T, rt http.RoundTripper, calls, workers int) int {
	var taken, failed atomic.Int64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for taken.Add(1) <= int64(calls) {
				if quotaCall(t, rt, http.MethodGet, computeRoot+quotaDisk) != nil {
					failed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return int(failed.Load())
}

// earliestFinish returns how long calls take from now, for workers who know
// the quota exactly and are never refused. Each call begins no sooner than gap
// after the one before.
func earliestFinish(q gcptest.Quota, skew time.Duration, calls, workers int, gap time.Duration) time.Duration {
	// Times are on the server's clock, counted from the start of a window.
	start := time.Duration(time.Now().UnixNano()) + skew - q.Offset
	free := make([]time.Duration, workers)
	var arrival, window time.Duration
	used := 0
	for i := range calls {
		arrival = max(arrival, max(free[i%workers], start+time.Duration(i)*gap)+quotaLatency/2)
		if arrival/q.Window == window && used == q.Limit-q.Neighbour {
			arrival = (window + 1) * q.Window
		}
		if arrival/q.Window != window {
			window, used = arrival/q.Window, 0
		}
		used++
		free[i%workers] = arrival + quotaLatency/2
	}
	return arrival + quotaLatency/2 - start
}

// A quotaTable is a Markdown table that is printed when its test ends.
type quotaTable struct{ lines []string }

func newQuotaTable(t *testing.T, title string, columns ...string) *quotaTable {
	table := &quotaTable{}
	table.row(columns...)
	table.lines = append(table.lines, strings.Repeat("|---", len(columns))+"|")
	t.Cleanup(func() {
		if testing.Verbose() {
			fmt.Printf("\n%s\n\n%s\n\n", title, strings.Join(table.lines, "\n"))
		}
	})
	return table
}

func (q *quotaTable) row(cells ...string) {
	q.lines = append(q.lines, "| "+strings.Join(cells, " | ")+" |")
}
