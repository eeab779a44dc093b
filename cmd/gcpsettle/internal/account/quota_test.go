package account_test

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

// expectQuota checks that one quota has held calls, for between least and most seconds.
func (r *run) expectQuota(want report.Quota, least, most float64) report.Run {
	r.Helper()
	result := r.end(0)
	if len(result.Quotas) != 1 {
		r.Fatalf("got %+v", result.Quotas)
	}
	got := result.Quotas[0]
	want.WaitSeconds = got.WaitSeconds
	if got != want || got.WaitSeconds < least || got.WaitSeconds > most {
		r.Errorf("got %+v\nwant %+v, with a wait of %v to %v", got, want, least, most)
	}
	return result
}

func reads(calls, peak int) report.Quota {
	return report.Quota{
		Kind: report.RateQuota, Name: "ReadRequestsPerMinutePerProjectPerRegion", Service: "compute", Project: "demo", Region: "us-central1",
		Class: "read", Limit: 10, PeriodSeconds: 60, Calls: calls, PeakDemand: peak,
	}
}

// refuse answers 429 with a body for the first 20 s.
func (r *run) refuse(body string) {
	start := time.Now()
	r.base = func(w http.ResponseWriter, _ *http.Request) {
		if time.Since(start) >= 20*time.Second {
			_, _ = io.WriteString(w, "{}")
			return
		}
		w.WriteHeader(http.StatusTooManyRequests)
		_, _ = io.WriteString(w, body)
	}
}

func stating(metadata string) string {
	return `{"error":{"code":429,"details":[{"@type":"type.googleapis.com/google.rpc.ErrorInfo","reason":"RATE_LIMIT_EXCEEDED","metadata":{` + metadata + `}}]}}`
}

func TestWhatAQuotaCost(t *testing.T) {
	tenAMinute := gcptest.Quota{Limit: 10}
	inRun(t, "calls that wait together cost their time once, and resends are no demand", settings{}, func(r *run) {
		r.cloud.SetQuota(gcptest.Match{}, tenAMinute)
		r.burst(18, http.MethodGet, disks)
		r.says(r.expectQuota(reads(8, 18), 60, 65),
			"quota ReadRequestsPerMinutePerProjectPerRegion (compute reads, demo, us-central1) held 8 calls for 1m",
			"its limit is 10 per minute, and peak demand was 18 per minute")
	})
	inRun(t, "the time between two waits is not counted, and the higher peak is", settings{}, func(r *run) {
		r.cloud.SetQuota(gcptest.Match{}, tenAMinute)
		r.burst(15, http.MethodGet, disks)
		time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(30*time.Minute + 30*time.Second)))
		r.burst(12, http.MethodGet, disks)
		r.expectQuota(reads(7, 15), 90, 100)
	})
	inRun(t, "demand from before the first refusal counts, of every method", settings{}, func(r *run) {
		r.cloud.SetQuota(gcptest.Match{}, tenAMinute)
		r.burst(9, http.MethodGet, compute+zone+"/instances")
		r.burst(5, http.MethodGet, compute+"projects/demo/zones/europe-west1-b/disks")
		time.Sleep(30 * time.Second)
		r.burst(3, http.MethodGet, disks)
		r.expectQuota(reads(2, 12), 30, 35)
	})
	inRun(t, "a quota on one method has only that demand, in its own period", settings{}, func(r *run) {
		r.cloud.SetQuota(gcptest.Match{Action: "disks.list"}, gcptest.Quota{Limit: 10, Window: 10 * time.Second})
		r.burst(4, http.MethodGet, disks)
		time.Sleep(20 * time.Second)
		r.burst(24, http.MethodGet, disks, compute+zone+"/instances")
		want := reads(2, 12)
		want.Name, want.PeriodSeconds = "DisksListCallsPer10SecondsPerProjectPerRegion", 10
		r.says(r.expectQuota(want, 10, 15), "peak demand was 12 per 10 seconds")
	})
	inRun(t, "what Google does not state is not made up", settings{}, func(r *run) {
		r.cloud.SetQuota(gcptest.Match{}, gcptest.Quota{Limit: 10, Style: gcptest.Bare403})
		r.burst(18, http.MethodGet, disks)
		want := reads(8, 18)
		want.Name, want.Limit, want.PeriodSeconds = "", 0, 0
		r.says(r.expectQuota(want, 60, 65), "an unnamed quota (compute reads", "Google gave no limit, and peak demand was 18 per minute")
	})
	inRun(t, "calls are no measure of a quota on tokens", settings{}, func(r *run) {
		r.refuse(stating(`"quota_limit":"InputTokensPerMinute","quota_limit_value":"250000"`))
		r.call(http.MethodGet, disks, "")
		want := reads(1, 0)
		want.Name, want.Limit = "InputTokensPerMinute", 250000
		r.expectQuota(want, 20, 65)
	})
	inRun(t, "one quota over all regions, reads and writes is one", settings{}, func(r *run) {
		r.refuse(stating(`"quota_limit":"CallsPerMinute","quota_limit_value":"10","quota_location":"global"`))
		var calls sync.WaitGroup
		calls.Go(func() { r.call(http.MethodPost, gke+clusters+"/a:setLogging", "{}") })
		r.burst(2, http.MethodGet, gke+clusters, gke+"projects/demo/locations/europe-west1/clusters")
		calls.Wait()
		want := reads(3, 3)
		want.Name, want.Service, want.Region, want.Class = "CallsPerMinute", "container", "global", ""
		r.expectQuota(want, 20, 65)
	})
	inRun(t, "a refusal that reaches the command at once is named", settings{}, func(r *run) {
		r.cloud.Inject(gcptest.Match{}, gcptest.Fault{Kind: gcptest.RateLimit, Header: http.Header{"Retry-After": {"3000"}}})
		r.call(http.MethodGet, disks, "")
		r.says(r.end(0), "quota ReadRequestsPerMinutePerProjectPerRegion (compute reads, demo, us-central1) held 1 call for 0s")
	})
	inRun(t, "the user's rate is not taken for Google's", settings{rate: 2}, func(r *run) {
		r.burst(21, http.MethodGet, disks)
		want := reads(20, 21)
		want.Kind, want.Name, want.Limit, want.PeriodSeconds = report.FixedRate, "", 0, 0
		r.says(r.expectQuota(want, 10, 10), "--rate (compute reads, demo, us-central1) held 20 calls for 10s")
	})
	inRun(t, "a cap on running operations", settings{}, func(r *run) {
		r.cloud.LimitOperations(gcptest.Match{}, 1)
		r.cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: 20 * time.Second})
		r.call(http.MethodPost, disks, `{"name":"a"}`)
		r.call(http.MethodPost, disks, `{"name":"b"}`)
		r.expectQuota(report.Quota{
			Kind: report.OperationQuota, Name: "RegionalConcurrentOperationsPerProjectOperationType",
			Service: "compute", Project: "demo", Region: "us-central1", Class: "write", Calls: 1,
		}, 20, 50)
	})
	inRun(t, "the polls of a held call wait for the quota on reads, and are no demand", settings{hold: true}, func(r *run) {
		r.cloud.SetQuota(gcptest.Match{}, tenAMinute)
		r.burst(10, http.MethodGet, disks)
		r.call(http.MethodPost, disks, `{"name":"a"}`)
		r.expectQuota(reads(1, 10), 55, 65)
	})
	inRun(t, "a server error is no quota", settings{}, func(r *run) {
		r.cloud.Inject(gcptest.Match{}, gcptest.Fault{Times: 4})
		r.call(http.MethodGet, disks, "")
		if got := r.end(0).Quotas; got != nil {
			r.Errorf("got %+v", got)
		}
	})
	inRun(t, "of very many the costliest are kept, and a few printed", settings{}, func(r *run) {
		r.cloud.SetQuota(gcptest.Match{}, gcptest.Quota{Limit: 1, Window: 10 * time.Second})
		r.burst(8, http.MethodGet, disks)
		r.cloud.Inject(gcptest.Match{}, gcptest.Fault{Kind: gcptest.RateLimit, Header: http.Header{"Retry-After": {"3000"}}})
		for i := range 300 {
			r.burst(1, http.MethodGet, fmt.Sprintf("%sprojects/p%d/global/networks", compute, i))
		}
		result := r.end(0)
		if len(result.Quotas) != 256 || result.Quotas[0].Project != "demo" || len(result.Lines("")) > 10 {
			r.Errorf("got %d quotas, led by %+v, and %d lines", len(result.Quotas), result.Quotas[0], len(result.Lines("")))
		}
	})
}
