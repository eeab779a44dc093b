package ledger

import (
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// This file keeps what a call with no operation says of what is left behind.

const (
	deleteMemory = 7 * 24 * time.Hour
	maxInDoubt   = 1000
)

// mayHaveCreated are the statuses after which a create may have been applied, as one of Cloud SQL's was.
var mayHaveCreated = []int{http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}

// Completed notes the status of a call that has started no operation.
func (l *Ledger) Completed(call *Call, status int) {
	succeeded := status/100 == 2 && !call.Route.Starts
	switch {
	case call.Route.Read, call.Route.Pass:
	case succeeded && call.Verb == http.MethodDelete:
		l.noteDelete(call)
	case succeeded && call.IsCreate():
		l.noteCreate(call)
	case slices.Contains(mayHaveCreated, status):
		l.noteDoubt(call)
	}
}

func (l *Ledger) noteDelete(call *Call) {
	if s := subjectOf(call, new(opwatch.Operation)); s.effect == deletes && !call.DryRun() {
		l.deleted.Put(s.key(), call.sent, time.Now().Add(deleteMemory))
	}
}

func (l *Ledger) noteCreate(call *Call) {
	l.mu.Lock()
	doubts := len(l.inDoubt)
	l.mu.Unlock()
	if doubts == 0 || call.DryRun() {
		return
	}
	s := subjectOf(call, new(opwatch.Operation))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropDoubt(&s)
}

// noteDoubt passes over a POST that neither starts an operation nor names a new resource, such as a token's.
func (l *Ledger) noteDoubt(call *Call) {
	s := subjectOf(call, new(opwatch.Operation))
	isNamed := call.IsCreate() && call.CreatedID(path.Base(call.URL.Path)) != ""
	if s.effect != creates || !call.Route.Starts && !isNamed || call.DryRun() {
		return
	}
	failure := report.Operation{Outcome: report.Failed, Service: call.Service, Type: call.Route.Name}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropDoubt(&s)
	if len(l.inDoubt) < maxInDoubt {
		l.inDoubt = append(l.inDoubt, &Entry{result: report.Noted{Operation: failure}, change: change{subject: s, answered: l.tick()}})
	}
}

// dropDoubt forgets a create that got a server error, once a later one stands for it.
func (l *Ledger) dropDoubt(later *subject) {
	if later.effect == creates && !later.isCollection {
		l.inDoubt = slices.DeleteFunc(l.inDoubt, func(e *Entry) bool { return e.change.subject.key() == later.key() })
	}
}
