package ratelimit

import (
	"cmp"
	"time"
)

const (
	// forgetAfter is how long a gate lasts without a refusal.
	forgetAfter = 10 * time.Minute
	// maxHint bounds how long one call's RetryAfter holds the other calls.
	maxHint = 2 * time.Minute
	// returnWithin is how long the probe is kept for a call that is away
	// waiting out its RetryAfter.
	returnWithin = time.Second
)

// quotaState is what is known of one quota. Processes share it through a store.
type quotaState struct {
	quota string
	limit int // as Google stated it, or 0
	size  int // as counted in the last window, or 0
	cycle cycle
	// spread is how much the size has differed between windows: a decaying maximum.
	spread int

	epoch    int64     // how many windows have begun since the first refusal
	openedAt time.Time // when this one did
	probed   bool      // a probe began it, not the clock

	closed    bool
	closedAt  time.Time
	refusedAt time.Time     // when the last refused request was sent
	lastWait  time.Duration // the length of the last closure
	hintedAt  time.Time     // the end of the server's RetryAfter
	probeAt   time.Time     // when the next probe may go
	probing   bool          // a probe is out, and probeAt is when it counts as lost
}

// A gate holds requests to one quota that Google has enforced: the whole
// bucket's, or one method's. Its bucket's lock guards it.
type gate struct {
	quotaState
	replica

	method   string // "" for the whole bucket
	born     time.Time
	used     int           // requests accepted in this window
	flying   int           // requests that hold a place
	tripTime time.Duration // how long a request holds its place, on average
	queue    queue         // the calls of its method

	moved    time.Time // the last acceptance
	presumed time.Time // the last silence that was taken for one
	lost     int       // probes in a row that said nothing about the quota

	// The first in line of the calls that are waiting out a RetryAfter. Were the
	// probe not kept for it, the calls behind could take every refill.
	awayPlace int64
	awayUntil time.Time
}

// heldUntil returns the time before which nothing will pass, if there is one.
func (g *gate) heldUntil() time.Time {
	if g == nil || !g.closed || g.probing {
		return time.Time{}
	}
	return g.probeAt
}

// opensAt returns when a closed gate is expected to open.
func (g *gate) opensAt() time.Time {
	if g.hintedAt.After(g.refusedAt) && !g.cycle.sure {
		return g.hintedAt
	}
	return latest(g.cycle.next(g.refusedAt).by, g.hintedAt)
}

// learnedSize returns the best estimate of the quota that is ours to use.
func (g *gate) learnedSize() int {
	size := g.size
	if g.closed && g.used > 0 || size > 0 && g.used > size {
		size = g.used
	}
	if g.closed && g.limit > 0 {
		size = min(size, g.limit)
	}
	return cmp.Or(size, g.limit)
}

// count adds n to the window's use, for a request that was sent within it.
func (g *gate) count(sent time.Time, n int) {
	if !sent.Before(g.openedAt) {
		g.used = max(0, g.used+n)
		g.unreported += n
	}
}

// accepted takes in an acceptance. That of a probe opens the gate.
func (g *gate) accepted(sent, now time.Time, probe bool) {
	g.tripTime += (now.Sub(sent) - g.tripTime) / 4
	if probe && g.closed && !sent.Before(g.refusedAt) {
		g.resize(g.learnedSize())
		g.cycle.observe(g.closedAt, span{g.refusedAt, sent})
		g.lastWait = sent.Sub(g.closedAt)
		g.closed = false
		g.begin(sent, true)
	}
	g.count(sent, 1)
}

// resize takes in the size of a window that has ended in a closure.
func (g *gate) resize(size int) {
	// The first window's size is only the tally's estimate.
	if g.size > 0 && g.epoch > 1 {
		g.spread = max(size-g.size, g.size-size, g.spread/3*2)
	}
	g.size = size
}

// begin starts a window.
func (g *gate) begin(at time.Time, probed bool) {
	g.epoch++
	g.openedAt, g.probed = at, probed
	g.probing, g.claim, g.lost = false, unclaimed, 0
	g.used, g.unreported, g.dirty = 0, 0, true
}

// roll starts a window if the last one has ended with quota to spare.
func (g *gate) roll(now time.Time) {
	if g.closed || now.Before(g.cycle.next(g.openedAt).by) {
		return
	}
	// Having gone past a mark unrefused, the gate no longer knows where the end is.
	if g.used > g.size {
		g.size = 0
	}
	if g.used > g.limit {
		g.limit = 0
	}
	g.begin(g.cycle.next(now).by.Add(-g.cycle.period), false)
}

// refused takes in the refusal of a request that was sent at sent, or at an
// unknown time before the gate was born if sent is zero. It reports whether
// that closed the gate.
func (g *gate) refused(r Refusal, place int64, probe bool, sent, now time.Time) (closed bool) {
	timed := !sent.IsZero()
	if !timed {
		sent = g.born
	}
	hint := now.Add(min(r.RetryAfter, max(maxHint, g.cycle.stated, min(r.Window, maxWindow))))
	if r.RetryAfter > 0 && (!now.Before(g.awayUntil) || place <= g.awayPlace) {
		g.awayPlace, g.awayUntil = place, hint.Add(returnWithin)
	}
	if sent.Before(g.openedAt) {
		return false // news of a window that is over
	}
	if r.Quota != g.quota || r.Limit > 0 {
		g.quota, g.limit = r.Quota, max(0, r.Limit)
	}
	g.private = r.PerUser
	if closed = !g.closed; closed {
		g.cycle.inform(r, g.openedAt, now)
		if !timed {
			// The window may have ended while the refusal was on its way.
			sent = latest(g.openedAt, sent.Add(-min(time.Second, g.cycle.scale()/20)))
		}
		g.closed, g.closedAt, g.refusedAt = true, sent, sent
	} else if timed {
		g.refusedAt = latest(g.refusedAt, sent)
	}
	if closed || probe {
		g.probeAt = g.cycle.probeAt(g.closedAt, g.refusedAt, now, g.surprised())
		g.probing, g.claim, g.lost, g.dirty = false, unclaimed, 0, true
	}
	if r.RetryAfter > 0 {
		g.hintedAt = latest(g.hintedAt, hint)
	}
	g.probeAt = latest(g.probeAt, g.hintedAt)
	return closed
}

// surprised reports whether this closure is unlike the last: it came much
// sooner, or is to last much longer. The quota may not be a fixed window.
func (g *gate) surprised() bool {
	wait := g.cycle.next(g.closedAt).by.Sub(g.closedAt)
	return g.used < g.size-g.size/4 || wait > 2*g.lastWait+g.cycle.period/10
}

// follows reports whether k tells of a later stage of the quota than o does.
func (k *quotaState) follows(o *quotaState) bool {
	return k.epoch > o.epoch || k.epoch == o.epoch && k.closed && !o.closed
}

// outdated reports whether Google has not refused for so long that k can go.
func (k *quotaState) outdated(now time.Time) bool {
	return now.Sub(k.refusedAt) > forgetAfter+k.cycle.stated
}
