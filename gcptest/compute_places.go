package gcptest

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// A list shows these regions, each with these zones, and any other that the project
// has used. A get finds any at all.
var (
	listedRegions = []string{
		"africa-south1",
		"asia-east1", "asia-east2", "asia-northeast1", "asia-northeast2", "asia-northeast3",
		"asia-south1", "asia-south2", "asia-southeast1", "asia-southeast2",
		"australia-southeast1", "australia-southeast2",
		"europe-central2", "europe-north1", "europe-north2", "europe-southwest1",
		"europe-west1", "europe-west2", "europe-west3", "europe-west4", "europe-west6",
		"europe-west8", "europe-west9", "europe-west10", "europe-west12",
		"me-central1", "me-central2", "me-west1",
		"northamerica-northeast1", "northamerica-northeast2", "northamerica-south1",
		"southamerica-east1", "southamerica-west1",
		"us-central1", "us-east1", "us-east4", "us-east5", "us-south1",
		"us-west1", "us-west2", "us-west3", "us-west4",
	}
	zoneSuffixes = []string{"-a", "-b", "-c"}
)

// zonesOf returns the zones that a project's lists show, in order.
func (s *Server) zonesOf(project string) []string {
	regions, zones := slices.Clone(listedRegions), []string{}
	for key := range s.store.lists {
		if key.kind.service != Compute {
			continue
		}
		if zone, ok := strings.CutPrefix(key.parent, "projects/"+project+"/zones/"); ok {
			zones = append(zones, zone)
		} else if region, ok := strings.CutPrefix(key.parent, "projects/"+project+"/regions/"); ok {
			regions = append(regions, region)
		}
	}
	for _, region := range regions {
		for _, suffix := range zoneSuffixes {
			zones = append(zones, region+suffix)
		}
	}
	slices.Sort(zones)
	return slices.Compact(zones)
}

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
		c.handle = func(s *Server, c *call) reply { return c.ok(showPlace(c, p[0], p[1], s.zonesOf(c.Project))) }
	default:
		c.Action = p[0] + ".list"
		c.handle = func(s *Server, c *call) reply { return listPlaces(s, c, p[0]) }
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
	Account  string   `json:"defaultServiceAccount,omitempty"`
}

func placeID(name string) uint64 {
	id, _ := strconv.ParseUint(numberOf(name), 10, 64)
	return id
}

func getProject(s *Server, c *call) reply {
	s.projectNumber(c.Project) // The default account is known by it.
	return c.ok(encode(placeDocument{
		Kind: "compute#project", ID: placeID(c.Project), Name: c.Project, SelfLink: c.link("projects/" + c.Project),
		Account: defaultAccount(c.Project),
	}))
}

// showPlace renders a zone or a region, given the project's zones.
func showPlace(c *call, collection, name string, zones []string) []byte {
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
	for _, zone := range zones {
		if link := project + "/zones/" + zone; regionOf(zone) == name && !slices.Contains(p.Zones, link) {
			p.Zones = append(p.Zones, link)
		}
	}
	return encode(p)
}

func listPlaces(s *Server, c *call, collection string) reply {
	terms, err := parseFilter(c.query.Get("filter"))
	if err != nil {
		return badFilter(err)
	}
	zones := s.zonesOf(c.Project)
	kind, names := "compute#zoneList", zones
	if collection == "regions" {
		kind, names = "compute#regionList", nil
		for _, zone := range zones {
			names = append(names, regionOf(zone))
		}
	}
	var items []json.RawMessage
	for _, name := range slices.Compact(names) {
		if item := showPlace(c, collection, name, zones); terms.acceptJSON(item) {
			items = append(items, item)
		}
	}
	return c.list(kind, "items", items, "")
}
