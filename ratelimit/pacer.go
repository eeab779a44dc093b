package ratelimit

import (
	"time"

	"github.com/gcpsettle/gcpsettle/internal/moment"
)

const (
	// The rate rises with each acceptance while calls wait, and falls with a refusal.
	paceUp, paceDown = 1.01, 0.9
	// searchUp replaces paceUp until the next refusal, when the rate may be far too
	// low. The first that is measured is, since closures waste quota.
	searchUp = 1.1
	// searchAgainAfter is how many rises in a row suggest that the quota has grown.
	searchAgainAfter = 50
	// slowestShare is the part of the measured rate, one in so many, at which
	// slowing down has proved to be of no use.
	slowestShare = 3
	// spentAfter is by how many refusals have to outnumber acceptances to show that
	// a quota is spent. Random refusals of one request in five all but never do.
	spentAfter = 10
)

// A pacer looks after a quota that is no fixed window. A closure that ends too soon
// for one may come from a quota that refills in small steps, or from chance. Only
// sending freely tells them apart, so the gate is lifted first, and is paced if
// most requests are then refused.
type pacer struct {
	wasQuick bool      // the last closure ended soon, and not when a window would have
	longAt   time.Time // when a long closure last ended
	needed   bool      // most requests were refused while the gate was lifted

	rate, slowest float64 // requests a second; 0 until it is first paced
	rises         int     // since it last fell
	nextAt        time.Time
	slowedAt      time.Time // a refusal of an earlier request does not slow it again
	excess        int       // of refusals over acceptances; under a pace, refusals in a row
}

// reopened takes in the end of a closure, at a probe that was sent at sent, and
// returns the gate's next state. The window is the one that has ended.
func (p *pacer) reopened(quick bool, w *window, scale time.Duration, sent time.Time) gateState {
	// A sliding window has short closures between its long ones, and no pace suits it.
	again := quick && p.wasQuick && sent.Sub(p.longAt) > scale*3/2
	p.wasQuick, p.needed = quick && !again, p.needed && quick
	if !again {
		return open
	}
	if p.excess = 0; !p.needed {
		return lifted
	}
	measured := float64(max(w.used, 1)) / max(sent.Sub(w.openedAt), time.Millisecond).Seconds()
	first, stated := p.rate == 0, float64(w.limit)/scale.Seconds()
	p.rate, p.slowest, p.rises = measured, measured/slowestShare, 0
	if first && stated > measured {
		p.rate = stated
	} else if first {
		p.rises = searchAgainAfter
	}
	p.nextAt, p.slowedAt = sent.Add(p.interval()), sent
	return paced
}

func (p *pacer) interval() time.Duration { return time.Duration(float64(time.Second) / p.rate) }

// take spends a request's share of time. Time that goes unused is saved up, for a
// window at most, since the quota may save it too.
func (p *pacer) take(scale time.Duration, now time.Time) {
	p.nextAt = moment.Latest(p.nextAt, now.Add(-scale)).Add(p.interval())
}

func (p *pacer) dropSavings(now time.Time) { p.nextAt = moment.Latest(p.nextAt, now) }

// accepted takes in the acceptance of a request. If that had to wait, rate is the
// pace at which it was sent, and otherwise 0.
func (p *pacer) accepted(state gateState, rate float64, sent time.Time) {
	if state == lifted {
		p.excess = max(0, p.excess-1)
		return
	}
	// An acceptance vouches only for a little more than the pace that it was sent at.
	switch p.excess = 0; {
	case rate == 0, sent.Before(p.slowedAt):
	case p.rises >= searchAgainAfter:
		p.rate = max(p.rate, min(p.rate*searchUp, 2*rate))
	default:
		if next := min(p.rate*paceUp, rate/paceDown); next > p.rate {
			p.rate, p.rises = next, p.rises+1
		}
	}
}

// excuseNext keeps the next request's refusal from slowing the pace. It is for a
// request that went out of turn, and may have taken that one's quota.
func (p *pacer) excuseNext(now time.Time) { p.slowedAt = now.Add(p.interval()) }

// refused returns the gate's next state, given how many requests are still in
// flight. That is open, for the same refusal to close, if the quota is spent.
func (p *pacer) refused(state gateState, flying int, sent, now time.Time) gateState {
	p.dropSavings(now)
	switch p.excess++; {
	case p.excess >= spentAfter && p.excess > flying: // a refusal comes back sooner than an acceptance
		p.needed, p.wasQuick = true, true
		return open
	case state == lifted, p.excess > 1, sent.Before(p.slowedAt):
		return state // a run of refusals, or those that flew together, slow it once
	}
	if p.rate, p.slowedAt, p.rises = p.rate*paceDown, now, 0; p.rate < p.slowest {
		p.needed = false
		return lifted
	}
	return paced
}
