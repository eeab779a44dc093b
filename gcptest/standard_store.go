package gcptest

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Two APIs may each have a resource of one name, so the store knows a standard
// resource as SERVICE:/NAME. The service is empty if nothing told it, and then
// every API sees the resource.

func (k *kind) storedName(name string) string { return path.Join(string(k.service)+":", name) }

// publicName is r's [Resource.Name].
func (r *resource) publicName() string {
	if !r.kind.standard {
		return r.name
	}
	return strings.TrimPrefix(r.name, r.kind.storedName("")+"/")
}

func profileOf(service Service, collection string) profile {
	return profiles[collectionID{service, collection}]
}

// publicStatus is r's state in the words of the API that is asked, or that holds it.
func (r *resource) publicStatus(asked Service) string {
	if !r.kind.standard {
		return r.status()
	}
	return profileOf(cmp.Or(r.kind.service, asked), r.kind.collection).word(r.status())
}

// kindsOf returns the standard kinds of a collection that an API sees. An unknown API sees all.
func (s *Server) kindsOf(service Service, collection string) []*kind {
	return slices.DeleteFunc(slices.Clone(s.standardKinds[collection]), func(k *kind) bool {
		return service != "" && k.service != "" && k.service != service
	})
}

// kindFor returns a standard kind, which it makes at the first use.
func (s *Server) kindFor(service Service, collection string) *kind {
	for _, k := range s.standardKinds[collection] {
		if k.service == service {
			return k
		}
	}
	if s.standardKinds == nil {
		s.standardKinds = map[string][]*kind{}
	}
	k := &kind{service: service, collection: collection, states: standardStates, standard: true}
	s.standardKinds[collection] = append(s.standardKinds[collection], k)
	return k
}

func (s *Server) findAll(service Service, name string) (found []*resource) {
	for _, k := range s.kindsOf(service, path.Base(path.Dir(name))) {
		if r := s.store.byName[k.storedName(name)]; r != nil {
			found = append(found, r)
		}
	}
	return found
}

// find returns the standard resource that an API sees under a name, or nil.
func (s *Server) find(service Service, name string) *resource {
	return cmp.Or(s.findAll(service, name)...)
}

// inCollection returns a collection in the store's order. Its parent may hold wildcards.
func (s *Server) inCollection(service Service, a address) (all []*resource) {
	for _, k := range s.kindsOf(service, a.collection) {
		if !slices.Contains(a.parent, wildcard) {
			all = append(all, s.store.list(k.storedName(a.parentName()), k)...)
			continue
		}
		for _, r := range s.store.list("projects/"+after(a.parent, "projects"), k) {
			segments := strings.Split(r.publicName(), "/")
			if slices.EqualFunc(a.parent, segments[:len(segments)-2], func(want, got string) bool { return want == got || want == wildcard }) {
				all = append(all, r)
			}
		}
	}
	slices.SortFunc(all, func(a, b *resource) int { return cmp.Compare(a.name, b.name) })
	return all
}

// splitFullName takes apart //SERVICE.googleapis.com/NAME. Any other name has no service.
func splitFullName(full string) (Service, string) {
	if rest, ok := strings.CutPrefix(full, "//"); ok {
		if host, name, _ := strings.Cut(rest, "/"); serviceOfHost(host) != "" {
			return serviceOfHost(host), name
		}
	}
	return "", full
}

// lookUp returns the resource that a test means by a name, or nil.
func (s *Server) lookUp(full string) *resource {
	service, name := splitFullName(full)
	if r := s.store.byName[name]; r != nil && !r.kind.standard && (service == "" || service == r.kind.service) {
		return r
	}
	return s.find(service, name)
}

func (s *Server) chosenID() string { return strconv.FormatUint(s.nextID(), 10) }

// newStandard makes, but does not store, the resource at a. It returns nil if
// that needs a parent which does not exist.
func (s *Server) newStandard(service Service, a address, doc document, now time.Time) *resource {
	parent := s.find(service, a.parentName())
	if parent != nil {
		service = parent.kind.service // The store finds a resource's parts by its stored name.
	} else if a.needsParent(service) {
		return nil
	}
	k := s.kindFor(service, a.collection)
	if parent != nil && !slices.Contains(parent.kind.parts, k) {
		parent.kind.parts = append(parent.kind.parts, k)
	}
	doc.set("name", a.name())
	doc.fill(fmt.Sprintf(`{"createTime":%[1]q,"updateTime":%[1]q}`, s.stamp(now)))
	return &resource{name: k.storedName(a.name()), kind: k, project: after(a.parent, "projects"), id: s.nextID(), doc: doc}
}

// standardSeed reads a name that a test seeds, and reports whether it is a standard resource's.
// The call is a read of that name, with whatever route it has.
func (s *Server) standardSeed(c *call, service Service, name string, doc document) (Service, address, bool) {
	segments := strings.Split(name, "/")
	a := readAddress("v1", segments)
	switch {
	case !a.isCollection(service) || a.id == "" || a.customVerb != "" || slices.Contains(segments, "") || slices.Contains(segments, wildcard):
		return "", a, false
	case service != "":
		return service, a, isStandard(service, a.collection) && (c.kind == nil || c.kind.service != service)
	case c.kind == redisKind:
		service = bySign(a, doc)
		return service, a, service != "" && !isRedisInstance(doc)
	case c.kind != nil:
		return "", a, false
	}
	located := a.isLocated() && a.parent[2] == "locations" && !nonStandardCollections.has(a.top())
	return "", a, located || s.find("", a.parentName()) != nil
}

func (s *Server) seedStandard(service Service, a address, doc document, now time.Time) error {
	r := s.newStandard(service, a, doc, now)
	if r == nil {
		return fmt.Errorf("gcptest: seeding %s: %s does not exist in that API; seed that first, as //API.googleapis.com/%[2]s", a.name(), a.parentName())
	}
	for _, old := range s.findAll(service, a.name()) {
		s.store.drop(old)
	}
	r.resting = cmp.Or(doc.text("state"), doc.child("terminalCondition").text("state"), standardStates.ready)
	s.store.put(r)
	return nil
}

// showStandard renders a standard resource as an API shows it.
func showStandard(asked Service, r *resource) document {
	d, state := maps.Clone(r.doc), r.publicStatus(asked)
	switch p := profileOf(cmp.Or(r.kind.service, asked), r.kind.collection); {
	case p.reconciles:
		generation := 1 + r.updates
		d.set("generation", strconv.Itoa(generation))
		d.set("observedGeneration", strconv.Itoa(generation))
		d.set("terminalCondition", document{"type": encode("Ready"), "state": encode(state)})
		d.set("reconciling", state == p.states.updating)
		if r.kind.collection == "services" {
			decorateRunService(r, d)
		}
	case p.states.ready != "":
		d.set("state", state)
	}
	return d
}
