package ledger

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"unique"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// An effect is what a call does to its resource.
type effect uint8

const (
	updates effect = iota
	creates
	deletes
)

// A subject is the resource that a call changes. An operation's target can be its
// parent, as with a Cloud SQL user, or its source, as with a snapshot.
type subject struct {
	name string
	api  unique.Handle[api]
	// reader is set if a GET of the name would tell whether a failure has left the resource.
	reader unique.Handle[reader]
	effect effect
	// isCollection says that the name is only where the resources go.
	isCollection bool
}

// An api tells apart resources of one name. A regional host can be all that gives
// the location, as with Cloud Run v1.
type api struct{ service, host string }

// A reader is where a call went, and as whom.
type reader struct{ root, query, authorization, apiKey, quotaProject string }

func apiOf(call *Call) api {
	if host := call.URL.Hostname(); host != "www.googleapis.com" {
		return api{call.Service, host}
	}
	return api{call.Service, call.Service + ".googleapis.com"}
}

// subjectOf takes the operation's word for the name where the call's differs.
func subjectOf(call *Call, op *opwatch.Operation) subject {
	r := apicall.ResourceOf(call.Description)
	s := subject{name: r.Name(), api: unique.Make(apiOf(call)), effect: effectOf(call, r, op.Type)}
	id := path.Base(op.Target)
	switch {
	case r.Makes != "" && strings.HasSuffix(call.URL.Path, "/createSnapshot"):
		s.name = "projects/" + call.Project + "/global/snapshots/" + r.Makes
	case r.Makes != "" && strings.HasSuffix(call.URL.Path, "/clone"):
		s.name = path.Dir(s.name) + "/" + r.Makes
	case r.Bulk != "", !r.Named && op.Target == "":
		s.name, s.isCollection = strings.Join(slices.Concat(r.Scope, r.Path), "/"), true
	case r.Named && id == r.ID():
		if s.effect == deletes || s.effect == creates && call.IsCreate() {
			s.reader = unique.Make(readerOf(call))
		}
	case !r.Named, op.Target != "" && !slices.Contains(r.Path, id):
		s.name = op.Target
	}
	if s.name == op.Target {
		s.name = op.Target // one copy
	}
	s.name = cmp.Or(s.name, op.Target)
	return s
}

func effectOf(call *Call, r apicall.Resource, kind string) effect {
	kind = strings.ToLower(kind)
	switch {
	case isDelete(call, r):
		return deletes
	case call.IsCreate() && !r.Custom && r.Bulk == "", r.Makes != "",
		strings.HasSuffix(call.URL.Path, "/bulkInsert"), strings.HasPrefix(kind, "create"):
		return creates
	}
	return updates
}

// isDelete reports whether a call deletes r itself. The resource of a DNS record is its zone.
func isDelete(call *Call, r apicall.Resource) bool {
	byName, _ := apiurl.Param(call.URL.RawQuery, "name")
	return call.Verb == http.MethodDelete && r.Named && (path.Base(apiurl.PathOf(call.URL)) == r.ID() || byName == r.ID())
}

func readerOf(call *Call) reader {
	before, version, _ := apiurl.SplitVersion(call.URL.Path)
	return reader{
		root: call.URL.Scheme + "://" + call.URL.Host + before + "/" + version,
		query: apiurl.Filter(call.URL.RawQuery, func(name string) bool {
			return slices.Contains([]string{"key", "$key", "access_token", "oauth_token", "quotaUser", "userProject", "$userProject"}, name)
		}),
		authorization: call.Header.Get("Authorization"), apiKey: call.Header.Get("X-Goog-Api-Key"),
		quotaProject: apicall.QuotaProjectIn(call.Header),
	}
}

// get returns a request that reads the resource, or nil if none is known.
func (s *subject) get() *http.Request {
	if s.reader == (unique.Handle[reader]{}) {
		return nil
	}
	r := s.reader.Value()
	u, err := url.Parse(r.root)
	if err != nil {
		return nil
	}
	apiurl.SetPath(u, u.Path+"/"+s.name)
	u.RawQuery = r.query
	header := http.Header{}
	for name, value := range map[string]string{"Authorization": r.authorization, "X-Goog-Api-Key": r.apiKey, "X-Goog-User-Project": r.quotaProject} {
		if value != "" {
			header.Set(name, value)
		}
	}
	return &http.Request{Method: http.MethodGet, URL: u, Host: u.Host, Header: header}
}

// A resourceKey is equal for the names of one resource.
type resourceKey struct {
	api  unique.Handle[api]
	name string
}

func (s *subject) key() resourceKey {
	if s.api.Value().service == "container" { // GKE has two paths to each resource
		return resourceKey{s.api, strings.Replace(s.name, "/zones/", "/locations/", 1)}
	}
	return resourceKey{s.api, s.name}
}
