package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"
)

// A cluster is a few Compute resources that are named after it.
type cluster struct {
	project, zone, name string
	compute             *compute.Service
}

func (c *cluster) region() string { return c.zone[:strings.LastIndexByte(c.zone, '-')] }

// A task makes sure that one resource exists, as a kOps task does: it looks for
// the resource, and creates it if it is absent.
type task struct {
	kind, name   string
	about        string
	find, create func(context.Context) error
}

// up runs the cluster's tasks in order. It never looks at an operation.
//
// Once ctx is canceled it starts no more, but the task in hand runs to its end:
// a create that is abandoned could appear after the teardown has looked for it.
func (c *cluster) up(ctx context.Context) error {
	for _, t := range c.tasks() {
		if err := ctx.Err(); err != nil {
			return err
		}
		ctx := context.WithoutCancel(ctx)
		err := t.find(ctx)
		if isNotFound(err) {
			err = t.create(ctx)
		}
		if err != nil {
			return fmt.Errorf("creating %s %s: %w", t.kind, t.name, err)
		}
	}
	return nil
}

func (c *cluster) tasks() []task {
	return []task{
		c.network(), c.subnet(), c.firewall(), c.disk("etcd-main"), c.disk("etcd-events"), c.template(), c.group(),
	}
}

const nodeRange = "10.0.16.0/20"

func (c *cluster) networkLink() string {
	return "projects/" + c.project + "/global/networks/" + c.name + "-net"
}

func (c *cluster) network() task {
	api, network := c.compute.Networks, &compute.Network{Name: c.name + "-net", ForceSendFields: []string{"AutoCreateSubnetworks"}}
	return task{
		kind: "network", name: network.Name, about: "custom mode",
		find:   func(ctx context.Context) error { return errOf(api.Get(c.project, network.Name).Context(ctx).Do()) },
		create: func(ctx context.Context) error { return errOf(api.Insert(c.project, network).Context(ctx).Do()) },
	}
}

func (c *cluster) subnet() task {
	api, subnet := c.compute.Subnetworks, &compute.Subnetwork{Name: c.name + "-subnet", Network: c.networkLink(), IpCidrRange: nodeRange}
	return task{
		kind: "subnet", name: subnet.Name, about: nodeRange,
		find: func(ctx context.Context) error {
			return errOf(api.Get(c.project, c.region(), subnet.Name).Context(ctx).Do())
		},
		create: func(ctx context.Context) error {
			return errOf(api.Insert(c.project, c.region(), subnet).Context(ctx).Do())
		},
	}
}

func (c *cluster) firewall() task {
	api, rule := c.compute.Firewalls, &compute.Firewall{
		Name: c.name + "-internal", Network: c.networkLink(), SourceRanges: []string{nodeRange},
		Allowed: []*compute.FirewallAllowed{{IPProtocol: "tcp"}},
	}
	return task{
		kind: "firewall", name: rule.Name, about: "TCP within the subnet",
		find:   func(ctx context.Context) error { return errOf(api.Get(c.project, rule.Name).Context(ctx).Do()) },
		create: func(ctx context.Context) error { return errOf(api.Insert(c.project, rule).Context(ctx).Do()) },
	}
}

func (c *cluster) disk(role string) task {
	api, disk := c.compute.Disks, &compute.Disk{Name: c.name + "-" + role, SizeGb: 10}
	return task{
		kind: "disk", name: disk.Name, about: "10 GB",
		find:   func(ctx context.Context) error { return errOf(api.Get(c.project, c.zone, disk.Name).Context(ctx).Do()) },
		create: func(ctx context.Context) error { return errOf(api.Insert(c.project, c.zone, disk).Context(ctx).Do()) },
	}
}

func (c *cluster) template() task {
	api, template := c.compute.InstanceTemplates, &compute.InstanceTemplate{
		Name: c.name + "-node",
		Properties: &compute.InstanceProperties{
			MachineType: "e2-micro",
			Disks: []*compute.AttachedDisk{{
				Boot: true, AutoDelete: true,
				InitializeParams: &compute.AttachedDiskInitializeParams{SourceImage: "projects/debian-cloud/global/images/family/debian-13"},
			}},
			NetworkInterfaces: []*compute.NetworkInterface{{
				Network:    c.networkLink(),
				Subnetwork: "projects/" + c.project + "/regions/" + c.region() + "/subnetworks/" + c.name + "-subnet",
			}},
		},
	}
	return task{
		kind: "template", name: template.Name, about: "e2-micro, no public address",
		find:   func(ctx context.Context) error { return errOf(api.Get(c.project, template.Name).Context(ctx).Do()) },
		create: func(ctx context.Context) error { return errOf(api.Insert(c.project, template).Context(ctx).Do()) },
	}
}

func (c *cluster) group() task {
	api, group := c.compute.InstanceGroupManagers, &compute.InstanceGroupManager{
		Name: c.name + "-nodes", BaseInstanceName: c.name + "-node", TargetSize: 1,
		InstanceTemplate: "projects/" + c.project + "/global/instanceTemplates/" + c.name + "-node",
	}
	return task{
		kind: "group", name: group.Name, about: "one VM and its boot disk",
		find: func(ctx context.Context) error {
			return errOf(api.Get(c.project, c.zone, group.Name).Context(ctx).Do())
		},
		create: func(ctx context.Context) error { return errOf(api.Insert(c.project, c.zone, group).Context(ctx).Do()) },
	}
}

func errOf[T any](_ T, err error) error { return err }

func isNotFound(err error) bool {
	var apiErr *googleapi.Error
	ok := errors.As(err, &apiErr)
	return ok && apiErr.Code == http.StatusNotFound
}
