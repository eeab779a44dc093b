package gcptest

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// The standard routes serve create, get, list, patch and delete for any API
// whose changes are google.longrunning operations. They come after all others.

// route decides who answers a call.
func (s *Server) route(c *call) {
	s.ownsSetup = s.ownsSetup || s.FallbackLast
	s.resolve(c)
	if s.routeStandardPoll(c) || c.handle != nil && !c.isContested() {
		return
	}
	a, ok := c.address()
	switch {
	case !ok:
	case a.collection == "operations":
		s.routeStandardOperations(c, a)
	case a.isCollection(c.Service) && a.standardVerb(c.Method) != "":
		s.routeStandard(c, a, a.standardVerb(c.Method))
	case a.isCollection(c.Service) && a.id != "" && c.asksAboutPolicy(a) && s.servesAll():
		s.routeStandard(c, a, a.customVerb)
		if c.standard != nil && a.customVerb == "getIamPolicy" {
			c.Class = Read
		}
	}
}

func (c *call) asksAboutPolicy(a address) bool {
	return c.Method == http.MethodGet && a.customVerb == "getIamPolicy" ||
		c.Method == http.MethodPost && (a.customVerb == "getIamPolicy" || a.customVerb == "setIamPolicy")
}

// isContested reports whether the call was routed by a path that other APIs share.
func (c *call) isContested() bool {
	return c.guessed && (c.Service == Redis || c.Service == GKE || c.Service == SQL)
}

// hostService is the API that the call's host names, if it names one.
func (c *call) hostService() Service {
	if c.guessed {
		return ""
	}
	return c.Service
}

func (s *Server) servesAll() bool { return s.Fallback == nil || s.FallbackLast }

func (s *Server) routeStandard(c *call, a address, verb string) {
	service := c.Service
	if c.guessed {
		owners := s.owners(c, a, verb)
		if len(owners) > 1 {
			c.handle = ambiguous(owners)
			return
		}
		var ok bool
		service, ok = guessService(c, a, owners)
		if !ok {
			return
		}
		if c.handle != nil {
			c.forgetRoute()
		}
	}
	action := a.collection + "." + verb
	if !isStandard(service, a.collection) || apiQuirks[service].lacks.has(action) ||
		!s.servesAll() && len(s.kindsOf(service, a.collection)) == 0 {
		return
	}
	c.claim(service, a.version)
	c.Action, c.verb, c.parent, c.id = action, verb, a.parentName(), a.id
	if verb == "create" {
		a.id = s.newID(c, a)
	}
	if a.id != "" {
		c.id, c.Resource = a.id, a.name()
	}
	c.standard = func(s *Server, c *call) reply { return standardMethods[verb](s, c, a) }
}

// forgetRoute undoes what the path alone suggested.
func (c *call) forgetRoute() {
	c.handle, c.kind, c.Service, c.Action, c.Resource = nil, nil, "", "", ""
}

// claim takes a call for the standard routes. The service is empty if nothing tells it.
func (c *call) claim(service Service, version string) {
	c.forgetRoute()
	c.Service, c.version, c.guessed = service, version, service == ""
}

// owners returns the APIs that hold what a call with no host is about, if any of
// that is a standard resource.
func (s *Server) owners(c *call, a address, verb string) []Service {
	var found []*resource
	switch {
	case a.isNested():
		found = s.findAll("", strings.Join(a.parent[:a.depth()+2], "/"))
	case verb == "list":
		found = s.inCollection("", a)
	case verb != "create":
		found = s.findAll("", a.name())
	}
	var owners []Service
	for _, r := range found {
		if r.kind.service != "" {
			owners = append(owners, r.kind.service)
		}
	}
	if len(found) > 0 && len(owners) == 0 {
		owners = []Service{""} // Every API sees such a resource, so it rivals no other standard one.
	}
	if len(found) > 0 && c.handle != nil && s.holdsTarget(c, a) {
		owners = append(owners, c.Service)
	}
	slices.Sort(owners)
	return slices.Compact(owners)
}

// holdsTarget reports whether the route that a call has would find anything.
func (s *Server) holdsTarget(c *call, a address) bool {
	switch {
	case a.isNested():
		return s.store.byName[c.parent] != nil
	case c.verb != "list":
		return s.store.byName[c.Resource] != nil
	case c.Location == wildcard:
		return len(s.store.list("projects/"+c.Project, c.kind)) > 0
	}
	return len(s.store.list(c.parent, c.kind)) > 0
}

// guessService returns the API of a call whose host names none, which may stay
// unknown. It reports false if the call is to keep the route that it has, or its lack of one.
func guessService(c *call, a address, owners []Service) (Service, bool) {
	if len(owners) == 1 {
		return cmp.Or(owners[0], bySign(a, nil)), true
	}
	var body document
	if a.standardVerb(c.Method) == "create" && !a.isNested() {
		body = c.doc
	}
	service := bySign(a, body)
	switch {
	case c.handle == nil:
		return service, service != "" || a.isLocated() && !nonStandardCollections.has(a.top())
	case body == nil:
		return "", false
	case c.Service == Redis:
		return service, !isRedisInstance(body)
	case c.Service == GKE:
		// GKE takes the new cluster's name from inside "cluster".
		return service, body["cluster"] == nil && (service != "" || c.query.Has("clusterId"))
	}
	return service, service != "" && body["name"] == nil
}

func bySign(a address, body document) Service {
	if a.top() == "instances" && filestoreTiers.has(body.text("tier")) {
		return "file"
	}
	for _, s := range signs {
		if s.collection == a.top() && strings.HasPrefix(a.version, s.version) &&
			(s.fields == "" && a.isLocated() || body.hasAny(s.fields.has)) {
			return s.service
		}
	}
	return ""
}

// isRedisInstance reports whether a body has a field that only Redis has, or else none that it lacks.
func isRedisInstance(body document) bool {
	foreign := body.hasAny(func(key string) bool { return !redisSharedFields.has(key) })
	return body.hasAny(redisOnlyFields.has) || !foreign && !filestoreTiers.has(body.text("tier"))
}

func (d document) hasAny(wanted func(key string) bool) bool {
	for key := range d {
		if wanted(camelCase(key)) {
			return true
		}
	}
	return false
}

func ambiguous(owners []Service) handler {
	return func(_ *Server, c *call) reply {
		return fail(http.StatusBadRequest, "invalid", "gcptest cannot tell which of the APIs %q is meant by %s, since each has "+
			"something there; end the client's endpoint with its API's host, as in %s://%s/%s.googleapis.com/",
			owners, c.URL.Path, c.URL.Scheme, c.URL.Host, owners[len(owners)-1])
	}
}

// newID returns the ID that a create asks for, or the one that the server chooses.
func (s *Server) newID(c *call, a address) string {
	thing := singular(a.collection)
	var other string
	for _, key := range slices.Sorted(maps.Keys(c.query)) {
		switch name := camelCase(key); {
		case name == thing+"Id" || name == thing+"Name":
			if id := c.query.Get(key); id != "" {
				return id
			}
		case strings.HasSuffix(name, "Id") && name != "requestId" && name != "projectId":
			other = cmp.Or(other, c.query.Get(key)) // Such as apiConfigId, for "configs".
		}
	}
	body := c.resourceBody(a)
	named := strings.TrimPrefix(cmp.Or(body.text("name"), body.text(thing+"Name")), a.name()+"/")
	if id := cmp.Or(other, c.doc.text(thing+"Id"), named); id != "" || profileOf(c.Service, a.collection).needsID {
		return id
	}
	return s.chosenID()
}

func (c *call) takesRequestID() bool {
	return c.Service == Compute || c.standard != nil && !apiQuirks[c.Service].lacks.has("requestId")
}
