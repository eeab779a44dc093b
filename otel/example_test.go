package otel_test

import (
	"fmt"
	"log"
	"net/http"
	"strings"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/otel"
	"github.com/gcpsettle/gcpsettle/transport"
)

func Example() {
	cloud := new(gcptest.Server)
	cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: gcptest.Immediately, Failure: &gcptest.Failure{Code: gcptest.Stockout}})

	spans := tracetest.NewSpanRecorder()
	telemetry := otel.New(otel.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))))
	client := &http.Client{Transport: transport.New(cloud, transport.WithTelemetry(telemetry))}

	resp, err := client.Post("https://compute.googleapis.com/compute/v1/projects/demo/zones/us-central1-a/disks",
		"application/json", strings.NewReader(`{"name": "data"}`))
	if err != nil {
		log.Fatal(err)
	}
	_ = resp.Body.Close()

	for _, span := range spans.Ended() {
		fmt.Println(span.Name(), span.Status().Code)
		for _, a := range span.Attributes() {
			if a.Key == "error.type" {
				fmt.Println(a.Value.AsString())
			}
		}
	}
	// Output:
	// compute disks.insert Error
	// ZONE_RESOURCE_POOL_EXHAUSTED
}
