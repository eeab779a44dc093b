package gcptest

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc64"
	"maps"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
)

const computeRoot = "https://www.googleapis.com/compute/"

// link is a Compute URL. These name www.googleapis.com whatever host was asked.
func (c *call) link(name string) string {
	return computeRoot + c.version + "/" + name
}

func routeCompute(c *call, p []string) {
	if routePlaces(c, p[2:]) || len(p) < 4 {
		return
	}
	if bytes.Contains(c.body, []byte("null")) {
		c.doc.dropNullItems()
	}
	var where scope
	depth := 4
	switch p[2] {
	case "aggregated":
		if k := computeKinds[p[3]]; k != nil && c.is(http.MethodGet, p, 4) {
			c.target(k, "", "aggregatedList", aggregateCompute)
		}
		return
	case "global":
		where, depth = global, 3
	case "regions":
		where = regional
	case "zones":
		where = zonal
	}
	c.parent, p = strings.Join(p[:depth], "/"), p[depth:]
	if len(p) == 0 || where == 0 {
		return
	}
	if p[0] == "operations" {
		routeComputeOperations(c, p)
		return
	}
	k := computeKinds[p[0]]
	switch {
	case k == nil || k.scopes&where == 0:
	case c.is(http.MethodGet, p, 1):
		c.target(k, "", "list", listCompute)
	case c.is(http.MethodPost, p, 1):
		c.target(k, c.doc.text("name"), "insert", insertCompute)
	case c.is(http.MethodGet, p, 2):
		c.target(k, p[1], "get", existingCompute(getResource))
	case c.is(http.MethodDelete, p, 2):
		c.target(k, p[1], "delete", mutable(deleteCompute))
	case c.is(http.MethodPatch, p, 2):
		c.target(k, p[1], "patch", mutable(patchCompute))
	case c.is(http.MethodPut, p, 2):
		c.target(k, p[1], "update", mutable(patchCompute))
	case c.is(http.MethodPost, p, 3):
		routeComputeMethod(c, k, p[1], p[2])
	}
}

// mutable is like existing, but refuses a resource that is being made or deleted.
func mutable(f func(*Server, *call, *resource) reply) handler {
	return existingCompute(func(s *Server, c *call, r *resource) reply {
		if r.busy != nil {
			return notReady(r.name)
		}
		return f(s, c, r)
	})
}

func notReady(name string) reply {
	return fail(http.StatusBadRequest, "resourceNotReady", "The resource '%s' is not ready", name)
}

func insertCompute(s *Server, c *call) reply {
	if rep, ok := s.vacant(c); !ok {
		return rep
	}
	doc, rep, ok := s.withTemplate(c, c.doc, c.query.Get("sourceInstanceTemplate"))
	if !ok {
		return rep
	}
	r := s.newResource(c, doc)
	if rep, ok := s.usable(c, r.needs()); !ok {
		return rep
	}
	return s.start(c, s.insertion(r))
}

func (s *Server) insertion(r *resource) change {
	return change{effect: creates, operationType: "insert", target: r, guard: r, commit: func() { s.claimDisks(r) }}
}

// needs names what must exist before r can: all that it uses, less what comes with it.
func (r *resource) needs() []string {
	return slices.DeleteFunc(slices.Clone(r.uses), func(name string) bool {
		return slices.ContainsFunc(r.made, func(made *resource) bool { return made.name == name })
	})
}

// usable returns the answer to a call that refers to something absent or unready.
// Default networks, and whatever belongs to another project, are taken on trust.
func (s *Server) usable(c *call, names []string) (reply, bool) {
	for _, name := range names {
		used := s.store.byName[name]
		switch {
		case used != nil && used.busy != nil:
			return notReady(name), false
		case used == nil && path.Base(name) != "default" && strings.HasPrefix(name, "projects/"+c.Project+"/"):
			return c.notFound(name), false
		}
	}
	return reply{}, true
}

func deleteCompute(s *Server, c *call, r *resource) reply {
	if group, m := s.findMember(c); m != nil {
		// A group replaces a member that is deleted, under the same name.
		return s.start(c, change{operationType: "delete", target: r, guard: r, during: instanceStates.deleting,
			commit: func() { s.rebuild(group, m) }})
	}
	for user := range s.store.users[r.name] {
		return fail(http.StatusBadRequest, "resourceInUseByAnotherResource",
			"The %s resource '%s' is already being used by '%s'", r.kind.singular(), r.name, user)
	}
	return s.start(c, change{effect: deletes, operationType: "delete", target: r, guard: r})
}

func patchCompute(s *Server, c *call, r *resource) reply {
	delete(c.doc, "name")
	return s.edit(c, r, func(d document) { d.merge(c.doc) })
}

// edit starts an operation that changes a Compute resource's document.
func (s *Server) edit(c *call, r *resource, apply func(document)) reply {
	draft := maps.Clone(r.doc)
	apply(draft)
	if rep, ok := s.usable(c, slices.DeleteFunc(s.references(r, draft), func(name string) bool {
		return slices.Contains(r.uses, name)
	})); !ok {
		return rep
	}
	return s.start(c, change{operationType: c.verb, target: r, commit: func() {
		if r.kind.collection == groupCollection {
			s.members(r)
		}
		apply(r.doc)
		s.store.use(r, s.references(r, r.doc))
		s.claimDisks(r)
	}})
}

func (s *Server) initCompute(c *call, r *resource) {
	r.doc.set("creationTimestamp", s.stamp(c.Time))
	switch r.kind.collection {
	case instanceCollection:
		s.initInstance(c, r)
	case "subnetworks":
		if block, err := netip.ParsePrefix(r.doc.text("ipCidrRange")); err == nil {
			r.doc.fillText("gatewayAddress", block.Masked().Addr().Next().String())
		}
	case "disks":
		if image := s.imageAt(r.project, r.doc.text("sourceImage")); image != nil {
			r.doc.set("sourceImage", c.link(image.name))
			r.doc.fillText("sourceImageId", strconv.FormatUint(image.id, 10))
			if r.doc["sizeGb"] == nil {
				r.doc.setAt("sizeGb", image.doc["diskSizeGb"])
			}
		}
		r.doc.fill(`{"sizeGb":"500"}`)
		r.doc.set("type", c.link(r.parent()+"/diskTypes/"+path.Base(cmp.Or(r.doc.text("type"), "pd-standard"))))
		if size := field[json.Number](r.doc, "sizeGb"); size != "" {
			r.doc.set("sizeGb", size.String()) // Google takes an int64 either way, and sends a string.
		}
	case "addresses":
		r.doc.fillText("address", publicAddress(r.id))
	}
	r.uses = s.references(r, r.doc)
}

// publicAddress is an address in a range that is kept for documentation.
func publicAddress(id uint64) string { return fmt.Sprintf("203.0.113.%d", 1+id%254) }

// fullName returns the name that a reference stands for: a URL, a path, or the ID of
// something in this scope and collection. An empty reference has none.
func fullName(project, ref, scope, collection string) string {
	_, name, whole := strings.Cut(ref, "projects/")
	switch {
	case ref == "":
		return ""
	case whole:
		return "projects/" + name
	case strings.Contains(ref, "/"):
		return "projects/" + project + "/" + strings.TrimPrefix(ref, "/")
	}
	return "projects/" + project + "/" + scope + "/" + collection + "/" + ref
}

// withoutNumber returns the usual name of a resource that may be named by its numeric ID.
// Terraform names an instance template so.
func (s *Server) withoutNumber(name string) string {
	id, err := strconv.ParseUint(path.Base(name), 10, 64)
	if err != nil || s.store.byName[name] != nil {
		return name
	}
	collection := path.Dir(name)
	for _, r := range s.store.list(path.Dir(collection), computeKinds[path.Base(collection)]) {
		if r.id == id {
			return r.name
		}
	}
	return name
}

// references names what a resource with this document depends on.
func (s *Server) references(r *resource, d document) []string {
	var names []string
	add := func(ref, scope, collection string) {
		if ref != "" {
			names = append(names, s.withoutNumber(fullName(r.project, ref, scope, collection)))
		}
	}
	for _, part := range append(field[[]document](d, "networkInterfaces"), d) {
		add(part.text("network"), "global", "networks")
		add(part.text("subnetwork"), "regions/"+regionOf(r.location), "subnetworks")
	}
	for _, disk := range field[[]document](d, "disks") {
		add(disk.text("source"), "zones/"+r.location, "disks")
	}
	for _, version := range field[[]document](d, "versions") {
		add(version.text("instanceTemplate"), "global", "instanceTemplates")
	}
	add(d.text("instanceTemplate"), "global", "instanceTemplates")
	return names
}

func (s *Server) decorateCompute(c *call, r *resource, d document) {
	d.set("kind", "compute#"+r.kind.singular())
	d.set("id", strconv.FormatUint(r.id, 10))
	d.set("selfLink", c.link(r.name))
	d.set("labelFingerprint", labelFingerprint(r))
	if key := scopeField(r.parent()); key != "" {
		d.set(key, c.link(r.parent()))
	}
	switch r.kind.collection {
	case "instanceGroupManagers":
		s.decorateGroup(c, r, d)
	case "disks":
		var users []string
		for _, name := range slices.Sorted(maps.Keys(s.store.users[r.name])) {
			users = append(users, c.link(name))
		}
		if users != nil {
			d.set("users", users)
		}
	}
}

// scopeField is the field in which a resource or operation links to its scope.
func scopeField(parent string) string {
	switch {
	case path.Base(parent) == "global":
		return ""
	case path.Base(path.Dir(parent)) == "zones":
		return "zone"
	}
	return "region"
}

func labelFingerprint(r *resource) string {
	labels := field[map[string]string](r.doc, "labels")
	if len(labels) == 0 {
		return "42WmSpB8rSM=" // Google's own, for no labels.
	}
	sum := crc64.Checksum(encode(labels), crc64.MakeTable(crc64.ISO))
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint64(nil, sum))
}

// computePage is the part of a collection that the call's filter and token select.
func (s *Server) computePage(c *call, parent string) (items []*resource, next string, err error) {
	terms, err := parseFilter(c.query.Get("filter"))
	if err != nil {
		return nil, "", err
	}
	items, next = c.page(s.withMembers(c, parent), func(r *resource) bool {
		return len(terms) == 0 || terms.accept(s.show(c, r))
	})
	return items, next, nil
}

func badFilter(err error) reply {
	return fail(http.StatusBadRequest, "invalid", "Invalid value for field 'filter': %v.", err)
}

func listCompute(s *Server, c *call) reply {
	items, next, err := s.computePage(c, c.parent)
	if err != nil {
		return badFilter(err)
	}
	return c.list("compute#"+c.kind.singular()+"List", "items", s.showAll(c, items), next)
}

func aggregateCompute(s *Server, c *call) reply {
	project := "projects/" + c.Project
	items, next, err := s.computePage(c, project)
	if err != nil {
		return badFilter(err)
	}
	scopes := map[string]map[string][]document{}
	for _, r := range items {
		key := strings.TrimPrefix(r.parent(), project+"/")
		if scopes[key] == nil {
			scopes[key] = map[string][]document{}
		}
		scopes[key][c.kind.collection] = append(scopes[key][c.kind.collection], s.show(c, r))
	}
	return c.ok(encode(struct {
		Kind  string                           `json:"kind"`
		Items map[string]map[string][]document `json:"items"`
		Next  string                           `json:"nextPageToken,omitempty"`
	}{"compute#" + c.kind.singular() + "AggregatedList", scopes, next}))
}
