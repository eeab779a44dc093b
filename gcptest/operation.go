package gcptest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"
)

type effect int

const (
	updates effect = iota
	creates
	deletes
)

// A change is what a write wants done.
type change struct {
	effect effect
	// operationType is the service's name for the change.
	operationType string
	target        *resource
	// guard, if set, takes no other change while this one runs.
	guard *resource
	// begin runs when the change is accepted, and commit when it has succeeded.
	begin  func(*operation)
	commit func()
	// response renders a successful operation's result, for the APIs in setupRoutes.
	response func(*call) document
	// standard is set if the operation is a google.longrunning one of no API in particular.
	standard *standardOperation
	// bulk is set on a bulkInsert and on the insert of each of its instances.
	bulk *bulkInsertion
	// during and rest are the target's states for the time of the change and for
	// afterwards. Either is empty if the change leaves the state alone.
	during, rest string
}

type operation struct {
	change
	name      string
	id        uint64
	request   Request
	requestID string
	outcome   Outcome
	end       time.Time
	done      bool
	// result is the target as the operation left it, where the dialect shows that.
	result *resource
}

// ledger holds every operation that was ever started.
type ledger struct {
	all     []*operation
	byName  map[string]*operation
	byKey   map[dedupKey]*operation
	byPlace map[place][]*operation
	running map[flightKey]int
}

type place struct {
	service           Service
	project, location string
}

func (l *ledger) add(c *call, op *operation) {
	if l.byName == nil {
		*l = ledger{l.all, map[string]*operation{}, map[dedupKey]*operation{}, map[place][]*operation{}, map[flightKey]int{}}
	}
	l.all = append(l.all, op)
	l.byName[op.name] = op
	if op.requestID != "" {
		l.byKey[c.dedupKey()] = op
	}
	for _, location := range []string{c.Location, "-"} {
		at := place{c.Service, c.Project, location}
		l.byPlace[at] = append(l.byPlace[at], op)
	}
	l.running[flightKeyOf(&c.Request)]++
}

// start accepts a change, unless too many are in flight, and answers with its
// operation.
func (s *Server) start(c *call, ch change) reply {
	if rep, refused := s.checkInFlight(c); refused {
		return rep
	}
	op := s.launch(c, ch, s.pickOutcome(c))
	s.agenda.run(c.Time)
	return c.ok(s.showOperation(c, op))
}

// launch begins a change that has been accepted.
func (s *Server) launch(c *call, ch change, outcome Outcome) *operation {
	op := &operation{change: ch, id: s.nextID(), request: c.Request, requestID: c.query.Get("requestId"), outcome: outcome}
	op.request.Header = nil
	op.end = c.Time.Add(op.outcome.Duration)
	op.name = op.dialect().operationName(op)
	s.ledger.add(c, op)
	if c.logged != nil {
		c.logged.Applied = true
	}

	r := ch.target
	switch ch.effect {
	case creates:
		op.during, op.rest = r.kind.states.creating, r.kind.states.ready
		s.store.put(r)
	case deletes:
		op.during = r.kind.states.deleting
	case updates:
		if updating := r.kind.states.updating; updating != "" {
			op.during, op.rest = updating, r.kind.states.ready
		}
	}
	if op.during != "" {
		r.unsettled = append(r.unsettled, op)
	}
	if ch.guard != nil {
		ch.guard.busy = op
	}
	if ch.begin != nil {
		ch.begin(op)
	}
	s.agenda.add(op.end, func() { s.finish(op) })
	return op
}

// record notes a change that needs no operation, so that it is counted as one is.
func (s *Server) record(c *call) {
	op := &operation{request: c.Request, end: c.Time, done: true}
	op.request.Header = nil
	s.ledger.all = append(s.ledger.all, op)
	if c.logged != nil {
		c.logged.Applied = true
	}
}

func (s *Server) finish(op *operation) {
	op.done = true
	s.ledger.running[flightKeyOf(&op.request)]--
	if op.guard != nil {
		op.guard.busy = nil
	}
	r, o := op.target, op.outcome
	switch {
	case o.Failure != nil && op.effect != creates:
		s.settle(op, "")
	case o.Failure != nil && o.Failure.KeepResource:
		s.settle(op, r.kind.states.failed)
	case o.Failure != nil || op.effect == deletes:
		s.store.drop(r)
	default:
		if op.commit != nil {
			op.commit()
		}
		if o.Unready > 0 {
			s.agenda.add(op.end.Add(o.Unready), func() { s.settle(op, op.rest) })
		} else {
			s.settle(op, op.rest)
		}
		if r.kind.service == Redis || r.kind.standard {
			op.result = r.snapshot()
		}
	}
	op.begin, op.commit = nil, nil
}

// settle ends an operation's hold on the state of its target, and on that of a
// new cluster's first pools. An empty state keeps the earlier one.
func (s *Server) settle(op *operation, state string) {
	r := op.target
	r.release(op, cmp.Or(op.outcome.State, state))
	for _, pool := range s.store.list(r.name, poolKind) {
		if r.resting == clusterKind.states.failed {
			pool.release(op, poolKind.states.failed)
		} else {
			pool.release(op, poolKind.states.ready)
		}
	}
}

func (r *resource) release(op *operation, state string) {
	at := slices.Index(r.unsettled, op)
	if at >= 0 {
		r.unsettled = slices.Delete(r.unsettled, at, at+1)
	}
	if at >= 0 || op.target == r {
		r.resting = cmp.Or(state, r.resting)
	}
}

// failure is why the operation failed, once it has.
func (op *operation) failure() *Failure {
	if !op.done {
		return nil
	}
	return op.outcome.Failure
}

// percent is how far a running operation has got.
func (op *operation) percent(now time.Time) int {
	if op.done {
		return 100
	}
	return min(99, int(100*float64(now.Sub(op.request.Time))/float64(op.outcome.Duration)))
}

func timedOperationName(op *operation) string {
	return fmt.Sprintf("operation-%d-%08x", op.request.Time.UnixMilli(), uint32(op.id))
}

func (s *Server) showOperation(c *call, op *operation) []byte {
	return op.dialect().operation(s, c, op)
}

func (op *operation) dialect() api {
	if op.standard != nil {
		return api{operationName: timedOperationName, operation: showStandardOperation}
	}
	return apiOf(op.request.Service)
}

func getOperation(s *Server, c *call) reply {
	switch {
	case c.op != nil:
		return c.ok(s.showOperation(c, c.op))
	case c.Service == SQL:
		return fail(http.StatusNotFound, "operationDoesNotExist", "The Cloud SQL instance operation does not exist.")
	}
	return c.notFound(c.parent + "/operations/" + c.id)
}

// listOperations lists a location's operations under the given field.
func (c *call) listOperations(key string) {
	c.Action = "operations.list"
	c.handle = func(s *Server, c *call) reply {
		var terms filter
		if c.Service == Compute {
			terms, _ = parseFilter(c.query.Get("filter")) // One that is not understood selects all.
		}
		var items []json.RawMessage
		for _, op := range s.ledger.byPlace[place{c.Service, c.Project, c.Location}] {
			if item := s.showOperation(c, op); terms.acceptJSON(item) {
				items = append(items, item)
			}
		}
		return c.list("", key, items, "")
	}
}

// list answers with one page. Google leaves out the field of an empty one.
func (c *call) list(kind, key string, items []json.RawMessage, next string) reply {
	d := document{}
	if kind != "" {
		d.set("kind", kind)
	}
	if len(items) > 0 {
		d.set(key, items)
	}
	if next != "" {
		d.set("nextPageToken", next)
	}
	return c.ok(encode(d))
}
