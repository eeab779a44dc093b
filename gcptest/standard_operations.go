package gcptest

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/rpcshape"
)

const (
	emptyMessage = "google.protobuf.Empty"
	// unknownProtos is seen in the error of a client that cannot do without the real package.
	unknownProtos = "gcptest.end_the_endpoint_with_the_host_of_the_API"
	// defaultWait is how long operations.wait holds a request that gives no timeout.
	defaultWait = time.Minute
)

// A standardOperation is what a google.longrunning operation shows besides its outcome.
type standardOperation struct {
	// parent is the name that "operations" hangs under, and may be empty.
	parent string
	// resource, response and metadata name messages. A cloud.google.com/go client fails on a
	// type that it cannot resolve, so metadata is left out unless its message is known.
	resource, response, metadata string
	// result, if set, is the response in place of the resource.
	result document
}

func describeOperation(c *call, a address, e effect) *standardOperation {
	protos, p := unknownProtos, profileOf(c.Service, a.collection)
	if c.Service != "" {
		protos = cmp.Or(apiQuirks[c.Service].protos, "google.cloud."+string(c.Service)) + "." + a.version
	}
	o := &standardOperation{parent: a.name(), resource: protos + "." + capitalise(singular(a.collection)), metadata: p.metadata}
	if a.isLocated() {
		o.parent = a.place()
	}
	o.response = o.resource
	if p.reconciles {
		o.metadata = o.resource
	} else if e == deletes {
		o.response = emptyMessage
	}
	if shape := rpcshape.From(c.raw.Context()); shape != nil {
		o.response, o.metadata = cmp.Or(shape.Response, o.response), cmp.Or(shape.Metadata, o.metadata)
	}
	return o
}

func showStandardOperation(s *Server, _ *call, op *operation) []byte {
	std, service := op.standard, op.request.Service
	o := setupOperation{Name: strings.TrimPrefix(std.parent+"/operations/"+op.name, "/"), Done: op.done}
	target := cmp.Or(op.result, op.target)
	if op.done && op.result == nil { // It failed or was a delete, and the target may be gone.
		target = target.snapshot()
		target.resting = standardStates.ready
		if op.failure() != nil {
			target.resting = standardStates.failed
		}
	}
	switch std.metadata {
	case "":
	case std.resource:
		o.Metadata = typed(std.metadata, showStandard(service, target))
	case commonMetadata:
		o.Metadata = typed(std.metadata, document{
			"createTime": encode(s.stamp(op.request.Time)), "target": encode(op.request.Resource), "verb": encode(op.operationType),
		})
	default:
		o.Metadata = typed(std.metadata, document{})
	}
	switch f := op.failure(); {
	case !op.done:
	case f != nil:
		o.Error = f.rpcStatus()
	case std.result["@type"] != nil:
		o.Response = std.result
	case std.response == emptyMessage:
		o.Response = typed(emptyMessage, document{})
	case std.result != nil:
		o.Response = typed(std.response, maps.Clone(std.result))
	default:
		o.Response = typed(std.response, showStandard(service, target))
	}
	return encode(o)
}

// routeStandardPoll routes a poll of a standard operation that exists, and reports whether the call is one.
func (s *Server) routeStandardPoll(c *call) bool {
	n := len(c.path)
	if n < 2 || c.path[n-2] != "operations" {
		return false
	}
	a := readAddress(c.version, c.path[n-2:])
	op := s.ledger.byName[a.id]
	if op == nil || op.standard == nil || !c.maySee(op) {
		return false
	}
	if at := op.request; op.standard.parent != "" && (at.Project != c.Project || at.Location != c.Location) {
		return false
	}
	if !c.pollStandard(cmp.Or(c.hostService(), op.request.Service), a) {
		return false
	}
	c.op, c.Project, c.Resource = op, op.request.Project, op.request.Resource
	return true
}

func (c *call) maySee(op *operation) bool {
	return c.guessed || op.request.Service == "" || op.request.Service == c.Service
}

// pollStandard points the call at one operation, if its method is one that the API has.
func (c *call) pollStandard(service Service, a address) bool {
	verb, h := "get", getStandardOperation
	switch {
	case c.Method == http.MethodPost && a.customVerb == "wait" && !apiQuirks[service].lacks.has("operations.wait"):
		verb, h = "wait", waitStandardOperation
	case c.Method != http.MethodGet || a.customVerb != "":
		return false
	}
	c.claim(service, a.version)
	c.poll(a.id, verb, nil)
	c.standard = h
	return true
}

// routeStandardOperations routes a list of operations, or a poll of one that does not exist.
func (s *Server) routeStandardOperations(c *call, a address) {
	service := c.hostService()
	if !s.servesAll() || nonStandard.has(string(service)) || len(a.parent) == 0 || !roots.has(a.parent[0]) || c.guessed && !a.isLocated() {
		return
	}
	if a.id != "" {
		if c.handle == nil {
			c.pollStandard(service, a)
		}
		return
	}
	if a.standardVerb(c.Method) != "list" || apiQuirks[service].lacks.has("operations.list") {
		return
	}
	var ops []*operation
	for _, op := range s.ledger.all {
		if op.standard != nil && c.maySee(op) &&
			(op.standard.parent == a.parentName() || c.Location == wildcard && op.request.Project == c.Project) {
			ops = append(ops, op)
		}
	}
	if c.handle != nil && (len(ops) == 0 || len(s.ledger.byPlace[place{c.Service, c.Project, c.Location}]) > 0) {
		return // GKE shares the path, and keeps it while it has something to list.
	}
	c.claim(service, a.version)
	c.Action = "operations.list"
	c.standard = func(s *Server, c *call) reply {
		var items []json.RawMessage
		for _, op := range ops {
			items = append(items, s.showOperation(c, op))
		}
		return c.list("", "operations", items, "")
	}
}

func getStandardOperation(s *Server, c *call) reply {
	if c.op == nil {
		return fail(http.StatusNotFound, "notFound", "Operation '%s' was not found", c.id)
	}
	return c.ok(s.showOperation(c, c.op))
}

func waitStandardOperation(s *Server, c *call) reply {
	hold := defaultWait
	if text := cmp.Or(c.doc.text("timeout"), c.parameter("timeout")); text != "" {
		var err error
		hold, err = time.ParseDuration(text)
		if err != nil {
			return fail(http.StatusBadRequest, "invalid", "Invalid value for field 'timeout': '%s'.", text)
		}
	}
	if c.op == nil || c.op.done {
		return getStandardOperation(s, c)
	}
	hold = min(hold, c.op.end.Sub(c.Time))
	return reply{later: func(ctx context.Context) (reply, error) {
		if err := sleep(ctx, hold); err != nil {
			return reply{}, err
		}
		c.Time = s.lock()
		defer s.mu.Unlock()
		return getStandardOperation(s, c), nil
	}}
}
