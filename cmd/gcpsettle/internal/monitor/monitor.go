// Package monitor has a server's health check, and its metrics in Prometheus's form.
package monitor

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/relay"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
)

// Pages serves /healthz and /metrics.
type Pages struct {
	http.Handler
	// Reader is for the provider whose metrics are shown.
	Reader sdkmetric.Reader
}

// New returns the pages. The health check says nothing of Google or of the shared
// store, since a restart would cure neither, and would cut off every client.
func New() (*Pages, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	return &Pages{mux, reader}, nil
}

// Observe adds the counts of the report to the library's metrics, which end where a call does.
func Observe(meter metric.Meter, calls *relay.Relay) error {
	var errs []error
	counter := func(name, unit, about string) metric.Int64ObservableCounter {
		c, err := meter.Int64ObservableCounter("gcpsettle.proxy."+name, metric.WithUnit(unit), metric.WithDescription(about))
		errs = append(errs, err)
		return c
	}
	total := counter("calls", "{call}", "Calls to Google that were checked.")
	refused := counter("refused", "{call}", "Calls whose client got a rate refusal in the end.")
	unchecked := counter("unchecked", "{call}", "Streams, unknown methods and oversized calls.")
	ended := counter("operations.ended", "{operation}", "Operations, by outcome.")
	open, err := meter.Int64ObservableGauge("gcpsettle.proxy.operations.open", metric.WithUnit("{operation}"),
		metric.WithDescription("Operations whose outcome is not known."))
	errs = append(errs, err)
	_, err = meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		counts := calls.Calls()
		o.ObserveInt64(total, int64(counts.Total))
		o.ObserveInt64(refused, int64(counts.Refused))
		o.ObserveInt64(unchecked, int64(counts.GRPC+counts.Oversized))
		o.ObserveInt64(open, int64(calls.Open()))
		outcomes, _ := calls.Ledger().Outcomes()
		for outcome, n := range map[report.Outcome]int{report.Succeeded: outcomes.Succeeded, report.Failed: outcomes.Failed, report.Unfinished: outcomes.Unfinished} {
			o.ObserveInt64(ended, int64(n), metric.WithAttributes(attribute.String("outcome", string(outcome))))
		}
		return nil
	}, total, refused, unchecked, ended, open)
	return errors.Join(append(errs, err)...)
}
