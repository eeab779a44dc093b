package gcptest

import (
	"cmp"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"time"
)

const (
	enabled  = "ENABLED"
	disabled = "DISABLED"

	apiSuffix         = ".googleapis.com"
	serviceUsageTypes = "google.api.serviceusage.v1."
	maxBatchEnable    = 20
)

// A service is stored only once it has been enabled, disabled or seeded.
var serviceKind = &kind{
	service: serviceUsage, collection: "services", statusField: "state",
	states: states{ready: enabled},
	enums:  map[string]enum{"state": {disabled, enabled}},
}

// apiTitles names the APIs that the fake serves.
var apiTitles = map[string]string{
	"cloudresourcemanager.googleapis.com": "Cloud Resource Manager API",
	"compute.googleapis.com":              "Compute Engine API",
	"container.googleapis.com":            "Kubernetes Engine API",
	"iam.googleapis.com":                  "Identity and Access Management (IAM) API",
	"pubsub.googleapis.com":               "Cloud Pub/Sub API",
	"redis.googleapis.com":                "Google Cloud Memorystore for Redis API",
	"serviceusage.googleapis.com":         "Service Usage API",
	"sqladmin.googleapis.com":             "Cloud SQL Admin API",
}

// firstAPIs work in a new project. Google asks whether they are enabled in the
// caller's own project, which the fake cannot know.
var firstAPIs = []string{"cloudresourcemanager.googleapis.com", "iam.googleapis.com", "serviceusage.googleapis.com"}

var validAPI = regexp.MustCompile(`^[-a-z0-9]+(\.[-a-z0-9]+)+$`)

func serviceName(project, api string) string { return "projects/" + project + "/services/" + api }

type serviceConfig struct {
	Name  string `json:"name"`
	Title string `json:"title,omitempty"`
}

func (s *Server) initService(r *resource) {
	number, api := s.projectNumber(r.project), path.Base(r.name)
	r.doc.set("name", serviceName(number, api))
	r.doc.set("parent", "projects/"+number)
	r.doc.set("config", serviceConfig{api, apiTitles[api]})
}

// newService makes, but does not store, an API in the call's project.
func (s *Server) newService(c *call, api, state string) *resource {
	r := &resource{name: serviceName(c.Project, api), kind: serviceKind, project: c.Project, doc: document{}, resting: state}
	s.initService(r)
	return r
}

// serviceState is what Service Usage says of an API, which knows nothing of lag.
func (s *Server) serviceState(project, api string) string {
	if r := s.store.byName[serviceName(project, api)]; r != nil {
		return r.status()
	}
	if p := s.store.byName["projects/"+project]; p != nil && p.bare && !slices.Contains(firstAPIs, api) {
		return disabled
	}
	return enabled
}

// knowsEnabled reports whether the API itself knows that it is enabled.
func (s *Server) knowsEnabled(c *call, project, api string) bool {
	r := s.store.byName[serviceName(project, api)]
	return s.serviceState(project, api) == enabled && (r == nil || c.sees(r))
}

func unknownService(api string) reply {
	return fail(http.StatusForbidden, "forbidden", "Not found or permission denied for service(s): %s.", api)
}

func getService(s *Server, c *call) reply {
	if !validAPI.MatchString(c.id) {
		return unknownService(c.id)
	}
	return getResource(s, c, s.newService(c, c.id, s.serviceState(c.Project, c.id)))
}

// listServices lists the APIs that the fake serves, and any other that is stored.
func listServices(s *Server, c *call) reply {
	filter := c.query.Get("filter")
	if filter != "" && filter != "state:"+enabled && filter != "state:"+disabled {
		return fail(http.StatusBadRequest, "badRequest", "Invalid filter %q: use state:ENABLED or state:DISABLED.", filter)
	}
	apis := slices.Collect(maps.Keys(apiTitles))
	for _, r := range s.store.list(c.parent, serviceKind) {
		apis = append(apis, path.Base(r.name))
	}
	slices.Sort(apis)
	var all []*resource
	for _, api := range slices.Compact(apis) {
		all = append(all, s.newService(c, api, s.serviceState(c.Project, api)))
	}
	items, next := c.page(all, func(r *resource) bool { return filter == "" || filter == "state:"+r.status() })
	return c.list("", "services", s.showAll(c, items), next)
}

func enableService(s *Server, c *call) reply { return s.switchServices(c, enabled, c.id) }

func batchEnableServices(s *Server, c *call) reply {
	apis := field[[]string](c.doc, "serviceIds")
	if len(apis) == 0 || len(apis) > maxBatchEnable {
		return fail(http.StatusBadRequest, "badRequest", "A request must enable from 1 to %d services.", maxBatchEnable)
	}
	return s.switchServices(c, enabled, apis...)
}

func disableService(s *Server, c *call) reply {
	if s.serviceState(c.Project, c.id) != enabled {
		return refuse("FAILED_PRECONDITION", "failedPrecondition", "Service %s is not currently enabled.", c.id)
	}
	return s.switchServices(c, disabled, c.id)
}

// switchServices starts an operation that puts all of the APIs in a state, or none.
func (s *Server) switchServices(c *call, state string, apis ...string) reply {
	var (
		results []*resource
		lags    []time.Duration
		target  *resource
	)
	for _, api := range apis {
		if !validAPI.MatchString(api) {
			return unknownService(api)
		}
		// A lag that names one API applies to it in a batch too.
		one := c.Request
		one.Resource = serviceName(c.Project, api)
		results, lags = append(results, s.newService(c, api, state)), append(lags, s.lagOf(&one))
		if s.serviceState(c.Project, api) != state {
			target = cmp.Or(target, s.newService(c, api, state))
		} else if s.store.byName[one.Resource] == nil {
			listed := s.newService(c, api, state) // Terraform waits until a list shows it.
			listed.side = true
			s.store.put(listed)
		}
	}
	response := s.serviceResponse(c.verb, results)
	if target == nil {
		// Google starts nothing if there is nothing to do, and this name cannot be polled.
		return c.ok(encode(setupOperation{Name: "operations/noop.DONE_OPERATION", Done: true, Response: response(c)}))
	}
	var end time.Time
	return s.start(c, change{target: target, response: response, begin: func(op *operation) { end = op.end }, commit: func() {
		for i, r := range results {
			if s.serviceState(r.project, apis[i]) != state {
				r.lagEnd = end.Add(lags[i])
				s.store.put(r)
			}
		}
	}})
}

func (s *Server) serviceResponse(verb string, results []*resource) func(*call) document {
	return func(c *call) document {
		d := document{}
		if verb == "batchEnable" {
			d.set("services", s.showAll(c, results))
			return typed(serviceUsageTypes+"BatchEnableServicesResponse", d)
		}
		d.set("service", s.show(c, results[0]))
		return typed(serviceUsageTypes+capitalise(verb)+"ServiceResponse", d)
	}
}
