package gcptest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/rpcshape"
)

var standardMethods = map[string]func(*Server, *call, address) reply{
	"create": createStandard, "get": getStandard, "list": listStandard, "patch": patchStandard, "delete": deleteStandard,
	"getIamPolicy": getStandardPolicy, "setIamPolicy": setStandardPolicy,
}

// parameter returns a query parameter, which Google accepts in either spelling.
func (c *call) parameter(name string) string {
	for key := range c.query {
		if camelCase(key) == name {
			return strings.Join(c.query[key], ",")
		}
	}
	return ""
}

// resourceBody returns the resource in a write. Some APIs wrap it, beside its ID or its mask.
func (c *call) resourceBody(a address) document {
	thing := singular(a.collection)
	if isObject(c.doc[thing]) && (c.doc[thing+"Id"] != nil || c.bodyMask() != "") {
		return c.doc.child(thing)
	}
	return c.doc
}

func (c *call) bodyMask() string { return cmp.Or(c.doc.text("updateMask"), c.doc.text("fieldMask")) }

// missing answers for a standard resource that the call's API does not have.
func (s *Server) missing(name string) reply {
	if other := s.lookUp(name); other != nil {
		return fail(http.StatusNotFound, "notFound", "Resource '%s' was not found. gcptest does not serve it here, since it "+
			"belongs to the API %q; to choose the API of a seed, name it //API.googleapis.com/%[1]s", name, other.kind.service)
	}
	return fail(http.StatusNotFound, "notFound", "Resource '%s' was not found", name)
}

func getStandard(s *Server, c *call, a address) reply {
	r := s.find(c.Service, a.name())
	if r == nil {
		return s.missing(a.name())
	}
	return getResource(s, c, r)
}

func getStandardPolicy(s *Server, c *call, a address) reply {
	if s.find(c.Service, a.name()) == nil {
		return s.missing(a.name())
	}
	return getPolicy(s, c)
}

func setStandardPolicy(s *Server, c *call, a address) reply {
	r := s.find(c.Service, a.name())
	if r == nil {
		return s.missing(a.name())
	}
	rep := setPolicy(s, c)
	if rep.status == http.StatusOK {
		r.made = []*resource{s.store.byName[c.Resource+policySuffix]}
	}
	return rep
}

func listStandard(s *Server, c *call, a address) reply {
	if a.needsParent(c.Service) && !slices.Contains(a.parent, wildcard) && s.find(c.Service, a.parentName()) == nil {
		return s.missing(a.parentName())
	}
	key := cmp.Or(itemFields[collectionID{c.Service, a.collection}], a.collection)
	if shape := rpcshape.From(c.raw.Context()); shape != nil {
		key = cmp.Or(shape.Items, key)
	}
	items, next := c.page(s.inCollection(c.Service, a), nil)
	return c.list("", key, s.showAll(c, items), next)
}

func createStandard(s *Server, c *call, a address) reply {
	switch {
	case a.id == "" || a.id == wildcard || strings.ContainsAny(a.id, "/: "):
		return fail(http.StatusBadRequest, "invalid", "Invalid value for field '%sId': '%s'. It must be one segment of a name under %s.",
			singular(a.collection), a.id, a.parentName())
	case slices.Contains(a.parent, wildcard):
		return fail(http.StatusBadRequest, "invalid", "Invalid value for field 'parent': '%s'.", a.parentName())
	case s.find(c.Service, a.name()) != nil:
		return fail(http.StatusConflict, "alreadyExists", "Resource '%s' already exists", a.name())
	}
	r := s.newStandard(c.Service, a, maps.Clone(c.resourceBody(a)), c.Time)
	if r == nil {
		return s.missing(a.parentName())
	}
	return s.changeStandard(c, a, change{effect: creates, operationType: "create", target: r})
}

func patchStandard(s *Server, c *call, a address) reply {
	r := s.find(c.Service, a.name())
	switch {
	case r == nil && c.parameter("allowMissing") == "true":
		return createStandard(s, c, a)
	case r == nil:
		return s.missing(a.name())
	}
	body, mask := c.resourceBody(a), cmp.Or(c.parameter("updateMask"), c.bodyMask())
	if mask == "" && profileOf(c.Service, a.collection).reconciles {
		mask = "*"
	}
	return s.changeStandard(c, a, change{operationType: "update", target: r, commit: func() {
		before := r.doc
		r.doc = patched(before, body, mask)
		r.doc.copyFrom(before, "name", "createTime")
		r.doc.set("updateTime", s.stamp(c.Time))
		r.updates++
		r.deployment = nil
	}})
}

// patched returns d with the masked fields of body. With no mask those are the fields that body has.
func patched(d, body document, mask string) document {
	if mask == "*" {
		return maps.Clone(body)
	}
	d = maps.Clone(d)
	if mask == "" {
		maps.Copy(d, body)
		return d
	}
	for at := range strings.SplitSeq(mask, ",") {
		d.take(body, strings.TrimSpace(at))
	}
	return d
}

// take makes the field at a dotted path what it is in src, even if that is absent.
func (d document) take(src document, path string) {
	key, rest, nested := strings.Cut(path, ".")
	if d[key] == nil && src[key] == nil {
		key = camelCase(key) // Fields have two spellings, but a map's keys have one.
	}
	switch {
	case !nested:
		delete(d, key)
		d.copyFrom(src, key)
	case isObject(d[key]) || isObject(src[key]):
		child := d.child(key)
		child.take(src.child(key), rest)
		d.set(key, child)
	case src[key] != nil:
		d[key] = src[key]
	}
}

func isObject(v json.RawMessage) bool { return len(v) > 0 && v[0] == '{' }

func deleteStandard(s *Server, c *call, a address) reply {
	r := s.find(c.Service, a.name())
	if r == nil {
		return s.missing(a.name())
	}
	return s.changeStandard(c, a, change{effect: deletes, operationType: "delete", target: r})
}

// changeStandard makes a change in the way that the call's method does.
func (s *Server) changeStandard(c *call, a address, ch change) reply {
	if !profileOf(c.Service, a.collection).reconciles {
		ch.guard = ch.target
		if ch.guard.busy != nil {
			return apiError{Code: http.StatusConflict, Status: "ABORTED", Message: "unable to queue the operation"}.reply()
		}
	}
	ch.standard = describeOperation(c, a, ch.effect)
	direct := apiQuirks[c.Service].direct
	isDirect := direct.has(a.collection) || direct.has(c.Action)
	if shape := rpcshape.From(c.raw.Context()); shape != nil {
		isDirect = !shape.Operation
	}
	rehearsal := c.parameter("validateOnly") == "true"
	if !rehearsal && !isDirect {
		return s.start(c, ch)
	}

	if ch.effect == creates {
		ch.target.resting = standardStates.ready
	}
	if !rehearsal {
		s.applyAtOnce(c, ch)
	}
	switch {
	case !isDirect:
		op := &operation{change: ch, id: s.nextID(), request: c.Request, end: c.Time, done: true, result: ch.target}
		op.name = timedOperationName(op)
		return c.ok(s.showOperation(c, op))
	case ch.effect == deletes:
		return c.ok(encode(document{}))
	}
	return getResource(s, c, ch.target)
}

func (s *Server) applyAtOnce(c *call, ch change) {
	switch ch.effect {
	case creates:
		s.store.put(ch.target)
	case updates:
		ch.commit()
	case deletes:
		s.store.drop(ch.target)
	}
	s.record(c)
}
