package gcptest

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
)

// A handover is a call that is with the Fallback.
type handover struct {
	server *Server
	call   *call
	// started says that the Fallback called StartOperation.
	started bool
}

type handoverKey struct{}

const manual = "https://pkg.go.dev/github.com/gcpsettle/gcpsettle/gcptest"

// unrouted answers a request for a route that the fake lacks.
func (s *Server) unrouted(c *call) reply {
	if s.Fallback == nil {
		return fail(http.StatusNotFound, "notFound", "gcptest does not serve %s %s%s: it is a fake with only part of Google Cloud. "+
			"For what it serves, and how to add to that, see %s", c.Method, c.URL.Host, c.URL.Path, manual)
	}
	hasPlans := len(s.plans) > 0
	return reply{later: func(ctx context.Context) (reply, error) {
		h := &handover{server: s, call: c}
		r := c.raw.Clone(context.WithValue(ctx, handoverKey{}, h))
		r.Body = io.NopCloser(bytes.NewReader(c.body))
		w := httptest.NewRecorder()
		s.Fallback.ServeHTTP(w, r)
		rep := reply{status: w.Code, header: w.Header(), body: w.Body.Bytes()}
		if hasPlans && !h.started && c.Class == Write && rep.status/100 == 2 {
			rep = s.applyPlan(c, rep)
		}
		return rep, ctx.Err()
	}}
}

// StartOperation lets [Server.Fallback] answer r, the request that it was given,
// with an operation. Plans and caps apply to it, [Server.Operations] lists it,
// and the fake answers its polls. It changes no resource.
//
// The operation is in the dialect of Compute, GKE or Cloud SQL if r is for one
// of those. Otherwise it is a google.longrunning one, whose result on success is
// the JSON object response. That may be empty, and may give its own "@type".
//
// Plans, caps and [Server.Operations] see r's Action and Resource. Faults, quotas and
// [Server.Requests] do not, so match those by Service or Path.
//
// StartOperation always writes the whole answer. It reports false if it started
// nothing: a cap had no room, r repeats a requestId, or an argument is wrong.
func (s *Server) StartOperation(w http.ResponseWriter, r *http.Request, response string) (op Operation, started bool) {
	h, _ := r.Context().Value(handoverKey{}).(*handover)
	result, err := parseDocument([]byte(cmp.Or(response, "{}")))
	var rep reply
	switch {
	case h == nil || h.server != s:
		rep = fail(http.StatusBadRequest, "invalid", "gcptest: StartOperation needs the request that this server gave to its Fallback.")
	case err != nil:
		rep = fail(http.StatusBadRequest, "invalid", "gcptest: the response given to StartOperation is not a JSON object: %v", err)
	default:
		h.started = true
		s.inTurn(h.call, func(c *call, ch change) {
			before := len(s.ledger.all)
			rep = s.startFor(c, ch, result)
			started = len(s.ledger.all) > before
			if started {
				op = s.ledger.all[before].export()
			}
		})
	}
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	w.WriteHeader(rep.status)
	_, _ = w.Write(rep.body) // It fails only when the client has gone.
	return op, started
}

// inTurn gives f the state, and the change that a call to the Fallback asks for.
func (s *Server) inTurn(handed *call, f func(*call, change)) {
	s.turn.Lock()
	defer s.turn.Unlock()
	c := *handed
	c.Time = s.lock()
	defer s.mu.Unlock()
	f(&c, s.describeChange(&c))
}

func (s *Server) startFor(c *call, ch change, result document) reply {
	if op := s.ledger.byKey[c.dedupKey()]; op != nil {
		return c.ok(s.showOperation(c, op))
	}
	if ch.standard != nil {
		ch.standard.result = result
	}
	return s.start(c, ch)
}

// describeChange fills in the service, action and resource of a call that has no
// route, as far as its path tells. The change's target is not in the store.
func (s *Server) describeChange(c *call) change {
	a, verb := c.anyAddress()
	if c.guessed {
		if owner := s.find("", a.name()); owner != nil {
			c.Service = owner.kind.service
		}
		c.Service = cmp.Or(c.Service, bySign(a, c.doc))
	}
	if verb == "create" {
		a.id = s.newID(c, a)
		if c.Service == Compute || c.Service == SQL {
			verb = "insert"
		}
	}
	c.Action, c.Resource = a.collection+"."+verb, a.name()
	ch := change{operationType: verb, target: &resource{
		name: a.name(), kind: &kind{service: c.Service, collection: a.collection},
		project: c.Project, location: c.Location, id: s.nextID(), doc: document{"name": encode(a.name())},
	}}
	switch c.Service {
	case Compute:
	case GKE, SQL:
		ch.operationType = ""
		if a.isNested() { // Their operations belong to the cluster or the instance.
			ch.target.name = strings.Join(a.parent[:a.depth()+2], "/")
		}
	default:
		e := updates
		if verb == "delete" {
			e = deletes
		}
		ch.standard = describeOperation(c, a, e)
		if !a.isLocated() {
			ch.standard.parent = ""
		}
	}
	return ch
}

// anyAddress reads whatever path a call has, and names its method.
func (c *call) anyAddress() (a address, verb string) {
	at := slices.IndexFunc(c.path, versionPattern.MatchString)
	version, p := "v1", c.path[at+1:]
	if at >= 0 {
		version = c.path[at]
	} else if root := slices.IndexFunc(p, roots.has); root >= 0 {
		p = p[root:]
	}
	if len(p) == 0 {
		p = []string{""}
	}
	isGlobal := c.Service == Compute && len(p) > 3 && p[2] == "global"
	if isGlobal {
		p = slices.Concat(p[:2], p[3:]) // It is the one place that has no ID.
	}
	a = readAddress(version, p)
	// Compute and Cloud SQL put a slash before a custom method, where others put a colon.
	if a.id == "" && a.isNested() && (c.Service == Compute || c.Service == SQL && !a.isCollection(SQL)) {
		a, verb = readAddress(version, a.parent), a.collection
	}
	if isGlobal {
		a.parent[1] += "/global"
	}
	return a, cmp.Or(verb, a.customVerb, a.standardVerb(c.Method), "update")
}

// applyPlan sees to it that no plan is ignored in silence when the Fallback has
// accepted a write by itself.
func (s *Server) applyPlan(handed *call, rep reply) reply {
	own, _ := parseDocument(rep.body)
	s.inTurn(handed, func(c *call, ch change) {
		var aimed, covered bool
		for _, p := range s.plans {
			if p.covers == nil || p.covers(&c.Request) {
				aimed, covered = aimed || p.aimed, true
			}
		}
		switch {
		case aimed && isOperation(own) && own["error"] == nil:
			rep = s.startFor(c, ch, own.child("response"))
		case (aimed || covered && isOperation(own)) && !s.warnedOfPlan:
			s.warnedOfPlan = true
			log.Printf("gcptest: no plan was applied to %s %q, since the Fallback answered by itself; "+
				"have it call Server.StartOperation", c.Method, c.URL.Path)
		}
	})
	return rep
}

func isOperation(d document) bool {
	return d["done"] != nil || d["operationType"] != nil || strings.HasSuffix(d.text("kind"), "#operation") ||
		strings.Contains("/"+d.text("name"), "/operations/") || strings.HasPrefix(d.text("name"), "operation-")
}
