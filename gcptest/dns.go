package gcptest

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const cloudDNS Service = "dns"

var (
	dnsZoneKind = &kind{
		service: cloudDNS, collection: "managedZones",
		defaults: `{"kind":"dns#managedZone","visibility":"public","nameServers":["ns.example.com."]}`,
	}
	// Record sets and changes are kept in their zone, and are not resources.
	recordKind    = &kind{service: cloudDNS, collection: "resourceRecordSets"}
	dnsChangeKind = &kind{service: cloudDNS, collection: "changes"}
)

// zoneData is what a DNS zone holds.
type zoneData struct {
	records map[string]document // by recordKey
	changes []document          // by ID, from 1
}

func recordKey(record document) string { return record.text("name") + " " + record.text("type") }

// aimAtDNS fills in what the call is about, given its path from "projects" on. A
// call about records or changes is about their zone.
func (s *Server) aimAtDNS(c *call, route supportRoute, p []string) {
	c.Project = s.projectID(p[1])
	c.parent = "projects/" + c.Project
	zone := segment(p, 3)
	if route.kind == dnsZoneKind && route.verb == "create" {
		zone = c.doc.text("name")
	}
	c.target(dnsZoneKind, zone, route.verb, route.handle)
	c.Action = route.kind.collection + "." + route.verb
}

// inDNSZone makes a handler of a function that needs the call's zone.
func inDNSZone(f func(*Server, *call, *resource) reply) handler {
	return func(s *Server, c *call) reply {
		zone := s.store.byName[c.Resource]
		if zone == nil {
			return dnsNotFound("parameters.managedZone", c.id)
		}
		return f(s, c, zone)
	}
}

func dnsNotFound(field, name string) reply {
	return fail(http.StatusNotFound, "notFound", "The '%s' resource named '%s' does not exist.", field, name)
}

func createDNSZone(s *Server, c *call) reply {
	if rep, ok := s.vacant(c); !ok {
		return rep
	}
	d, apex := c.doc, c.doc.text("dnsName")
	if !strings.HasSuffix(apex, ".") {
		return fail(http.StatusBadRequest, "invalid", "Invalid value for 'entity.managedZone.dnsName': '%s'", apex)
	}
	d.fill(dnsZoneKind.defaults)
	d.set("creationTime", s.stamp(c.Time))
	zone := s.putAtOnce(c, d)
	d.set("id", strconv.FormatUint(zone.id, 10))
	zone.dns = &zoneData{records: map[string]document{}}
	for recordType, data := range apexRecords {
		record := document{"name": encode(apex), "type": encode(recordType), "ttl": encode(21600), "rrdatas": encode([]string{data})}
		zone.dns.records[recordKey(record)] = record
	}
	return getResource(s, c, zone)
}

// apexRecords are the records that every zone starts with, by type.
var apexRecords = map[string]string{
	"NS":  "ns.example.com.",
	"SOA": "ns.example.com. hostmaster.example.com. 1 21600 3600 259200 300",
}

func listDNSZones(s *Server, c *call) reply {
	items, next := c.page(s.store.list(c.parent, dnsZoneKind), func(r *resource) bool {
		return c.asksFor(r.doc, "dnsName")
	})
	return c.list("dns#managedZonesListResponse", "managedZones", s.showAll(c, items), next)
}

// asksFor reports whether a list's parameter of this name is absent, or equals d's field.
func (c *call) asksFor(d document, name string) bool {
	return cmp.Or(c.query.Get(name), d.text(name)) == d.text(name)
}

func deleteDNSZone(s *Server, c *call, zone *resource) reply {
	if len(zone.dns.records) > len(apexRecords) {
		return fail(http.StatusBadRequest, "containerNotEmpty", "The resource named '%s' cannot be deleted because it is not empty", c.id)
	}
	return deleteWithNoContent(s, c, zone)
}

func listRecords(s *Server, c *call, zone *resource) reply {
	var all []*resource
	for _, key := range slices.Sorted(maps.Keys(zone.dns.records)) {
		all = append(all, &resource{name: key, kind: recordKind, doc: zone.dns.records[key]})
	}
	items, next := c.page(all, func(r *resource) bool { return c.asksFor(r.doc, "name") && c.asksFor(r.doc, "type") })
	return c.list("dns#resourceRecordSetsListResponse", "rrsets", s.showAll(c, items), next)
}

// createDNSChange applies all of a change or none of it, and is done at once.
func createDNSChange(s *Server, c *call, zone *resource) reply {
	records := maps.Clone(zone.dns.records)
	for _, record := range field[[]document](c.doc, "deletions") {
		old := records[recordKey(record)]
		if old == nil {
			return dnsNotFound("entity.change.deletions", recordKey(record))
		}
		if field[int](old, "ttl") != field[int](record, "ttl") ||
			!slices.Equal(field[[]string](old, "rrdatas"), field[[]string](record, "rrdatas")) {
			return fail(http.StatusPreconditionFailed, "conditionNotMet", "Precondition not met for 'entity.change.deletions'")
		}
		delete(records, recordKey(record))
	}
	for _, record := range field[[]document](c.doc, "additions") {
		if name := record.text("name"); !strings.HasSuffix("."+name, "."+zone.doc.text("dnsName")) {
			return fail(http.StatusBadRequest, "invalid", "Invalid value for 'entity.change.additions.name': '%s'", name)
		}
		if records[recordKey(record)] != nil {
			return fail(http.StatusConflict, "alreadyExists", "The resource 'entity.change.additions' named '%s' already exists", recordKey(record))
		}
		records[recordKey(record)] = record
	}
	d := document{}
	d.copyFrom(c.doc, "additions", "deletions")
	d.set("kind", "dns#change")
	d.set("id", strconv.Itoa(len(zone.dns.changes)+1))
	d.set("status", "done")
	d.set("startTime", s.stamp(c.Time))
	zone.dns.records, zone.dns.changes = records, append(zone.dns.changes, d)
	s.record(c)
	return c.ok(encode(d))
}

func getDNSChange(_ *Server, c *call, zone *resource) reply {
	id := c.path[len(c.path)-1]
	if n, _ := strconv.Atoi(id); n >= 1 && n <= len(zone.dns.changes) {
		return c.ok(encode(zone.dns.changes[n-1]))
	}
	return dnsNotFound("parameters.changeId", id)
}
