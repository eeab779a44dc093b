//go:build unix

package speed

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/otel"
	"github.com/gcpsettle/gcpsettle/transport"
)

// computeOperation has the fields, and about the size, of a real one.
func computeOperation(status string) string {
	const (
		name = "operation-1700000000000-60a0000000000-00000000-00000001"
		zone = "https://www.googleapis.com/compute/v1/projects/my-project/zones/us-central1-a"
	)
	return `{"kind":"compute#operation","id":"1234567890123456789","name":"` + name + `","zone":"` + zone + `",` +
		`"operationType":"insert","targetLink":"` + zone + `/disks/data","targetId":"9876543210987654321","status":"` + status + `",` +
		`"user":"ci@my-project.iam.gserviceaccount.com","progress":0,"insertTime":"2026-01-01T00:00:00.000-08:00",` +
		`"startTime":"2026-01-01T00:00:00.000-08:00","selfLink":"` + zone + `/operations/` + name + `"}`
}

// cannedCompute ends each operation at its first long poll, once hold returns. It
// does no other work, so that the figures are all the client's.
func cannedCompute(hold func()) http.RoundTripper {
	running, done := computeOperation("RUNNING"), computeOperation("DONE")
	return roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if strings.HasSuffix(req.URL.Path, "/wait") {
			hold()
			return answer(req, strings.NewReader(done))
		}
		return answer(req, strings.NewReader(running))
	})
}

// inserter creates a disk as a careful caller does. Over the transport its loop never runs.
func inserter(rt http.RoundTripper) func() {
	ctx := context.Background()
	svc, err := compute.NewService(ctx, option.WithHTTPClient(&http.Client{Transport: rt}))
	check(err)
	return func() {
		op, err := svc.Disks.Insert("my-project", "us-central1-a", &compute.Disk{Name: "data", SizeGb: 100}).Context(ctx).Do()
		for err == nil && op.Status != "DONE" {
			op, err = svc.ZoneOperations.Wait("my-project", "us-central1-a", op.Name).Context(ctx).Do()
		}
		if err == nil && op.Error != nil {
			err = errors.New(op.Error.Errors[0].Message)
		}
		check(err)
	}
}

func TestAWholeOperation(t *testing.T) {
	benchmarkOnly(t)
	base := cannedCompute(func() {})
	recording := transport.WithTelemetry(otel.New(otel.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(discard{})))))
	costs := compare(5000, inserter(base), inserter(transport.New(base)), inserter(transport.New(base, recording)))
	table("A whole Compute operation", "Client", "CPU time", "Allocations", "Ratio", "Aim")
	for i, row := range [][2]string{{"Hand-written `/wait` loop", ""}, {"gcpsettle", "1.25"}, {"gcpsettle with a recording tracer", ""}} {
		fmt.Printf("| %s | %v | %.0f | %.2f | %s |\n", row[0], costs[i].cpu, costs[i].allocs, costs[i].times(costs[0]), row[1])
	}
}

// discard makes spans record, and exports none.
type discard struct{}

func (discard) OnStart(context.Context, sdktrace.ReadWriteSpan) {}
func (discard) OnEnd(sdktrace.ReadOnlySpan)                     {}
func (discard) Shutdown(context.Context) error                  { return nil }
func (discard) ForceFlush(context.Context) error                { return nil }

// BenchmarkOperation is for profiles.
func BenchmarkOperation(b *testing.B) {
	insert := inserter(transport.New(cannedCompute(func() {})))
	b.ReportAllocs()
	for b.Loop() {
		insert()
	}
}
