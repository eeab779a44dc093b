package ratelimit

import (
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// idleAfter is how long an unused bucket is kept.
	idleAfter = 10 * time.Minute
	// maxGates bounds the gates of a bucket, since each request looks at all.
	maxGates = 128
)

// A bucket decides when the requests of one Key may go.
type bucket struct {
	key     Key
	learns  bool
	fixed   *fixedRate  // nil for none
	guarded atomic.Bool // requests must go through Acquire
	tally   tally

	mu      sync.Mutex
	dropped bool // by its limiter
	gates   []*gate
	queue   queue
	round   int  // counts its dispatches
	kept    bool // a turn has been kept for a reservation since the last was granted
	flights flights
	fleet   fleet
	moved   time.Time // the last acceptance that Acquire's callers saw
	granted time.Time // when Acquire last let a call go
	spaced  time.Time // when the last call that had to wait is sent
}

// gatesOf yields the gates that hold a request.
func (b *bucket) gatesOf(request *identity) iter.Seq[*gate] {
	return func(yield func(*gate) bool) {
		for _, g := range b.gates {
			if g.coverage.holds(request) && !yield(g) {
				return
			}
		}
	}
}

// findGate returns the first gate that matches, or nil.
func (b *bucket) findGate(match func(*gate) bool) *gate {
	if i := slices.IndexFunc(b.gates, match); i >= 0 {
		return b.gates[i]
	}
	return nil
}

// wholeGate returns the gate that holds every request, or nil.
func (b *bucket) wholeGate() *gate {
	return b.findGate(func(g *gate) bool { return g.coverage.everyone() })
}

// addGate makes a gate that knows nothing yet, or returns nil if there is no room.
func (b *bucket) addGate(name string, c coverage, now time.Time) *gate {
	if len(b.gates) >= maxGates && !c.everyone() {
		return nil
	}
	g := &gate{name: name, coverage: c, born: now}
	sent := b.tally.thisMinute(now)
	if sent > 0 && len(b.gates) == 0 {
		b.moved = now // the acceptances of Try's callers are not timed
	}
	if c.whole {
		g.window.used = sent
	}
	b.gates = append(b.gates, g)
	return g
}

// gateFor returns the gate that a refusal is about, making it if need be. It
// returns nil if there is no room for one.
func (b *bucket) gateFor(request *identity, r Refusal, now time.Time) *gate {
	c := coverage{whole: r.Shared, perUser: r.PerUser}
	if r.PerUser {
		c.user = request.user
	}
	g := b.findGate(func(g *gate) bool {
		sameQuota := r.Shared && g.coverage.whole || !r.Shared && g.quota == r.Quota
		return sameQuota && g.coverage.perUser == c.perUser && g.coverage.user == c.user
	})
	if g != nil {
		return g
	}
	return b.addGate(recordName(r), c, now)
}

// numberOf returns the position of a call that arrived as number n.
func (b *bucket) numberOf(previous *Ticket, n int64) int64 {
	if previous.bucket == b {
		return previous.number
	}
	return n
}

func (b *bucket) accepted(f *flight, now time.Time) {
	b.moved = now
	if f != nil {
		f.accept(now)
	} else if g := b.wholeGate(); g != nil {
		g.moved = now
	}
}

// uncount takes back a request that Google did not accept, and returns when it
// was sent if that is known.
func (b *bucket) uncount(f *flight, now time.Time) (sent time.Time) {
	b.tally.counted.Add(-1)
	if f != nil {
		f.discount()
		sent = f.sent
	}
	// A gate starts from the tally, which includes requests then in flight.
	for _, g := range b.gates {
		if g.coverage.whole && g.window.epoch == 0 && f.passAt(g).gate == nil {
			g.window.count(now, -1)
		}
	}
	return sent
}

// refused records a refusal, and reports whether a gate will time the resend. If
// that closes a gate, it also returns the gate's state.
func (b *bucket) refused(t *Ticket, request *identity, r Refusal, now time.Time) (held bool, closure *State) {
	f := t.flight
	f.refute()
	sent := b.uncount(f, now)
	if f != nil {
		f.uncountTurn()
		b.flights.timeRefusal(now.Sub(sent))
	}
	defer f.endProbes(now)
	g := b.gateFor(request, r, now)
	if g == nil {
		return false, nil
	}
	g.changes++
	g.closure.starved = b.isStarved(g)
	closes := g.refused(r, t.number, f.passAt(g), sent, now)
	grown := g.coverage.extend(request, g.refill.scale(), now)
	if grown {
		g.version++
	}
	if closes {
		g.moved = latest(g.moved, b.moved)
		state := b.stateFor(g, request)
		closure = &state
	}
	return g.state != lifted && g.coverage.holds(request), closure
}

// isStarved reports whether g's window has accepted only a trickle, though Google has not
// stated so low a limit, while more calls than that wait. Backing off, they would draw
// more refusals than a search for the refill does.
func (b *bucket) isStarved(g *gate) bool {
	if w := &g.window; w.used > fewTokens || w.limit > 0 && w.limit <= fewTokens {
		return false
	}
	return b.queue.count(func(l *lane) bool { return g.coverage.holds(&l.all.first().identity) }) > fewTokens
}

// isIdle reports whether a new bucket would do as well.
func (b *bucket) isIdle(now time.Time) bool {
	return b.tally.idleFor(now) >= idleAfter && b.queue.length == 0 && b.fixed.rested(now) &&
		b.findGate(func(g *gate) bool { return !g.outdated(now) }) == nil
}
