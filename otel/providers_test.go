package otel_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"weak"

	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/gcpsettle/gcpsettle/otel"
	"github.com/gcpsettle/gcpsettle/transport"
)

// alone runs the test in a process of its own, since OpenTelemetry's globals
// cannot be unset. It reports whether this is that process.
func alone(t *testing.T) bool {
	if os.Getenv("GCPSETTLE_TEST_ALONE") != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "GCPSETTLE_TEST_ALONE=1")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

func TestGlobalProvidersMayBeSetLate(t *testing.T) {
	if !alone(t) {
		return
	}
	inBubble(t, func(t *testing.T, r *rig) {
		r.transport = transport.New(r.cloud)
		off := transport.New(r.cloud, transport.WithoutTelemetry())
		must(t, r.insertDisk(t.Context(), "before"))

		r.reader = sdkmetric.NewManualReader()
		global.SetTracerProvider(r.traces)
		global.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader)))
		must(t, r.insertDisk(t.Context(), "after"))
		must(t, send(t.Context(), off, http.MethodPost, disks, `{"name":"unreported"}`))

		wantValues(t, r.onlySpan().Attributes, values{"gcpsettle.operation.target": "projects/demo/zones/us-central1-a/disks/after"})
		r.wantPoint("gcpsettle.operation.ended", 1, nil)
	})
}

// noMetrics is a provider whose instruments cannot be made.
type noMetrics struct{ metricnoop.MeterProvider }

func (noMetrics) Meter(string, ...metric.MeterOption) metric.Meter { return brokenMeter{} }

type brokenMeter struct{ metricnoop.Meter }

var errNoGauges = errors.New("no gauges")

func (brokenMeter) Int64Gauge(string, ...metric.Int64GaugeOption) (metric.Int64Gauge, error) {
	return nil, errNoGauges
}

func TestBrokenMeterIsReportedAndSpansGoOn(t *testing.T) {
	if !alone(t) {
		return
	}
	inBubble(t, func(t *testing.T, r *rig) {
		var handled error
		global.SetErrorHandler(global.ErrorHandlerFunc(func(err error) { handled = err }))
		r.over(r.cloud, transport.WithTelemetry(otel.New(otel.WithTracerProvider(r.traces), otel.WithMeterProvider(noMetrics{}))))
		must(t, refusedRead(t.Context(), r))
		if r.onlySpan(); !errors.Is(handled, errNoGauges) {
			t.Errorf("the error handler got %v", handled)
		}
	})
}

func TestBadOptions(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.over(r.cloud, transport.WithTelemetry(nil))
		if err := r.listDisks(t.Context()); err == nil || !strings.Contains(err.Error(), "WithoutTelemetry") {
			t.Errorf("with nil telemetry: %v", err)
		}
		r.over(r.cloud, transport.WithTelemetry(otel.New(otel.Option{}, otel.WithTracerProvider(nil), otel.WithMeterProvider(nil))))
		must(t, r.insertDisk(t.Context(), "data"))
	})
}

func TestSpanThatIsNotRecorded(t *testing.T) {
	// below returns the span that the requests of an operation carry.
	below := func(ctx context.Context, r *rig, telemetry otel.Telemetry) (span trace.Span) {
		r.over(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			span = trace.SpanFromContext(req.Context())
			return r.cloud.RoundTrip(req)
		}), transport.WithTelemetry(telemetry))
		must(r.t, r.insertDisk(ctx, "data"))
		return span
	}
	t.Run("with no tracer, the caller's span stays current", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			ctx, parent := r.traces.Tracer("caller").Start(t.Context(), "bring-up")
			if span := below(ctx, r, otel.New()); span != parent {
				t.Errorf("requests carry a %T", span)
			}
		})
	})
	t.Run("a sampler's refusal reaches the requests", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			never := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))
			if sc := below(t.Context(), r, otel.New(otel.WithTracerProvider(never))).SpanContext(); !sc.IsValid() || sc.IsSampled() {
				t.Errorf("requests carry %+v", sc)
			}
		})
	})
}

func TestProvidersDoNotKeepATransportAlive(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		// Only the transport refers to the fake.
		cloud := weak.Make(r.cloud)
		must(t, refusedRead(t.Context(), r))
		must(t, r.insertDisk(t.Context(), "data"))
		r.cloud, r.transport = nil, nil
		runtime.GC()
		runtime.GC()
		if cloud.Value() != nil {
			t.Error("the transport is still reachable")
		}
		r.wantPoint("gcpsettle.operation.ended", 1, nil)
	})
}

// instantCompute answers an insert and its /wait from fixed text, so that only the transport's work is measured.
func instantCompute() http.RoundTripper {
	return roundTripFunc(func(req *http.Request) (*http.Response, error) {
		status := "RUNNING"
		if strings.HasSuffix(req.URL.Path, "/wait") {
			status = "DONE"
		}
		return jsonResponse(req, http.StatusOK, `{"kind":"compute#operation","name":"op","operationType":"insert","status":"`+status+`"}`), nil
	})
}

func TestUnrecordedOperationAllocatesLittle(t *testing.T) {
	allocations := func(opts ...transport.Option) float64 {
		rt := transport.New(instantCompute(), opts...)
		return testing.AllocsPerRun(200, func() { must(t, send(t.Context(), rt, http.MethodPost, disks, "{}")) })
	}
	if off, on := allocations(transport.WithoutTelemetry()), allocations(); on-off > 8 {
		t.Errorf("%v allocations with the default telemetry, %v without", on, off)
	}
}

func BenchmarkOperation(b *testing.B) {
	recording := otel.New(otel.WithTracerProvider(sdktrace.NewTracerProvider()),
		otel.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))))
	for _, c := range []struct {
		name   string
		option transport.Option
	}{
		{"off", transport.WithoutTelemetry()},
		{"no providers", transport.WithTelemetry(otel.New())},
		{"recording", transport.WithTelemetry(recording)},
	} {
		b.Run(c.name, func(b *testing.B) {
			rt := transport.New(instantCompute(), c.option)
			b.ReportAllocs()
			for b.Loop() {
				must(b, send(b.Context(), rt, http.MethodPost, disks, "{}"))
			}
		})
	}
}
