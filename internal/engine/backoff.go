package engine

import (
	"math/rand/v2"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/refusal"
	"github.com/gcpsettle/gcpsettle/internal/timelimit"
)

// An Allowance is a length of time for which some kinds of answer are resent.
type Allowance int

// The allowances, which transport.ResendLimits documents.
const (
	ForRate Allowance = iota
	ForExhausted
	ForInFlight
	ForBusy
	ForTransient
	forRecent
	forTests // each has a limit of its own
	allowanceCount
)

// Allowances holds a length for each Allowance.
type Allowances [allowanceCount]time.Duration

// A policy says how one kind of answer is resent. The gap doubles from first to most.
type policy struct {
	allowance   Allowance
	first, most time.Duration
}

var policies = map[refusal.Kind]policy{
	refusal.Rate:         {ForRate, time.Second, 20 * time.Second},
	refusal.ResourceRate: {ForRate, 2 * time.Second, 20 * time.Second},
	refusal.Exhausted:    {ForExhausted, time.Second, 30 * time.Second},
	refusal.InFlight:     {ForInFlight, 2 * time.Second, 30 * time.Second},
	refusal.Occupied:     {ForInFlight, time.Second, 15 * time.Second},
	refusal.Busy:         {ForBusy, time.Second, 10 * time.Second},
	refusal.Recent:       {forRecent, time.Second, 10 * time.Second},
	refusal.Accepted:     {forTests, time.Second, 15 * time.Second},
	refusal.Unsent:       {ForTransient, 250 * time.Millisecond, 15 * time.Second},
	refusal.ServerError:  {ForTransient, 500 * time.Millisecond, 15 * time.Second},
	refusal.Broken:       {ForTransient, 250 * time.Millisecond, 15 * time.Second},
	refusal.Cut:          {ForTransient, 250 * time.Millisecond, 15 * time.Second},
}

// A prospect says whether a failed attempt is followed by another.
type prospect int

const (
	inTime  prospect = iota
	never            // it is not allowed, safe or of any use
	tooLate          // the pause that it needs does not fit
	wasLast          // the limit is so near that the attempt just made was the last
)

// plan sets the pause before the next attempt of a request that began at start.
// Every pause has jitter, so that calls which failed together do not return together.
func (h *history) plan(limit timelimit.Limit, start time.Time) prospect {
	left, hint := time.Until(limit.At), h.last.Verdict.Hint
	// An attempt at the very deadline could not be answered, nor its key be known.
	strict := limit.Kind != timelimit.Allowance && limit.Kind != timelimit.MaxDelay
	if left <= 0 || hint > left || hint == left && strict {
		return tooLate
	}
	if h.gated {
		h.pause = hint // the queue spaces the attempts
		return inTime
	}
	gap := min(h.policy.first<<min(h.count[h.policy.allowance]-1, 16), h.policy.most)
	h.pause = max(gap/2+rand.N(gap/2), hint+rand.N(min(hint/4, h.policy.most, (left-hint)/2)+1))
	if strict {
		if h.pause >= left {
			return tooLate
		}
		return inTime
	}
	// A pause that was cut to fit would put every caller's last resend at the limit.
	// So each has its own moment for that, within the last gap and the last tenth of its time.
	margin := time.Duration(h.lastResend * float64(min(h.policy.most, limit.At.Sub(start)/10)))
	if left <= margin {
		if h.cutToFit {
			return wasLast
		}
		margin = time.Duration(h.lastResend * float64(left)) // a slow attempt has run past that moment
	}
	h.cutToFit = h.pause >= left-margin
	h.pause = max(min(h.pause, left-margin), hint)
	return inTime
}
