package main

import (
	"context"
	"net/http"
	"time"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

const project, zone = "demo", "us-central1-a"

// A reconciler makes each VM in a store exist, or records why it cannot.
type reconciler struct {
	store     *store
	compute   *compute.Service
	watcher   *opwatch.Watcher
	pollEvery time.Duration
}

func newReconciler(ctx context.Context, base http.RoundTripper, vms *store, pollEvery time.Duration) (*reconciler, error) {
	client := &http.Client{Transport: transport.New(base, transport.NonBlocking())}
	service, err := compute.NewService(ctx, option.WithHTTPClient(client))
	return &reconciler{vms, service, &opwatch.Watcher{Transport: client.Transport}, pollEvery}, err
}

// reconcile takes one step for a VM, which is one request at most.
func (r *reconciler) reconcile(ctx context.Context, name string) (result, error) {
	vm := r.store.get(name)
	var err error
	switch vm.Status.Phase {
	case pending:
		err = r.create(ctx, &vm)
	case creating:
		err = r.check(ctx, &vm)
	case ready, failed:
		return result{}, nil
	}
	if after, ok := transport.RetryAfter(err); ok {
		return result{RequeueAfter: after}, nil
	}
	if op, ok := opwatch.FailedOperation(err); ok {
		vm.Status = status{Phase: failed, Reason: op.Errors[0].Code}
	} else if err != nil {
		return result{}, err
	}
	if err := r.store.saveStatus(ctx, vm); err != nil || vm.Status.Phase != creating {
		return result{}, err
	}
	return result{RequeueAfter: r.pollEvery}, nil
}

func (r *reconciler) create(ctx context.Context, vm *machine) error {
	// If the process dies before the token is saved, the next one sends the same ID,
	// and Google answers with the same operation.
	op, err := r.compute.Instances.Insert(project, zone, &compute.Instance{Name: vm.Name}).RequestId(vm.UID).Context(ctx).Do()
	if err != nil {
		return err
	}
	vm.Status = status{Phase: ready}
	if token := op.Header.Get(transport.UnsettledHeader); token != "" {
		vm.Status = status{Phase: creating, Token: token}
	}
	return nil
}

func (r *reconciler) check(ctx context.Context, vm *machine) error {
	_, state, err := r.watcher.Check(ctx, vm.Status.Token)
	if state == opwatch.Succeeded {
		vm.Status = status{Phase: ready}
	}
	return err
}
