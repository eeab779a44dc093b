package gcptest_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

// A disk's insert is accepted, and its operation then fails for lack of capacity.
func Example() {
	cloud := new(gcptest.Server)
	cloud.Plan(gcptest.Match{Action: "disks.insert"}, gcptest.Outcome{
		Duration: 10 * time.Millisecond,
		Failure:  &gcptest.Failure{Code: gcptest.Stockout},
	})

	svc, err := compute.NewService(context.Background(), option.WithHTTPClient(cloud.Client()))
	if err != nil {
		log.Fatal(err)
	}
	op, err := svc.Disks.Insert("demo", "us-central1-a", &compute.Disk{Name: "data"}).Do()
	if err != nil {
		log.Fatal(err)
	}
	op, err = svc.ZoneOperations.Wait("demo", "us-central1-a", op.Name).Do()
	if err != nil {
		log.Fatal(err)
	}
	_, exists := cloud.Resource("projects/demo/zones/us-central1-a/disks/data")
	fmt.Println(op.Status, op.Error.Errors[0].Code, exists)
	// Output: DONE ZONE_RESOURCE_POOL_EXHAUSTED false
}
