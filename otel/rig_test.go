package otel_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/api/googleapi"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/otel"
	"github.com/gcpsettle/gcpsettle/transport"
)

const (
	ourScope  = "github.com/gcpsettle/gcpsettle/otel"
	disksPath = "/compute/v1/projects/demo/zones/us-central1-a/disks"
	disks     = "https://compute.googleapis.com" + disksPath
	cluster   = "projects/demo/locations/us-central1/clusters/main"
	pools     = "https://container.googleapis.com/v1/" + cluster + "/nodePools"
)

var (
	writes = gcptest.Match{Class: gcptest.Write}
	reads  = gcptest.Match{Class: gcptest.Read}
	polls  = gcptest.Match{Class: gcptest.Poll}
)

// A rig is a transport over the fake, with all that it reports kept in memory.
type rig struct {
	t         *testing.T
	cloud     *gcptest.Server
	transport http.RoundTripper
	traces    *sdktrace.TracerProvider
	exported  *tracetest.InMemoryExporter
	reader    *sdkmetric.ManualReader
	logs      bytes.Buffer
	options   []transport.Option
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, cloud: new(gcptest.Server), exported: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader()}
	r.traces = sdktrace.NewTracerProvider(sdktrace.WithSyncer(r.exported))
	r.options = []transport.Option{
		transport.WithTelemetry(otel.New(otel.WithTracerProvider(r.traces),
			otel.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))))),
		transport.WithLogger(slog.New(slog.NewJSONHandler(&r.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))),
	}
	if err := r.cloud.Seed(cluster, ""); err != nil {
		t.Fatal(err)
	}
	r.over(r.cloud)
	return r
}

// inBubble runs a test on virtual time.
func inBubble(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
}

// over builds the rig's transport anew.
func (r *rig) over(base http.RoundTripper, opts ...transport.Option) {
	r.transport = transport.New(base, append(r.options[:len(r.options):len(r.options)], opts...)...)
}

// send makes a call, and turns an error status into an error as Google's clients do.
func send(ctx context.Context, rt http.RoundTripper, method, url, body string) error {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if err := googleapi.CheckResponse(resp); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

func (r *rig) insertDisk(ctx context.Context, name string) error {
	return send(ctx, r.transport, http.MethodPost, disks, `{"name":"`+name+`"}`)
}

func (r *rig) createPool(ctx context.Context) error {
	return send(ctx, r.transport, http.MethodPost, pools, `{"nodePool":{"name":"pool","initialNodeCount":3}}`)
}

func (r *rig) listDisks(ctx context.Context) error {
	return send(ctx, r.transport, http.MethodGet, disks, "")
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// spans returns the spans of ours that have ended.
func (r *rig) spans() (ours tracetest.SpanStubs) {
	for _, s := range r.exported.GetSpans() {
		if s.InstrumentationScope.Name == ourScope {
			ours = append(ours, s)
		}
	}
	return ours
}

func (r *rig) onlySpan() tracetest.SpanStub {
	r.t.Helper()
	spans := r.spans()
	if len(spans) != 1 {
		r.t.Fatalf("%d spans, want 1", len(spans))
	}
	return spans[0]
}

func eventsOf(span tracetest.SpanStub, name string) (found []sdktrace.Event) {
	for _, e := range span.Events {
		if e.Name == name {
			found = append(found, e)
		}
	}
	return found
}

// values gives attributes as text. An empty value stands for one that is absent.
type values map[string]string

func valuesOf(attrs []attribute.KeyValue) values {
	v := values{}
	for _, a := range attrs {
		v[string(a.Key)] = a.Value.Emit()
	}
	return v
}

func wantValues(t *testing.T, attrs []attribute.KeyValue, want values) {
	t.Helper()
	got := valuesOf(attrs)
	for key, value := range want {
		if got[key] != value {
			t.Errorf("%s = %q, want %q", key, got[key], value)
		}
	}
}

// A point is one series of a metric.
type point struct {
	metric, kind, unit string
	attrs              []attribute.KeyValue
	value              float64 // a histogram's sum
	count              uint64
	bounds             []float64
}

func (r *rig) points() (all []point) {
	r.t.Helper()
	var collected metricdata.ResourceMetrics
	must(r.t, r.reader.Collect(context.Background(), &collected))
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			integers := func(kind string, points []metricdata.DataPoint[int64]) {
				for _, p := range points {
					all = append(all, point{metric: m.Name, kind: kind, unit: m.Unit, attrs: p.Attributes.ToSlice(), value: float64(p.Value)})
				}
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				if data.IsMonotonic {
					integers("counter", data.DataPoints)
				} else {
					integers("up-down counter", data.DataPoints)
				}
			case metricdata.Gauge[int64]:
				integers("gauge", data.DataPoints)
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					all = append(all, point{m.Name, "histogram", m.Unit, p.Attributes.ToSlice(), p.Sum, p.Count, p.Bounds})
				}
			default:
				r.t.Fatalf("%s is a %T", m.Name, data)
			}
		}
	}
	return all
}

func (r *rig) series(metric string) (found []point) {
	r.t.Helper()
	for _, p := range r.points() {
		if p.metric == metric {
			found = append(found, p)
		}
	}
	return found
}

// wantPoint checks the only series of a metric.
func (r *rig) wantPoint(metric string, value float64, attrs values) point {
	r.t.Helper()
	found := r.series(metric)
	if len(found) != 1 {
		r.t.Fatalf("%s has %d series, want 1: %v", metric, len(found), found)
	}
	if found[0].value != value {
		r.t.Errorf("%s = %v, want %v", metric, found[0].value, value)
	}
	wantValues(r.t, found[0].attrs, attrs)
	return found[0]
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func jsonResponse(req *http.Request, status int, body string) *http.Response {
	return &http.Response{
		StatusCode: status, Request: req, Header: http.Header{"Content-Type": {"application/json"}},
		ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body)),
	}
}
