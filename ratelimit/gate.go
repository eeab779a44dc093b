package ratelimit

import (
	"strings"
	"time"
)

// forgetAfter is how long a gate lasts without a refusal.
const forgetAfter = 10 * time.Minute

// A gateState says how a gate holds requests. The package's comment has the diagram.
type gateState uint8

const (
	open gateState = iota
	closed
	paced
	lifted
)

// A gate holds requests to one quota that Google has enforced. Its bucket's lock
// guards it. This file has every change of its state.
type gate struct {
	name     string // of its record in a shared store
	quota    string // Google's name for it
	state    gateState
	coverage coverage
	refill   predictor

	window  window  // how much an open gate lets fly
	closure closure // when a closed gate probes
	pacer   pacer   // how a paced gate spaces requests

	born     time.Time
	moved    time.Time // the last acceptance
	presumed time.Time // the last silence that was taken for one
	version  int       // counts the changes that other processes should hear of
	changes  int       // counts the events that may let a blocked call pass
}

// admits reports whether a call that the gate holds may pass now, when peers
// processes are at work. If not, it returns when to ask again.
func (g *gate) admits(w *waiter, now time.Time, peers int) (bool, time.Time) {
	switch {
	case g.state == lifted:
		return g.window.flying <= ramp*g.window.used, time.Time{} // a long queue does not leave all at once
	case g.state == paced:
		return !now.Before(g.pacer.nextAt), g.pacer.nextAt
	case g.probes(peers) && g.closure.probeIsTaken(g.state, now):
		return false, g.closure.probeAt
	case g.state == closed:
		return !g.closure.keepsProbeFrom(w, now), g.closure.keptUntil
	}
	return g.window.admits(w.rank <= urgent, g.windowEnd(), g.refill.period, now, g.sharers(peers))
}

// nextTrial returns when a call may pass out of turn to show that the quota does
// not count it, or zero for never.
func (g *gate) nextTrial(w *waiter, now time.Time) time.Time {
	switch {
	case g.state == closed && w.forcesTrial && !g.coverage.everyone():
		return now
	case g.state == closed:
		return g.coverage.nextTrial(&w.identity, g.refill.scale()/4, now)
	case g.state == paced && len(g.coverage.refused) < maxRefused: // so many show that subjects share the quota
		return g.coverage.nextTrial(&w.identity, 0, now)
	}
	return time.Time{}
}

// blockedUntil returns the time before which Google has said that a call cannot
// pass, if there is one. A predicted refill does not count: to fail a call early
// on it would only bring a worker's next call sooner, to fail as well.
func (g *gate) blockedUntil(w *waiter, now time.Time) time.Time {
	if g.state != closed || g.closure.probeOut || g.closure.hintedAt.IsZero() {
		return time.Time{}
	}
	return earliest(g.closure.hintedAt, g.nextTrial(w, now))
}

// probes reports whether requests go one at a time in the whole fleet: when the
// gate is closed, or has less than one left for each process.
func (g *gate) probes(peers int) bool {
	return g.state == closed || g.state == open && g.sharers(peers) > 1 && g.window.room() < peers
}

// isShared reports whether the gate has a record in a shared store. Each process
// finds its own pace, and so its share of the rate.
func (g *gate) isShared() bool { return !g.coverage.perUser && (g.state == open || g.state == closed) }

func (g *gate) sharers(peers int) int {
	if !g.isShared() {
		return 1
	}
	return peers
}

func (g *gate) windowEnd() time.Time { return g.refill.next(g.window.openedAt).by }

// opensAt returns when a closed gate is expected to open.
func (g *gate) opensAt() time.Time {
	c := &g.closure
	if c.hintedAt.After(c.refusedAt) && !g.refill.sure {
		return c.hintedAt
	}
	return latest(g.refill.next(c.refusedAt).by, c.hintedAt)
}

// letGo records a call that is sent through by p, and reports whether it is the probe.
func (g *gate) letGo(w *waiter, p pass, now time.Time) (probe bool) {
	g.changes++
	if w.number == g.closure.keptFor {
		g.closure.keptUntil = time.Time{}
	}
	switch {
	case p.trial:
		g.coverage.startTrial(g.refill.scale(), now)
		if g.state == paced {
			g.pacer.excuseNext(now)
		}
	case g.state == paced:
		g.pacer.take(g.refill.scale(), now)
	default:
		probe, g.closure.claimed = g.closure.claimed, false
	}
	return probe
}

// accepted records an acceptance of a request that went through by p.
func (g *gate) accepted(p pass, sent, now time.Time) {
	g.window.timeTrip(now.Sub(sent))
	switch {
	case p.trial:
		g.coverage.passTrial(p.subject, sent)
		g.closure.probeSoon(g.state, now) // the quota may have refilled
		return
	case g.state == closed && p.closed && !sent.Before(g.closure.refusedAt):
		g.reopen(sent)
	case g.state == paced, g.state == lifted:
		g.pacer.accepted(g.state, p.pace, sent)
	}
	g.window.count(sent, 1)
}

// reopen records a probe that was accepted.
func (g *gate) reopen(sent time.Time) {
	c := &g.closure
	predicted := g.refill.observe(c.closedAt, span{after: c.refusedAt, by: sent})
	c.lastWait = sent.Sub(c.closedAt)
	trickle := g.window.used <= fewTokens && g.isServed(sent)
	quick := g.pacer.isQuick(c.lastWait, predicted, trickle, g.refill.scale(), sent)
	g.state = g.pacer.reopened(quick, &g.window, g.refill.scale(), c.refusedAt, sent)
	if g.state != open || g.pacer.needed {
		g.refill.seen, g.refill.sure = false, false // what the probes found was no window
	}
	g.coverage.refilledAfter(c.refusedAt)
	g.window.resize()
	g.beginWindow(sent, true)
	g.window.doubtful = quick && c.lastWait < g.refill.scale()/10
}

// isServed reports whether Google has lately accepted a request. Silences do not
// count, since they may all be slow refusals.
func (g *gate) isServed(now time.Time) bool {
	return g.moved.After(g.born) && now.Sub(g.moved) < g.refill.scale()
}

func (g *gate) beginWindow(at time.Time, probed bool) {
	g.window.begin(at, probed)
	g.closure.resetProbe()
	g.version++
}

// advance brings the gate up to now.
func (g *gate) advance(now time.Time) {
	switch {
	case g.state == paced && now.Sub(g.closure.refusedAt) > g.refill.scale():
		g.state, g.pacer.needed, g.pacer.rate = lifted, false, 0 // the pace may be far too low, so the next searches anew
	case g.state == lifted && (now.Sub(g.closure.refusedAt) > g.refill.scale() || !g.isServed(now)):
		g.pacer.crowded = false // the others have gone, or the quota is spent
	case g.state == open && !now.Before(g.windowEnd()): // it has ended with quota to spare
		g.window.forgetPassedMarks()
		g.beginWindow(g.refill.next(now).by.Add(-g.refill.period), false)
	}
}

// refused records the refusal of the call with that number, which went through by
// p. If sent is zero, it was sent at an unknown time before the gate was born.
// It reports whether that closed the gate.
func (g *gate) refused(r Refusal, number int64, p pass, sent, now time.Time) (closes bool) {
	c, timed := &g.closure, !sent.IsZero()
	if !timed {
		sent = g.born
	}
	var hint time.Time
	believed := c.believes(r, now)
	if believed {
		hint = c.keepProbeFor(number, r, g.refill.stated, now)
	}
	if sent.Before(g.window.openedAt) {
		return false // news of a window that is over
	}
	if r.Quota != g.quota || r.Limit > 0 {
		g.quota, g.window.limit = strings.Clone(r.Quota), max(0, r.Limit)
	}
	if g.state == paced || g.state == lifted {
		c.refusedAt = latest(c.refusedAt, sent)
		if !p.trial {
			g.state = g.pacer.refused(g.state, g.window.flying, g.isServed(now), sent, now)
		}
		if g.state != open {
			return false
		}
	}
	closes = g.state == open
	if closes {
		g.refill.inform(r.Window, r.Date, g.window.openedAt, now)
		if !timed {
			// The window may have ended while the refusal was on its way.
			sent = latest(g.window.openedAt, sent.Add(-min(time.Second, g.refill.scale()/20)))
		}
		g.state, c.closedAt, c.refusedAt = closed, sent, sent
	} else if timed {
		c.refusedAt = latest(c.refusedAt, sent)
	}
	if closes || p.closed && !p.trial {
		c.resetProbe()
		c.probeAt = g.nextProbe(now)
		g.version++
	}
	c.hintedAt = latest(c.hintedAt, hint)
	c.probeAt = latest(c.probeAt, c.hintedAt)
	return closes
}

// nextProbe returns when a closed gate's next probe is due. It probes early if
// this closure is unlike the last: it came much sooner, or is to last much longer.
// A starved gate keeps searching. A token bucket that others keep empty can accept the
// probe on time and refuse the one before it, minute after minute, as a window would.
func (g *gate) nextProbe(now time.Time) time.Time {
	c, w := &g.closure, &g.window
	wait := g.refill.next(c.closedAt).by.Sub(c.closedAt)
	unlike := w.used < w.size-w.size/4 || wait > 2*c.lastWait+g.refill.period/10
	refill := g.refill
	refill.sure = refill.sure && !c.starved
	return refill.probeAt(c.closedAt, c.refusedAt, now, unlike)
}

// follows reports whether g is at a later stage of its quota than other.
func (g *gate) follows(other *gate) bool {
	return g.window.epoch > other.window.epoch || g.window.epoch == other.window.epoch && g.state == closed && other.state != closed
}

// outdated reports whether Google has not refused for so long that the gate can go.
func (g *gate) outdated(now time.Time) bool {
	return now.Sub(g.closure.refusedAt) > forgetAfter+g.refill.stated
}
