package dropped

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"

	"cloud"
	container "cloud.google.com/go/container/apiv1"
	redis "cloud.google.com/go/redis/apiv1"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/widgets/v9"
)

var (
	ctx   context.Context
	svc   *compute.Service
	other *widgets.Service
	cache *redis.Client
	gke   *container.Client
)

func discarded() {
	_, _ = svc.Disks.Insert("a").Context(ctx).Do() // want `^Disks.Insert starts an operation that nobody waits for`
	svc.Disks.Insert("a").Do()                     // want `nobody waits`
	go svc.Disks.Insert("a").Do()                  // want `nobody waits`
	defer svc.Disks.Insert("a").Do()               // want `nobody waits`
	other.Widgets.Create().Do()                    // want `^Widgets.Create starts`
	other.Widgets.SubmitAsOperation().Do()         // want `nobody waits`
	cache.Create(ctx, "a")                         // want `^cache.Create starts`
	gke.CreateCluster(ctx)                         // want `nobody waits`
}

func builtEarlier() {
	insert := svc.Disks.Insert("a")
	insert.Context(ctx).Do() // want `^insert.Do starts`
}

func reads() {
	svc.Disks.Get("a").Do()
	svc.ZoneOperations.Get("a").Do()
	svc.ZoneOperations.Wait("a").Do()
	other.Widgets.Operation("a").Do()
	other.Widgets.DeleteApi().Do()
	cache.CreateOperation("a")
	gke.GetOperation(ctx, nil)
}

var atStart = func() {
	svc.Disks.Insert("a").Do() // want `nobody waits`
}

func logged(logger *slog.Logger) error {
	a, _ := svc.Disks.Insert("a").Do() // want `is only logged`
	log.Printf("started %v, %s", a, a.Name)
	b, _ := cache.Create(ctx, "b") // want `is only logged`
	logger.Info("started", slog.String("name", b.Name()))
	c, _ := gke.CreateCluster(ctx) // want `is only logged`
	defer func() { fmt.Fprintln(os.Stderr, "started "+fmt.Sprint(c.GetName())) }()
	d, _ := svc.Disks.Insert("d").Do() // want `is only logged`
	return errors.Join(errors.New(d.SelfLink), fmt.Errorf("%s", d.Name))
}

func neverPolled() (string, error) {
	a, _ := svc.Disks.Insert("a").Do() // want `nobody waits`
	if a == nil || a.Error != nil {
		return "", os.ErrInvalid
	}
	return a.TargetLink, nil
}

func overwritten() error {
	op, _ := svc.Disks.Insert("a").Do() // want `nobody waits`
	op, _ = svc.Disks.Insert("b").Do()
	return cloud.Wait(op)
}

func overwrittenWhileCaptured() error {
	op, _ := svc.Disks.Insert("a").Do() // want `is only logged`
	defer func() { log.Print(op) }()
	op, _ = svc.Disks.Insert("b").Do()
	return cloud.Wait(op)
}

func waited(update bool) error {
	a, _ := svc.Disks.Insert("a").Do()
	if update {
		a, _ = svc.Disks.Insert("b").Do()
	}
	c, _ := cache.Create(ctx, "c")
	c.Wait(ctx)
	d, _ := gke.CreateCluster(ctx)
	gke.GetOperation(ctx, &container.GetOperationRequest{Name: "projects/p/" + d.GetName()})
	return cloud.Wait(a)
}

func assignedInLiteral() error {
	var op *compute.Operation
	cloud.Poll(0, 0, func() (done bool, err error) {
		op, err = svc.Disks.Insert("a").Do()
		return err == nil, nil
	})
	return cloud.Wait(op)
}

func returnedByName() (op *compute.Operation, err error) {
	defer func() { log.Print(err) }()
	op, err = svc.Disks.Insert("a").Do()
	return
}

type state struct {
	op   *compute.Operation
	name string
}

func kept(s *state, byName map[string]*compute.Operation, queue chan *compute.Operation, file *os.File) *state {
	s.op, _ = svc.Disks.Insert("a").Do()
	byName["b"], _ = svc.Disks.Insert("b").Do()
	c, _ := svc.Disks.Insert("c").Do()
	queue <- c
	d, _ := svc.Disks.Insert("d").Do()
	s.name = fmt.Sprintf("operations/%s", d.Name)
	e, _ := svc.Disks.Insert("e").Do()
	fmt.Fprintln(file, e.SelfLink)
	f, _ := svc.Disks.Insert("f").Do()
	os.Setenv("TOKEN", f.Header.Get("Gcpsettle-Unsettled"))
	g, _ := svc.Disks.Insert("g").Do()
	return &state{op: g}
}

func endsAtOnce() bool {
	op, _ := other.Widgets.Create().Do()
	if !op.Done {
		panic("still running")
	}
	return op.Error == nil
}
