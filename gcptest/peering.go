package gcptest

import (
	"cmp"
	"net/http"
	"strings"
)

// Service Networking peers a network with one of Google's, so that a Cloud SQL
// instance or the like can have a private address.

const serviceNetworking Service = "servicenetworking"

var connectionKind = &kind{service: serviceNetworking, collection: "connections"}

// routeConnection points the call at a method of v1/services/S/connections, and reports whether it is for one.
func (s *Server) routeConnection(c *call) bool {
	p := c.path
	if len(p) < 4 || p[0] != "v1" || p[1] != "services" || p[3] != "connections" || !c.guessed && c.Service != serviceNetworking {
		return false
	}
	var (
		verb string
		h    handler
	)
	switch {
	case c.is(http.MethodGet, p, 4):
		verb, h = "list", listConnections
	case c.is(http.MethodPost, p, 4):
		verb, h = "create", setConnection
	case c.is(http.MethodPatch, p, 5):
		verb, h = "patch", setConnection
	case c.is(http.MethodPost, p, 5):
		verb, h = "deleteConnection", deleteConnection
	default:
		return false
	}
	// The network names its project by number.
	network := strings.Split(cmp.Or(c.query.Get("network"), c.doc.text("network"), c.doc.text("consumerNetwork")), "/")
	c.Service, c.version, c.Project = serviceNetworking, "v1", s.projectID(after(network, "projects"))
	c.parent = "projects/" + c.Project + "/global/networks/" + network[len(network)-1]
	c.target(connectionKind, p[2], verb, func(s *Server, c *call) reply {
		if c.Project == "" {
			return fail(http.StatusBadRequest, "badRequest", "The network must have the form projects/NUMBER/global/networks/NAME.")
		}
		return h(s, c)
	})
	return true
}

func listConnections(s *Server, c *call) reply {
	var found []*resource
	if r := s.store.byName[c.Resource]; r != nil {
		found = append(found, r)
	}
	return c.list("", "connections", s.showAll(c, found), "")
}

// setConnection makes the connection or changes its ranges, since a network has only one to each service.
func setConnection(s *Server, c *call) reply {
	if rep, ok := s.usable(&call{Request: Request{Service: Compute, Project: c.Project}}, []string{c.parent}); !ok {
		return rep
	}
	d := document{"service": encode("services/" + c.id), "peering": encode(strings.ReplaceAll(c.id, ".", "-"))}
	d.copyFrom(c.doc, "network", "reservedPeeringRanges")
	ch := change{standard: &standardOperation{response: "google.cloud.servicenetworking.v1.Connection", result: d}}
	if r := s.store.byName[c.Resource]; r != nil {
		ch.target, ch.commit = r, func() { r.doc = d }
	} else {
		ch.effect, ch.target = creates, &resource{name: c.Resource, kind: c.kind, project: c.Project, id: s.nextID(), doc: d}
	}
	return s.start(c, ch)
}

func deleteConnection(s *Server, c *call) reply {
	r := s.store.byName[c.Resource]
	if r == nil {
		return s.missing(c.Resource)
	}
	return s.start(c, change{effect: deletes, target: r, standard: &standardOperation{response: emptyMessage}})
}
