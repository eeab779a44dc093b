package export

import (
	"context"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// No exporter retries: its first pause would outlast the time that the end of a run allows.

func spanExporter(ctx context.Context, to destination) (sdktrace.SpanExporter, error) {
	if !to.grpc {
		return otlptracehttp.New(ctx, otlptracehttp.WithRetry(otlptracehttp.RetryConfig{}))
	}
	options := []otlptracegrpc.Option{otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig{})}
	if to.address != "" {
		options = append(options, otlptracegrpc.WithEndpoint(to.address))
	}
	return otlptracegrpc.New(ctx, options...)
}

func metricExporter(ctx context.Context, to destination) (sdkmetric.Exporter, error) {
	if !to.grpc {
		return otlpmetrichttp.New(ctx, otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig{}))
	}
	options := []otlpmetricgrpc.Option{otlpmetricgrpc.WithRetry(otlpmetricgrpc.RetryConfig{})}
	if to.address != "" {
		options = append(options, otlpmetricgrpc.WithEndpoint(to.address))
	}
	return otlpmetricgrpc.New(ctx, options...)
}
