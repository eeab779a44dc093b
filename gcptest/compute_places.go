package gcptest

import (
	"encoding/json"
	"net/http"
	"strconv"
)

// A list shows these regions, each with these zones. A get finds any other too.
var (
	listedRegions = []string{"asia-east1", "europe-west1", "us-central1", "us-east1"}
	zoneSuffixes  = []string{"-a", "-b", "-c"}
)

// routePlaces routes reads of the project, its zones and its regions, given the
// path below the project.
func routePlaces(c *call, p []string) bool {
	switch {
	case c.is(http.MethodGet, p, 0):
		c.Action, c.handle = "projects.get", getProject
	case c.Method != http.MethodGet || len(p) > 2 || p[0] != "zones" && p[0] != "regions":
		return false
	case len(p) == 2:
		c.Action, c.Location = p[0]+".get", "global"
		c.handle = func(_ *Server, c *call) reply { return c.ok(showPlace(c, p[0], p[1])) }
	default:
		c.Action = p[0] + ".list"
		c.handle = func(_ *Server, c *call) reply { return listPlaces(c, p[0]) }
	}
	return true
}

type placeDocument struct {
	Kind     string   `json:"kind"`
	ID       uint64   `json:"id,string"`
	Name     string   `json:"name"`
	SelfLink string   `json:"selfLink"`
	Status   string   `json:"status,omitempty"`
	Region   string   `json:"region,omitempty"`
	Zones    []string `json:"zones,omitempty"`
}

func placeID(name string) uint64 {
	id, _ := strconv.ParseUint(numberOf(name), 10, 64)
	return id
}

func getProject(_ *Server, c *call) reply {
	return c.ok(encode(placeDocument{
		Kind: "compute#project", ID: placeID(c.Project), Name: c.Project, SelfLink: c.link("projects/" + c.Project),
	}))
}

func showPlace(c *call, collection, name string) []byte {
	project := c.link("projects/" + c.Project)
	p := placeDocument{Kind: "compute#region", ID: placeID(name), Name: name, Status: "UP"}
	p.SelfLink = project + "/" + collection + "/" + name
	if collection == "zones" {
		p.Kind, p.Region = "compute#zone", project+"/regions/"+regionOf(name)
		return encode(p)
	}
	for _, suffix := range zoneSuffixes {
		p.Zones = append(p.Zones, project+"/zones/"+name+suffix)
	}
	return encode(p)
}

func listPlaces(c *call, collection string) reply {
	terms, err := parseFilter(c.query.Get("filter"))
	if err != nil {
		return badFilter(err)
	}
	kind, suffixes := "compute#regionList", []string{""}
	if collection == "zones" {
		kind, suffixes = "compute#zoneList", zoneSuffixes
	}
	var items []json.RawMessage
	for _, region := range listedRegions {
		for _, suffix := range suffixes {
			item := showPlace(c, collection, region+suffix)
			if d, _ := parseDocument(item); terms.accept(d) {
				items = append(items, item)
			}
		}
	}
	return c.list(kind, "items", items, "")
}
