package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdkresource "go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/gcpsettle/gcpsettle/otel"
	"github.com/gcpsettle/gcpsettle/transport"
)

// tracing keeps a run's spans for the waterfall, and exports them and its
// metrics if the environment asks for that.
type tracing struct {
	recorder *tracetest.SpanRecorder
	traces   *sdktrace.TracerProvider
	metrics  *sdkmetric.MeterProvider
}

func startTracing(ctx context.Context) (*tracing, error) {
	exportTraces, tracesErr := wantsOTLP("TRACES")
	exportMetrics, metricsErr := wantsOTLP("METRICS")
	self, selfErr := sdkresource.New(ctx,
		sdkresource.WithAttributes(attribute.String("service.name", "gcpsettle-kops-example")), sdkresource.WithFromEnv())
	if err := cmp.Or(tracesErr, metricsErr, selfErr); err != nil {
		return nil, err
	}

	recorder := tracetest.NewSpanRecorder()
	traces := []sdktrace.TracerProviderOption{sdktrace.WithResource(self), sdktrace.WithSpanProcessor(recorder)}
	if exportTraces {
		exporter, err := otlptracehttp.New(ctx)
		if err != nil {
			return nil, err
		}
		traces = append(traces, sdktrace.WithBatcher(exporter))
	}
	metrics := []sdkmetric.Option{sdkmetric.WithResource(self)}
	if exportMetrics {
		exporter, err := otlpmetrichttp.New(ctx)
		if err != nil {
			return nil, err
		}
		metrics = append(metrics, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	return &tracing{recorder, sdktrace.NewTracerProvider(traces...), sdkmetric.NewMeterProvider(metrics...)}, nil
}

var otlpVariable = regexp.MustCompile(`^OTEL_EXPORTER_OTLP_(?:(TRACES|METRICS|LOGS)_)?\w+=.`)

// wantsOTLP reports whether any OTLP variable applies to a signal.
func wantsOTLP(signal string) (bool, error) {
	protocol := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL"))
	if protocol != "" && !strings.HasPrefix(protocol, "http/") {
		return false, fmt.Errorf("the OTLP protocol is %q, but this example exports only over HTTP; use http/protobuf", protocol)
	}
	for _, variable := range os.Environ() {
		if m := otlpVariable.FindStringSubmatch(variable); m != nil && (m[1] == "" || m[1] == signal) {
			return true, nil
		}
	}
	return false, nil
}

func (t *tracing) option() transport.Option {
	return transport.WithTelemetry(otel.New(otel.WithTracerProvider(t.traces), otel.WithMeterProvider(t.metrics)))
}

// finish exports what is left.
func (t *tracing) finish(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	// Shutdown alone would only log a failure to export spans.
	if err := errors.Join(t.traces.ForceFlush(ctx), t.traces.Shutdown(ctx), t.metrics.Shutdown(ctx)); err != nil {
		return fmt.Errorf("exporting over OTLP: %w", err)
	}
	return nil
}
