package rejoin

import (
	"slices"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

// A Subject is what a change acts on, as far as its request tells. What the
// request does not tell is empty, and matches anything.
type Subject struct {
	service, project, location string
	// path is the collections and IDs below the location, in turn.
	path []string
	// made is the ID of something that the change makes elsewhere, as a disk's
	// createSnapshot does.
	made    string
	creates bool
}

// SubjectOf works out what a change acts on.
func SubjectOf(d *apicall.Description) *Subject {
	s := &Subject{service: d.Service, project: d.Project, location: d.Location}
	segments, custom := segmentsOf(d.URL.EscapedPath())
	if len(segments) == 0 {
		return s // a batch, which can hold any change
	}
	s.path = belowLocation(segments)
	n := len(s.path)
	switch last := s.path[n-1]; {
	case last == "bulkInsert" && n%2 == 0:
		s.path[n-1], s.creates = "", true
	case n%2 == 0:
	case custom: // a method of the whole collection
		s.path = append(s.path, "")
	case d.IsCreate():
		if id := d.CreatedID(last); id != "" || n == 1 {
			s.path, s.creates = append(s.path, id), true
		} else {
			s.path = s.path[:n-1] // it may be an edit of its parent, as a DNS change is of its zone
		}
	case n == 1:
		s.path = []string{"projects", d.Project}
	default: // Compute and Cloud SQL put a method's name in a segment of its own
		if s.path = s.path[:n-1]; strings.HasPrefix(last, "create") {
			s.made = d.Body().Text("name")
		} else if last == "clone" {
			s.made = d.Body().Object("cloneContext").Text("destinationInstanceName")
		}
	}
	return s
}

// segmentsOf returns the path's segments after the version, and whether it ended in ":verb".
func segmentsOf(path string) (segments []string, custom bool) {
	if strings.HasPrefix(path, "/batch/") || path == "/batch" {
		return nil, false
	}
	if _, version, after := apiurl.SplitVersion(path); version != "" {
		path = after
	} else if i := strings.Index(path, "/projects/"); i >= 0 {
		path = path[i:]
	}
	path, custom = apiurl.CutVerb(path)
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' }), custom
}

// belowLocation drops the project and the location, unless nothing follows them.
func belowLocation(segments []string) []string {
	if len(segments) > 2 && segments[0] == "projects" {
		segments = segments[2:]
	}
	switch first := segments[0]; {
	case len(segments) > 2 && (first == "zones" || first == "regions" || first == "locations"):
		return segments[2:]
	case len(segments) > 1 && first == "global":
		return segments[1:]
	}
	return segments
}

// keys returns the IDs under which the subject is filed. Two subjects that overlap
// have one in common, unless one of them has the empty key.
func (s *Subject) keys() []string {
	keys := []string{""}
	if len(s.path) > 0 {
		keys[0] = s.path[1]
	}
	if s.made != "" && s.made != keys[0] {
		keys = append(keys, s.made)
	}
	return keys
}

// overlaps reports whether two changes may act on one resource, or one on a part of the other's.
func (s *Subject) overlaps(other *Subject) bool {
	if s.service != other.service || !mayBeSameProject(s.project, other.project) || !mayBeSameLocation(s.location, other.location) {
		return false
	}
	if s.made != "" && slices.Contains(other.path, s.made) || other.made != "" && slices.Contains(s.path, other.made) {
		return true
	}
	bothCreate := s.creates && other.creates && len(s.path) == len(other.path)
	for i := range min(len(s.path), len(other.path)) {
		a, b := s.path[i], other.path[i]
		if a != b && a != "" && b != "" || bothCreate && (a == "" || b == "") {
			return false // a create that shows no ID makes a resource of its own
		}
	}
	return true
}

// mayBeSameProject allows for a project's number in place of its ID.
func mayBeSameProject(a, b string) bool {
	isNumber := func(project string) bool { return project[0] <= '9' }
	return a == b || a == "" || b == "" || a == "-" || b == "-" || isNumber(a) != isNumber(b)
}

// mayBeSameLocation allows for a change in a region that acts in one of its zones.
func mayBeSameLocation(a, b string) bool {
	isAnywhere := func(location string) bool { return location == "" || location == "global" || location == "-" }
	return a == b || isAnywhere(a) || isAnywhere(b) || apiurl.Region(a) == b || a == apiurl.Region(b)
}
