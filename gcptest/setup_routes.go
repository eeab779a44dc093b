package gcptest

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

// The APIs that set a project up. Pub/Sub is here because a new project's lag shows in it.
const (
	resourceManager Service = "cloudresourcemanager"
	serviceUsage    Service = "serviceusage"
	iam             Service = "iam"
	pubSub          Service = "pubsub"
)

// A setupRoute is one method of those APIs.
type setupRoute struct {
	kind   *kind
	verb   string
	method string
	// pattern is the path after the version, less any ":verb". A * is one segment.
	pattern string
	handle  handler
}

// customVerbs are the verbs that end a path, after a colon.
var customVerbs = []string{"getIamPolicy", "setIamPolicy", "enable", "disable", "batchEnable"}

var setupRoutes = []setupRoute{
	{projectKind, "create", http.MethodPost, "projects", createProject},
	{projectKind, "get", http.MethodGet, "projects/*", knownProject(getResource)},
	{projectKind, "delete", http.MethodDelete, "projects/*", knownProject(deleteProject)},
	{projectKind, "getIamPolicy", http.MethodPost, "projects/*", getPolicy},
	{projectKind, "setIamPolicy", http.MethodPost, "projects/*", setPolicy},

	{serviceKind, "list", http.MethodGet, "projects/*/services", listServices},
	{serviceKind, "batchEnable", http.MethodPost, "projects/*/services", batchEnableServices},
	{serviceKind, "get", http.MethodGet, "projects/*/services/*", getService},
	{serviceKind, "enable", http.MethodPost, "projects/*/services/*", enableService},
	{serviceKind, "disable", http.MethodPost, "projects/*/services/*", disableService},

	{accountKind, "create", http.MethodPost, "projects/*/serviceAccounts", createAccount},
	{accountKind, "list", http.MethodGet, "projects/*/serviceAccounts", listSeen("accounts")},
	{accountKind, "get", http.MethodGet, "projects/*/serviceAccounts/*", inAccount(existing(getResource))},
	{accountKind, "update", http.MethodPut, "projects/*/serviceAccounts/*", inAccount(existing(updateAccount))},
	{accountKind, "delete", http.MethodDelete, "projects/*/serviceAccounts/*", inAccount(existing(deleteAtOnce))},
	{accountKind, "getIamPolicy", http.MethodPost, "projects/*/serviceAccounts/*", inAccount(getPolicy)},
	{accountKind, "setIamPolicy", http.MethodPost, "projects/*/serviceAccounts/*", inAccount(setPolicy)},

	{keyKind, "create", http.MethodPost, "projects/*/serviceAccounts/*/keys", inAccount(createKey)},
	{keyKind, "list", http.MethodGet, "projects/*/serviceAccounts/*/keys", inAccount(listSeen("keys"))},
	{keyKind, "get", http.MethodGet, "projects/*/serviceAccounts/*/keys/*", inAccount(knownKey(getResource))},
	{keyKind, "delete", http.MethodDelete, "projects/*/serviceAccounts/*/keys/*", inAccount(knownKey(deleteAtOnce))},

	{topicKind, "list", http.MethodGet, "projects/*/topics", listSeen("topics")},
	{topicKind, "create", http.MethodPut, "projects/*/topics/*", createTopic},
	{topicKind, "get", http.MethodGet, "projects/*/topics/*", existing(getResource)},
	{topicKind, "delete", http.MethodDelete, "projects/*/topics/*", existing(deleteAtOnce)},
	{topicKind, "getIamPolicy", http.MethodGet, "projects/*/topics/*", inTopic(getPolicy)},
	{topicKind, "setIamPolicy", http.MethodPost, "projects/*/topics/*", inTopic(setPolicy)},
}

// allSetupRoutes adds the methods that a Fallback keeps, unless it comes last.
var allSetupRoutes = append(slices.Clip(setupRoutes), []setupRoute{
	{accountKind, "patch", http.MethodPatch, "projects/*/serviceAccounts/*", inAccount(existing(patchAccount))},
	{billingKind, "getBillingInfo", http.MethodGet, "projects/*/billingInfo", getBillingInfo},
}...)

// routeSetup points the call at one of setupRoutes or at a poll of theirs, and
// reports whether it is one. Otherwise it leaves the call as it was.
func (s *Server) routeSetup(c *call) bool {
	if len(c.path) < 2 {
		return false
	}
	version, p := c.path[0], slices.Clone(c.path[1:])
	if c.is(http.MethodGet, p, 2) && p[0] == "operations" {
		return s.routeSetupPoll(c, version, p[1])
	}
	last, verb := p[len(p)-1], ""
	if colon := strings.LastIndexByte(last, ':'); colon >= 0 && slices.Contains(customVerbs, last[colon+1:]) {
		p[len(p)-1], verb = last[:colon], last[colon+1:]
	}
	name := strings.Join(p, "/")
	routes := setupRoutes
	if s.servesAll() {
		routes = allSetupRoutes
	}
	for _, route := range routes {
		if route.method != c.Method || !c.mayBeFor(route.kind.service, version) ||
			verb != route.verb && (verb != "" || slices.Contains(customVerbs, route.verb)) {
			continue
		}
		if matched, _ := path.Match(route.pattern, name); matched {
			c.Service, c.version = route.kind.service, version
			s.aim(c, route, p)
			return true
		}
	}
	return false
}

// mayBeFor reports whether the call's host allows this service, and the fake has
// this version of it.
func (c *call) mayBeFor(service Service, version string) bool {
	return (c.guessed || c.Service == service) && (version == "v1" || version == "v3" && service == resourceManager)
}

// aim fills in what the call is about. The fake knows a project by its ID and an
// account by its email, whatever the path calls them.
func (s *Server) aim(c *call, route setupRoute, p []string) {
	if len(p) == 1 {
		p = append(p, c.doc.text("projectId"))
	} else {
		p[1] = s.projectID(p[1])
	}
	switch {
	case route.kind == accountKind && route.verb == "create":
		p = append(p, accountEmail(c.doc.text("accountId"), p[1]))
	case route.kind.service == iam && len(p) > 3:
		s.ensureDefaultAccount(p[1], p[3])
		if account := s.account(p[3]); account != nil && (p[1] == anyProject || p[1] == account.project) {
			p[1], p[3] = account.project, path.Base(account.name)
		}
	}
	id := ""
	if len(p)%2 == 0 {
		id, p = p[len(p)-1], p[:len(p)-1]
	}
	c.parent = strings.Join(p[:len(p)-1], "/")
	c.target(route.kind, id, route.verb, route.handle)
	if route.kind == projectKind {
		c.Project, c.Resource = id, "projects/"+id
	} else {
		c.Project = p[1]
	}
	if route.kind == keyKind && route.verb == "create" {
		c.Resource = c.parent
	}
	if route.verb == "getIamPolicy" {
		c.Class = Read
	}
}

// routeSetupPoll routes operations/NAME, which Resource Manager and Service Usage share.
func (s *Server) routeSetupPoll(c *call, version, name string) bool {
	service := resourceManager
	if c.Service == serviceUsage || c.guessed && strings.HasPrefix(name, serviceOperationPrefix) {
		service = serviceUsage
	}
	if !c.mayBeFor(service, version) {
		return false
	}
	c.Service, c.version = service, version
	c.poll(name, "get", getSetupOperation)
	if op := s.ledger.byName[name]; op != nil && op.request.Service == service {
		c.op, c.Project, c.Resource = op, op.request.Project, op.request.Resource
	}
	return true
}

// setupCallFor returns a read of the resource with this [Resource.Name]. It has no
// kind if the name is none of these APIs'.
func (s *Server) setupCallFor(name string) *call {
	owner, isPolicy := strings.CutSuffix(name, policySuffix)
	c := parse(&http.Request{URL: &url.URL{Path: "/v1/" + owner}}, nil)
	if s.routeSetup(c) && isPolicy && c.verb == "get" && (c.kind == projectKind || slices.Contains(c.kind.parts, policyKind)) {
		c.kind, c.parent, c.Resource = policyKind, c.Resource, c.Resource+policySuffix
	}
	return c
}

// projectID returns the ID of a project that may be named by its number.
func (s *Server) projectID(project string) string { return cmp.Or(s.projects[project], project) }

// listSeen lists the part of a collection that has spread, under the given field.
func listSeen(key string) handler {
	return func(s *Server, c *call) reply {
		items, next := c.page(s.store.list(c.parent, c.kind), c.sees)
		return c.list("", key, s.showAll(c, items), next)
	}
}

func deleteAtOnce(s *Server, c *call, r *resource) reply {
	s.store.drop(r)
	s.record(c)
	return c.ok(encode(document{}))
}
