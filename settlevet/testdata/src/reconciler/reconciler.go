package reconciler

import (
	"cloud"
	"example.com/runtime/pkg/reconciler/managed"
)

type controller struct{ disks cloud.Disks }

func (c *controller) Reconcile() {
	cloud.Service.Disks.Insert("a").Do() // want `in a reconciler.*transport.NonBlocking.*controllers.md`
	c.disks.Ensure("a")                  // want `^disks.Ensure starts an operation in a reconciler`
	c.create()
	c.disks.Latest("a")
	go inBackground()
	go func() { cloud.Insert("a") }()
}

func (c *controller) create() {
	cloud.Insert("a") // want `in a reconciler`
}

func (c *controller) Create() managed.Creation {
	cloud.Insert("a") // want `in a reconciler`
	return managed.Creation{}
}

func inBackground() { cloud.Insert("a") }

func elsewhere() { cloud.Insert("a") }
