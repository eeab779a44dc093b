// Package ledger keeps track of the operations that a command starts, and of
// whether it has been given their ends. It sends no request of its own: it reads
// the command's answers as they pass.
package ledger

import (
	"errors"
	"path"
	"strings"
	"sync"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/redact"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// A Ledger lists operations in the order that they started. The zero value is
// empty, and is safe for concurrent use.
type Ledger struct {
	mu      sync.Mutex
	entries []*entry
	byID    map[id][]*entry
	open    int
}

// An id is what a poll's URL says of an operation.
type id struct{ service, lastSegment string }

// idOf gives the same id whether or not the name's slashes are escaped.
func idOf(service, name string) id { return id{service, path.Base(apiurl.DecodeSlashes(name))} }

type entry struct {
	result report.Noted
	// op is nil once the outcome is known, which lets go of the call's credentials.
	op *opwatch.Operation
}

// Started notes an operation whose end the command has not been given.
func (l *Ledger) Started(op opwatch.Operation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entryOf(op)
}

// Answered notes an operation as it was given to the command that started it,
// with the error of the wait if there was one. A field mask may have hidden a failure.
func (l *Ledger) Answered(op opwatch.Operation, err error, masked bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	hidden := masked && op.Err() == nil
	if hidden {
		op.Done = false
	}
	e := l.entryOf(op)
	if hidden && op.Token() == "" {
		l.close(e, report.Of(op, errors.New(hiddenByMask)), false)
	}
	if result := report.Of(op, err); op.Done && op.ReadyBy.IsZero() && result.Outcome != report.Unfinished {
		l.close(e, result, true)
	}
}

// Lost notes a call that may have started an operation, which cannot be followed.
func (l *Ledger) Lost(call *apicall.Description, why string) {
	op := opwatch.Operation{Type: call.Route.Name, Service: call.Service, Project: call.Project, Location: call.Location}
	_, _, target := apiurl.SplitVersion(call.URL.Path)
	op.Target = strings.TrimPrefix(target, "/")

	l.mu.Lock()
	defer l.mu.Unlock()
	l.close(l.entryOf(op), report.Of(op, errors.New(why)), false)
}

// entryOf adds an entry, unless a repeated requestId has brought the same operation again.
func (l *Ledger) entryOf(op opwatch.Operation) *entry {
	key := idOf(op.Service, op.Name)
	for _, e := range l.byID[key] {
		// A closed entry is never reused: some APIs give one fixed name to every
		// operation that ends at once.
		if e.op != nil && e.op.Name == op.Name && e.op.Project == op.Project && e.op.Target == op.Target {
			return e
		}
	}
	e := &entry{result: report.Noted{Operation: report.Of(op, nil)}, op: &op}
	l.entries = append(l.entries, e)
	l.open++
	if op.Name != "" {
		if l.byID == nil {
			l.byID = map[id][]*entry{}
		}
		l.byID[key] = append(l.byID[key], e)
	}
	return e
}

func (l *Ledger) close(e *entry, result report.Operation, seen bool) {
	if e.op != nil {
		e.op, e.result = nil, report.Noted{Operation: result, Seen: seen}
		l.open--
	}
}

// saw takes in a document that the command was given, if it is the end of a noted operation.
func (l *Ledger) saw(poll *apicall.Description, document []byte) {
	end, ok := opwatch.Parse(document)
	if !ok || !end.Done || poll.Masked() && end.Err() == nil {
		return
	}
	for _, problems := range [][]opwatch.Problem{end.Errors, end.Warnings} {
		for i, p := range problems {
			problems[i].Message = redact.Text(p.Message, poll.Credentials()) // Google can echo a credential
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.byID[idOf(poll.Service, end.Name)] {
		if e.op != nil && e.op.Name == end.Name {
			op := *e.op
			op.Done, op.Errors, op.Warnings = true, end.Errors, end.Warnings
			l.close(e, report.Of(op, nil), true)
		}
	}
}

// awaits reports whether an operation with this last segment to its name has yet to end.
func (l *Ledger) awaits(key id) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.byID[key] {
		if e.op != nil {
			return true
		}
	}
	return false
}

// Open returns the number of operations whose outcome is not known.
func (l *Ledger) Open() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open
}

// A WaitFunc follows one operation. If superseded is set, the command has since
// changed or deleted the target, whose state then says nothing of this operation.
type WaitFunc func(op opwatch.Operation, superseded bool) (opwatch.Operation, error)

// Settle calls wait for each open operation, all at once, and returns every
// operation. Nothing may be noted meanwhile.
func (l *Ledger) Settle(wait WaitFunc) []report.Noted {
	results := make([]report.Noted, len(l.entries))
	later := map[string]bool{}
	var waits sync.WaitGroup
	for i := len(l.entries) - 1; i >= 0; i-- {
		e := l.entries[i]
		results[i] = e.result
		target := e.result.Target
		if e.op != nil {
			superseded := later[target] || later[path.Dir(path.Dir(target))]
			waits.Go(func() { results[i].Operation = report.Of(wait(*e.op, superseded)) })
		}
		later[target] = true
	}
	waits.Wait()
	return results
}
