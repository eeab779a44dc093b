package ledger

import (
	"net/http"
	"path"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// A Method is a method of a service. One with no name stands for all of the service's.
type Method struct{ Service, Name string }

// Pending is what there is to know in order to follow an operation.
type Pending struct {
	Operation opwatch.Operation
	// Poller is its call's.
	Poller http.RoundTripper
	// Method started it.
	Method Method
	// Polled is when the command last asked after it, or zero.
	Polled time.Time
	// DryRun says that its call only asked for validation.
	DryRun bool
	// Superseded says that the command has since changed or deleted the target,
	// whose state then says nothing of this operation.
	Superseded bool
}

// OpenEntries returns the entries whose outcome is not known.
func (l *Ledger) OpenEntries() (open []*Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		if e.op != nil {
			open = append(open, e)
		}
	}
	return open
}

// Pending describes an entry, unless its outcome is known.
func (l *Ledger) Pending(e *Entry) (Pending, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.op == nil {
		return Pending{}, false
	}
	changedSince := func(target string) bool {
		last := l.latest[target]
		return last != nil && last.change.answered > e.change.answered
	}
	return Pending{
		Operation: *e.op, Poller: e.poller, Method: Method{e.op.Service, e.method}, Polled: e.polled, DryRun: e.change.dryRun,
		Superseded: changedSince(e.op.Target) || changedSince(path.Dir(path.Dir(e.op.Target))),
	}, true
}

// Advance notes that an operation is done, though its target may not be ready.
func (l *Ledger) Advance(e *Entry, op opwatch.Operation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.op != nil {
		e.change.end(l.tick(), op.Body)
		op.Body, e.op = nil, &op
	}
}

// Followed notes how the wait for an entry has ended. It returns the outcome, and
// whether that is news.
func (l *Ledger) Followed(e *Entry, op opwatch.Operation, err error) (report.Operation, bool) {
	result := report.Of(op, err)
	l.mu.Lock()
	defer l.mu.Unlock()
	return result, l.close(e, result, op.Body)
}

// LastPoll returns when the command last asked after an operation of that method.
// It is zero if the command never has.
func (l *Ledger) LastPoll(m Method) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastPoll[m]
}

func (l *Ledger) markPolled(e *Entry) {
	now, service := time.Now(), e.result.Service
	e.polled, l.lastPoll[Method{service, e.method}], l.lastPoll[Method{Service: service}] = now, now, now
}
