package gcptest

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Service names an API by the first label of its host. Any API can be named so,
// whether or not the fake serves it, as in Service("iam").
type Service string

// Some of the APIs that the fake serves.
const (
	Compute Service = "compute"
	GKE     Service = "container"
	SQL     Service = "sqladmin"
	Redis   Service = "redis"
)

// Class says what a request does.
type Class int

// The classes of request.
const (
	// Read changes nothing. In a [Match] it includes Poll.
	Read Class = iota + 1
	// Write asks for a change.
	Write
	// Poll gets or waits for one operation. Quotas count it as a read.
	Poll
)

// Request is a request as the fake understood it.
type Request struct {
	// Time is when it reached the server, by time.Now.
	Time time.Time
	// Method is the HTTP method.
	Method string
	// URL is the whole URL, with the host that the caller asked for.
	URL *url.URL
	// Header is the request's header, credentials included.
	Header http.Header

	// Service is the API that it is for. It is empty if neither the host nor the
	// rest of the request tells.
	Service Service
	// Class tells reads, writes and polls apart.
	Class Class
	// Action is the collection and the API method, such as "disks.insert",
	// "nodePools.setSize" or "operations.wait". It is empty on a route that the
	// fake lacks.
	Action string
	// Project is the project in the path. Where the path names none, or "-", it is
	// that of the new project, the operation or the service account.
	Project string
	// Location is the zone or region in the path, or "global".
	Location string
	// Resource is the [Resource.Name] of what is read, made or changed, and for a
	// poll that of the operation's target. It is empty for a list. For a
	// request about a policy, or for a new key, it is that of their owner.
	Resource string

	// Status is the HTTP status of the answer, or 0 while there is none: the
	// request is being held, was abandoned or had its connection reset.
	Status int
	// Applied reports whether the request started an operation or made a change
	// that needs none, whatever its caller was then told. A repeat of a requestId
	// does neither.
	Applied bool
}

// Match selects the requests that agree with all of its non-zero fields. The
// zero value selects every request.
type Match struct {
	// Service is the API.
	Service Service
	// Class is Read, Write or Poll.
	Class Class
	// Action is a [Request.Action], such as "disks.insert".
	Action string
	// Method is an HTTP method.
	Method string
	// Path is any part of the URL's path.
	Path string
	// Project is a project ID.
	Project string
	// Location is a zone, "global", or a region, which includes its zones.
	Location string
	// Resource is a [Resource.Name] or its last segments, such as "data" or
	// "disks/data".
	Resource string
	// Filtered selects only requests with a filter parameter.
	Filtered bool
}

func (m Match) matches(r *Request) bool {
	return (m.Service == "" || m.Service == r.Service) &&
		(m.Class == 0 || m.Class == r.Class || m.Class == Read && r.Class == Poll) &&
		(m.Action == "" || m.Action == r.Action) &&
		(m.Method == "" || strings.EqualFold(m.Method, r.Method)) &&
		(m.Project == "" || m.Project == r.Project) &&
		(m.Location == "" || m.Location == r.Location || m.Location == regionOf(r.Location)) &&
		(m.Resource == "" || endsWithSegments(r.Resource, m.Resource)) &&
		strings.Contains(r.URL.Path, m.Path) &&
		(!m.Filtered || r.URL.Query().Get("filter") != "")
}

func endsWithSegments(name, tail string) bool {
	head, ok := strings.CutSuffix(name, tail)
	return ok && (head == "" || strings.HasSuffix(head, "/"))
}

// regionOf returns a zone's region, and any other location as it is.
func regionOf(location string) string {
	if n := len(location); n > 2 && location[n-2] == '-' {
		return location[:n-2]
	}
	return location
}

// ruleList holds rules, newest first. Changing it makes a new slice, so a
// user's function may add or remove a rule while the list is being walked.
type ruleList[R comparable] []R

// addRule puts r at the front of l, and returns what takes it out again.
func addRule[R comparable](s *Server, l *ruleList[R], r R) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*l = append(ruleList[R]{r}, *l...)
	return remover(s, l, r)
}

func remover[R comparable](s *Server, l *ruleList[R], r R) func() {
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		*l = slices.DeleteFunc(slices.Clone(*l), func(x R) bool { return x == r })
	}
}
