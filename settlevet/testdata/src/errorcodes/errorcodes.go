package errorcodes

import (
	"context"
	"errors"
	"log"
	"strings"

	"cloud"
	container "cloud.google.com/go/container/apiv1"
	"github.com/gcpsettle/gcpsettle/transport"
)

func inline() bool {
	op, _ := cloud.Insert("a") // want `error codes are tested.*transport.KeepFailedOperations.*opwatch.FailedOperation`
	op, _ = cloud.UntilDone(op)
	for _, e := range op.Error.Errors {
		if strings.HasPrefix(e.Code, "ZONE_RESOURCE") {
			return true
		}
	}
	return false
}

func byGetters(ctx context.Context, gke *container.Client) {
	op, _ := gke.CreateCluster(ctx) // want `error codes are tested`
	op, _ = gke.GetOperation(ctx, &container.GetOperationRequest{Name: op.Name})
	switch op.GetError().GetCode() {
	case 8:
		log.Print("no room")
	}
}

func inHelper() error {
	op, _ := cloud.Insert("a") // want `error codes are tested`
	return cloud.WaitUnlessExists(op)
}

func onlyOfTheWait() bool {
	op, err := cloud.Insert("a") // want `error codes are tested`
	return err == nil && cloud.IsNotFound(cloud.Wait(op))
}

func ofBoth() bool {
	op, err := cloud.Insert("a")
	return cloud.IsNotFound(err) || cloud.IsNotFound(cloud.Wait(op))
}

func anyFailure() bool {
	op, _ := cloud.Insert("a")
	op, _ = cloud.UntilDone(op)
	if op.Error != nil {
		log.Print(op.Error.Errors[0].Code)
	}
	return errors.Is(cloud.Wait(op), context.Canceled)
}

func cured(ctx context.Context) error {
	ctx = transport.WithCallOptions(ctx, transport.KeepFailedOperations())
	op, _ := cloud.Service.Disks.Insert("a").Context(ctx).Do()
	return cloud.WaitUnlessExists(op)
}
