package ledger

import (
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
)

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
	if len(l.inDoubt) == 0 && !slices.ContainsFunc(l.entries, doubtful) {
		return nil
	}
	later := l.successes()
	at := map[resourceKey]int{}
	for _, e := range slices.Concat(l.inDoubt, l.entries) {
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
	case e.change.dryRun, e.result.MadeGood, e.cleared:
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
	other := func(p report.Problem) bool { return strings.TrimPrefix(p.Code, "RESOURCE_") != code }
	return len(e.result.Errors) > 0 && !slices.ContainsFunc(e.result.Errors, other)
}

// successes holds when the last call was sent that deleted each resource. Of the successes
// that the command saw, it holds the last to create each, and the last of each change.
type successes struct {
	ledger           *Ledger
	deletes, creates map[resourceKey]tick
	seen             map[intent]tick
}

func (l *Ledger) successes() successes {
	s := successes{l, map[resourceKey]tick{}, map[resourceKey]tick{}, map[intent]tick{}}
	for _, e := range l.entries {
		c := &e.change
		if e.result.Outcome != report.Succeeded || c.dryRun {
			continue
		}
		if c.subject.effect == deletes {
			s.deletes[c.subject.key()] = max(s.deletes[c.subject.key()], c.sent)
		}
		if e.result.Seen && c.subject.effect == creates && !c.subject.isCollection {
			s.creates[c.subject.key()] = max(s.creates[c.subject.key()], c.sent)
		}
		if e.result.Seen && c.intent != (intent{}) {
			s.seen[c.intent] = max(s.seen[c.intent], c.sent)
		}
	}
	return s
}

// deleted reports whether the command went on to delete the entry's resource, or one that holds it.
func (s successes) deleted(e *Entry) bool {
	for key := e.change.subject.key(); strings.LastIndexByte(key.name, '/') > 0; key.name = path.Dir(path.Dir(key.name)) {
		plain, _ := s.ledger.deleted.Get(key)
		if max(plain, s.deletes[key]) > e.change.answered {
			return true
		}
	}
	return false
}

// repeated reports whether the command made an unseen change again, and saw it succeed.
func (s successes) repeated(e *Entry) bool {
	return e.result.Outcome != report.Failed && max(s.seen[e.change.intent], s.creates[e.change.subject.key()]) > e.change.answered
}
