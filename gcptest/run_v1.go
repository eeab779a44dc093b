package gcptest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"strconv"
	"strings"
)

// Cloud Run v1 shows the services of v2 in Knative's form, and is what gcloud uses.
// It has no operations: a change answers with the service, whose conditions later
// say how it went.

const (
	knativeVersion = "serving.knative.dev/v1"
	locationLabel  = "cloud.googleapis.com/location"
)

// A deployment is a change that came through v1.
type deployment struct {
	// sent is the service as its caller wrote it, with the fields that v2 has no place for.
	sent document
	op   *operation
}

// knativeFields maps the paths of v1 to those of v2, where the values have one form.
var knativeFields = map[string]string{
	"metadata.labels":                         "labels",
	"spec.template.metadata.labels":           "template.labels",
	"spec.template.spec.containers":           "template.containers",
	"spec.template.spec.containerConcurrency": "template.maxInstanceRequestConcurrency",
	"spec.template.spec.serviceAccountName":   "template.serviceAccount",
}

var knativeDefaults = innerDefaults{
	"metadata":                      `{"annotations":{},"labels":{}}`,
	"metadata.annotations":          `{"run.googleapis.com/ingress":"all"}`,
	"spec":                          `{"traffic":[{"percent":100,"latestRevision":true}]}`,
	"spec.template":                 `{"metadata":{}}`,
	"spec.template.spec":            `{"containerConcurrency":80,"timeoutSeconds":300}`,
	"spec.template.spec.containers": `{"resources":{"limits":{"cpu":"1000m","memory":"512Mi"}}}`,
}

type knativeMethod struct {
	method string
	named  bool // the path ends in a service's name
}

var knativeMethods = map[knativeMethod]struct {
	verb  string
	serve func(*Server, *call, address) reply
}{
	{http.MethodGet, false}:   {"list", listKnative},
	{http.MethodPost, false}:  {"create", createKnative},
	{http.MethodGet, true}:    {"get", knownService(showKnativeService)},
	{http.MethodPut, true}:    {"replaceService", knownService(replaceKnative)},
	{http.MethodDelete, true}: {"delete", knownService(deleteKnative)},
}

// routeKnative points the call at a method of Cloud Run v1, and reports whether it is for one.
func (s *Server) routeKnative(c *call) bool {
	whole := strings.Join(c.path, "/")
	rest, namespaced := strings.CutPrefix(whole, "apis/"+knativeVersion+"/namespaces/")
	p := strings.Split(rest, "/")
	var project, location string
	switch {
	case namespaced && (c.guessed || c.Service == cloudRun):
		project, location, p = p[0], c.hostRegion(), p[1:]
	case c.Service != cloudRun || !strings.HasPrefix(whole, "v1/projects/") || segment(p, 3) != "locations":
		return false
	case c.is(http.MethodGet, p, 4):
		c.Action, c.handle = "locations.list", listRunLocations
		return true
	default:
		project, location, p = c.Project, segment(p, 4), p[min(5, len(p)):]
	}
	id := segment(p, 1)
	m, ok := knativeMethods[knativeMethod{c.Method, id != ""}]
	if !ok || segment(p, 0) != "services" || len(p) > 2 || strings.Contains(id, ":") {
		return false
	}
	if m.verb == "create" {
		id = c.doc.child("metadata").text("name")
	}
	c.Service, c.guessed, c.version, c.Project = cloudRun, false, "v1", s.projectID(project)
	a := address{version: "v2", parent: []string{"projects", c.Project, "locations", cmp.Or(location, wildcard)}, collection: "services", id: id}
	if location == "" && id != "" {
		a.parent[3] = s.regionOfService(c, a)
	}
	c.Location, c.Action = a.parent[3], "services."+m.verb
	if id != "" {
		c.Resource = a.name()
	}
	c.handle = func(s *Server, c *call) reply { return m.serve(s, c, a) }
	return true
}

// hostRegion returns the region in a host such as us-central1-run.googleapis.com, which may begin the path.
func (c *call) hostRegion() string {
	first, _, _ := strings.Cut(strings.TrimPrefix(c.URL.Path, "/"), "/")
	for _, host := range []string{c.URL.Hostname(), first} {
		if region, _, ok := strings.Cut(strings.ToLower(host), "-run."); ok && serviceOfHost(host) == cloudRun {
			return region
		}
	}
	return ""
}

// regionOfService is for a call whose host names no region, as on loopback.
func (s *Server) regionOfService(c *call, everywhere address) string {
	if region := c.doc.child("metadata").child("labels").text(locationLabel); region != "" {
		return region
	}
	for _, r := range s.inCollection(cloudRun, everywhere) {
		if path.Base(r.name) == everywhere.id {
			return regionIn(r)
		}
	}
	return "us-central1"
}

func regionIn(service *resource) string { return path.Base(service.parent()) }

func listRunLocations(_ *Server, c *call) reply {
	var items []json.RawMessage
	for _, region := range listedRegions {
		items = append(items, encode(document{"name": encode("projects/" + c.Project + "/locations/" + region), "locationId": encode(region)}))
	}
	return c.list("", "locations", items, "")
}

func knownService(f func(*Server, *call, address, *resource) reply) func(*Server, *call, address) reply {
	return func(s *Server, c *call, a address) reply {
		r := s.find(cloudRun, a.name())
		if r == nil {
			return fail(http.StatusNotFound, "notFound",
				"Resource '%s' of kind 'SERVICE' in region '%s' in project '%s' does not exist.", a.id, c.Location, c.Project)
		}
		return f(s, c, a, r)
	}
}

func listKnative(s *Server, c *call, a address) reply {
	var items []document
	for _, r := range s.inCollection(cloudRun, a) {
		items = append(items, s.showKnative(r))
	}
	return c.ok(encode(struct {
		Version string     `json:"apiVersion"`
		Kind    string     `json:"kind"`
		Items   []document `json:"items,omitempty"`
	}{knativeVersion, "ServiceList", items}))
}

func createKnative(s *Server, c *call, a address) reply {
	switch {
	case a.id == "" || a.id == wildcard || strings.ContainsAny(a.id, "/: ") || c.Location == wildcard:
		return fail(http.StatusBadRequest, "invalid", "metadata.name: '%s' is no name for a service in region '%s'.", a.id, c.Location)
	case s.find(cloudRun, a.name()) != nil:
		return fail(http.StatusConflict, "alreadyExists", "Resource '%s' already exists.", a.id)
	}
	r := s.newStandard(cloudRun, a, fromKnative(c.doc), c.Time)
	return s.deploy(c, a, change{effect: creates, operationType: "create", target: r})
}

func replaceKnative(s *Server, c *call, a address, r *resource) reply {
	if sent := c.doc.child("metadata").text("resourceVersion"); sent != "" && sent != resourceVersion(r) {
		return refuse("ABORTED", "aborted", "Conflict for resource '%s': version '%s' was specified but current version is '%s'.",
			a.id, sent, resourceVersion(r))
	}
	return s.deploy(c, a, change{operationType: "update", target: r})
}

// deploy makes the call's body the service at once, whether or not it then becomes ready.
func (s *Server) deploy(c *call, a address, ch change) reply {
	apply := func(r *resource, op *operation) {
		if ch.effect == updates {
			before := r.doc
			r.doc = fromKnative(c.doc)
			r.doc.copyFrom(before, "name", "createTime")
			r.doc.set("updateTime", s.stamp(c.Time))
			r.updates++
		}
		r.deployment = &deployment{c.doc, op}
	}
	if c.query.Has("dryRun") {
		draft := ch.target.snapshot()
		apply(draft, &operation{})
		return showKnativeService(s, c, a, draft)
	}
	ch.standard = describeOperation(c, a, ch.effect)
	ch.begin = func(op *operation) {
		apply(op.target, op)
		if f := op.outcome.Failure; f != nil {
			f.KeepResource = true // Only the service can tell of the failure.
		}
	}
	if rep := s.start(c, ch); rep.status != http.StatusOK {
		return rep
	}
	return showKnativeService(s, c, a, ch.target)
}

func deleteKnative(s *Server, c *call, _ address, r *resource) reply {
	if !c.query.Has("dryRun") {
		deleteAtOnce(s, c, r)
	}
	return c.ok([]byte(`{"apiVersion":"v1","kind":"Status","status":"Success"}`))
}

func fromKnative(service document) document {
	d := document{}
	for v1, v2 := range knativeFields {
		d.setAt(v2, service.at(v1))
	}
	return d
}

func resourceVersion(r *resource) string { return strconv.Itoa(1 + r.updates) }

func showKnativeService(s *Server, c *call, _ address, r *resource) reply {
	return c.ok(encode(s.showKnative(r)))
}

func (s *Server) showKnative(r *resource) document {
	d := document{}
	if r.deployment != nil {
		d = maps.Clone(r.deployment.sent)
	} else {
		for v1, v2 := range knativeFields {
			d.setAt(v1, r.doc.at(v2))
		}
	}
	name, number := path.Base(r.name), s.projectNumber(r.project)
	metadata := d.child("metadata")
	metadata.set("name", name)
	metadata.set("namespace", number)
	metadata.set("selfLink", "/apis/"+knativeVersion+"/namespaces/"+number+"/services/"+name)
	metadata.set("uid", uuid(r.id))
	metadata.set("generation", 1+r.updates)
	metadata.set("resourceVersion", resourceVersion(r))
	metadata.setAt("creationTimestamp", r.doc["createTime"])
	d.set("metadata", metadata)
	d.set("apiVersion", knativeVersion)
	d.set("kind", "Service")
	d.fillInner(knativeDefaults)
	d.each("metadata.labels", func(_ int, labels document) { labels.set(locationLabel, regionIn(r)) })
	d.each("spec.template.spec", func(_ int, spec document) { spec.fillText("serviceAccountName", defaultAccount(r.project)) })
	d.set("status", knativeStatus(r, d))
	return d
}

type knativeCondition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Message string `json:"message,omitempty"`
	Time    string `json:"lastTransitionTime,omitempty"`
}

// readiness is the state of a service's last change.
func readiness(r *resource) knativeCondition {
	switch last := r.deployment; {
	case len(r.unsettled) > 0 || last != nil && !last.op.done:
		return knativeCondition{Status: "Unknown"}
	case last != nil && last.op.failure() != nil:
		return knativeCondition{Status: "False", Message: last.op.failure().text()}
	case r.publicStatus(cloudRun) != runProfile.states.ready:
		return knativeCondition{Status: "False", Message: fmt.Sprintf("The service is in the state %s.", r.status())}
	}
	return knativeCondition{Status: "True"}
}

func knativeStatus(r *resource, service document) document {
	condition := readiness(r)
	condition.Time = r.doc.text("updateTime")
	var conditions []knativeCondition
	for _, name := range []string{"Ready", "ConfigurationsReady", "RoutesReady"} {
		condition.Type = name
		conditions = append(conditions, condition)
	}
	revision := cmp.Or(service.child("spec").child("template").child("metadata").text("name"), latestRevision(r))
	status := document{"observedGeneration": encode(1 + r.updates), "conditions": encode(conditions), "latestCreatedRevisionName": encode(revision)}
	if condition.Status != "True" {
		return status
	}
	status.set("latestReadyRevisionName", revision)
	status.set("url", runURL(r))
	status.setAt("address.url", encode(runURL(r)))
	status.setAt("traffic", service.at("spec.traffic"))
	status.each("traffic", func(_ int, target document) { target.fillText("revisionName", revision) })
	return status
}
