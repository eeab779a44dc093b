package gcptest

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

const (
	// roots begin the names of resources.
	roots wordList = "projects organizations folders"
	// places are the collections whose members always exist.
	places wordList = roots + " locations regions zones"
	// wildcard stands for every member of a collection.
	wildcard = "-"
)

var (
	versionPattern = regexp.MustCompile(`^v\d+(p\d+)?((alpha|beta)\d*)?$`)
	verbPattern    = regexp.MustCompile(`:[a-zA-Z]+$`)
)

// An address is a path read as Google's design guide lays it out:
// collections and IDs in turn, and perhaps a custom method after a colon.
type address struct {
	version string
	// parent is the segments before the collection.
	parent         []string
	collection, id string
	customVerb     string
}

// readAddress reads the segments that follow a version, of which there must be one.
func readAddress(version string, path []string) address {
	a, p := address{version: version}, slices.Clone(path)
	last := len(p) - 1
	if verb := verbPattern.FindString(p[last]); verb != "" {
		a.customVerb, p[last] = verb[1:], strings.TrimSuffix(p[last], verb)
	}
	if len(p)%2 == 0 {
		a.id, last = p[last], last-1
	}
	a.parent, a.collection = p[:last], p[last]
	return a
}

// address reads the call's path, if that begins with a version.
func (c *call) address() (address, bool) {
	if len(c.path) < 2 || !versionPattern.MatchString(c.path[0]) {
		return address{}, false
	}
	a := readAddress(c.path[0], c.path[1:])
	if len(a.parent) > 0 && a.parent[0] == "projects" {
		a.parent[1] = c.Project // The path may give its number.
	}
	return a, true
}

func (a address) parentName() string { return strings.Join(a.parent, "/") }

func (a address) name() string {
	return strings.Trim(a.parentName()+"/"+a.collection+"/"+a.id, "/")
}

// depth is how many of the parent's segments name places.
func (a address) depth() int {
	n := 0
	for n < len(a.parent) && places.has(a.parent[n]) {
		n += 2
	}
	return n
}

// place is the project or the location that holds the collection.
func (a address) place() string { return strings.Join(a.parent[:a.depth()], "/") }

// isLocated reports whether that is a location.
func (a address) isLocated() bool { return a.depth() > 2 }

// isNested reports whether the collection hangs under a resource.
func (a address) isNested() bool { return a.depth() < len(a.parent) }

// top is the outermost collection that is no place.
func (a address) top() string {
	if a.isNested() {
		return a.parent[a.depth()]
	}
	return a.collection
}

// needsParent reports whether the collection hangs under a resource that the fake could hold.
func (a address) needsParent(service Service) bool {
	if !a.isNested() {
		return false
	}
	above := a.parent[len(a.parent)-2]
	return isStandard(service, above) && !implicitCollections.has(above)
}

// isCollection tells a collection of an API's resources from a place, and from
// a singleton such as "settings" or "vpcscConfig".
func (a address) isCollection(service Service) bool {
	rooted := len(a.parent) > 0 && roots.has(a.parent[0]) || apiQuirks[service].tops.has(a.top())
	plural := singular(a.collection) != a.collection && !strings.HasSuffix(strings.ToLower(a.collection), "settings")
	return rooted && (a.isNested() || !places.has(a.collection)) && a.collection != "operations" && (plural || a.id != "")
}

// standardVerb names the standard method that an HTTP method asks for, if it does.
func (a address) standardVerb(method string) string {
	switch {
	case a.customVerb != "":
		return ""
	case a.id == "":
		return map[string]string{http.MethodGet: "list", http.MethodPost: "create"}[method]
	}
	return map[string]string{http.MethodGet: "get", http.MethodPatch: "patch", http.MethodDelete: "delete"}[method]
}

// pluralEndings pairs the ending of a collection with that of its member. The first that fits wins.
var pluralEndings = [][2]string{
	{"ies", "y"}, {"sses", "ss"}, {"xes", "x"}, {"aches", "ache"}, {"ches", "ch"}, {"shes", "sh"},
	{"Buses", "Bus"}, {"Corpora", "Corpus"}, {"s", ""},
}

func singular(collection string) string {
	for _, ending := range pluralEndings {
		if stem, ok := strings.CutSuffix(collection, ending[0]); ok {
			return stem + ending[1]
		}
	}
	return collection
}
