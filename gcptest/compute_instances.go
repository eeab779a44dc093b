package gcptest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
)

// defaultRange is that of any subnetwork whose own the fake does not know.
var defaultRange = netip.MustParsePrefix("10.128.0.0/9")

// initInstance does what Compute does for a new instance: it makes its disks, and gives it addresses.
func (s *Server) initInstance(c *call, r *resource) {
	d := r.doc
	if machine := d.text("machineType"); machine != "" && !strings.Contains(machine, "/") {
		d.set("machineType", c.link(r.parent()+"/machineTypes/"+machine))
	}
	d.each("scheduling", func(_ int, scheduling document) {
		scheduling.fill(schedulingDefaults[field[bool](scheduling, "preemptible") || scheduling.text("provisioningModel") == "SPOT"])
	})
	d.each("serviceAccounts", func(_ int, account document) { nameDefaultAccount(r, account) })
	d.each("networkInterfaces", func(i int, nic document) { s.connect(c, r, i, nic) })
	d.each("disks", func(i int, attached document) { s.attach(c, r, i, attached) })
}

// schedulingDefaults depend on whether Google may stop the instance.
var schedulingDefaults = map[bool]string{
	false: `{"onHostMaintenance":"MIGRATE","provisioningModel":"STANDARD","automaticRestart":true,"preemptible":false}`,
	true:  `{"onHostMaintenance":"TERMINATE","automaticRestart":false,"preemptible":true}`,
}

func nameDefaultAccount(r *resource, account document) {
	if account.text("email") == "default" {
		account.set("email", defaultAccount(r.project))
	}
}

// connect completes one of an instance's network interfaces.
func (s *Server) connect(c *call, r *resource, index int, nic document) {
	region, block := "regions/"+regionOf(r.location), defaultRange
	if subnetwork := s.store.byName[fullName(r.project, nic.text("subnetwork"), region, "subnetworks")]; subnetwork != nil {
		if network := fullName(subnetwork.project, subnetwork.doc.text("network"), "global", "networks"); s.store.byName[network] != nil {
			nic.fillText("network", c.link(network))
		}
		if own, err := netip.ParsePrefix(subnetwork.doc.text("ipCidrRange")); err == nil {
			block = own.Masked()
		}
	}
	if path.Base(cmp.Or(nic.text("network"), nic.text("subnetwork"), "default")) == "default" {
		nic.fillText("network", c.link("projects/"+r.project+"/global/networks/default"))
		nic.fillText("subnetwork", c.link("projects/"+r.project+"/"+region+"/subnetworks/default"))
	}
	nic.fillText("name", "nic"+strconv.Itoa(index))
	nic.fillText("networkIP", s.nextAddress(block))
	nic.each("accessConfigs", func(_ int, access document) { access.fillText("natIP", publicAddress(r.id)) })
}

// nextAddress gives out a range's addresses in turn, from the one after its gateway.
func (s *Server) nextAddress(block netip.Prefix) string {
	next := s.hosts[block].Next()
	if !block.Contains(next) {
		next = block.Addr().Next().Next()
	}
	if s.hosts == nil {
		s.hosts = map[netip.Prefix]netip.Addr{}
	}
	s.hosts[block] = next
	return next.String()
}

// newDiskFields maps the fields of initializeParams to those of the disk that they ask for.
var newDiskFields = map[string]string{
	"diskSizeGb": "sizeGb", "diskType": "type", "sourceImage": "sourceImage", "sourceSnapshot": "sourceSnapshot",
	"description": "description", "labels": "labels", "architecture": "architecture", "resourcePolicies": "resourcePolicies",
	"provisionedIops": "provisionedIops", "provisionedThroughput": "provisionedThroughput",
}

// attach completes one of a new instance's disks, and makes it if it is new.
func (s *Server) attach(c *call, r *resource, index int, attached document) {
	attached.set("index", index)
	attached.fillText("deviceName", "persistent-disk-"+strconv.Itoa(index))
	if attached["initializeParams"] == nil || attached.text("source") != "" || attached.text("type") == "SCRATCH" {
		return
	}
	params := attached.child("initializeParams")
	id := cmp.Or(params.text("diskName"), s.freeDiskID(r))
	disk := s.store.byName[r.parent()+"/disks/"+id] // Compute attaches a disk that has the name already.
	if disk == nil {
		doc := document{}
		for from, to := range newDiskFields {
			doc.setAt(to, params[from])
		}
		disk = s.makeBeside(c, r, r.parent(), computeKinds["disks"], id, doc)
	}
	attached.set("source", c.link(disk.name))
	attached.setAt("diskSizeGb", disk.doc["sizeGb"])
}

// freeDiskID returns the instance's own name, with a number after it if a disk has that.
func (s *Server) freeDiskID(r *resource) string {
	id := path.Base(r.name)
	for n := 1; ; n++ {
		name := r.parent() + "/disks/" + id
		if s.store.byName[name] == nil && !slices.ContainsFunc(r.made, func(disk *resource) bool { return disk.name == name }) {
			return id
		}
		id = fmt.Sprintf("%s-%d", path.Base(r.name), n)
	}
}

// claimDisks decides which disks go when an instance does: those with autoDelete that an instance made.
func (s *Server) claimDisks(r *resource) {
	r.made = nil
	for _, attached := range field[[]document](r.doc, "disks") {
		disk := s.store.byName[fullName(r.project, attached.text("source"), "zones/"+r.location, "disks")]
		if disk != nil && disk.side && field[bool](attached, "autoDelete") {
			r.made = append(r.made, disk)
		}
	}
}

func attachDisk(s *Server, c *call, r *resource) reply {
	if c.doc.text("source") == "" {
		return fail(http.StatusBadRequest, "required", "Required field 'resource.source' not specified")
	}
	c.doc.set("source", c.link(fullName(r.project, c.doc.text("source"), "zones/"+r.location, "disks")))
	c.doc.fill(attachedDiskDefaults)
	return s.edit(c, r, func(d document) {
		disks, added := field[[]document](d, "disks"), maps.Clone(c.doc)
		index := 0
		for _, attached := range disks {
			index = max(index, field[int](attached, "index")+1)
		}
		s.attach(c, r, index, added)
		d.set("disks", append(disks, added))
	})
}

// editDisk changes an instance's disks, if it has the one that the call names.
func (s *Server) editDisk(c *call, r *resource, apply func(disks []document, at int) []document) reply {
	named := func(attached document) bool {
		return attached != nil && attached.text("deviceName") == c.query.Get("deviceName")
	}
	if !slices.ContainsFunc(field[[]document](r.doc, "disks"), named) {
		return fail(http.StatusBadRequest, "invalid", "No attached disk found with device name '%s'", c.query.Get("deviceName"))
	}
	return s.edit(c, r, func(d document) {
		disks := field[[]document](d, "disks")
		if at := slices.IndexFunc(disks, named); at >= 0 {
			d.set("disks", apply(disks, at))
		}
	})
}

func detachDisk(s *Server, c *call, r *resource) reply {
	return s.editDisk(c, r, func(disks []document, at int) []document { return slices.Delete(disks, at, at+1) })
}

func setDiskAutoDelete(s *Server, c *call, r *resource) reply {
	return s.editDisk(c, r, func(disks []document, at int) []document {
		disks[at].set("autoDelete", strings.EqualFold(c.query.Get("autoDelete"), "true"))
		return disks
	})
}

func setDeletionProtection(s *Server, c *call, r *resource) reply {
	return s.edit(c, r, func(d document) {
		d.set("deletionProtection", !strings.EqualFold(c.query.Get("deletionProtection"), "false"))
	})
}

func setServiceAccount(s *Server, c *call, r *resource) reply {
	nameDefaultAccount(r, c.doc)
	return s.edit(c, r, func(d document) {
		delete(d, "serviceAccounts")
		if c.doc.text("email") != "" {
			d.set("serviceAccounts", []document{c.doc})
		}
	})
}

// editInterface changes the network interface that the call names.
func (s *Server) editInterface(c *call, r *resource, apply func(nic document)) reply {
	name := c.query.Get("networkInterface")
	if !slices.ContainsFunc(field[[]document](r.doc, "networkInterfaces"), func(nic document) bool { return nic.text("name") == name }) {
		return fail(http.StatusBadRequest, "invalid", "Invalid value for field 'networkInterface': '%s'.", name)
	}
	return s.edit(c, r, func(d document) {
		d.each("networkInterfaces", func(_ int, nic document) {
			if nic.text("name") == name {
				apply(nic)
			}
		})
	})
}

// addAccessConfig replaces any other, since an interface can have only one.
func addAccessConfig(s *Server, c *call, r *resource) reply {
	c.doc.fill(accessConfigDefaults)
	c.doc.fillText("natIP", publicAddress(r.id))
	return s.editInterface(c, r, func(nic document) { nic.set("accessConfigs", []document{c.doc}) })
}

func deleteAccessConfig(s *Server, c *call, r *resource) reply {
	return s.editInterface(c, r, func(nic document) { delete(nic, "accessConfigs") })
}
