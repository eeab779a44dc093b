package gcptest

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"
)

const (
	projectCreating = "CREATING"
	projectDeleted  = "DELETE_REQUESTED"
)

var projectStates = enum{"ACTIVE", projectDeleted}

// A project is stored as v3 shows it.
var projectKind = &kind{
	service: resourceManager, collection: "projects", statusField: "state",
	states: states{creating: projectCreating, ready: "ACTIVE", failed: projectDeleted},
	enums:  map[string]enum{"state": projectStates, "lifecycleState": projectStates},
}

// validID is the form of a project's ID, and of a service account's.
var validID = regexp.MustCompile(`^[a-z][-a-z0-9]{4,28}[a-z0-9]$`)

// A v1Parent is how v1 writes "folders/123".
type v1Parent struct {
	Type string `json:"type"`
	ID   string `json:"id"`
}

// initProject takes a body of either version.
func (s *Server) initProject(c *call, r *resource) {
	d := r.doc
	if name := d.text("name"); name != "" && !strings.HasPrefix(name, "projects/") {
		d.set("displayName", name)
	}
	if parent := field[v1Parent](d, "parent"); parent.Type != "" {
		d.set("parent", parent.Type+"s/"+parent.ID)
	}
	if state := d.text("lifecycleState"); state != "" {
		d.set("state", state)
	}
	delete(d, "lifecycleState")
	delete(d, "projectNumber")
	d.set("name", "projects/"+s.projectNumber(r.project))
	d.set("projectId", r.project)
	d.set("createTime", s.stamp(c.Time))
}

func projectToV1(d document) {
	d.set("projectNumber", strings.TrimPrefix(d.text("name"), "projects/"))
	d.set("name", cmp.Or(d.text("displayName"), d.text("projectId")))
	d["lifecycleState"] = d["state"]
	if collection, id, ok := strings.Cut(d.text("parent"), "/"); ok {
		d.set("parent", v1Parent{strings.TrimSuffix(collection, "s"), id})
	}
	delete(d, "displayName")
	delete(d, "state")
}

// noPermission is Google's answer about a project that does not exist, since it
// does not say which IDs are taken.
func noPermission() reply {
	return fail(http.StatusForbidden, "forbidden", "The caller does not have permission")
}

// knownProject makes a handler of a function that needs the call's project.
func knownProject(f func(*Server, *call, *resource) reply) handler {
	return func(s *Server, c *call) reply {
		r := s.store.byName[c.Resource]
		if r == nil || r.status() == projectCreating {
			return noPermission()
		}
		return f(s, c, r)
	}
}

func createProject(s *Server, c *call) reply {
	if !validID.MatchString(c.id) {
		return fail(http.StatusBadRequest, "badRequest", "field [project_id] has issue [project_id must be 6 to 30 "+
			"lowercase letters, digits or hyphens, starting with a letter and not ending with a hyphen]")
	}
	if s.store.byName[c.Resource] != nil {
		return fail(http.StatusConflict, "alreadyExists", "Requested entity already exists")
	}
	r := s.newResource(c, c.doc)
	r.bare = true
	return s.start(c, change{
		effect: creates, target: r, response: s.projectResponse(r, projectKind.states.ready),
		begin: func(op *operation) { r.lagEnd = op.end.Add(s.lagOf(&c.Request)) },
	})
}

// deleteProject only marks the project, which keeps its ID and can still be read.
func deleteProject(s *Server, c *call, r *resource) reply {
	switch {
	case c.version != "v1":
		return s.start(c, change{target: r, rest: projectDeleted, response: s.projectResponse(r, projectDeleted)})
	case r.status() == projectDeleted:
		return refuse("FAILED_PRECONDITION", "failedPrecondition", "Cannot delete an inactive project.")
	}
	r.resting = projectDeleted
	s.record(c)
	return c.ok(encode(document{}))
}

// projectResponse renders the project in the state that its operation leaves it in.
func (s *Server) projectResponse(r *resource, state string) func(*call) document {
	result := r.snapshot()
	result.resting = state
	return func(c *call) document { return typed(projectTypes(c)+"Project", s.show(c, result)) }
}

func projectTypes(c *call) string {
	if c.version == "v1" {
		return "google.cloudresourcemanager.v1."
	}
	return "google.cloud.resourcemanager.v3."
}

func projectMetadata(c *call, op *operation) document {
	d := document{}
	if op.effect != creates {
		return typed(projectTypes(c)+"DeleteProjectMetadata", d)
	}
	if op.done && op.failure() == nil {
		d.set("gettable", true)
		d.set("ready", true)
	}
	if c.version == "v1" {
		return typed(projectTypes(c)+"ProjectCreationStatus", d)
	}
	return typed(projectTypes(c)+"CreateProjectMetadata", d)
}

var billingKind = &kind{service: "cloudbilling", collection: "projects"}

// getBillingInfo finds no billing account. Terraform asks whenever it reads a project.
func getBillingInfo(_ *Server, c *call) reply {
	return c.ok(encode(document{"name": encode(c.parent + "/billingInfo"), "projectId": encode(c.Project), "billingEnabled": encode(false)}))
}
