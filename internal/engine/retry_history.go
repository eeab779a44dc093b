package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

// precedesDeduplication reports whether Google gives a status before it looks for a repeated requestId.
func precedesDeduplication(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusTooManyRequests
}

// maxQueueCharge is the most that one wait in a queue takes from an allowance.
// A long queue that moves must fail no one, but a call that is refused whenever
// its turn comes has to end.
const maxQueueCharge = time.Minute

// crowdedPatience is how many times longer than its allowance a call is resent where others keep
// a token bucket empty, or while it is refused only out of turn. It should no more fail than one
// that waits in a queue that moves, but has to end.
const crowdedPatience = 6

// A history is the failed attempts of a request. Their answers hold no
// connection, so any of them can be dropped or given to the caller.
type history struct {
	last      apicall.Answer
	at        time.Time
	policy    policy
	held      bool            // the limiter times the next attempt
	pause     time.Duration   // before the next attempt
	queued    time.Duration   // since the last attempt
	ambiguous *apicall.Answer // the attempt of a change that may have been applied

	refusedSince time.Time

	transient  time.Duration // its allowance for 5xx answers; 0 until one may be resent
	spent      Allowances
	count      [allowanceCount]int
	lastResend float64 // how far before its limit the last resend goes, as a share of one gap
	cutToFit   bool    // the last pause ended at that moment
}

func newHistory() *history { return &history{lastResend: rand.Float64()} }

func (h *history) add(answer apicall.Answer, retry ratelimit.Retry, read bool) {
	now := time.Now()
	if retry.Crowded && h.policy.allowance == ForRate && !h.at.IsZero() {
		h.spent[ForRate] += (h.spentBy(now) - h.spent[ForRate]) / crowdedPatience
	} else if !h.at.IsZero() {
		h.spent[h.policy.allowance] = h.spentBy(now)
	}
	h.last, h.at, h.policy, h.held, h.queued = answer, now, policies[answer.Verdict.Kind], retry.Held, 0
	h.count[h.policy.allowance]++

	if !h.held {
		h.refusedSince = time.Time{}
	} else if h.refusedSince.IsZero() {
		h.refusedSince = now
	}

	// A cut error is still an error. A cut success is worth more than any later
	// failure, since it shows that the change was accepted.
	refused := answer.Status()/100 == 4
	if answer.Verdict.Kind.Ambiguous() && !read && !refused && !h.wasAccepted() {
		h.ambiguous = &answer
	}
}

// spentBy returns how much of the last answer's allowance is gone at that moment.
func (h *history) spentBy(now time.Time) time.Duration {
	charge := now.Sub(h.at) - h.queued
	if h.held {
		charge += min(h.queued, maxQueueCharge)
	}
	return h.spent[h.policy.allowance] + charge
}

func (h *history) mayBeApplied() bool { return h != nil && h.ambiguous != nil }

// wasAccepted reports whether an attempt got a success that was then cut.
func (h *history) wasAccepted() bool { return h.mayBeApplied() && h.ambiguous.OK() }

// best returns the answer for a caller whose call will not be resent. A refusal
// would say that nothing happened, so an attempt that may have been applied
// comes before it.
func (h *history) best() apicall.Answer {
	if h.mayBeApplied() {
		return *h.ambiguous
	}
	return h.last
}

// conclude returns the answer for a caller whose last attempt got a final one. Google checks
// credentials and quota before it looks for a repeated requestId, so such an error says
// nothing about an earlier attempt that may have been applied. Where only an etag guards
// the change, that attempt may be the very cause of the error.
func (h *history) conclude(final apicall.Answer, call *apicall.Description) apicall.Answer {
	switch {
	case !h.mayBeApplied(), final.OK(), errors.Is(final.Err, context.Canceled):
		return final
	case final.Err != nil:
		return h.best()
	case h.wasAccepted(), precedesDeduplication(final.Status()), !call.Repeatable():
		_ = final.Body().Close()
		return h.best()
	}
	return final
}
