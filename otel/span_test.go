package otel_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

func TestOperationIsOneSpanUnderTheCallers(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.cloud.Plan(writes, gcptest.Outcome{Duration: 5 * time.Minute})
		ctx, parent := r.traces.Tracer("caller").Start(t.Context(), "bring-up")
		start := time.Now()
		must(t, r.insertDisk(ctx, "data"))

		span := r.onlySpan()
		if span.Name != "compute disks.insert" || span.SpanKind != trace.SpanKindInternal || !span.Parent.Equal(parent.SpanContext()) {
			t.Errorf("span %q of kind %v under %v", span.Name, span.SpanKind, span.Parent.SpanID())
		}
		if !span.StartTime.Equal(start) || span.EndTime.Sub(start) != 5*time.Minute {
			t.Errorf("the span runs from %v to %v, want 0s to 5m", span.StartTime.Sub(start), span.EndTime.Sub(start))
		}
		wantValues(t, span.Attributes, values{
			"gcp.client.service": "compute", "gcpsettle.method": "disks.insert",
			"gcpsettle.project": "demo", "gcpsettle.location": "us-central1-a",
			"gcpsettle.operation.name": r.cloud.Operations(writes)[0].Name, "gcpsettle.operation.type": "insert",
			"gcpsettle.operation.target": "projects/demo/zones/us-central1-a/disks/data",
			"gcpsettle.polls":            strconv.Itoa(len(r.cloud.Requests(polls))),
			"gcpsettle.resends":          "0", "gcpsettle.queue.time": "0", "http.response.status_code": "200",
		})
	})
}

// An ending is a way for a call to end. The tests of spans, metrics and docs share them.
type ending struct {
	outcome   string
	errorType string
	says      string // in the span's status
	operation bool
	run       func(context.Context, *rig) error
}

func plannedDisk(o gcptest.Outcome, opts ...transport.CallOption) func(context.Context, *rig) error {
	return func(ctx context.Context, r *rig) error {
		r.cloud.Plan(writes, o)
		return r.insertDisk(transport.WithCallOptions(ctx, opts...), "data")
	}
}

func canceledAfter(d time.Duration, run func(context.Context, *rig) error) func(context.Context, *rig) error {
	return func(ctx context.Context, r *rig) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		time.AfterFunc(d, cancel)
		return run(ctx, r)
	}
}

func refusedRead(ctx context.Context, r *rig) error {
	r.cloud.SetQuota(reads, gcptest.Quota{Limit: 10, Neighbour: 9})
	must(r.t, r.listDisks(ctx))
	return r.listDisks(ctx)
}

var endless = gcptest.Outcome{Duration: gcptest.Forever}

var endings = map[string]ending{
	"a success with a warning": {outcome: "succeeded", operation: true,
		run: plannedDisk(gcptest.Outcome{Warnings: []gcptest.Warning{{Code: "LARGE", Message: "It is large."}}})},
	"a stockout": {outcome: "failed", errorType: gcptest.Stockout, says: gcptest.Stockout, operation: true,
		run: plannedDisk(gcptest.Outcome{Failure: &gcptest.Failure{Code: gcptest.Stockout}})},
	"a stockout that is handed back as a 200": {outcome: "failed", errorType: gcptest.Stockout, says: gcptest.Stockout, operation: true,
		run: plannedDisk(gcptest.Outcome{Failure: &gcptest.Failure{Code: gcptest.Stockout}}, transport.KeepFailedOperations())},
	"a failure with no code": {outcome: "failed", errorType: "failed", says: "It timed out.", operation: true,
		run: func(ctx context.Context, r *rig) error {
			r.cloud.Plan(writes, gcptest.Outcome{Failure: &gcptest.Failure{Message: "It timed out.", MessageOnly: true}})
			return r.createPool(ctx)
		}},
	"time runs out": {outcome: "unknown", errorType: "unknown", says: "was accepted", operation: true, run: plannedDisk(endless)},
	"a pool that stays unready": {outcome: "not_ready", errorType: "not_ready", says: "PROVISIONING", operation: true,
		run: func(ctx context.Context, r *rig) error {
			r.cloud.Plan(writes, gcptest.Outcome{Duration: time.Hour, Unready: gcptest.Forever})
			return r.createPool(ctx)
		}},
	"handed back":                     {outcome: "running", operation: true, run: plannedDisk(endless, transport.HandBackAfter(time.Minute))},
	"canceled in the wait":            {outcome: "canceled", operation: true, run: canceledAfter(time.Minute, plannedDisk(endless))},
	"canceled in the queue":           {outcome: "canceled", run: canceledAfter(10*time.Second, refusedRead)},
	"a read that is refused at first": {outcome: "answered", run: refusedRead},
	"rejected before any operation": {outcome: "rejected", errorType: "400", says: "Bad size.",
		run: func(ctx context.Context, r *rig) error {
			r.cloud.Inject(writes, gcptest.Fault{Status: 400, Body: `{"error":{"code":400,"message":"Bad size."}}`})
			return r.insertDisk(ctx, "data")
		}},
	"a connection that stays broken": {outcome: "rejected", errorType: "rejected", says: "reset",
		run: func(ctx context.Context, r *rig) error {
			r.cloud.Inject(writes, gcptest.Fault{Kind: gcptest.Reset})
			return r.insertDisk(ctx, "data")
		}},
	"no turn before the deadline": {outcome: "not_sent", errorType: "not_sent", says: "was not sent",
		run: func(ctx context.Context, r *rig) error {
			limiter := transport.WithLimiter(ratelimit.New(ratelimit.WithRate(ratelimit.Key{}, 0.001, 1)))
			r.over(r.cloud, limiter, transport.WithoutTelemetry())
			must(r.t, r.insertDisk(ctx, "first"))
			r.over(r.cloud, limiter)
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			return r.insertDisk(ctx, "second")
		}},
}

func TestSpanSaysHowTheCallEnded(t *testing.T) {
	for name, e := range endings {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				err := e.run(t.Context(), r)
				span := r.onlySpan()
				wantValues(t, span.Attributes, values{"gcpsettle.outcome": e.outcome, "error.type": e.errorType})
				want := codes.Unset
				if e.errorType != "" {
					want = codes.Error
				}
				if span.Status.Code != want || !strings.Contains(span.Status.Description, e.says) {
					t.Errorf("status %v, want %v with %q; the call returned %v", span.Status, want, e.says, err)
				}
			})
		})
	}
}

func TestCallThatGoesStraightThroughHasNoSpan(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		must(t, r.listDisks(t.Context()))
		if send(t.Context(), r.transport, http.MethodGet, disks+"/absent", "") == nil {
			t.Error("an absent disk was found")
		}
		if spans, points := r.spans(), r.points(); len(spans) != 0 || len(points) != 0 {
			t.Errorf("%d spans and %d series, want none", len(spans), len(points))
		}
	})
}

func TestDelayedReadIsBackdatedAndSaysWhy(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.cloud.Latency = 2 * time.Second
		must(t, refusedRead(t.Context(), r))

		span, requests := r.onlySpan(), r.cloud.Requests(reads)
		if sent := requests[1].Time.Add(-time.Second); span.Name != "compute GET" || !span.StartTime.Equal(sent) {
			t.Errorf("span %q starts %v after the first send", span.Name, span.StartTime.Sub(sent))
		}
		resends, waits := eventsOf(span, "gcpsettle.resend"), eventsOf(span, "gcpsettle.queued")
		if len(resends) != len(requests)-2 || len(resends) == 0 || len(waits) == 0 {
			t.Fatalf("%d resend and %d queued events for %d requests", len(resends), len(waits), len(requests))
		}
		wantValues(t, resends[0].Attributes, values{"gcpsettle.resend.cause": "rate", "http.response.status_code": "403", "gcpsettle.resend.poll": "false"})
		wantValues(t, waits[0].Attributes, values{"gcpsettle.bucket.key": "compute/demo/us-central1/read"})

		var waited float64
		for _, e := range waits {
			seconds, err := strconv.ParseFloat(valuesOf(e.Attributes)["gcpsettle.queue.time"], 64)
			must(t, err)
			waited += seconds
		}
		total, err := strconv.ParseFloat(valuesOf(span.Attributes)["gcpsettle.queue.time"], 64)
		if err != nil || waited == 0 || total < waited-1e-6 || total > waited+1e-6 {
			t.Errorf("queued for %v s (%v), but the events add up to %v s", total, err, waited)
		}
	})
}

func TestUnlistedOperationIsBackdated(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.cloud.Latency = 2 * time.Second
		r.cloud.Fallback = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"name":"projects/demo/locations/mars/operations/1","done":%t}`, req.Method == http.MethodGet)
		})
		start := time.Now()
		must(t, send(t.Context(), r.transport, http.MethodPost, "https://rockets.googleapis.com/v1/projects/demo/locations/mars/rockets", "{}"))

		span := r.onlySpan()
		if span.Name != "rockets POST" || !span.StartTime.Equal(start) {
			t.Errorf("span %q starts %v after the call", span.Name, span.StartTime.Sub(start))
		}
		wantValues(t, span.Attributes, values{"gcpsettle.outcome": "succeeded", "gcpsettle.polls": "1", "gcpsettle.location": "mars"})
	})
}

// longAndNoisy makes a disk over hours, with every other poll refused, and then finds it degraded.
func longAndNoisy(ctx context.Context, r *rig) error {
	outcome := gcptest.Outcome{Duration: 3 * time.Hour}
	for i := range 500 {
		outcome.Warnings = append(outcome.Warnings, gcptest.Warning{Message: fmt.Sprint("warning ", i)})
	}
	r.cloud.Plan(writes, outcome)
	refuse := false
	r.cloud.InjectFunc(func(req gcptest.Request) *gcptest.Fault {
		if refuse = !refuse; refuse && req.Class == gcptest.Poll {
			return &gcptest.Fault{Kind: gcptest.RateLimit}
		}
		return nil
	})
	ready := time.Now().Add(outcome.Duration + 10*time.Minute)
	return r.insertDisk(transport.WithCallOptions(ctx, transport.WithReadiness(opwatch.Readiness{
		Applies: func(opwatch.Operation) bool { return true },
		Check: func([]byte) (string, opwatch.Health) {
			if time.Now().Before(ready) {
				return "PROVISIONING", opwatch.Pending
			}
			return "DEGRADED", opwatch.Degraded
		},
	})), "data")
}

func TestEventsOfALongOperationAreBoundedAndKeepTheLast(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		must(t, longAndNoisy(t.Context(), r))

		span := r.onlySpan()
		if len(span.Events) > 101 || span.DroppedEvents != 0 {
			t.Errorf("%d events, and the SDK dropped %d", len(span.Events), span.DroppedEvents)
		}
		if omitted, _ := strconv.Atoi(valuesOf(span.Attributes)["gcpsettle.omitted_events"]); omitted < 500 {
			t.Errorf("%d events are said to be omitted, want over 500", omitted)
		}
		if !slices.IsSortedFunc(span.Events, func(a, b sdktrace.Event) int { return a.Time.Compare(b.Time) }) {
			t.Error("the events are out of order")
		}
		var refused, kept []time.Time
		for _, req := range r.cloud.Requests(polls) {
			if req.Status == http.StatusForbidden {
				refused = append(refused, req.Time)
			}
		}
		for _, e := range eventsOf(span, "gcpsettle.resend") {
			kept = append(kept, e.Time)
		}
		if len(refused) <= 20 || !slices.EqualFunc(kept, slices.Concat(refused[:10], refused[len(refused)-10:]), time.Time.Equal) {
			t.Errorf("the %d resend events are not the first and last 10 of %d refusals", len(kept), len(refused))
		}
		progress, states, warnings := eventsOf(span, "gcpsettle.progress"), eventsOf(span, "gcpsettle.readiness"), eventsOf(span, "gcpsettle.warning")
		if len(progress) == 0 || len(states) != 2 || len(warnings) != 20 {
			t.Fatalf("%d progress, %d readiness and %d warning events", len(progress), len(states), len(warnings))
		}
		wantValues(t, progress[len(progress)-1].Attributes, values{"gcpsettle.operation.status": "DONE"})
		wantValues(t, states[0].Attributes, values{"gcpsettle.target.state": "PROVISIONING"})
		wantValues(t, states[1].Attributes, values{"gcpsettle.target.state": "DEGRADED", "gcpsettle.until": ""})
		wantValues(t, warnings[0].Attributes, values{"gcpsettle.message": "warning 0"})
		wantValues(t, warnings[18].Attributes, values{"gcpsettle.message": "warning 499"})
		wantValues(t, warnings[19].Attributes, values{"gcpsettle.warning.code": "DEGRADED"})
	})
}

func TestWarningIsOneEvent(t *testing.T) {
	for _, d := range []time.Duration{gcptest.Immediately, time.Minute} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.cloud.Plan(writes, gcptest.Outcome{Duration: d, Warnings: []gcptest.Warning{{Code: "LARGE"}}})
			must(t, r.insertDisk(t.Context(), "data"))
			if n := len(eventsOf(r.onlySpan(), "gcpsettle.warning")); n != 1 {
				t.Errorf("after %v: %d warning events, want 1", d, n)
			}
		})
	}
}

func TestErrorCodesAreDistinctAndFew(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		var errs []gcptest.Warning // which has an error's form
		for i := range 100 {
			errs = append(errs, gcptest.Warning{Code: fmt.Sprint("C", i/2), Message: fmt.Sprint("VM ", i)})
		}
		list, err := json.Marshal(errs)
		must(t, err)
		r.cloud.Inject(writes, gcptest.Fault{Status: 200,
			Body: `{"kind":"compute#operation","name":"op","status":"DONE","error":{"errors":` + string(list) + `}}`})
		if r.insertDisk(t.Context(), "data") == nil {
			t.Error("the call succeeded")
		}
		wantValues(t, r.onlySpan().Attributes, values{
			"error.type": "C0", "gcpsettle.operation.error_codes": `["C0","C1","C2","C3","C4","C5","C6","C7","C8","C9"]`,
		})
	})
}

func TestTextsAreShortAndValid(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.cloud.Inject(reads, gcptest.Fault{Status: 503, Body: `{"error":{"message":"` + strings.Repeat("€", 100_000) + `"}}`})
		if send(t.Context(), r.transport, http.MethodGet, strings.Replace(disks, "demo", "de%FFmo", 1), "") == nil {
			t.Error("the call succeeded")
		}
		span := r.onlySpan()
		for _, text := range []string{
			span.Status.Description, valuesOf(span.Attributes)["gcpsettle.project"], valuesOf(span.Events[0].Attributes)["gcpsettle.message"],
		} {
			if text == "" || len(text) > 2100 || !utf8.ValidString(text) {
				t.Errorf("a text of %d bytes: %.20q", len(text), text)
			}
		}
	})
}
