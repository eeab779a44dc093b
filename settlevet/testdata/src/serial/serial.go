package serial

import (
	"context"
	"log"
	"slices"

	"cloud"
	redis "cloud.google.com/go/redis/apiv1"
	"github.com/gcpsettle/gcpsettle/transport"
	"google.golang.org/api/compute/v1"
)

func waitsAfterwards(names []string) {
	var ops []*compute.Operation
	for _, name := range names {
		op, _ := cloud.Insert(name) // want `one after another: make the calls in goroutines, or use transport.NoWait`
		ops = append(ops, op)
	}
	for _, op := range ops {
		cloud.Wait(op)
	}
}

func inEachZone(ctx context.Context, client *redis.Client, zones [][]string) {
	for _, names := range zones {
		ops := make([]*redis.CreateOperation, len(names))
		for i, name := range names {
			ops[i], _ = client.Create(ctx, name) // want `one after another`
		}
		for _, op := range ops {
			op.Wait(ctx)
		}
	}
}

func leavesTheWaitToItsCaller(names []string) map[string]string {
	ops := map[string]string{}
	for name := range slices.Values(names) {
		op, _ := cloud.Insert(name) // want `one after another`
		ops[name] = op.Name
	}
	return ops
}

func waitsInGoroutines(names []string) {
	for _, name := range names {
		op, _ := cloud.Insert(name) // want `one after another`
		go func() { log.Print(cloud.Wait(op)) }()
	}
}

func collectsChannels(disks cloud.Disks, names []string) {
	var results []<-chan error
	for _, name := range names {
		results = append(results, disks.Begin(name)) // want `one after another`
	}
	for _, result := range results {
		<-result
	}
}

func waitsForEach(disks cloud.Disks, names []string) (ops []*compute.Operation) {
	for _, name := range names {
		op, _ := cloud.Insert(name)
		cloud.Wait(op)
		ops = append(ops, op)
		<-disks.Begin(name)
	}
	return ops
}

func startsInGoroutines(names []string, ops chan *compute.Operation) {
	for _, name := range names {
		go func() {
			op, _ := cloud.Insert(name)
			ops <- op
		}()
	}
}

func retries() error {
	var op *compute.Operation
	for range 3 {
		var err error
		if op, err = cloud.Insert("a"); err == nil {
			break
		}
	}
	return cloud.Wait(op)
}

func cured(ctx context.Context, names []string) (ops []*compute.Operation) {
	noWait := transport.WithCallOptions(ctx, transport.NoWait())
	for _, name := range names {
		a, _ := cloud.Service.Disks.Insert(name).Context(noWait).Do()
		b, _ := cloud.Service.Disks.Insert(name).Context(ctx).Do() // want `one after another`
		ops = append(ops, a, b)
	}
	return ops
}
