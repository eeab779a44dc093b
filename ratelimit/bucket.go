package ratelimit

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// idleAfter is how long an unused bucket is kept.
	idleAfter = 10 * time.Minute
	// maxMethods bounds the methods with a gate, since each request looks at all.
	maxMethods = 128
)

// A bucket decides when the requests of one Key may go.
type bucket struct {
	key     Key
	limiter *Limiter
	learns  bool
	pace    *pace       // nil without a fixed rate
	guarded atomic.Bool // requests must go through Acquire

	// Every request writes the tally. Keep it off the cache line that they read.
	_     [64]byte
	tally tally

	mu      sync.Mutex
	dropped bool      // from the table
	whole   *gate     // nil unless the whole bucket has been refused
	methods []*gate   // of methods that have a quota of their own
	queue   queue     // the calls of all other methods
	waiting int       // in all queues
	moved   time.Time // the last acceptance that Acquire's callers saw
	granted time.Time // when Acquire last let a call go
	spaced  time.Time // when the last call that had to wait is sent
	timer   *time.Timer
	alarm   time.Time // when timer fires, or zero if it is stopped
	closing []State   // closures to log once the lock is free
	flights
	fleet
}

// unlock releases the bucket and then logs, since a log handler may be slow or
// may read the limiter.
func (b *bucket) unlock() {
	closing := b.closing
	b.closing = nil
	b.mu.Unlock()
	for _, s := range closing {
		b.limiter.log.Info("quota spent; calls will queue until it refills",
			"bucket", s.Key.String(), "method", s.Method, "quota", s.Quota, "opens_at", s.OpensAt)
	}
}

// gates yields the bucket's gates.
func (b *bucket) gates() iter.Seq[*gate] {
	return func(yield func(*gate) bool) {
		if b.whole != nil && !yield(b.whole) {
			return
		}
		for _, g := range b.methods {
			if !yield(g) {
				return
			}
		}
	}
}

// gateNamed returns the gate of a method, or of the whole bucket for "".
func (b *bucket) gateNamed(method string) *gate {
	for g := range b.gates() {
		if g.method == method {
			return g
		}
	}
	return nil
}

func methodName(m fmt.Stringer) string {
	const unnamed = "(unnamed)"
	if m == nil {
		return unnamed
	}
	return cmp.Or(m.String(), unnamed)
}

// placeOf returns the place of a call that arrived as number n.
func (b *bucket) placeOf(previous Ticket, n int64) int64 {
	if previous.bucket == b {
		return previous.place
	}
	return n
}

// addGate makes a gate that knows nothing yet.
func (b *bucket) addGate(method string, now time.Time) *gate {
	g := &gate{method: method, born: now}
	sent := b.tally.thisMinute(now)
	if sent > 0 && b.whole == nil && len(b.methods) == 0 {
		b.moved = now // Try's callers do not read the clock
	}
	if method == "" {
		g.used, g.unreported = sent, sent
		b.whole = g
		return g
	}
	b.methods = append(b.methods, g)
	for _, w := range slices.Clone(b.queue.line) {
		if w.methodName() == method {
			b.move(w, g)
		}
	}
	return g
}

// removeGates forgets the gates that match. Their calls keep their places.
func (b *bucket) removeGates(match func(*gate) bool) {
	if b.whole != nil && match(b.whole) {
		b.whole = nil
	}
	b.methods = slices.DeleteFunc(b.methods, func(g *gate) bool {
		if !match(g) {
			return false
		}
		for g.queue.len() > 0 {
			b.move(g.queue.first(), nil)
		}
		return true
	})
}

// gateFor returns the gate that a refusal is about, making it if need be. It
// returns nil if there is no room for one.
func (b *bucket) gateFor(method fmt.Stringer, r Refusal, now time.Time) *gate {
	sameQuota := func(g *gate) bool { return g.method != "" && g.quota == r.Quota }
	name := ""
	if !r.Shared && (b.whole == nil || b.whole.quota != r.Quota) {
		name = methodName(method)
		if slices.ContainsFunc(b.methods, func(g *gate) bool { return sameQuota(g) && g.method != name }) {
			// A second method has drawn the refusal, so it is the bucket's.
			b.removeGates(sameQuota)
			name = ""
		}
	}
	if g := b.gateNamed(name); g != nil {
		return g
	}
	if name != "" && len(b.methods) >= maxMethods {
		return nil
	}
	return b.addGate(name, now)
}

func (b *bucket) accepted(f *flight, now time.Time) {
	b.moved = now
	if f != nil {
		f.accept(now)
	} else if b.whole != nil {
		b.whole.moved = now
	}
}

// uncount takes back a request that Google did not accept, and returns when it
// was sent if that is known.
func (b *bucket) uncount(t Ticket, now time.Time) (sent time.Time) {
	b.tally.count(-1)
	if t.flight != nil {
		t.flight.discount()
		sent = t.flight.sent
	}
	// A gate starts from the tally, which includes requests then in flight.
	if passed, _ := t.flight.through(b.whole); !passed && b.whole != nil && b.whole.epoch == 0 {
		b.whole.count(now, -1)
	}
	return sent
}

// refused takes in a refusal, and reports whether a gate will time the resend.
func (b *bucket) refused(t Ticket, r Refusal, sent, now time.Time) bool {
	defer t.flight.endProbes(now)
	g := b.gateFor(t.method, r, now)
	if g == nil {
		return false
	}
	_, probe := t.flight.through(g)
	if g.refused(r, t.place, probe, sent, now) {
		g.moved = latest(g.moved, b.moved)
		b.closing = append(b.closing, b.state(g))
	}
	return true
}

// state describes g, or the bucket if g is nil.
func (b *bucket) state(g *gate) State {
	s := State{Key: b.key, Queued: b.waiting}
	if g == nil {
		return s
	}
	s.Method, s.Quota, s.Closed = g.method, g.quota, g.closed
	s.Size, s.Window = g.learnedSize(), g.cycle.period
	if g.closed {
		s.OpensAt = g.opensAt()
	}
	if g.method != "" {
		s.Queued = g.queue.len()
	}
	return s
}

// isIdle reports whether a new bucket would do as well.
func (b *bucket) isIdle(now time.Time) bool {
	if b.tally.idleFor(now) < idleAfter || b.waiting > 0 || b.pace != nil && !b.pace.rested(now) {
		return false
	}
	for g := range b.gates() {
		if !g.outdated(now) {
			return false
		}
	}
	return true
}
