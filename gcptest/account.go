package gcptest

import (
	"fmt"
	"net/http"
	"path"
	"strings"
)

// anyProject in a path stands for the account's own project.
const anyProject = "-"

var accountKind = &kind{
	service: iam, collection: "serviceAccounts", parts: []*kind{keyKind, policyKind},
	defaults: `{"etag":"MDEwMjE5MjA="}`,
}

func accountEmail(id, project string) string {
	if domain, name, scoped := strings.Cut(project, ":"); scoped {
		project = name + "." + domain
	}
	return id + "@" + project + ".iam.gserviceaccount.com"
}

const defaultAccountSuffix = "-compute@developer.gserviceaccount.com"

// defaultAccount is the email of the account that Compute gives each project.
func defaultAccount(project string) string { return numberOf(project) + defaultAccountSuffix }

// ensureDefaultAccount makes a project's default account when it is first asked for by name.
func (s *Server) ensureDefaultAccount(project, email string) {
	if project == anyProject {
		project = s.projects[strings.TrimSuffix(email, defaultAccountSuffix)]
	}
	if project == "" || email != defaultAccount(project) || s.accounts[email] != nil {
		return
	}
	r := &resource{
		name: "projects/" + project + "/serviceAccounts/" + email, kind: accountKind, project: project, id: s.nextID(), side: true,
		doc: document{"displayName": encode("Compute Engine default service account")},
	}
	r.doc.fill(accountKind.defaults)
	s.initAccount(r)
	s.store.put(r)
}

func (s *Server) initAccount(r *resource) {
	email := path.Base(r.name)
	r.doc.set("name", r.name)
	r.doc.set("projectId", r.project)
	r.doc.set("email", email)
	r.doc.fill(fmt.Sprintf(`{"uniqueId":"10%[1]d","oauth2ClientId":"10%[1]d"}`, r.id))
	if s.accounts == nil {
		s.accounts = map[string]*resource{}
	}
	s.accounts[email], s.accounts[r.doc.text("uniqueId")] = r, r
}

// account returns the account with this email or unique ID, if it exists.
func (s *Server) account(id string) *resource {
	if r := s.accounts[id]; r != nil && s.store.byName[r.name] == r {
		return r
	}
	return nil
}

func createAccount(s *Server, c *call) reply {
	id := c.doc.text("accountId")
	switch {
	case c.Project == anyProject:
		return fail(http.StatusBadRequest, "badRequest", "A new service account needs a project.")
	case !validID.MatchString(id):
		return fail(http.StatusBadRequest, "badRequest", "The account ID %q must be 6 to 30 lowercase letters, "+
			"digits or hyphens, starting with a letter and not ending with a hyphen.", id)
	case s.store.byName[c.Resource] != nil:
		return fail(http.StatusConflict, "alreadyExists", "Service account %s already exists within project %s.", id, c.parent)
	}
	doc := document{}
	doc.copyFrom(c.doc.child("serviceAccount"), "displayName", "description")
	r := s.newResource(c, doc)
	s.putLagging(c, r)
	return getResource(s, c, r)
}

// updateAccount changes only the display name, which is all that IAM's reference allows it.
func updateAccount(s *Server, c *call, r *resource) reply {
	delete(r.doc, "displayName")
	r.doc.copyFrom(c.doc, "displayName")
	s.record(c)
	return getResource(s, c, r)
}

// patchAccount changes those of the display name and the description that the mask names.
func patchAccount(s *Server, c *call, r *resource) reply {
	for name := range strings.SplitSeq(c.bodyMask(), ",") {
		if key := camelCase(strings.TrimSpace(name)); key == "displayName" || key == "description" {
			r.doc.take(c.doc.child("serviceAccount"), key)
		}
	}
	s.record(c)
	return getResource(s, c, r)
}

// inAccount guards a method of an account or of its keys.
func inAccount(h handler) handler {
	return func(s *Server, c *call) reply {
		name, permission := c.Resource, "iam.serviceAccounts."+c.verb
		if c.kind == keyKind {
			name, permission = c.parent, "iam.serviceAccountKeys."+c.verb
		}
		switch {
		case c.sees(s.store.byName[name]):
			return h(s, c)
		case c.path[2] == anyProject && c.Class == Read:
			// IAM's reference warns that the wildcard turns the 404 into a 403.
			message := fmt.Sprintf("Permission '%s' denied on resource (or it may not exist).", permission)
			return newError(http.StatusForbidden, "global", "forbidden", message).with(
				"PERMISSION_DENIED", "iam.googleapis.com", "IAM_PERMISSION_DENIED", map[string]string{"permission": permission}).reply()
		}
		return fail(http.StatusNotFound, "notFound", "Unknown service account")
	}
}
