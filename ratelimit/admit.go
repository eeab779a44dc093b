package ratelimit

import (
	"cmp"
	"math"
	"time"
)

// This file decides how many requests a gate lets fly. Every request in flight
// is refused when the quota ends, so there are fewest where that is expected.

const (
	// taper sets how a gate slows near its size: of the requests that it has
	// left, one in taper may be in flight. Past its size it speeds up likewise.
	taper = 3
	// spreadTaper replaces it within the range over which the size has varied, as
	// under a neighbour whose use does. The end may come anywhere in that range.
	spreadTaper = 7
	// ramp is how many requests may follow each accepted one after a closure.
	ramp = 4
	// speedUp is how much faster than needed a gate spends what a window has left.
	speedUp = 3
	// spareTrips is how many round trips before its window ends a gate means to
	// reach its size. They are for finding out that the size is too small.
	spareTrips = 5
)

// admits reports whether the call numbered place may pass now, when peers
// processes are at work. If not, it returns when to ask again.
func (g *gate) admits(place int64, now time.Time, peers int) (bool, time.Time) {
	switch {
	case g.single(peers) && (g.closed || g.probing) && now.Before(g.probeAt) && g.claim == unclaimed:
		return false, g.probeAt
	case !g.closed:
		return g.flying < g.allowance(now, peers), g.cycle.next(g.openedAt).by
	case place > g.awayPlace && now.Before(g.awayUntil):
		return false, g.awayUntil
	}
	return true, time.Time{}
}

// single reports whether requests go one at a time in the whole fleet, as
// probes: when the gate is closed, or has less than one left for each process.
func (g *gate) single(peers int) bool {
	return g.closed || peers > 1 && !g.private && g.room() < peers
}

// room returns how far the window's use is from where the quota may end.
func (g *gate) room() int {
	distance := func(n int) int { return max(g.used-n, n-g.used) }
	size := cmp.Or(g.size, g.limit)
	if size == 0 && !g.probed {
		return math.MaxInt32
	}
	return min(distance(size), distance(cmp.Or(g.limit, size)))
}

// allowance returns how many requests each of peers processes may have in
// flight. It is never zero: only a refusal closes a gate.
func (g *gate) allowance(now time.Time, peers int) int {
	if g.private {
		peers = 1
	}
	room := g.room()
	n := max(room/spreadTaper, (room-g.spread)/taper)
	if g.probed {
		n = min(n, ramp*g.used)
	}
	// Care must not cost quota, as it would where answers are slow or windows short.
	left := cmp.Or(g.size, g.limit) - g.used
	if left < -peers {
		left = g.used // it has grown, and may have doubled
	}
	timeLeft := max(1, g.cycle.next(g.openedAt).by.Sub(now)-spareTrips*g.tripTime)
	share := min(1, speedUp*float64(g.tripTime)/float64(timeLeft))
	return max(1, max(n, int(share*float64(left)))/peers)
}

// claimProbe takes the next probe for this process, until it counts as lost.
func (g *gate) claimProbe(now time.Time, lease time.Duration) {
	if g.method != "" && g.closed && now.After(g.probeAt) {
		// Time spent behind other methods' calls is not this quota's fault.
		g.moved = earliest(now, latest(g.moved, g.closedAt).Add(now.Sub(g.probeAt)))
	}
	g.probeAt, g.probing = now.Add(lease), true
	g.claim, g.dirty = claiming, true
}

// endProbe lets the next call probe, unless the answer has set a time for that.
// One probe that was cancelled or broke is replaced at once. A run of them keeps
// to the schedule of refused ones, or the whole queue could be spent as probes.
func (g *gate) endProbe(sent, now time.Time) {
	if !g.probing || g.claim != unclaimed {
		return
	}
	g.probeAt, g.probing, g.dirty = latest(now, g.hintedAt), false, true
	if !g.closed {
		return
	}
	if g.lost++; g.lost > 1 {
		scheduled := g.cycle.probeAt(g.closedAt, g.refusedAt, now, g.surprised())
		g.probeAt = latest(g.probeAt, latest(scheduled, sent.Add(firstProbeGap)))
	}
}
