package waitarg

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
)

const linkForm = "a link looks like https://compute.googleapis.com/compute/v1/projects/PROJECT/zones/ZONE/operations/ID"

// A parentKind is what an API's operations hang under.
type parentKind int

const (
	locationParent parentKind = iota // projects/P/locations/L
	computeParent                    // projects/P, and a zone, a region or global
	regionParent                     // projects/P/regions/R
	projectParent                    // projects/P
	noParent
)

// An api says where an API's operations are. The zero value is the usual
// https://API.googleapis.com/v1/projects/P/locations/L/operations/ID.
type api struct {
	root, version string
	parent        parentKind
	regional      bool // its host starts with the location
	needsLink     bool // its paths follow none of these rules
}

var apis = map[string]api{
	"aiplatform":           {regional: true},
	"apikeys":              {version: "v2", parent: noParent},
	"bigquery":             {needsLink: true},
	"bigtableadmin":        {version: "v2"},
	"cloudfunctions":       {version: "v2"},
	"cloudresourcemanager": {version: "v3", parent: noParent},
	"compute":              {root: "compute/", parent: computeParent},
	"dataproc":             {parent: regionParent, regional: true},
	"deploymentmanager":    {root: "deploymentmanager/", version: "v2", parent: computeParent},
	"dns":                  {needsLink: true},
	"logging":              {version: "v2"},
	"run":                  {version: "v2"},
	"servicenetworking":    {parent: noParent},
	"serviceusage":         {parent: noParent},
	"sqladmin":             {parent: projectParent},
	"storage":              {needsLink: true},
	"tpu":                  {version: "v2"},
}

const (
	uuid = `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`
	// Memorystore, Filestore and many others have IDs like Compute's, but under locations/.
	computeID = `(operation-\d{13}-[0-9a-f]{13}-[0-9a-f]{8}-[0-9a-f]{8}|\d{15,20})`
	gkeID     = `operation-\d{13}-([0-9a-f]{8}|` + uuid + `)`
)

// forms tell an API by a whole name. Each ID is unique to its operation, so a
// wrong guess finds nothing, and never another operation.
var forms = []struct {
	api  string
	name *regexp.Regexp
}{
	{"compute", regexp.MustCompile(`^projects/[^/]+/(global|(zones|regions)/[^/]+)/operations/` + computeID + `$`)},
	{"container", regexp.MustCompile(`^projects/[^/]+/(zones|locations)/[^/]+/operations/` + gkeID + `$`)},
	{"sqladmin", regexp.MustCompile(`^projects/[^/]+/operations/` + uuid + `([0-9a-f]{8})?$`)},
	{"cloudresourcemanager", regexp.MustCompile(`^operations/(cp|dp)\.\d+$`)},
	{"serviceusage", regexp.MustCompile(`^operations/(acf|acat)\.[\w.-]+$`)},
}

var (
	idForm   = regexp.MustCompile(`^\w[\w.-]*$`)
	nameForm = regexp.MustCompile(`^([\w.:@%()-]+/)*operations(/[\w.:@%=-]+)+$`)
	placeIn  = regexp.MustCompile(`/(?:locations|regions)/([a-z]+-[a-z]+\d+)/`)
	// knownID is an ID of any of the forms, for which it is worth naming the missing flags.
	knownID = regexp.MustCompile(`^(operation-\d|\d+$|` + uuid + `)`)
)

// link returns the URL of an operation that is given by its name or its bare ID,
// and whether the API is a guess.
func (s Scope) link(word string) (link string, guessed bool, err error) {
	name, service := strings.TrimPrefix(word, "/"), s.API
	switch {
	case idForm.MatchString(name):
		service, name, err = s.nameOf(name)
	case !nameForm.MatchString(name):
		err = errUnknownWord
	case service == "":
		service = apiOf(name)
	}
	if err != nil {
		return "", false, err
	}
	if service == "" {
		return "", false, errors.New("the name does not say whose operation it is; add --api, as in --api redis or --api run")
	}
	a, host := apis[service], service
	if a.needsLink {
		return "", false, fmt.Errorf("an operation of %s needs its whole link, starting with https://%[1]s.googleapis.com/", service)
	}
	if place := placeIn.FindStringSubmatch(name); a.regional && place != nil {
		host = place[1] + "-" + service
	}
	return "https://" + host + ".googleapis.com/" + a.root + cmp.Or(s.version, a.version, "v1") + "/" + name, s.API == "", nil
}

var errUnknownWord = errors.New("this is neither a file nor an operation's link, token, name or ID; " + linkForm +
	", and a bare ID needs flags, as in --api redis --project PROJECT --location LOCATION")

func apiOf(name string) string {
	for _, form := range forms {
		if form.name.MatchString(name) {
			return form.api
		}
	}
	return ""
}

// nameOf puts a bare ID under the parent that the flags give.
func (s Scope) nameOf(id string) (service, name string, err error) {
	service = cmp.Or(s.API, s.apiOfID(id))
	switch {
	case service != "":
	case knownID.MatchString(id):
		return "", "", errors.New("the ID does not say whose operation it is; add --api, --project and its place, " +
			"as in --api redis --project PROJECT --location LOCATION")
	default:
		return "", "", errUnknownWord
	}
	parent, lacks := s.parent(service)
	if lacks != "" && !apis[service].needsLink {
		advice := ""
		if s.API == "" {
			advice = ", or --api if it is another API's"
		}
		return "", "", fmt.Errorf("the ID of an operation of %s needs %s%s", service, lacks, advice)
	}
	return service, parent + "operations/" + id, nil
}

// apiOfID tells the API by the form that a name would have with the flag that was used.
// Only Compute's has no --location, and only Cloud SQL's has no place at all.
func (s Scope) apiOfID(id string) string {
	parents := []string{"", "projects/p/locations/l"}
	if s.Location == "" || s.Global {
		parents = append(parents, "projects/p/global")
	}
	if s.place() == "" {
		parents = append(parents, "projects/p")
	}
	for _, parent := range parents {
		if service := apiOf(path.Join(parent, "operations", id)); service != "" {
			return service
		}
	}
	return ""
}
