package dropped

import (
	"cloud"
	"google.golang.org/api/compute/v1"
)

func throughFunctions() {
	cloud.Insert("a") // want `^cloud.Insert starts`
	cloud.Ensure("a")
	cloud.Track("a")
	cloud.UntilDone(nil)
	insert() // want `^insert starts`
}

func insert() (*compute.Operation, error) { return cloud.Insert("a") }

func throughInterfaces(disks cloud.Disks, images cloud.Images) {
	disks.Insert("a")       // want `^disks.Insert starts`
	cloud.New().Insert("a") // want `^cloud.Insert starts`
	disks.Ensure("a")
	disks.Latest("a")
	images.Delete("a") // want `^images.Delete starts`
	images.GetOperation("a")
	images.WaitForOp(nil)
}

func throughValues(create, getOperation func() (*compute.Operation, error)) {
	create() // want `^create starts`
	getOperation()
	cloud.Retry(insert) // want `^cloud.Retry starts`
	cloud.Retry(func() (*compute.Operation, error) { return svc.ZoneOperations.Get("a").Do() })
	send := svc.Disks.Insert("a").Do
	send() // want `^send starts`
}

func errorOf[T any](_ T, err error) error { return err }

func waitFor(op *compute.Operation, err error) error { return cloud.Wait(op) }

func throughArguments() {
	errorOf(insert()) // want `^insert starts`
	waitFor(insert())
}

// An Operation of the program's own is not Google's, whatever its fields.
type Operation struct{ Name, Status, OperationType string }

func lookalike(create func() (*Operation, error)) { create() }

func recursive(tries int) (*compute.Operation, error) {
	op, err := insert()
	if err != nil && tries > 0 {
		return recursive(tries - 1)
	}
	return op, err
}

func throughRecursion() {
	recursive(3) // want `^recursive starts`
}
