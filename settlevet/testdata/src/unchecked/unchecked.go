package unchecked

import (
	"context"
	"errors"
	"log"
	"sync"
	"time"

	"cloud"
	container "cloud.google.com/go/container/apiv1"
	redis "cloud.google.com/go/redis/apiv1"
	"google.golang.org/api/compute/v1"
)

var (
	ctx context.Context
	svc *compute.Service
)

func discarded(handle *redis.CreateOperation, op *compute.Operation, disks cloud.Disks) *redis.Instance {
	handle.Wait(ctx)                // want `^handle.Wait waits for an operation, but its error is discarded`
	_ = cloud.Wait(op)              // want `its error is discarded`
	go disks.Finish(op)             // want `its error is discarded`
	instance, _ := handle.Wait(ctx) // want `its error is discarded`
	return instance
}

func checked(handle *redis.CreateOperation, op *compute.Operation) error {
	if _, err := handle.Wait(ctx); err != nil {
		log.Print(err)
	}
	return cloud.Wait(op)
}

func longPoll(op *compute.Operation) error {
	_, err := svc.ZoneOperations.Wait(op.Name).Do() // want `^ZoneOperations.Wait waits for an operation whose Error is never read`
	return err
}

func longPollChecked(op *compute.Operation) bool {
	op, err := svc.ZoneOperations.Wait(op.Name).Do()
	return err == nil && op.Error == nil
}

func loop(gke *container.Client, name string) error {
	for {
		op, err := gke.GetOperation(ctx, &container.GetOperationRequest{Name: name}) // want `Error is never read`
		if err != nil || op.GetStatus() == container.Done {
			return err
		}
	}
}

func loopChecked(gke *container.Client, name string) error {
	for {
		op, err := gke.GetOperation(ctx, &container.GetOperationRequest{Name: name})
		if op.GetError() != nil {
			return errors.New("failed")
		}
		if err != nil || op.GetStatus() == container.Done {
			return err
		}
	}
}

func checksOnlyTheSecond() bool {
	first, _ := cloud.Insert("a")
	svc.ZoneOperations.Wait(first.Name).Do() // want `Error is never read`
	second, _ := cloud.Insert("b")
	second, _ = svc.ZoneOperations.Wait(second.Name).Do()
	return second.Error == nil
}

func readsAgain(name string) bool {
	svc.ZoneOperations.Wait(name).Do()
	op, _ := svc.ZoneOperations.Get(name).Do()
	return op.Error == nil
}

func readsAfterWaiting(op *compute.Operation) bool {
	_ = cloud.Wait(op)
	return op.Error == nil
}

func isDone(op *compute.Operation) bool { return op.Status == "DONE" }

func callback(name string) error {
	return cloud.Poll(time.Second, time.Hour, func() (bool, error) {
		op, err := svc.ZoneOperations.Get(name).Do() // want `Error is never read`
		return err == nil && isDone(op), err
	})
}

func passedOn(name string, inspect func(*compute.Operation)) {
	for {
		op, _ := svc.ZoneOperations.Get(name).Do()
		inspect(op)
		if isDone(op) {
			return
		}
	}
}

func oneLook(name string) {
	op, _ := svc.ZoneOperations.Get(name).Do()
	log.Print(op.Status)
}

func throughWrapper(op *compute.Operation) error {
	_, err := cloud.UntilDone(op) // want `^cloud.UntilDone waits for an operation whose Error is never read`
	return err
}

func throughWrapperChecked(op *compute.Operation) bool {
	op, err := cloud.UntilDone(op)
	return err == nil && op.Error == nil
}

func report(done chan<- error, op *compute.Operation) error {
	err := cloud.Wait(op)
	done <- err
	return err
}

func abandoned() error {
	op, err := cloud.Insert("a") // want `in a goroutine that nothing hears from`
	done := make(chan error, 1)
	go func() {
		err = report(done, op)
		err = <-done
	}()
	return err
}

func check(name string) func() (bool, error) {
	return func() (bool, error) {
		op, err := svc.ZoneOperations.Get(name).Do()
		return err == nil && isDone(op) && op.Error == nil, err
	}
}

func abandonedWithCallback() (err error) {
	op, _ := cloud.Insert("a") // want `in a goroutine that nothing hears from`
	go func() { err = cloud.Poll(time.Second, time.Hour, check(op.Name)) }()
	return err
}

func heardByChannel() <-chan error {
	op, _ := cloud.Insert("a")
	done := make(chan error, 1)
	go func() { _ = report(done, op) }()
	return done
}

func heardAfterJoining() error {
	op, err := cloud.Insert("a")
	var group sync.WaitGroup
	group.Add(1)
	go func() {
		defer group.Done()
		err = cloud.Wait(op)
	}()
	group.Wait()
	return err
}

func heardInLog() {
	op, _ := cloud.Insert("a")
	go func() { log.Print(cloud.Wait(op)) }()
}

// Other functions of this package read the error.
func hasEnded(name string) (bool, error) {
	op, err := svc.ZoneOperations.Get(name).Do()
	return err == nil && op.Status == "DONE", err
}
