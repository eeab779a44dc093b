package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/api/compute/v1"
)

// A collection lists and deletes one kind of resource.
type collection struct {
	kind   string
	list   func(ctx context.Context, found func(name string)) error
	delete func(ctx context.Context, name string) error
}

// A resource is one that a listing found.
type resource struct {
	collection
	name string
}

// down lists all that the cluster has and then deletes it, as kOps does. It never
// looks at an operation, and takes a 404 for success.
func (c *cluster) down(ctx context.Context) error {
	resources, err := c.list(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, r := range resources {
		if err := r.delete(ctx, r.name); err != nil && !isNotFound(err) {
			errs = append(errs, fmt.Errorf("deleting %s %s: %w", r.kind, r.name, err))
		}
	}
	return errors.Join(errs...)
}

// list returns the cluster's resources, each before those that it uses.
func (c *cluster) list(ctx context.Context) ([]resource, error) {
	var resources []resource
	tasks := c.tasks()
	for _, in := range c.collections() {
		err := in.list(ctx, func(name string) {
			if slices.ContainsFunc(tasks, func(t task) bool { return t.kind == in.kind && t.name == name }) {
				resources = append(resources, resource{in, name})
			}
		})
		if err != nil {
			return nil, fmt.Errorf("listing %ss: %w", in.kind, err)
		}
	}
	return resources, nil
}

func (c *cluster) collections() []collection {
	api := c.compute
	return []collection{{
		kind: "group",
		list: func(ctx context.Context, found func(string)) error {
			return api.InstanceGroupManagers.List(c.project, c.zone).Pages(ctx, func(page *compute.InstanceGroupManagerList) error {
				for _, item := range page.Items {
					found(item.Name)
				}
				return nil
			})
		},
		delete: func(ctx context.Context, name string) error {
			return errOf(api.InstanceGroupManagers.Delete(c.project, c.zone, name).Context(ctx).Do())
		},
	}, {
		kind: "template",
		list: func(ctx context.Context, found func(string)) error {
			return api.InstanceTemplates.List(c.project).Pages(ctx, func(page *compute.InstanceTemplateList) error {
				for _, item := range page.Items {
					found(item.Name)
				}
				return nil
			})
		},
		delete: func(ctx context.Context, name string) error {
			return errOf(api.InstanceTemplates.Delete(c.project, name).Context(ctx).Do())
		},
	}, {
		kind: "disk",
		list: func(ctx context.Context, found func(string)) error {
			return api.Disks.List(c.project, c.zone).Pages(ctx, func(page *compute.DiskList) error {
				for _, item := range page.Items {
					found(item.Name)
				}
				return nil
			})
		},
		delete: func(ctx context.Context, name string) error {
			return errOf(api.Disks.Delete(c.project, c.zone, name).Context(ctx).Do())
		},
	}, {
		kind: "firewall",
		list: func(ctx context.Context, found func(string)) error {
			return api.Firewalls.List(c.project).Pages(ctx, func(page *compute.FirewallList) error {
				for _, item := range page.Items {
					found(item.Name)
				}
				return nil
			})
		},
		delete: func(ctx context.Context, name string) error {
			return errOf(api.Firewalls.Delete(c.project, name).Context(ctx).Do())
		},
	}, {
		kind: "subnet",
		list: func(ctx context.Context, found func(string)) error {
			return api.Subnetworks.List(c.project, c.region()).Pages(ctx, func(page *compute.SubnetworkList) error {
				for _, item := range page.Items {
					found(item.Name)
				}
				return nil
			})
		},
		delete: func(ctx context.Context, name string) error {
			return errOf(api.Subnetworks.Delete(c.project, c.region(), name).Context(ctx).Do())
		},
	}, {
		kind: "network",
		list: func(ctx context.Context, found func(string)) error {
			return api.Networks.List(c.project).Pages(ctx, func(page *compute.NetworkList) error {
				for _, item := range page.Items {
					found(item.Name)
				}
				return nil
			})
		},
		delete: func(ctx context.Context, name string) error {
			return errOf(api.Networks.Delete(c.project, name).Context(ctx).Do())
		},
	}}
}
