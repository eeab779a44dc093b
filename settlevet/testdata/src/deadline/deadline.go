package deadline

import (
	"context"
	"time"

	"cloud"
	redis "cloud.google.com/go/redis/apiv1"
	"github.com/gcpsettle/gcpsettle/transport"
	"google.golang.org/api/compute/v1"
)

var client *redis.Client

func shorter(ctx context.Context) {
	short, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	op, _ := client.Create(short, "a") // want `has a deadline \(deadline.go:16\).*lengthen it, or use transport.HandBackAfter`
	long, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	op.Wait(long)
}

func waitHasNone(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	op, _ := cloud.Service.Disks.Insert("a").Context(ctx).RequestId("1").Do() // want `has a deadline`
	return cloud.Wait(op)
}

func endsBeforeTheWait(ctx context.Context) (*compute.Operation, error) {
	ctx, cancel := context.WithDeadline(ctx, time.Now().Add(time.Minute))
	defer cancel()
	call := cloud.Service.Disks.Insert("a")
	call.Context(ctx)
	return call.Do() // want `has a deadline`
}

func shared(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	op, _ := client.Create(ctx, "a")
	op.Wait(ctx)
}

func sharedWithLoop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	op, _ := cloud.Service.Disks.Insert("a").Context(ctx).Do()
	for op.Status != "DONE" {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		op, _ = cloud.Service.ZoneOperations.Get(op.Name).Do()
	}
}

func longer(ctx context.Context) {
	long, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	op, _ := client.Create(long, "a")
	short, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	op.Wait(short)
}

func callers(ctx context.Context) {
	op, _ := client.Create(ctx, "a")
	op.Wait(ctx)
}

func cured(ctx context.Context) {
	short, cancel := context.WithTimeout(transport.WithCallOptions(ctx, transport.HandBackAfter(time.Second)), time.Minute)
	defer cancel()
	op, _ := client.Create(short, "a")
	op.Wait(ctx)
}
