// Package ledger keeps track of the operations that a command starts, and of
// whether it has been given their ends. It sends no request of its own: it reads
// the command's answers as they pass, and is told what following has found.
package ledger

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/redact"
	"github.com/gcpsettle/gcpsettle/internal/ttl"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// A Ledger lists operations in the order that they started. The zero value is
// empty, and is safe for concurrent use.
type Ledger struct {
	// OnRunning, if set, gets each new entry that can be followed. It must not
	// block or call the ledger.
	OnRunning func(*Entry)
	// Expires makes it forget old entries, as one that is kept for weeks must.
	Expires bool

	ticks   atomic.Int64
	anyLost atomic.Bool
	deleted ttl.Map[resourceKey, tick] // by a call with no operation

	mu       sync.Mutex
	entries  []*Entry
	awaited  map[apicall.OpID][]*Entry // those whose end the command may yet be given
	seen     map[start]*Entry          // those whose end it has been given, if their start is known
	lost     map[apicall.Digest]*Entry // those whose call it may yet repeat
	latest   map[string]*Entry         // by target
	lastPoll map[Method]time.Time
	open     int
	ended    report.Outcomes // of all that there have been
	expired  report.Expired
	kept     int      // how many entries the last expiry left
	inDoubt  []*Entry // creates that got a server error, and so have no operation
}

// A tick is the time of an event, in nanoseconds since 1970. Each is after the one
// before, even where the clock stands still or is set back.
type tick int64

func (l *Ledger) tick() tick {
	for {
		last := l.ticks.Load()
		next := max(last+1, time.Now().UnixNano())
		if l.ticks.CompareAndSwap(last, next) {
			return tick(next)
		}
	}
}

// An Entry is one operation in a ledger.
type Entry struct {
	result report.Noted
	// op is nil once the outcome is known, which lets go of the call's credentials. Only
	// a failed create or delete keeps some, in its subject.
	op     *opwatch.Operation
	poller http.RoundTripper
	method string
	change change
	// polled is when the command last asked after it, or zero.
	polled time.Time
	// dropped says that another entry stands for its change.
	dropped bool
	// cleared says that the command has since deleted its resource. expired says that it is no longer in the ledger.
	cleared, expired bool
}

func (e *Entry) period() report.Period {
	return e.change.period(e.op == nil && e.result.Outcome != report.Unfinished)
}

// Started notes an operation whose end the command has not been given.
func (l *Ledger) Started(call *Call, op opwatch.Operation) {
	l.takeOver(call)
	change, kept := changeOf(call, &op), op.WithCall(call.req)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entryOf(call, change, kept)
}

// Answered notes an operation as it was given to the command that started it,
// with the error of the wait if there was one. A field mask may have hidden a failure.
func (l *Ledger) Answered(call *Call, op opwatch.Operation, err error, masked bool) {
	hidden := masked && op.Err() == nil
	if hidden {
		op.Done = false
	}
	l.takeOver(call)
	change, kept := changeOf(call, &op), op.WithCall(call.req)
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entryOf(call, change, kept)
	if hidden && op.Token() == "" {
		l.close(e, report.Of(op, errors.New(hiddenByMask)), nil)
	}
	if result := report.Of(op, err); op.Done && op.ReadyBy.IsZero() && result.Outcome != report.Unfinished {
		l.close(e, result, op.Body)
		l.markSeen(e)
	}
}

// Lost notes a change that may have been applied, and cannot be followed.
func (l *Ledger) Lost(call *Call, why string) {
	if call.DryRun() {
		return
	}
	op := opwatch.Operation{Type: call.Route.Name, Service: call.Service, Project: call.Project, Location: call.Location}
	if op.Type == "" {
		op.Type = call.Verb
	}
	lost := change{sent: call.sent, subject: subjectOf(call, &op)}
	_, _, target := apiurl.SplitVersion(call.URL.Path)
	op.Target = strings.TrimPrefix(target, "/")

	l.takeOver(call)
	key, keyed := call.key()
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entryOf(call, lost, op)
	l.close(e, report.Of(op, errors.New(why)), nil)
	if keyed {
		l.lost[key] = e
		l.anyLost.Store(true)
	}
}

// entryOf adds an entry, unless a repeated call has brought the same operation again.
func (l *Ledger) entryOf(call *Call, change change, op opwatch.Operation) *Entry {
	if e := l.entryWith(&op, change.began); e != nil {
		return e
	}
	if l.awaited == nil {
		l.awaited, l.latest, l.lastPoll = map[apicall.OpID][]*Entry{}, map[string]*Entry{}, map[Method]time.Time{}
		l.seen, l.lost = map[start]*Entry{}, map[apicall.Digest]*Entry{}
	}
	if l.Expires && len(l.entries) >= l.kept+expireEvery {
		l.expire()
	}
	l.dropDoubt(&change.subject)
	change.answered, change.cameDone = l.tick(), op.Done
	e := &Entry{result: report.Noted{Operation: report.Of(op, nil)}, op: &op, poller: call.Poller, method: call.Route.Name, change: change}
	l.entries = append(l.entries, e)
	if op.Service == "container" { // only GKE's targets are read
		l.latest[op.Target] = e
	}
	l.open++
	if op.Name == "" {
		return e
	}
	key := apicall.OpIDOf(op.Service, op.Name, op.Target)
	l.awaited[key] = append(l.awaited[key], e)
	if l.OnRunning != nil && !op.Done {
		l.OnRunning(e)
	}
	return e
}

// close records an outcome and the document that told it, unless one is known already.
func (l *Ledger) close(e *Entry, result report.Operation, document []byte) bool {
	if e.op == nil {
		return false
	}
	e.op, e.poller, e.result.Operation = nil, nil, result
	e.change.end(l.tick(), document)
	if result.Outcome != report.Failed {
		e.change.subject.reader = unique.Handle[reader]{}
	}
	l.open--
	l.ended.Add(result.Outcome)
	return true
}

func (l *Ledger) markSeen(e *Entry) {
	e.result.Seen = true
	if e.result.Name != "" && e.change.began != 0 {
		l.seen[start{e.result.Name, e.change.began}] = e
	}
	key := apicall.OpIDOf(e.result.Service, e.result.Name, e.result.Target)
	var others []*Entry
	for _, other := range l.awaited[key] {
		if other != e {
			others = append(others, other)
		}
	}
	l.awaited[key] = others
	if others == nil {
		delete(l.awaited, key)
	}
}

// saw records a document that the command was given, if it is of a noted operation.
func (l *Ledger) saw(poll *apicall.Description, document []byte) {
	now, ok := opwatch.Parse(document)
	if !ok {
		return
	}
	for _, problems := range [][]opwatch.Problem{now.Errors, now.Warnings} {
		for i, p := range problems {
			problems[i].Message = redact.Text(p.Message, poll.Credentials()) // Google can echo a credential
		}
	}
	ended := now.Done && (!poll.Masked() || now.Err() != nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.awaited[apicall.OpIDOf(poll.Service, now.Name, poll.URL.Path)] {
		if e.result.Name != now.Name {
			continue
		}
		l.markPolled(e)
		if !ended {
			continue
		}
		if e.op != nil {
			op := *e.op
			op.Done, op.Errors, op.Warnings = true, now.Errors, now.Warnings
			l.close(e, report.Of(op, nil), document)
		}
		l.markSeen(e)
	}
}

// Open returns the number of operations whose outcome is not known.
func (l *Ledger) Open() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open
}

// Outcomes counts the operations that have ended so far, and those of them that have expired.
func (l *Ledger) Outcomes() (report.Outcomes, report.Expired) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ended, l.expired
}

// Operations returns every operation. None may be open.
func (l *Ledger) Operations() []report.Noted {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = slices.DeleteFunc(l.entries, func(e *Entry) bool { return e.dropped })
	markMadeGood(l.entries)
	results := make([]report.Noted, len(l.entries))
	for i, e := range l.entries {
		results[i] = e.result
		results[i].Period = e.period()
	}
	return results
}
