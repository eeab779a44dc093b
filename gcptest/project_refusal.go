package gcptest

import (
	"cmp"
	"fmt"
	"net/http"
)

const appEngine Service = "appengine"

// checkProject refuses a call, on any API, that the state of its project does not allow.
func (s *Server) checkProject(c *call) (rep reply, refused bool) {
	if !s.store.seen[projectKind] && !s.store.seen[serviceKind] {
		return reply{}, false
	}
	project := s.store.byName["projects/"+c.Project]
	// Resource Manager answers for itself about a project that is not active.
	if project != nil && c.Class != Poll && (c.kind != projectKind || c.verb == "setIamPolicy") {
		switch project.status() {
		case projectCreating:
			return noPermission(), true
		case projectDeleted:
			return fail(http.StatusForbidden, "forbidden", "Project #%s has been deleted.", numberOf(c.Project)), true
		}
	}
	// A path that the fake lacks does not tell its API.
	if consumer := s.projectID(c.consumer()); consumer != "" && (c.handle != nil || !c.guessed) {
		if api := string(c.Service) + apiSuffix; !s.knowsEnabled(c, consumer, api) {
			return s.serviceDisabled(consumer, api), true
		}
	}
	for _, symptom := range newProjectSymptoms {
		if symptom.service != c.Service {
			continue
		}
		if project := s.store.byName["projects/"+symptom.project(c)]; project != nil && !c.sees(project) {
			return symptom.refusal(c, project), true
		}
	}
	return reply{}, false
}

// newProjectSymptoms are the calls that are known to fail while a new project lags.
var newProjectSymptoms = []struct {
	service Service
	// project returns the project that a call needs to have spread, if there is one.
	project func(*call) string
	refusal func(*call, *resource) reply
}{
	{pubSub, projectOfNewTopic, noOrganizationPolicy},
	{appEngine, projectOfChangedApp, noServiceAgent},
}

func projectOfNewTopic(c *call) string {
	if c.kind != topicKind || c.verb != "create" {
		return ""
	}
	return c.Project
}

// projectOfChangedApp relies on an app's ID being that of its project.
func projectOfChangedApp(c *call) string {
	if c.Class != Write || len(c.path) < 2 || c.path[1] != "apps" {
		return ""
	}
	if len(c.path) > 2 {
		return c.path[2]
	}
	return c.doc.text("id")
}

func noOrganizationPolicy(c *call, project *resource) reply {
	return apiError{Code: http.StatusBadRequest, Status: "FAILED_PRECONDITION", Message: fmt.Sprintf(
		"The topic %s cannot be created or updated due to an organization policy specified at the project or "+
			"organization level. The organization policy does not allow message storage in any GCP region where Cloud "+
			"Pub/Sub is present. The organization policy may be updated by your project or organization administrator. "+
			"See https://console.cloud.google.com/iam-admin/orgpolicies/gcp-resourceLocations?project=%s. If the topic's "+
			"project was recently created, you may need to wait a few minutes for the project's organization policy to "+
			"be properly initialized, and then retry this operation.", c.Resource, project.project)}.reply()
}

func noServiceAgent(_ *call, project *resource) reply {
	return fail(http.StatusNotFound, "notFound", "Unable to retrieve P4SA: [service-%s@gcp-gae-service.iam.gserviceaccount.com] "+
		"from GAIA. Could be GAIA propagation delay or request from deleted apps.", numberOf(project.project))
}

func (s *Server) serviceDisabled(project, api string) reply {
	number := s.projectNumber(project)
	message := fmt.Sprintf("%s has not been used in project %[2]s before or it is disabled. Enable it by visiting "+
		"https://console.developers.google.com/apis/api/%[3]s/overview?project=%[2]s then retry. If you enabled this API "+
		"recently, wait a few minutes for the action to propagate to our systems and retry.", cmp.Or(apiTitles[api], api), number, api)
	return newError(http.StatusForbidden, "usageLimits", "accessNotConfigured", message).with(
		"PERMISSION_DENIED", "googleapis.com", "SERVICE_DISABLED",
		map[string]string{"consumer": "projects/" + number, "service": api}).reply()
}
