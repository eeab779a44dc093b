package ratelimit

import (
	"time"

	"golang.org/x/time/rate"
)

// longestInterval keeps the arithmetic on absurdly low rates from overflowing.
const longestInterval = 10 * 365 * 24 * time.Hour

// A fixedRate is the rate that a user has set for a bucket. A nil one holds nothing back.
type fixedRate struct {
	local *rate.Limiter

	// The token of the next call. Reserving it, rather than waking to ask for it,
	// means that a late timer costs no throughput.
	reservation *rate.Reservation
	reservedAt  time.Time
}

// duration returns how long n tokens take to accrue.
func (r *fixedRate) duration(n float64) time.Duration {
	return time.Duration(min(n/float64(r.local.Limit())*float64(time.Second), float64(longestInterval)))
}

// ready reports whether a request may go now. If not, it returns when one may.
func (r *fixedRate) ready(now time.Time) (time.Time, bool) {
	if r.reservation == nil {
		r.reservation = r.local.ReserveN(now, 1)
		r.reservedAt = now.Add(min(r.reservation.DelayFrom(now), longestInterval))
	}
	return r.reservedAt, !now.Before(r.reservedAt)
}

// take spends the token that ready found.
func (r *fixedRate) take() { r.reservation = nil }

// unreserve gives back a token that no call can use.
func (r *fixedRate) unreserve(now time.Time) {
	if r != nil && r.reservation != nil {
		r.reservation.CancelAt(now)
		r.reservation = nil
	}
}

// blockedUntil returns the time before which nothing will pass, if there is one.
func (r *fixedRate) blockedUntil() time.Time {
	if r == nil || r.reservation == nil {
		return time.Time{}
	}
	return r.reservedAt
}

// reach returns the earliest time at which the nth call from now can go.
func (r *fixedRate) reach(n int, now time.Time) time.Time {
	if r.reservation != nil {
		n--
	}
	return now.Add(r.duration(max(0, float64(n)-r.local.TokensAt(now))))
}

// rested reports whether the whole burst is available.
func (r *fixedRate) rested(now time.Time) bool {
	return r == nil || r.local.TokensAt(now) >= float64(r.local.Burst())
}
