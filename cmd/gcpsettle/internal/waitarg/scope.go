package waitarg

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/routes"
)

// A Scope is the flags that supply what an operation's name or ID leaves out.
type Scope struct {
	// API is a name such as "redis", which a version may follow, as in "run/v2".
	API                    string
	Project                string
	Zone, Region, Location string
	Global                 bool

	version string
}

// nicknames are what gcloud and people call some APIs.
var nicknames = map[string]string{
	"gce": "compute", "gke": "container", "sql": "sqladmin", "cloudsql": "sqladmin", "cloudrun": "run", "filestore": "file",
	"functions": "cloudfunctions", "resourcemanager": "cloudresourcemanager", "services": "serviceusage", "artifacts": "artifactregistry",
}

var (
	apiForm = regexp.MustCompile(`^([a-z0-9_-]+)(\.googleapis\.com)?(?:[/:](v\d[a-z0-9]*|alpha|beta))?$`)
	// A domain-scoped project has a dot and a colon.
	segment = regexp.MustCompile(`^[a-z0-9][a-z0-9.:-]*$`)
)

// clean checks the flags, since they become parts of a URL that gets credentials.
func (s Scope) clean() (Scope, error) {
	for _, flag := range []struct {
		name, example string
		value         *string
	}{
		{"project", "my-project", &s.Project}, {"zone", "us-central1-a", &s.Zone},
		{"region", "us-central1", &s.Region}, {"location", "us-central1", &s.Location},
	} {
		*flag.value = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(*flag.value)), flag.name+"s/")
		if *flag.value != "" && !segment.MatchString(*flag.value) {
			return s, fmt.Errorf("--%s takes an ID such as %s", flag.name, flag.example)
		}
	}
	if s.Zone+s.Region+s.Location != cmp.Or(s.Zone, s.Region, s.Location) || s.Global && s.place() != "" {
		return s, errors.New("give only one of --zone, --region, --location and --global")
	}
	if s.Global {
		s.Location = "global"
	}
	if s.API == "" {
		return s, nil
	}
	parts := apiForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(s.API)))
	// A whole host is no slip of the fingers, and may be newer than the table.
	if parts == nil || parts[2] == "" && !routes.HasService(cmp.Or(nicknames[parts[1]], parts[1])) {
		return s, errors.New("--api takes the first label of a Google API's host, such as compute, container, sqladmin, redis or run; " +
			"for an API that gcpsettle does not know, give the whole host")
	}
	s.API, s.version = cmp.Or(nicknames[parts[1]], parts[1]), parts[3]
	return s, nil
}

func (s Scope) place() string { return cmp.Or(s.Zone, s.Region, s.Location) }

var zoneForm = regexp.MustCompile(`\d-[a-z]$`)

// parent returns what precedes "operations/" in the names of an API, or names the flags that it lacks.
func (s Scope) parent(api string) (parent, lacks string) {
	project := "projects/" + s.Project
	var needs []string
	if s.Project == "" {
		needs = append(needs, "--project")
	}
	switch place := s.place(); {
	case apis[api].parent == noParent:
		return "", ""
	case apis[api].parent == projectParent:
		parent = project
	case apis[api].parent == computeParent && place == "":
		needs = append(needs, "one of --zone, --region and --global")
	case place == "":
		needs = append(needs, "--location")
	case apis[api].parent == regionParent:
		parent = project + "/regions/" + place
	case apis[api].parent == locationParent:
		parent = project + "/locations/" + place
	case place == "global":
		parent = project + "/global"
	case s.Zone != "" || zoneForm.MatchString(place):
		parent = project + "/zones/" + place
	default:
		parent = project + "/regions/" + place
	}
	return parent + "/", strings.Join(needs, " and ")
}
