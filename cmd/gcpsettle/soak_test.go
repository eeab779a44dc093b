package main

import (
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/child"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/export"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/monitor"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
)

// soakCloud plays Compute, and keeps nothing. A disk's name decides how its operation ends:
// one in twenty fails, and one in a thousand never ends. One request in a thousand is refused.
type soakCloud struct{}

func fateOf(name string) (fails, hangs bool) {
	sum := crc32.ChecksumIEEE([]byte(name))
	return sum%20 == 0, sum%1000 == 1
}

func (soakCloud) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	scope, name, isPoll := strings.Cut(strings.TrimSuffix(strings.TrimSuffix(req.URL.Path, "/wait"), "/disks"), "/operations/")
	if !isPoll {
		name = req.URL.Query().Get("disk")
	}
	status := `"RUNNING"`
	switch fails, hangs := fateOf(name); {
	case crc32.ChecksumIEEE([]byte(name+time.Now().String()))%1000 == 0:
		w.WriteHeader(http.StatusTooManyRequests)
	case name == "":
		w.WriteHeader(http.StatusForbidden) // a read of what may be left behind
	case isPoll && fails:
		status = `"DONE","error":{"errors":[{"code":"QUOTA_EXCEEDED","message":"No room for ` + name + `"}]}`
	case isPoll && !hangs:
		status = `"DONE"`
	}
	link := "https://www.googleapis.com" + scope
	if w.Code == http.StatusOK {
		_, _ = fmt.Fprintf(w, `{"kind":"compute#operation","name":%q,"operationType":"insert","targetLink":"%s/disks/%s","status":%s,"insertTime":%q,"selfLink":"%s/operations/%s"}`,
			name, link, name, status, time.Now().Format(time.RFC3339), link, name)
	}
	resp := w.Result()
	resp.Request = req
	return resp, nil
}

// TestAServerLastsAWeek gives a server's relay, account and metrics a week of operations on virtual time.
// Its client polls every other one, and has a new token and a new project each hour.
// With GCPSETTLE_BENCH=1 there are 500,000, and the heap is measured each day.
func TestAServerLastsAWeek(t *testing.T) {
	const days = 7
	count, measures := 7_000, os.Getenv("GCPSETTLE_BENCH") == "1"
	if measures {
		count = 500_003
	}
	synctest.Test(t, func(t *testing.T) {
		pages, err := monitor.New()
		if err != nil {
			t.Fatal(err)
		}
		file := path.Join(t.TempDir(), "report.json")
		s, err := openSession(t.Context(), proxyFlags{follow: durationFlag(time.Minute), report: file}, export.Config{Reader: pages.Reader}, notice.NewPrinter(io.Discard))
		if err != nil {
			t.Fatal(err)
		}
		defer s.close(nil)
		s.startRelay(t.Context(), soakCloud{}, true)

		var want report.Outcomes
		var heaps []uint64
		for i := range count {
			name, hour := fmt.Sprint("disk-", i), time.Now().Unix()/3600
			zone := fmt.Sprintf("https://compute.googleapis.com/compute/v1/projects/project-%d/zones/us-central1-a", hour)
			next := time.Now().Add(days * 24 * time.Hour / time.Duration(count))
			soakCall(t, s, http.MethodPost, zone+"/disks?disk="+name, `{"name":"`+name+`"}`, hour)
			if i%2 == 0 {
				soakCall(t, s, http.MethodGet, zone+"/operations/"+name, "", hour)
			}
			switch fails, hangs := fateOf(name); {
			case fails:
				want.Failed++
			case hangs:
				want.Unfinished++
			default:
				want.Succeeded++
			}
			time.Sleep(time.Until(next))
			if measures && (i+1)%(count/days) == 0 {
				var stats runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&stats)
				heaps = append(heaps, stats.HeapAlloc>>10)
				t.Logf("day %d: %d KiB, %d goroutines, %d open", len(heaps), stats.HeapAlloc>>10, runtime.NumGoroutine(), s.calls.Open())
			}
		}
		if measures && heaps[days-1] > heaps[2]*11/10 {
			t.Errorf("the heap has grown since the third day: %v KiB", heaps)
		}

		if end := s.finish(child.Exit{}, nil); end.code != report.ExitFailed {
			t.Errorf("the exit code is %d", end.code)
		}
		listed := s.calls.Ledger().Operations()
		_, expired := s.calls.Ledger().Outcomes()
		got := expired.Outcomes
		for _, op := range listed {
			got.Add(op.Outcome)
		}
		if got != want || len(listed) > count/4 {
			t.Errorf("%d are listed, and with those that have expired there are %+v, want %+v", len(listed), got, want)
		}
	})
}

func soakCall(t *testing.T, s *session, method, url, body string, hour int64) {
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Authorization", fmt.Sprint("Bearer ", strings.Repeat("t", 1000), hour))
	resp, err := s.calls.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, resp.Body)
	if err := resp.Body.Close(); err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("%s %s: %d %v", method, url, resp.StatusCode, err)
	}
}
