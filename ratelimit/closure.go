package ratelimit

import "time"

const (
	// maxHint bounds how long one call's RetryAfter holds the other calls.
	maxHint = 2 * time.Minute
	// returnWithin is how long the probe is kept for a call that is
	// waiting out its RetryAfter.
	returnWithin = time.Second
)

// A closure is a gate's present or last time of being closed, with its probe:
// the one request at a time that asks whether the quota has refilled.
type closure struct {
	closedAt  time.Time
	refusedAt time.Time     // when the last refused request was sent
	hintedAt  time.Time     // the end of the server's RetryAfter
	lastWait  time.Duration // the length of the last closure that has ended
	starved   bool          // at the last refusal, a backlog waited on a trickle

	probeAt  time.Time // when the next probe may go
	probeOut bool      // some process has the probe, and probeAt is when it counts as lost
	claimed  bool      // this process has it, and has yet to send it
	lost     int       // probes in a row that said nothing about the quota

	// The first of the calls that are waiting out a RetryAfter. Were the
	// probe not kept for it, the calls behind could take every refill.
	keptFor   int64
	keptUntil time.Time

	// A hint that may be meant for its own call alone, and when it came.
	doubtedUntil, doubtedAt time.Time
	hintsAgree              bool // two have counted down to one moment, so they tell of the refill
}

func (c *closure) resetProbe() { c.probeOut, c.claimed, c.lost = false, false, 0 }

// probeIsTaken reports whether this process has to wait for the next probe.
func (c *closure) probeIsTaken(state gateState, now time.Time) bool {
	return (state == closed || c.probeOut) && now.Before(c.probeAt) && !c.claimed
}

// probeSoon brings the next probe forward, as far as the server's hint allows.
func (c *closure) probeSoon(state gateState, now time.Time) {
	if state == closed && !c.probeOut {
		c.probeAt = latest(earliest(c.probeAt, now), c.hintedAt)
	}
}

// believes reports whether a refusal's hint is to hold other calls.
func (c *closure) believes(r Refusal, now time.Time) bool {
	if r.RetryAfter <= 0 || !r.DoubtHint || c.hintsAgree {
		return r.RetryAfter > 0
	}
	// Hints are in whole seconds, so they must be further apart than that to tell.
	const rounding = 1200 * time.Millisecond
	if end := now.Add(r.RetryAfter); end.Sub(c.doubtedUntil).Abs() > rounding {
		c.doubtedUntil, c.doubtedAt = end, now
	}
	c.hintsAgree = now.Sub(c.doubtedAt) > 2*rounding
	return c.hintsAgree
}

// keepProbeFor keeps the probe for a refused call while it waits out its hint,
// unless an earlier call is doing so too. It returns the hint's end.
func (c *closure) keepProbeFor(number int64, r Refusal, stated time.Duration, now time.Time) time.Time {
	hint := now.Add(min(r.RetryAfter, max(maxHint, stated, min(r.Window, maxWindow))))
	if !now.Before(c.keptUntil) || number <= c.keptFor {
		c.keptFor, c.keptUntil = number, hint.Add(returnWithin)
	}
	return hint
}

func (c *closure) keepsProbeFrom(w *waiter, now time.Time) bool {
	return w.number > c.keptFor && now.Before(c.keptUntil)
}

// claimProbe takes the next probe for this process, until it counts as lost.
func (g *gate) claimProbe(now time.Time, lease time.Duration) {
	c := &g.closure
	if !g.coverage.everyone() && g.state == closed && now.After(c.probeAt) {
		// Time spent behind other calls is not this quota's fault.
		g.moved = earliest(now, latest(g.moved, c.closedAt).Add(now.Sub(c.probeAt)))
	}
	c.probeAt, c.probeOut, c.claimed = now.Add(lease), true, true
	g.version++
}

// endProbe lets the next call probe, unless the answer has set a time for that.
// One probe that was cancelled or broke is replaced at once. A run of them keeps
// to the schedule of refused ones, or the whole queue could be spent as probes.
func (g *gate) endProbe(sent, now time.Time) {
	c := &g.closure
	if !c.probeOut || c.claimed {
		return
	}
	c.probeAt, c.probeOut = latest(now, c.hintedAt), false
	g.version++
	if g.state != closed {
		return
	}
	c.lost++
	if c.lost > 1 {
		c.probeAt = latest(c.probeAt, latest(g.nextProbe(now), sent.Add(firstProbeGap)))
	}
}
