package ledger

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// deleteMemory is how long a delete with no operation is remembered.
const deleteMemory = 7 * 24 * time.Hour

// Completed notes the status of a call that has started no operation.
func (l *Ledger) Completed(call *Call, status int) {
	if call.Verb != http.MethodDelete || status/100 != 2 || call.Route.Starts || call.DryRun() {
		return
	}
	if s := subjectOf(call, new(opwatch.Operation)); s.effect == deletes {
		l.deleted.Put(s.key(), call.sent, time.Now().Add(deleteMemory))
	}
}

// A Leftover is a resource that may be left behind.
type Leftover struct {
	report.Leftover
	// Get, unless it is nil, reads the resource with the credentials of the call that failed.
	Get *http.Request
}

// LeftBehind returns each resource whose create or delete has failed. If the command
// has failed, it adds each that has a change whose end the command was not given.
// It leaves out what the command then deleted or made good. It comes after Operations.
func (l *Ledger) LeftBehind(commandFailed bool) (left []Leftover) {
	l.mu.Lock()
	defer l.mu.Unlock()
	doubtful := func(e *Entry) bool { return causeOf(e, commandFailed) != "" }
	if !slices.ContainsFunc(l.entries, doubtful) {
		return nil
	}
	later := l.successes()
	at := map[resourceKey]int{}
	for _, e := range l.entries {
		if !doubtful(e) || later.deleted(e) || later.repeated(e) {
			continue
		}
		s := &e.change.subject
		one := Leftover{Leftover: report.Leftover{
			Service: e.result.Service, Target: s.name, Cause: causeOf(e, commandFailed), Type: e.result.Type, Operation: e.result.Name,
		}}
		if e.result.Outcome == report.Failed {
			one.Get = s.get()
		}
		i, listed := at[s.key()]
		switch {
		case !listed:
			at[s.key()], left = len(left), append(left, one)
		case s.effect != updates: // what made it says more than what then changed it
			left[i] = one
		case one.Cause == report.ChangeUnfinished:
			left[i].Get = nil // it may yet appear
		}
	}
	return left
}

// causeOf says why an entry's resource may be left behind, or returns "".
func causeOf(e *Entry, commandFailed bool) report.Cause {
	failed, effect := e.result.Outcome == report.Failed, e.change.subject.effect
	switch {
	case e.change.dryRun, e.result.MadeGood:
	case failed && effect == creates && !failedOnlyWith(e, "ALREADY_EXISTS"): // then the resource is someone else's
		return report.CreateFailed
	case failed && effect == deletes && !failedOnlyWith(e, "NOT_FOUND"):
		return report.DeleteFailed
	case failed, !commandFailed:
	case e.result.Outcome == report.Unfinished:
		return report.ChangeUnfinished
	case !e.result.Seen && effect != deletes:
		return report.SucceededUnseen
	}
	return ""
}

// failedOnlyWith allows for Compute, whose codes begin with RESOURCE_.
func failedOnlyWith(e *Entry, code string) bool {
	return !slices.ContainsFunc(e.result.Errors, func(p report.Problem) bool { return strings.TrimPrefix(p.Code, "RESOURCE_") != code })
}

// successes holds when the last call was sent that deleted each resource, and that
// made each change with a success that the command saw.
type successes struct {
	ledger  *Ledger
	deletes map[resourceKey]tick
	seen    map[intent]tick
}

func (l *Ledger) successes() successes {
	s := successes{l, map[resourceKey]tick{}, map[intent]tick{}}
	for _, e := range l.entries {
		c := &e.change
		if e.result.Outcome != report.Succeeded || c.dryRun {
			continue
		}
		if c.subject.effect == deletes {
			s.deletes[c.subject.key()] = max(s.deletes[c.subject.key()], c.sent)
		}
		if e.result.Seen && c.intent != (intent{}) {
			s.seen[c.intent] = max(s.seen[c.intent], c.sent)
		}
	}
	return s
}

// deleted reports whether the command went on to delete the entry's resource, or one that holds it.
func (s successes) deleted(e *Entry) bool {
	for key := e.change.subject.key(); strings.Contains(key.name, "/"); key.name = path.Dir(path.Dir(key.name)) {
		plain, _ := s.ledger.deleted.Get(key)
		if max(plain, s.deletes[key]) > e.change.answered {
			return true
		}
		if key.name == "/" {
			break
		}
	}
	return false
}

// repeated reports whether the command made an unseen change again, and saw it succeed.
func (s successes) repeated(e *Entry) bool {
	return e.result.Outcome != report.Failed && s.seen[e.change.intent] > e.change.answered
}
