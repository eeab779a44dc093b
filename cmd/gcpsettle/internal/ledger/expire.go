package ledger

import (
	"errors"
	"maps"
	"slices"
	"time"
	"unique"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/internal/apicall"
)

// A retention says how many entries of one kind are kept, and for how long.
type retention struct {
	count int
	age   time.Duration
}

var (
	keepOpen      = retention{20_000, 24 * time.Hour}
	keepSucceeded = retention{10_000, 24 * time.Hour}
	keepOthers    = retention{5_000, 7 * 24 * time.Hour}
)

const (
	// expireEvery is how many new entries bring on an expiry.
	expireEvery = 2_000
	// LongestToken is the longest life that Google gives an access token.
	LongestToken = 12 * time.Hour
)

var errExpired = errors.New("it was followed for too long, or too many others were started after it")

// admits reports whether one more entry is kept. It is asked of the newest first.
func (r *retention) admits(e *Entry, now tick) bool {
	r.count--
	return r.count >= 0 && e.age(now) < r.age
}

// age is the time since the entry's end was learned, or else since it began.
func (e *Entry) age(now tick) time.Duration {
	return time.Duration(now - max(e.change.answered, e.change.learned))
}

// Expire forgets the old entries, and keeps only their counts. It also does so by itself as entries are added.
func (l *Ledger) Expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expire()
}

func (l *Ledger) expire() {
	l.entries = slices.DeleteFunc(l.entries, func(e *Entry) bool { return e.dropped })
	l.noteCures()
	now, open, succeeded, others := l.tick(), keepOpen, keepSucceeded, keepOthers
	slowest := report.Slowest(l.entries, (*Entry).period) // these stay for the account, however old they are
	for _, e := range slices.Backward(l.entries) {
		if e.op != nil && !open.admits(e, now) {
			l.close(e, report.Of(*e.op, errExpired), nil)
		}
		switch {
		case e.op != nil, slices.Contains(slowest, e):
		case e.result.Outcome == report.Succeeded:
			e.expired = !succeeded.admits(e, now)
		default:
			e.expired = !others.admits(e, now)
		}
		if e.expired {
			l.expired.Add(e.result)
		}
	}
	l.removeExpired()
	l.inDoubt = slices.DeleteFunc(l.inDoubt, func(e *Entry) bool { return e.cleared || e.age(now) > keepOthers.age })
	for _, e := range slices.Concat(l.inDoubt, l.entries) {
		if e.age(now) > LongestToken {
			e.change.subject.reader = unique.Handle[reader]{}
		}
	}
}

// noteCures marks each failure that a later success has dealt with, before that success is forgotten.
func (l *Ledger) noteCures() {
	failed := func(e *Entry) bool { return e.result.Outcome == report.Failed && !e.result.MadeGood }
	if len(l.inDoubt) == 0 && !slices.ContainsFunc(l.entries, failed) {
		return
	}
	markMadeGood(l.entries)
	later := l.successes()
	for _, e := range slices.Concat(l.inDoubt, l.entries) {
		e.cleared = e.cleared || failed(e) && later.deleted(e)
	}
}

func (l *Ledger) removeExpired() {
	isExpired := func(e *Entry) bool { return e.expired }
	l.entries = slices.DeleteFunc(l.entries, isExpired)
	l.kept = len(l.entries)
	for id, entries := range l.awaited {
		l.awaited[id] = slices.DeleteFunc(entries, isExpired)
	}
	maps.DeleteFunc(l.awaited, func(_ apicall.OpID, entries []*Entry) bool { return len(entries) == 0 })
	maps.DeleteFunc(l.seen, func(_ start, e *Entry) bool { return e.expired })
	maps.DeleteFunc(l.lost, func(_ apicall.Digest, e *Entry) bool { return e.expired })
	maps.DeleteFunc(l.latest, func(_ string, e *Entry) bool { return e.expired })
}
