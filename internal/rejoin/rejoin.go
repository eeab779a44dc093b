// Package rejoin remembers changes whose callers never learned the outcome, so that
// the same call, made again, takes up the first instead of being applied twice.
//
// A [Record] is held while a call waits for its operation, and is left behind if the
// call ends without an outcome. The same call may then claim it. It ends when the
// outcome is given, when it expires, or when another change has its resource:
//
//   - A record that has been left ends as soon as Google accepts the other change.
//   - One that is held ends only when a later change returns to its caller. Until
//     then the two are concurrent, and ending it would make two callers that retry
//     start each other's changes anew for ever.
package rejoin

import (
	"container/list"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

// Window is for how long after its caller gave up a change is taken up whether or
// not its operation has ended.
const Window = 2 * time.Minute

// Bounds on the records that have been left. The oldest make room.
const (
	maxLeft  = 50_000
	maxBytes = 64 << 20
)

// A Leftover is what a call leaves for the next.
type Leftover struct {
	Identity Identity
	// Answer is Google's first, in the protocol's own form, if that named an operation.
	Answer    []byte
	Operation string
	// RequestID is the one that was added to the call, if there is no Answer.
	RequestID string
	// Since, if set, is when a call took up the RequestID after its Window. An
	// operation that had ended by then is not that call's.
	Since   time.Time
	GaveUp  time.Time
	Expires time.Time
}

// A Record is one change that Google has, or may have, accepted. Its memory's lock guards it.
type Record struct {
	subject  *Subject
	accepted uint64 // orders changes
	holders  int    // calls that wait for it
	ended    bool

	left    Leftover      // zero until a call has left it
	element *list.Element // in Memory.left
}

// A Memory holds records. The zero value is empty, and is safe for concurrent use.
type Memory struct {
	records, leftovers atomic.Int32 // how many there are

	mu          sync.Mutex
	clock       uint64
	bySubject   map[string]index[string] // by service
	byHead      index[Digest]
	byOperation index[string]
	left        list.List // of *Record, by when it was last left
	bytes       int
	sweptAt     time.Time
}

// InUse reports whether there is any record. It takes no lock.
func (m *Memory) InUse() bool { return m.records.Load() > 0 }

// HasLeftovers reports whether any record has been left. It takes no lock.
func (m *Memory) HasLeftovers() bool { return m.leftovers.Load() > 0 }

// Knows reports whether a call with that head has left a record.
func (m *Memory) Knows(head Digest) bool {
	m.lock()
	defer m.mu.Unlock()
	return len(m.byHead[head]) > 0
}

// Claim holds a record that the same call has left, if there is one. Where several
// have, each is claimed once before any is claimed twice.
func (m *Memory) Claim(id Identity) (*Record, Leftover) {
	now := m.lock()
	defer m.mu.Unlock()
	var found *Record
	for _, r := range m.byHead[id.Head] {
		if r.left.Identity == id && now.Before(r.left.Expires) && (found == nil || r.holders < found.holders) {
			found = r
		}
	}
	if found == nil {
		return nil, Leftover{}
	}
	found.holders++
	return found, found.left
}

// Accept takes in a change that Google has, or may have, accepted, and returns its
// record, which the call holds. If the call has claimed one, it passes that.
// Counts is asked whether it is a real change, only if that matters.
func (m *Memory) Accept(claimed *Record, subject *Subject, counts func() bool) *Record {
	m.lock()
	r := claimed
	if r == nil || r.ended {
		r = &Record{subject: subject, holders: 1}
		ofService := m.bySubject[subject.service]
		for _, key := range subject.keys() {
			ofService.add(key, r)
		}
		if m.bySubject == nil {
			m.bySubject = map[string]index[string]{}
		}
		m.bySubject[subject.service] = ofService
		m.records.Add(1)
	}
	m.clock++
	r.accepted = m.clock
	m.supersede(r, counts, func(other *Record) bool { return other.holders == 0 })
	return r
}

// Return ends the record of a change whose caller has been given its outcome or its operation.
func (m *Memory) Return(r *Record, counts func() bool) {
	m.lock()
	m.end(r)
	m.supersede(r, counts, func(other *Record) bool { return other.accepted < r.accepted })
}

// supersede ends the chosen records of other changes to a change's resource, and frees the lock.
func (m *Memory) supersede(by *Record, counts func() bool, chosen func(*Record) bool) {
	var found []*Record
	consider := func(records []*Record) {
		for _, r := range records {
			same := r == by || r.element != nil && r.left.Identity == by.left.Identity
			if !same && chosen(r) && r.subject.overlaps(by.subject) {
				found = append(found, r)
			}
		}
	}
	ofService := m.bySubject[by.subject.service]
	if keys := by.subject.keys(); keys[0] == "" {
		for _, records := range ofService {
			consider(records)
		}
	} else {
		for _, key := range append(keys, "") {
			consider(ofService[key])
		}
	}
	m.mu.Unlock()
	if len(found) > 0 && counts() { // which may read the request's body
		m.End(found...)
	}
}

// Leave gives up a record, and keeps it for the same call's return unless it has ended.
func (m *Memory) Leave(r *Record, left Leftover) (kept bool) {
	m.lock()
	defer m.mu.Unlock()
	if r.holders--; r.ended {
		return false
	}
	if r.left.Answer != nil && left.Answer == nil {
		return true // a call that shared it has learned more
	}
	m.unfile(r)
	left.Operation = strings.Clone(apiurl.Last(left.Operation))
	r.left, r.element = left, m.left.PushBack(r)
	m.byHead.add(left.Identity.Head, r)
	if left.Operation != "" {
		m.byOperation.add(left.Operation, r)
	}
	m.bytes += len(left.Answer)
	m.leftovers.Add(1)
	for m.left.Len() > maxLeft || m.bytes > maxBytes {
		m.end(m.left.Front().Value.(*Record))
	}
	return !r.ended
}

// End ends records.
func (m *Memory) End(records ...*Record) {
	if len(records) == 0 {
		return
	}
	m.lock()
	defer m.mu.Unlock()
	for _, r := range records {
		m.end(r)
	}
}

// Awaited returns the records that were left with the operation which a name or a path names.
func (m *Memory) Awaited(operation string) []*Record {
	if !m.HasLeftovers() {
		return nil
	}
	name := apiurl.Last(strings.TrimSuffix(operation, "/wait"))
	for _, verb := range [...]string{":wait", ":cancel"} {
		name = strings.TrimSuffix(name, verb)
	}
	m.lock()
	defer m.mu.Unlock()
	return slices.Clone(m.byOperation[name])
}

// lock takes the lock, drops what has expired once in a while, and returns the time.
func (m *Memory) lock() time.Time {
	m.mu.Lock()
	if m.left.Len() == 0 {
		return time.Time{}
	}
	now := time.Now()
	if now.Sub(m.sweptAt) >= Window/4 {
		m.sweptAt = now
		for e := m.left.Front(); e != nil; {
			r := e.Value.(*Record)
			if e = e.Next(); r.holders == 0 && !now.Before(r.left.Expires) {
				m.end(r)
			}
		}
	}
	return now
}

func (m *Memory) end(r *Record) {
	if r.ended {
		return
	}
	r.ended = true
	m.unfile(r)
	ofService := m.bySubject[r.subject.service]
	for _, key := range r.subject.keys() {
		ofService.remove(key, r)
	}
	if len(ofService) == 0 {
		delete(m.bySubject, r.subject.service)
	}
	m.records.Add(-1)
}

// unfile undoes what Leave has done.
func (m *Memory) unfile(r *Record) {
	if r.element == nil {
		return
	}
	m.left.Remove(r.element)
	m.byHead.remove(r.left.Identity.Head, r)
	m.byOperation.remove(r.left.Operation, r)
	m.bytes -= len(r.left.Answer)
	r.element, r.left.Answer = nil, nil
	m.leftovers.Add(-1)
}

// An index files records under keys.
type index[K comparable] map[K][]*Record

func (x *index[K]) add(key K, r *Record) {
	if *x == nil {
		*x = index[K]{}
	}
	(*x)[key] = append((*x)[key], r)
}

func (x index[K]) remove(key K, r *Record) {
	if i := slices.Index(x[key], r); i >= 0 && len(x[key]) == 1 {
		delete(x, key)
	} else if i >= 0 {
		x[key] = slices.Delete(x[key], i, i+1)
	}
}
