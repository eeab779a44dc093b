// Package export sends the library's spans and metrics to the OTLP collector that
// OpenTelemetry's standard variables name. Without one it does nothing.
package export

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	nometrics "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	notraces "go.opentelemetry.io/otel/trace/noop"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/otel"
	"github.com/gcpsettle/gcpsettle/transport"
)

const (
	// flushLimit is the most that a silent collector adds to a run.
	flushLimit = time.Second
	// maxEvents keeps the run's span within the SDK's default limit of 128.
	maxEvents = 100
	// maxSeries bounds those of one metric, since a server may see any number of projects.
	maxSeries = 2000
	scope     = "github.com/gcpsettle/gcpsettle/cmd/gcpsettle"
)

// Config sets up a Session.
type Config struct {
	// Name is that of the span which holds all others. If it is empty, there is none.
	Name    string
	Version string
	// Reader, if not nil, also gets the metrics.
	Reader sdkmetric.Reader
	// Warn gets a line about the first thing that goes wrong.
	Warn func(text string)
}

// A Session exports under one span, until it is closed.
type Session struct {
	traces    trace.TracerProvider
	metrics   metric.MeterProvider
	span      trace.Span
	shutdowns []func(context.Context) error
	trouble   func(error)
}

// Start begins a session. Nothing that is wrong with the settings or the collector is an error.
func Start(ctx context.Context, config Config) *Session {
	var once sync.Once
	s := &Session{traces: notraces.NewTracerProvider(), metrics: nometrics.NewMeterProvider(), span: notraces.Span{}}
	s.trouble = func(err error) {
		once.Do(func() { config.Warn("OpenTelemetry export: " + err.Error()) })
	}
	spansTo, spansErr := destinationOf("TRACES")
	metricsTo, metricsErr := destinationOf("METRICS")
	s.check(spansErr)
	s.check(metricsErr)
	if !spansTo.on && !metricsTo.on && config.Reader == nil {
		return s
	}

	// By default the SDK writes to stderr itself, with the values of variables.
	global.SetErrorHandler(global.ErrorHandlerFunc(s.trouble))
	global.SetLogger(logr.FromSlogHandler(settingErrors{s.trouble}))
	service, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "gcpsettle"), attribute.String("service.version", config.Version)),
		resource.WithFromEnv())
	s.check(err) // what could be read is still used
	if spansTo.on {
		s.check(s.startTraces(ctx, spansTo, service, config.Name))
	}
	if metricsTo.on || config.Reader != nil {
		s.startMetrics(ctx, metricsTo, service, config.Reader)
	}
	return s
}

func (s *Session) check(err error) {
	if err != nil {
		s.trouble(err)
	}
}

func (s *Session) startTraces(ctx context.Context, to destination, service *resource.Resource, name string) error {
	exporter, err := spanExporter(ctx, to)
	if err != nil {
		return err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
	s.traces, s.shutdowns = provider, append(s.shutdowns, provider.Shutdown)
	parent := propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{
		"traceparent": strings.TrimSpace(os.Getenv("TRACEPARENT")), "tracestate": os.Getenv("TRACESTATE"),
	})
	s.span = trace.SpanFromContext(parent)
	if name != "" {
		_, s.span = provider.Tracer(scope).Start(parent, name)
	}
	return nil
}

func (s *Session) startMetrics(ctx context.Context, to destination, service *resource.Resource, also sdkmetric.Reader) {
	options := []sdkmetric.Option{sdkmetric.WithResource(service), sdkmetric.WithCardinalityLimit(maxSeries)}
	if also != nil {
		options = append(options, sdkmetric.WithReader(also))
	}
	if to.on {
		exporter, err := metricExporter(ctx, to)
		s.check(err)
		if err == nil {
			options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
		}
	}
	provider := sdkmetric.NewMeterProvider(options...)
	s.metrics, s.shutdowns = provider, append(s.shutdowns, provider.Shutdown)
}

// Meter returns the one for the command's own metrics.
func (s *Session) Meter() metric.Meter { return s.metrics.Meter(scope) }

// Option makes a transport report to the session.
func (s *Session) Option() transport.Option {
	if s.shutdowns == nil {
		return transport.WithoutTelemetry()
	}
	return transport.WithTelemetry(otel.New(otel.WithTracerProvider(s.traces), otel.WithMeterProvider(s.metrics)))
}

// Within returns a context whose spans are children of the session's.
func (s *Session) Within(ctx context.Context) context.Context {
	return trace.ContextWithSpan(ctx, s.span)
}

// Env returns the variable with which another process's spans become children of the session's, if it has one.
func (s *Session) Env() []string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(s.Within(context.Background()), carrier)
	if parent := carrier.Get("traceparent"); parent != "" {
		return []string{"TRACEPARENT=" + parent}
	}
	return nil
}

// Describe puts a run's outcome on the session's span. The library's span of a call
// has ended before an operation that the command polls for itself.
func (s *Session) Describe(run report.Run) {
	if !s.span.IsRecording() {
		return
	}
	s.span.SetAttributes(attribute.Int("gcpsettle.run.calls", run.Calls.Total), attribute.Int("gcpsettle.run.operations", len(run.Operations)))
	findings := run.Findings()
	for _, f := range findings[:min(len(findings), maxEvents)] {
		s.span.AddEvent("gcpsettle.run.finding", trace.WithAttributes(attribute.String("gcpsettle.message", strings.ToValidUTF8(f.Text, ""))))
	}
}

// Close ends the span with the process's exit code, and briefly waits for the collector to take what is left.
func (s *Session) Close(exitCode int) {
	s.span.SetAttributes(attribute.Int("process.exit.code", exitCode))
	if exitCode != 0 {
		s.span.SetStatus(codes.Error, fmt.Sprint("exit code ", exitCode))
	}
	s.span.End()

	ctx, cancel := context.WithTimeout(context.Background(), flushLimit)
	defer cancel()
	ended := make(chan error, len(s.shutdowns))
	for _, shutdown := range s.shutdowns {
		go func() { ended <- shutdown(ctx) }()
	}
	for range s.shutdowns {
		select {
		case err := <-ended:
			if ctx.Err() == nil {
				s.check(err)
				continue
			}
		case <-ctx.Done(): // a shutdown can be stuck behind an export that began earlier
		}
		s.trouble(fmt.Errorf("the collector did not answer within %v", flushLimit))
		return
	}
}

// settingErrors passes on the SDK's complaints about variables, without their values.
type settingErrors struct{ trouble func(error) }

func (settingErrors) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelError
}
func (h settingErrors) WithAttrs([]slog.Attr) slog.Handler { return h }
func (h settingErrors) WithGroup(string) slog.Handler      { return h }

func (h settingErrors) Handle(_ context.Context, record slog.Record) error {
	if record.Message != "parse url" { // destinationOf has judged the endpoints
		h.trouble(fmt.Errorf("an OTEL_ variable is unusable (%s)", record.Message))
	}
	return nil
}
