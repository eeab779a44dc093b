// Package cloud is a program's own layer over Google's clients.
package cloud

import (
	"errors"
	"time"

	"google.golang.org/api/compute/v1"
)

var Service *compute.Service

// Disks is implemented here, by a type that importers cannot see.
type Disks interface {
	Insert(name string) (*compute.Operation, error)
	Ensure(name string) (*compute.Operation, error)
	Latest(name string) (*compute.Operation, error)
	Begin(name string) <-chan error
	Finish(*compute.Operation) error
}

type disks struct{}

func New() Disks { return disks{} }

func (disks) Insert(name string) (*compute.Operation, error) { return Insert(name) }
func (disks) Ensure(name string) (*compute.Operation, error) { return Ensure(name) }
func (disks) Finish(op *compute.Operation) error             { return Wait(op) }

func (disks) Latest(name string) (*compute.Operation, error) {
	return Service.ZoneOperations.Get(name).Do()
}

func (disks) Begin(name string) <-chan error {
	done := make(chan error, 1)
	op, err := Insert(name)
	if err != nil {
		done <- err
		return done
	}
	go func() { done <- Wait(op) }()
	return done
}

// Images has no implementation in sight.
type Images interface {
	Delete(name string) (*compute.Operation, error)
	GetOperation(name string) (*compute.Operation, error)
	WaitForOp(*compute.Operation) (*compute.Operation, error)
}

func Insert(name string) (*compute.Operation, error) { return Service.Disks.Insert(name).Do() }

// Ensure returns an operation that has ended.
func Ensure(name string) (*compute.Operation, error) {
	op, err := Insert(name)
	if err != nil {
		return nil, err
	}
	return op, Wait(op)
}

var pending []*compute.Operation

// Track keeps the operation that it returns.
func Track(name string) (*compute.Operation, error) {
	op, err := Insert(name)
	pending = append(pending, op)
	return op, err
}

func Wait(op *compute.Operation) error {
	op, err := UntilDone(op)
	if err == nil && op.Error != nil {
		return errors.New(op.Error.Errors[0].Message)
	}
	return err
}

// UntilDone leaves the operation's error to its caller.
func UntilDone(op *compute.Operation) (_ *compute.Operation, err error) {
	for err == nil && op.Status != "DONE" {
		op, err = Service.ZoneOperations.Get(op.Name).Do()
	}
	return op, err
}

func WaitAnHour(op *compute.Operation) error {
	return Poll(time.Second, time.Hour, func() (bool, error) {
		op, err := Service.ZoneOperations.Get(op.Name).Do()
		return err == nil && op.Status == "DONE" && op.Error == nil, err
	})
}

func WaitUnlessExists(op *compute.Operation) error {
	op, err := UntilDone(op)
	if err == nil && op.Error != nil && !exists(op.Error.Errors[0]) {
		return errors.New("failed")
	}
	return err
}

func exists(e *compute.OperationErrorErrors) bool { return e.Code == "RESOURCE_ALREADY_EXISTS" }

func Poll(interval, timeout time.Duration, done func() (bool, error)) error { return nil }

func Retry[T any](try func() (T, error)) (T, error) { return try() }

func IsNotFound(error) bool { return false }
