package otel_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

func TestOnlyOperationsAreInTheOperationMetrics(t *testing.T) {
	for name, e := range endings {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				start := time.Now()
				_ = e.run(t.Context(), r)
				if !e.operation {
					for _, p := range r.points() {
						if strings.HasPrefix(p.metric, "gcpsettle.operation.") {
							t.Errorf("%s counts a call that started no operation", p.metric)
						}
					}
					return
				}
				outcome := values{"gcpsettle.outcome": e.outcome}
				r.wantPoint("gcpsettle.operation.ended", 1, outcome)
				r.wantPoint("gcpsettle.operation.active", 0, nil)
				p := r.wantPoint("gcpsettle.operation.duration", time.Since(start).Seconds(), outcome)
				if last := p.bounds[len(p.bounds)-1]; p.count != 1 || last < 4*3600 {
					t.Errorf("%d durations in buckets up to %v s", p.count, last)
				}
			})
		})
	}
}

func TestOperationsInFlightAndTheirPolls(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		var calls sync.WaitGroup
		for i := range 3 {
			name := fmt.Sprint("disk-", i)
			r.cloud.Plan(gcptest.Match{Resource: name}, gcptest.Outcome{Duration: time.Duration(i+1) * time.Hour})
			calls.Go(func() {
				if err := r.insertDisk(t.Context(), name); err != nil {
					t.Error(err)
				}
			})
		}
		method := values{"gcp.client.service": "compute", "gcpsettle.method": "disks.insert"}
		time.Sleep(30 * time.Minute)
		for want := 3.0; want >= 0; want-- {
			r.wantPoint("gcpsettle.operation.active", want, method)
			time.Sleep(time.Hour)
		}
		calls.Wait()
		r.wantPoint("gcpsettle.operation.polls", float64(len(r.cloud.Requests(polls))), method)
	})
}

func TestResendsAreCountedByCause(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.cloud.Inject(writes, gcptest.Fault{Status: 503, Times: 3})
		r.cloud.Inject(polls, gcptest.Fault{Kind: gcptest.RateLimit, Times: 2})
		must(t, r.insertDisk(t.Context(), "data"))

		got := map[string]float64{}
		for _, p := range r.series("gcpsettle.request.resends") {
			v := valuesOf(p.attrs)
			got[v["gcpsettle.resend.cause"]+" "+v["gcpsettle.resend.poll"]] = p.value
		}
		if len(got) != 2 || got["server_error false"] != 3 || got["rate true"] != 2 {
			t.Errorf("resends: %v", got)
		}
		wantValues(t, r.onlySpan().Attributes, values{"gcpsettle.resends": "5"})
	})
}

func TestQueueTimeAndLearnedSize(t *testing.T) {
	for scope, match := range map[string]gcptest.Match{"bucket": reads, "method": {Action: "disks.list"}} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.cloud.SetQuota(match, gcptest.Quota{Limit: 5})
			for range 6 {
				must(t, r.listDisks(t.Context()))
			}
			r.wantPoint("gcpsettle.bucket.size", 5, values{
				"gcp.client.service": "compute", "gcpsettle.bucket.region": "us-central1",
				"gcpsettle.bucket.class": "read", "gcpsettle.bucket.scope": scope,
			})
			var queued float64
			for _, a := range r.onlySpan().Attributes {
				if a.Key == "gcpsettle.queue.time" {
					queued = a.Value.AsFloat64()
				}
			}
			if queued < 30 {
				t.Errorf("queued for %v s, want most of a minute", queued)
			}
			r.wantPoint("gcpsettle.queue.duration", queued, values{"gcpsettle.bucket.class": "read"})
		})
	}
}

func TestSeriesAndSpanNamesDoNotGrowWithCalls(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.cloud.SetQuota(reads, gcptest.Quota{Limit: 1})
		call := func(i int) (series, names int) {
			url := strings.Replace(disks, "demo", fmt.Sprint("project-", i), 1)
			must(t, send(t.Context(), r.transport, http.MethodGet, url, ""))
			must(t, send(t.Context(), r.transport, http.MethodPost, url, fmt.Sprintf(`{"name":"disk-%d"}`, i)))
			for _, method := range []string{http.MethodGet, fmt.Sprint("VERB", i)} {
				remove := r.cloud.Inject(gcptest.Match{}, gcptest.Fault{Kind: gcptest.RateLimit, Times: 1})
				_ = send(t.Context(), r.transport, method, fmt.Sprintf("https://host-%d.test/things", i), "")
				remove()
			}
			distinct := map[string]bool{}
			for _, s := range r.spans() {
				distinct[s.Name] = true
			}
			return len(r.points()), len(distinct)
		}
		series, names := call(0)
		if names != 3 {
			t.Fatalf("%d span names, want 3", names)
		}
		for i := 1; i < 20; i++ {
			if s, n := call(i); s != series || n != names {
				t.Fatalf("round %d: %d series and %d span names, up from %d and %d", i, s, n, series, names)
			}
		}
	})
}
