package gcptest

import (
	"cmp"
	"hash/crc32"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A call is a request on its way through the fake.
type call struct {
	Request
	raw    *http.Request
	logged *Request // its entry in the log, if there is one

	path      []string
	query     url.Values
	body      []byte
	doc       document // the body, for a write
	malformed error    // why the body is not a document

	handle  handler
	version string // of the API
	parent  string // the name that the collection hangs under
	kind    *kind
	id      string // of the resource or operation
	verb    string
	op      *operation // what a poll asks about, if it exists
	guessed bool       // the path alone chose the service

	standard handler // set instead of handle, on a standard route
}

type handler func(*Server, *call) reply

// An api is what differs from one service to the next.
type api struct {
	// route reads the path that follows the version. It is nil for an API in setupRoutes.
	route func(c *call, path []string)
	// operationName names a new operation.
	operationName func(op *operation) string
	// operation renders an operation in the service's dialect.
	operation func(s *Server, c *call, op *operation) []byte
	// missing is the message for a resource that does not exist.
	missing string
}

func apiOf(service Service) api {
	switch service {
	case Compute:
		return api{routeCompute, computeOperationName, showComputeOperation, "The resource '%s' was not found"}
	case GKE:
		return api{routeGKE, timedOperationName, showGKEOperation, "Not found: %s."}
	case SQL:
		return api{routeSQL, sqlOperationName, showSQLOperation, "The Cloud SQL instance does not exist: %s."}
	case Redis:
		return api{routeRedis, timedOperationName, showRedisOperation, "Resource '%s' was not found"}
	case resourceManager:
		return api{nil, projectOperationName, showSetupOperation, "Requested entity was not found: %s"}
	case serviceUsage:
		return api{nil, serviceOperationName, showSetupOperation, "Requested entity was not found: %s"}
	case pubSub:
		return api{missing: "Resource not found (resource=%s)."}
	}
	return api{}
}

// parse works out all that the request alone can tell.
func parse(r *http.Request, body []byte) *call {
	u := *r.URL
	u.Host = cmp.Or(r.Host, u.Host)
	if u.Scheme == "" {
		u.Scheme = "http"
		if r.TLS != nil {
			u.Scheme = "https"
		}
	}
	c := &call{raw: r, body: body, query: u.Query(), doc: document{}}
	c.URL, c.Header, c.Class = &u, r.Header, Write
	c.Method = cmp.Or(r.Header.Get("X-Http-Method-Override"), r.Method, http.MethodGet)
	if c.Method == http.MethodGet || c.Method == http.MethodHead {
		c.Class = Read
	} else if len(body) > 0 {
		c.doc, c.malformed = parseDocument(body)
	}

	path := strings.FieldsFunc(u.Path, func(r rune) bool { return r == '/' })
	host := u.Hostname()
	if len(path) > 0 && serviceOfHost(host) == "" && serviceOfHost(path[0]) != "" {
		host, path = path[0], path[1:]
	}
	c.path, c.Project = path, after(path, "projects")
	c.Location = cmp.Or(after(path, "zones"), after(path, "regions"), after(path, "locations"), "global")
	byPath, version, rest := splitPrefix(path)
	c.Service, c.version = serviceOfHost(host), version
	if c.Service == "" {
		c.Service, c.guessed = byPath, true
	}
	if route := apiOf(c.Service).route; route != nil && len(rest) >= 2 && rest[0] == "projects" {
		route(c, rest)
	}
	return c
}

// after returns the segment that follows key, looking only where a project or
// a location can be.
func after(path []string, key string) string {
	at := slices.Index(path, "projects")
	if at >= 0 && key != "projects" {
		at += 2
	}
	if at < 0 || at+1 >= len(path) || path[at] != key {
		return ""
	}
	value, _, _ := strings.Cut(path[at+1], ":")
	if key == "projects" && strings.Contains(value, ".") {
		return path[at+1] // A domain-scoped ID holds a colon.
	}
	return value
}

// serviceOfHost reads plain, mTLS and regional hosts. It returns "" for a host
// that names no service.
func serviceOfHost(host string) Service {
	name, ok := strings.CutSuffix(strings.ToLower(host), ".googleapis.com")
	label, _, _ := strings.Cut(name, ".")
	if !ok || label == "www" {
		return ""
	}
	return Service(label[strings.LastIndex(label, "-")+1:])
}

// splitPrefix takes the version off a path, and says whose path it looks like.
func splitPrefix(path []string) (service Service, version string, rest []string) {
	switch {
	case len(path) < 2:
		return "", "", nil
	case path[0] == "projects":
		// option.WithEndpoint replaces the Compute client's "/compute/v1" too.
		return Compute, "v1", path
	case path[0] == "compute":
		return Compute, path[1], path[2:]
	case path[0] == "sql":
		return SQL, path[1], path[2:]
	case !strings.HasPrefix(path[0], "v1") || len(path) < 4:
		return "", "", nil
	}
	version, rest = path[0], path[1:]
	switch {
	case rest[2] == "instances" || rest[2] == "operations":
		service = SQL
	case len(rest) < 5 || rest[2] != "zones" && rest[2] != "locations":
	case rest[4] == "instances":
		service = Redis
	case rest[4] == "clusters" || rest[4] == "operations" || strings.EqualFold(rest[4], "serverConfig"):
		service = GKE
	}
	return service, version, rest
}

// resolve adds what only the state can tell.
func (s *Server) resolve(c *call) {
	if c.handle == nil && s.routeSupport(c) {
		return
	}
	if c.handle == nil && (s.Fallback == nil || s.ownsSetup) && s.routeSetup(c) {
		return
	}
	if id, ok := s.projects[c.Project]; ok {
		prefix := "projects/" + c.Project
		c.parent = strings.Replace(c.parent, prefix, "projects/"+id, 1)
		c.Resource = strings.Replace(c.Resource, prefix, "projects/"+id, 1)
		c.Project = id
	}
	if c.Service == Compute && c.verb != "insert" {
		c.Resource = s.withoutNumber(c.Resource)
	}
	if c.Class != Poll {
		return
	}
	op := s.ledger.byName[c.id]
	if op == nil || op.request.Project != c.Project || op.request.Location != c.Location {
		return
	}
	if c.guessed && c.Service == GKE && op.request.Service == Redis {
		c.Service = Redis // The two share this path.
	}
	if op.request.Service == c.Service {
		c.op, c.Resource = op, op.request.Resource
	}
}

// projectNumber gives a project the number by which Google often names it, and
// which requests may use from then on.
func (s *Server) projectNumber(id string) string {
	number := numberOf(id)
	if s.projects == nil {
		s.projects = map[string]string{}
	}
	s.projects[number] = id
	return number
}

func numberOf(project string) string {
	return strconv.FormatUint(1e11+uint64(crc32.ChecksumIEEE([]byte(project))), 10)
}

// target points the call at one method of a collection.
func (c *call) target(k *kind, id, verb string, h handler) {
	c.kind, c.id, c.verb, c.handle = k, id, verb, h
	c.Action = k.collection + "." + verb
	if id != "" {
		c.Resource = c.parent + "/" + k.collection + "/" + id
	}
}

// poll points the call at one operation.
func (c *call) poll(name, verb string, h handler) {
	c.Class, c.Action, c.id, c.handle = Poll, "operations."+verb, name, h
}

// is reports whether the call has this HTTP method and this much path left.
func (c *call) is(method string, path []string, length int) bool {
	return c.Method == method && len(path) == length
}

// intEnums reports whether the caller asked for enums as numbers, as the
// cloud.google.com/go clients do.
func (c *call) intEnums() bool {
	return strings.Contains(c.query.Get("$alt")+c.query.Get("alt"), "enum-encoding=int")
}

type dedupKey struct{ project, requestID string }

func (c *call) dedupKey() dedupKey { return dedupKey{c.Project, c.query.Get("requestId")} }
