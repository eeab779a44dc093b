package recordsid

import (
	"context"
	"log"

	"cloud"
	"github.com/gcpsettle/gcpsettle/transport"
)

type attributes struct{}

func (*attributes) Set(any) {}

type resource struct {
	ID, Operation, Phase string
	State, Labels        attributes
}

func (*resource) SetId(string) {}

func bySetter(r *resource) error {
	op, _ := cloud.Insert("a") // want `record of its change \(recordsid.go:24\).*transport.ResendOnly.*adopting.md#code-that-records-state`
	r.SetId("a")
	return cloud.Wait(op)
}

func inField(r *resource) error {
	op, _ := cloud.Insert("a") // want `record of its change`
	r.ID = "a"
	return cloud.Wait(op)
}

func operationName(r *resource) error {
	op, _ := cloud.Insert("a") // want `record of its change`
	r.Operation = op.Name
	return cloud.Wait(op)
}

func inState(r *resource) error {
	op, _ := cloud.Insert("a") // want `record of its change`
	r.State.Set("a")
	return cloud.Wait(op)
}

func beforeAndAfter(r *resource, names []string) {
	for _, name := range names {
		r.SetId(name)
		op, _ := cloud.Insert(name)
		cloud.Wait(op)
		r.SetId(op.TargetLink)
	}
}

func noRecord(r *resource) error {
	op, _ := cloud.Insert("a")
	log.Print(op.Name, &resource{ID: "a"})
	r.Phase = "creating"
	r.Labels.Set("a")
	return cloud.Wait(op)
}

func cured(ctx context.Context, r *resource) error {
	op, _ := cloud.Service.Disks.Insert("a").Context(transport.WithCallOptions(ctx, transport.ResendOnly())).Do()
	r.SetId("a")
	return cloud.Wait(op)
}
