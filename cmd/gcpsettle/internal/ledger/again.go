package ledger

import (
	"cmp"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// This file keeps a change to one entry, however often the command makes its call.

// A requestKey is equal for the calls that Google takes for one change.
type requestKey struct{ service, verb, path, requestID string }

// key returns the call's key, if it has a request ID that deduplicates.
func (c *Call) key() (requestKey, bool) {
	var id string
	if c.Route.QueryKey {
		query := cmp.Or(c.SentQuery, c.URL.RawQuery)
		camel, _ := apiurl.Param(query, "requestId")
		snake, _ := apiurl.Param(query, "request_id")
		id = cmp.Or(camel, snake)
	}
	if id == "" && c.Route.BodyKey {
		id = c.Body().Text("requestId")
	}
	return requestKey{c.Service, c.Verb, c.URL.Path, id}, apicall.IsRequestID(id)
}

// takeOver drops the entry of a lost change that the call has repeated. The call
// now stands for that change, which began with the first.
func (l *Ledger) takeOver(call *Call) {
	if !l.anyLost.Load() || call.DryRun() {
		return
	}
	key, _ := call.key()
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.lost[key]; e != nil {
		e.dropped, call.sent = true, min(call.sent, e.change.sent)
		delete(l.lost, key)
	}
}

// A start tells an operation from any other. Its name alone does not: some APIs give
// one fixed name to every operation that ends at once, and Cloud DNS counts from 1 in each new zone.
type start struct {
	name  string
	began int64
}

// entryWith returns the entry that an operation already has, or nil.
func (l *Ledger) entryWith(op *opwatch.Operation, began int64) *Entry {
	same := func(e *Entry) bool {
		return e.result.Name == op.Name && e.result.Project == op.Project && e.result.Target == op.Target
	}
	for _, e := range l.awaited[idOf(op.Service, op.Name)] {
		if same(e) {
			return e
		}
	}
	// A coarse clock can give two operations one start, and a failure must not pass for the other's success.
	if e := l.seen[start{op.Name, began}]; e != nil && same(e) && (op.Err() == nil || e.result.Outcome == report.Failed) {
		return e
	}
	return nil
}
