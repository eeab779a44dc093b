package gcptest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A kind describes a collection.
type kind struct {
	service    Service
	collection string
	// statusField is where a resource shows its state, if it does.
	statusField string
	states      states
	// enums are the fields, by dotted path, that may travel as numbers.
	enums map[string]enum
	// defaults is a JSON object of the fields that the server fills in.
	defaults string
	// inner are those that it fills in further down.
	inner innerDefaults
	// scopes are the places where a Compute collection lives.
	scopes scope
	// parts are the kinds that hang under a resource, and go when it does.
	parts []*kind
	// standard marks a kind that was made for the standard routes.
	standard bool
}

// states are a kind's names for the stages of a resource's life.
type states struct{ creating, ready, updating, deleting, failed string }

type resource struct {
	name     string
	kind     *kind
	project  string
	location string
	id       uint64
	doc      document
	// resting is its state when no operation is unsettled.
	resting string
	// busy is the running operation that keeps other changes out.
	busy *operation
	// unsettled are the operations that hold it in a transitional state, oldest first.
	unsettled []*operation
	// uses names the resources that cannot be deleted while this one exists.
	uses []string
	// side marks what Google makes unasked, such as a boot disk.
	side bool
	// made are the resources that come with this one, and go when it does.
	made []*resource
	// lagEnd is when the rest of Google learns of it.
	lagEnd time.Time
	// earlier is the policy that this one replaced, while reads may still get that.
	earlier *resource
	// bare marks a project that began with only the firstAPIs enabled.
	bare bool
	// updates counts the patches that a standard resource has had.
	updates int
	// members are a managed instance group's, content an object's, and dns a DNS zone's.
	members []*member
	content []byte
	dns     *zoneData
	// deployment is a Cloud Run service's last change, if that came through v1.
	deployment *deployment
}

func (r *resource) status() string {
	if n := len(r.unsettled); n > 0 {
		return r.unsettled[n-1].during
	}
	return r.resting
}

// parent is the name that the resource's collection hangs under.
func (r *resource) parent() string {
	if r.kind == policyKind {
		return path.Dir(r.name)
	}
	return path.Dir(path.Dir(r.name))
}

// A listKey names a collection under one parent, or in a whole project.
type listKey struct {
	parent string
	kind   *kind
}

type listing struct {
	members map[string]*resource
	sorted  []*resource // nil when stale
}

// store holds the resources, indexed so that no request has to search them.
type store struct {
	byName map[string]*resource
	lists  map[listKey]*listing
	users  map[string]map[string]bool
	// seen are the kinds that it has ever held.
	seen map[*kind]bool
}

func (r *resource) listKeys() [2]listKey {
	return [2]listKey{{r.parent(), r.kind}, {"projects/" + r.project, r.kind}}
}

func (st *store) put(r *resource) {
	if st.byName == nil {
		*st = store{map[string]*resource{}, map[listKey]*listing{}, map[string]map[string]bool{}, map[*kind]bool{}}
	}
	st.byName[r.name], st.seen[r.kind] = r, true
	for _, key := range r.listKeys() {
		if st.lists[key] == nil {
			st.lists[key] = &listing{members: map[string]*resource{}}
		}
		st.lists[key].members[r.name], st.lists[key].sorted = r, nil
	}
	st.use(r, r.uses)
	for _, made := range r.made {
		st.put(made)
	}
}

// use replaces the list of what r depends on.
func (st *store) use(r *resource, names []string) {
	for _, name := range r.uses {
		delete(st.users[name], r.name)
	}
	r.uses = names
	if st.byName[r.name] != r {
		return
	}
	for _, name := range names {
		if st.users[name] == nil {
			st.users[name] = map[string]bool{}
		}
		st.users[name][r.name] = true
	}
}

// drop removes r, and its parts with it.
func (st *store) drop(r *resource) {
	if st.byName[r.name] != r {
		return
	}
	for _, k := range r.kind.parts {
		for _, part := range st.list(r.name, k) {
			st.drop(part)
		}
	}
	for _, made := range r.made {
		st.drop(made)
	}
	st.use(r, nil)
	delete(st.byName, r.name)
	for _, key := range r.listKeys() {
		delete(st.lists[key].members, r.name)
		st.lists[key].sorted = nil
	}
}

// list returns a collection in order of name.
func (st *store) list(parent string, k *kind) []*resource {
	l := st.lists[listKey{parent, k}]
	if l == nil {
		return nil
	}
	if l.sorted == nil {
		l.sorted = slices.SortedFunc(maps.Values(l.members), func(a, b *resource) int { return cmp.Compare(a.name, b.name) })
	}
	return l.sorted
}

// page cuts out the part of a list that the call asks for. A token is the last
// name sent, so deleting between pages skips nothing.
func (c *call) page(all []*resource, keep func(*resource) bool) (items []*resource, next string) {
	size, err := strconv.Atoi(cmp.Or(c.query.Get("maxResults"), c.query.Get("pageSize")))
	if err != nil || size <= 0 {
		size = 500
	}
	start, found := slices.BinarySearchFunc(all, c.query.Get("pageToken"), func(r *resource, token string) int {
		return cmp.Compare(r.name, token)
	})
	if found {
		start++
	}
	for _, r := range all[start:] {
		if keep != nil && !keep(r) {
			continue
		}
		if len(items) == size {
			return items, items[size-1].name
		}
		items = append(items, r)
	}
	return items, ""
}

// newResource makes, but does not store, the resource that c names.
func (s *Server) newResource(c *call, doc document) *resource {
	r := &resource{name: c.Resource, kind: c.kind, project: c.Project, location: c.Location, id: s.nextID(), doc: doc}
	doc.fill(r.kind.defaults)
	doc.fillInner(r.kind.inner)
	switch r.kind {
	case projectKind:
		s.initProject(c, r)
	case accountKind:
		s.initAccount(r)
	case keyKind:
		s.initKey(c, r)
	case serviceKind:
		s.initService(r)
	case policyKind:
		initPolicy(r)
	case topicKind:
		doc.set("name", r.name)
	case redisKind:
		doc.set("name", r.name)
		doc.set("createTime", s.stamp(c.Time))
	case sqlDatabaseKind, sqlUserKind:
		initSQLPart(r)
	default:
		doc.set("name", c.id)
		switch r.kind.service {
		case Compute:
			s.initCompute(c, r)
		case GKE:
			s.initGKE(c, r)
		case SQL:
			s.initSQL(c, r)
		}
	}
	return r
}

// makeBeside adds a resource to those that come with r, and returns it. Storing r stores it.
func (s *Server) makeBeside(c *call, r *resource, parent string, k *kind, id string, doc document) *resource {
	at := &call{Request: c.Request, parent: parent, version: "v1"}
	at.Location = cmp.Or(after(strings.Split(parent, "/"), "zones"), c.Location)
	at.target(k, id, "", nil)
	made := s.newResource(at, doc)
	made.side, made.resting = true, k.states.ready
	r.made = append(r.made, made)
	return made
}

// vacant returns the answer to a create whose name is unusable or taken.
func (s *Server) vacant(c *call) (reply, bool) {
	if c.id == "" || strings.ContainsAny(c.id, "/: ") {
		return fail(http.StatusBadRequest, "invalid", "Invalid value for field 'resource.name': '%s'.", c.id), false
	}
	if s.store.byName[c.Resource] != nil {
		return fail(http.StatusConflict, "alreadyExists", "The resource '%s' already exists", c.Resource), false
	}
	return reply{}, true
}

// show renders a resource as the call wants it.
func (s *Server) show(c *call, r *resource) document {
	if r.kind.standard {
		return showStandard(c.Service, r)
	}
	d := maps.Clone(r.doc)
	if r.kind.statusField != "" {
		d.set(r.kind.statusField, r.status())
	}
	switch r.kind.service {
	case Compute:
		s.decorateCompute(c, r, d)
	case GKE:
		s.decorateGKE(c, r, d)
	case SQL:
		decorateSQL(c, r, d)
	case resourceManager:
		if c.version == "v1" {
			projectToV1(d)
		}
	}
	for at, e := range r.kind.enums {
		d.recode(at, e, c.intEnums())
	}
	return d
}

func (s *Server) showAll(c *call, rs []*resource) []json.RawMessage {
	var docs []json.RawMessage
	for _, r := range rs {
		docs = append(docs, encode(s.show(c, r)))
	}
	return docs
}

// existing makes a handler of a function that needs the call's resource.
func existing(f func(*Server, *call, *resource) reply) handler {
	return func(s *Server, c *call) reply {
		r := s.store.byName[c.Resource]
		if r == nil {
			return c.notFound(c.Resource)
		}
		return f(s, c, r)
	}
}

func getResource(s *Server, c *call, r *resource) reply { return c.ok(encode(s.show(c, r))) }
