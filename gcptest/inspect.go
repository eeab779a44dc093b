package gcptest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Resource is something that exists in the fake.
type Resource struct {
	// Name is its path, in one of these forms:
	//
	//	projects/P/zones/Z/disks/D               Compute, also under regions/R and global
	//	projects/P/locations/L/clusters/C        GKE, also with /nodePools/N
	//	projects/P/instances/I                   Cloud SQL
	//	projects/P/locations/L/instances/I       Redis
	//	projects/P                               a project that was created or seeded
	//	projects/P/services/S.googleapis.com     an API that was enabled or disabled
	//	projects/P/serviceAccounts/EMAIL         a service account, also with /keys/K
	//	projects/P/topics/T                      Pub/Sub
	//	NAME/iamPolicy                           the policy of a project, account or topic
	//	projects/P/locations/L/services/S        any other google.longrunning API, with any collections
	//
	// These cannot be seeded, and are made through their APIs:
	//
	//	projects/_/buckets/B                     Cloud Storage, also with /iamPolicy
	//	projects/_/buckets/B/objects/O           an object, whose name is path-escaped
	//	projects/P/managedZones/Z                Cloud DNS
	//	projects/P/instances/I/databases/D       Cloud SQL, also with /users/U, or /users/U@HOST on MySQL
	//	NETWORK/connections/S.googleapis.com     Service Networking
	//	NAME/iamPolicy                           the policy of a Cloud Run service or the like
	//
	// Two APIs may use one name. Any method that takes a name also takes it with
	// the API in front, as in //file.googleapis.com/projects/P/locations/L/instances/I.
	Name string
	// Status is its state in the API's words, such as "PROVISIONING". A Compute
	// resource that shows none is CREATING, READY or DELETING, and an instance
	// group manager is STABLE, UNSTABLE or DELETING. A service account, key, topic
	// or policy has none.
	Status string
	// JSON is what a GET of it returns in v1, once any lag is over.
	JSON json.RawMessage
}

// Operation is the truth about an operation, whatever its caller was told.
type Operation struct {
	// Name is the last segment of the operation's name. It is empty for a change
	// that Google makes with no operation, such as creating a service account.
	Name string
	// Request is what started it, without its Header and Status.
	Request Request
	// End is when it ended or will end, by time.Now.
	End time.Time
	// Done reports whether End has come.
	Done bool
	// Failure is why it failed or will fail, and nil for a success.
	Failure *Failure
}

// Resource returns the resource with the given [Resource.Name], and whether it
// exists. It does from the moment that its create is accepted until that fails
// or a delete succeeds.
func (s *Server) Resource(name string) (Resource, bool) {
	s.lock()
	defer s.mu.Unlock()
	r := s.lookUp(name)
	if r == nil {
		return Resource{}, false
	}
	return s.export(r), true
}

// Resources returns all that was created or seeded and still exists, in order of name.
// It leaves out what Google makes unasked: an instance's own disks, a node pool's
// groups, a group's members, a Cloud SQL instance's first users and databases, and a
// project's default service account.
func (s *Server) Resources() []Resource {
	s.lock()
	defer s.mu.Unlock()
	var all []Resource
	for _, name := range slices.Sorted(maps.Keys(s.store.byName)) {
		if r := s.store.byName[name]; !r.side {
			all = append(all, s.export(r))
		}
	}
	slices.SortStableFunc(all, func(a, b Resource) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (s *Server) export(r *resource) Resource {
	return Resource{r.publicName(), r.publicStatus(""), encode(s.show(&call{version: "v1"}, r))}
}

// Operations returns the operations that matching requests started, oldest
// first. There is one for each time that a change was applied.
func (s *Server) Operations(m Match) []Operation {
	s.lock()
	defer s.mu.Unlock()
	var ops []Operation
	for _, op := range s.ledger.all {
		if m.matches(&op.request) {
			ops = append(ops, op.export())
		}
	}
	return ops
}

func (op *operation) export() Operation {
	o := Operation{Name: op.name, Request: op.request.clone(), End: op.end, Done: op.done}
	o.Request.Applied = true
	if f := op.outcome.Failure; f != nil {
		own := *f
		o.Failure = &own
	}
	return o
}

// Requests returns the matching requests, in order of arrival.
func (s *Server) Requests(m Match) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	var log []Request
	for _, r := range s.log {
		if m.matches(r) {
			log = append(log, r.clone())
		}
	}
	return log
}

func (r Request) clone() Request {
	u := *r.URL
	r.URL, r.Header = &u, r.Header.Clone()
	return r
}

// Seed makes a resource exist at once, with no request or operation, replacing
// any of the same [Resource.Name]. The body is its JSON, as a create would send
// it, and may be empty. The resource is healthy unless the body gives a status
// or state, and has no lag. A cluster has only the pools that its body lists, and
// must be seeded before any other pool of its own. Likewise a key or a policy
// needs its account or topic. Seeding a project leaves its APIs enabled.
//
// In other google.longrunning APIs a nested resource needs its parent. A plain name
// is seen by all of them. It needs its API in front if it has no location, or if
// it would be taken for one of GKE's or Redis's.
func (s *Server) Seed(name, body string) error {
	doc, err := parseDocument([]byte(cmp.Or(body, "{}")))
	if err != nil {
		return fmt.Errorf("gcptest: seeding %s: the body is not a JSON object: %w", name, err)
	}
	service, name := splitFullName(name)
	prefix := "/compute/v1/"
	if parts := strings.Split(name, "/"); len(parts) > 2 && (parts[2] == "locations" || parts[2] == "instances") {
		prefix = "/v1/"
	}
	c := parse(&http.Request{URL: &url.URL{Path: prefix + name}}, nil)
	now := s.lock()
	defer s.mu.Unlock()
	isSetup := c.kind == nil
	if isSetup {
		c = s.setupCallFor(name)
	}
	if service, a, ok := s.standardSeed(c, service, name, doc); ok {
		return s.seedStandard(service, a, doc, now)
	}
	if c.kind == nil || c.verb != "get" || c.Resource != name || service != "" && service != c.kind.service {
		return fmt.Errorf("gcptest: seeding %s: the fake has no such kind of resource; Resource.Name lists the forms", name)
	}
	if c.kind == poolKind && s.store.byName[c.parent] == nil {
		return fmt.Errorf("gcptest: seeding %s: its cluster does not exist; seed that first", name)
	}
	if isSetup && strings.Count(c.parent, "/") > 1 && s.store.byName[c.parent] == nil {
		return fmt.Errorf("gcptest: seeding %s: %s does not exist; seed that first", name, c.parent)
	}
	c.Time, s.ownsSetup = now, s.ownsSetup || isSetup
	if old := s.store.byName[name]; old != nil {
		s.store.drop(old)
	}
	r := s.newResource(c, doc)
	r.resting = cmp.Or(doc.text(r.kind.statusField), r.kind.states.ready)
	s.store.put(r)
	if r.kind == clusterKind {
		s.adoptPools(c, r, nil)
	}
	return nil
}

// Remove makes a resource vanish at once, as if someone else had deleted it, and
// reports whether it existed.
func (s *Server) Remove(name string) bool {
	s.lock()
	defer s.mu.Unlock()
	r := s.lookUp(name)
	if r != nil {
		s.store.drop(r)
	}
	return r != nil
}
