package ratelimit

import (
	"time"

	"golang.org/x/time/rate"
)

// longestInterval keeps the arithmetic on absurdly low rates from overflowing.
const longestInterval = 10 * 365 * 24 * time.Hour

// A pace is a bucket's fixed rate. With a store, a request needs a token from
// there as well as a local one, so the rate still holds when the store fails.
// A nil pace holds nothing back.
type pace struct {
	local *rate.Limiter

	// The local token of the next call. Reserving it, rather than waking to ask
	// for it, means that a late timer costs no throughput.
	reservation *rate.Reservation
	reservedAt  time.Time

	// Tokens from the store, due an interval apart from sharedAt. Those unused
	// by sharedUntil lapse, or they would add to a later burst.
	shared      int
	sharedAt    time.Time
	sharedUntil time.Time
}

func newPace(r rule) *pace { return &pace{local: rate.NewLimiter(r.limit, r.burst)} }

// duration returns how long n tokens take to accrue.
func (p *pace) duration(n float64) time.Duration {
	return time.Duration(min(n/float64(p.local.Limit())*float64(time.Second), float64(longestInterval)))
}

// ready reports whether a request may go now. If not, it returns when one may,
// or zero if the store must be asked.
func (p *pace) ready(now time.Time, shared bool) (time.Time, bool) {
	if p == nil {
		return now, true
	}
	if !shared || now.After(p.sharedUntil) {
		p.shared = 0
	}
	if shared {
		if p.shared == 0 {
			return time.Time{}, false
		}
		if now.Before(p.sharedAt) {
			return p.sharedAt, false
		}
	}
	if p.reservation == nil {
		p.reservation = p.local.ReserveN(now, 1)
		p.reservedAt = now.Add(min(p.reservation.DelayFrom(now), longestInterval))
	}
	return p.reservedAt, !now.Before(p.reservedAt)
}

// receive takes n tokens from the store, of which the first is due at first.
func (p *pace) receive(n int, first, now time.Time) {
	p.shared, p.sharedAt = n, first
	p.sharedUntil = latest(now, first.Add(p.duration(float64(n-1)))).Add(freshFor)
}

// take spends the tokens that ready found.
func (p *pace) take() {
	if p == nil {
		return
	}
	p.reservation = nil
	if p.shared > 0 {
		p.shared--
		p.sharedAt = p.sharedAt.Add(p.duration(1))
	}
}

// unreserve gives back a local token that no call can use.
func (p *pace) unreserve(now time.Time) {
	if p != nil && p.reservation != nil {
		p.reservation.CancelAt(now)
		p.reservation = nil
	}
}

// heldUntil returns the time before which nothing will pass, if there is one.
func (p *pace) heldUntil() (t time.Time) {
	if p != nil && p.reservation != nil {
		t = p.reservedAt
	}
	if p != nil && p.shared > 0 {
		t = latest(t, p.sharedAt)
	}
	return t
}

// reach returns the earliest time at which the nth call from now can go.
func (p *pace) reach(n int, now time.Time) time.Time {
	if p.reservation != nil {
		n--
	}
	return now.Add(p.duration(max(0, float64(n)-p.local.TokensAt(now))))
}

// rested reports whether the whole burst is available.
func (p *pace) rested(now time.Time) bool {
	return p.local.TokensAt(now) >= float64(p.local.Burst())
}
