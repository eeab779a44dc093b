package gcptest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxBulk is the most instances that Google makes for one request.
const maxBulk = 5000

// A bulkInsertion is a bulkInsert, which starts an insert for each of its instances.
// All share one outcome. gcloud counts what was made by listing the group's operations.
type bulkInsertion struct {
	groupID string
	zone    string
	count   int
}

var namePattern = regexp.MustCompile(`^([^#]*)(#+)([^#]*)$`)

func bulkInsert(s *Server, c *call) reply {
	zone := bulkZone(c)
	parent := "projects/" + c.Project + "/zones/" + zone
	ids, err := s.bulkIDs(c, parent)
	if err != nil {
		return fail(http.StatusBadRequest, "invalid", "Invalid value for field %v.", err)
	}
	properties, rep, ok := s.withTemplate(c, c.doc.child("instanceProperties"), c.doc.text("sourceInstanceTemplate"))
	if !ok {
		return rep
	}
	var (
		calls     []*call
		instances []*resource
	)
	for _, id := range ids {
		one := &call{Request: c.Request, parent: parent, version: c.version}
		one.Location = zone
		one.target(c.kind, id, "insert", nil)
		if rep, ok := s.vacant(one); !ok {
			return rep
		}
		r := s.newResource(one, maps.Clone(properties))
		if rep, ok := s.usable(one, r.needs()); !ok {
			return rep
		}
		calls, instances = append(calls, one), append(instances, r)
	}

	// The target only gives the operation its place.
	target := &resource{name: c.parent + "/instances/-", kind: c.kind, project: c.Project, id: placeID(c.Project)}
	bulk := &bulkInsertion{uuid(s.nextID()), zone, len(ids)}
	return s.start(c, change{operationType: "bulkInsert", target: target, bulk: bulk, begin: func(op *operation) {
		for i, r := range instances {
			ch := s.insertion(r)
			ch.bulk = bulk
			s.launch(calls[i], ch, op.outcome)
		}
	}})
}

func uuid(id uint64) string { return fmt.Sprintf("%08x-0000-4000-8000-%012x", id>>32, uint32(id)) }

// bulkZone is where the instances go. In a region, that is the first zone that the request allows.
func bulkZone(c *call) string {
	if scopeOf(c.parent) == zonal {
		return c.Location
	}
	policy := c.doc.child("locationPolicy").child("locations")
	candidates := slices.Sorted(maps.Keys(policy))
	for _, suffix := range zoneSuffixes {
		candidates = append(candidates, "zones/"+c.Location+suffix)
	}
	allowed := slices.IndexFunc(candidates, func(zone string) bool { return policy.child(zone).text("preference") != "DENY" })
	return path.Base(candidates[max(allowed, 0)])
}

// bulkIDs names the new instances. A pattern goes on from the highest number in use.
func (s *Server) bulkIDs(c *call, parent string) ([]string, error) {
	ids := slices.Sorted(maps.Keys(c.doc.child("perInstanceProperties")))
	count, _ := strconv.Atoi(cmp.Or(field[json.Number](c.doc, "count").String(), strconv.Itoa(len(ids))))
	if count < 1 || count > maxBulk || len(ids) > 0 && count != len(ids) {
		return nil, fmt.Errorf("'resource.count': '%d'. It must be from 1 to %d, and agree with any names", count, maxBulk)
	}
	if len(ids) > 0 {
		return ids, nil
	}
	pattern := c.doc.text("namePattern")
	m := namePattern.FindStringSubmatch(pattern)
	if m == nil {
		return nil, fmt.Errorf("'resource.namePattern': '%s'. It must have one run of #", pattern)
	}
	prefix, digits, suffix, last := m[1], len(m[2]), m[3], 0
	for _, r := range s.store.list(parent, c.kind) {
		rest, hasPrefix := strings.CutPrefix(path.Base(r.name), prefix)
		number, hasSuffix := strings.CutSuffix(rest, suffix)
		if n, err := strconv.Atoi(number); err == nil && hasPrefix && hasSuffix && len(number) == digits {
			last = max(last, n)
		}
	}
	if len(strconv.Itoa(last+count)) > digits {
		return nil, fmt.Errorf("'resource.namePattern': '%s'. It has too few names left for %d instances", pattern, count)
	}
	for n := last + 1; n <= last+count; n++ {
		ids = append(ids, fmt.Sprintf("%s%0*d%s", prefix, digits, n, suffix))
	}
	return ids, nil
}

// withTemplate returns an instance's fields over those of its template, if it names one.
func (s *Server) withTemplate(c *call, own document, ref string) (document, reply, bool) {
	name := s.withoutNumber(fullName(c.Project, ref, "global", "instanceTemplates"))
	template := s.store.byName[name]
	if template == nil {
		rep, ok := s.usable(c, []string{name})
		return own, rep, ok
	}
	merged := template.doc.child("properties")
	merged.merge(own)
	return merged, reply{}, true
}

type bulkMetadata struct {
	PerLocation map[string]bulkStatus `json:"perLocationStatus"`
}

type bulkStatus struct {
	Status  string `json:"status"`
	Target  int    `json:"targetVmCount"`
	Created int    `json:"createdVmCount,omitempty"`
	Failed  int    `json:"failedToCreateVmCount,omitempty"`
}

// describe adds the group to an operation of its own, and the counts to the bulkInsert's.
func (b *bulkInsertion) describe(c *call, op *operation, o *computeOperation) {
	o.GroupID = b.groupID
	if op.effect == creates {
		return
	}
	status := bulkStatus{Status: "CREATING", Target: b.count}
	switch {
	case op.failure() != nil:
		status.Status, status.Failed = "DONE", b.count
	case op.done:
		status.Status, status.Created = "DONE", b.count
	}
	o.TargetLink = c.link("projects/" + op.target.project)
	o.Bulk = &bulkMetadata{map[string]bulkStatus{"zones/" + b.zone: status}}
}
