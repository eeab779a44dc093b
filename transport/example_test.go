package transport_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

// A disk insert is accepted, and later fails for lack of capacity. The caller
// never polls, and still gets the reason.
func Example() {
	google := new(gcptest.Server)
	google.Plan(gcptest.Match{}, gcptest.Outcome{Failure: &gcptest.Failure{Code: gcptest.Stockout}})

	client := &http.Client{Transport: transport.New(google)}
	svc, err := compute.NewService(context.Background(), option.WithHTTPClient(client))
	if err != nil {
		log.Fatal(err)
	}
	_, err = svc.Disks.Insert("demo", "us-central1-a", &compute.Disk{Name: "data"}).Do()
	if op, failed := opwatch.FailedOperation(err); failed {
		fmt.Println(op.Target, op.Errors[0].Code)
	}
	// Output: projects/demo/zones/us-central1-a/disks/data ZONE_RESOURCE_POOL_EXHAUSTED
}

func ExampleNewClient() {
	ctx := context.Background()
	client, err := transport.NewClient(ctx, transport.WithClientOptions(option.WithQuotaProject("billing")))
	if err != nil {
		log.Fatal(err)
	}
	svc, err := compute.NewService(ctx, option.WithHTTPClient(client))
	if err != nil {
		log.Fatal(err)
	}
	// This returns once the disk exists, or with the reason that it does not.
	if _, err := svc.Disks.Insert("demo", "us-central1-a", &compute.Disk{Name: "data"}).Context(ctx).Do(); err != nil {
		log.Fatal(err)
	}
}

func ExampleWithCallOptions() {
	client := &http.Client{Transport: transport.New(new(gcptest.Server))}
	svc, err := compute.NewService(context.Background(), option.WithHTTPClient(client))
	if err != nil {
		log.Fatal(err)
	}
	ctx := transport.WithCallOptions(context.Background(), transport.NoWait())
	op, err := svc.Disks.Insert("demo", "us-central1-a", &compute.Disk{Name: "data"}).Context(ctx).Do()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(op.Status)
	// Output: RUNNING
}
