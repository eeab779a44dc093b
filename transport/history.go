package transport

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/refusal"
	"github.com/gcpsettle/gcpsettle/internal/wire"
)

// An allowance is one of the ResendLimits.
type allowance int

const (
	forRate allowance = iota
	forExhausted
	forInFlight
	forBusy
	forTransient
	allowances
)

func (l ResendLimits) of(a allowance) time.Duration {
	return [allowances]time.Duration{l.Rate, l.Exhausted, l.InFlight, l.Busy, l.Transient}[a]
}

// A policy says how one kind of answer is resent. The gap doubles from first to most.
type policy struct {
	allowance   allowance
	first, most time.Duration
}

var policies = map[refusal.Kind]policy{
	refusal.Rate:         {forRate, time.Second, 20 * time.Second},
	refusal.ResourceRate: {forRate, 2 * time.Second, 20 * time.Second},
	refusal.Exhausted:    {forExhausted, time.Second, 30 * time.Second},
	refusal.InFlight:     {forInFlight, 2 * time.Second, 30 * time.Second},
	refusal.Occupied:     {forInFlight, time.Second, 15 * time.Second},
	refusal.Busy:         {forBusy, time.Second, 10 * time.Second},
	refusal.ServerError:  {forTransient, 500 * time.Millisecond, 15 * time.Second},
	refusal.Broken:       {forTransient, 250 * time.Millisecond, 15 * time.Second},
	refusal.Cut:          {forTransient, 250 * time.Millisecond, 15 * time.Second},
}

// maxQueueCharge is the most that one wait in a queue takes from an allowance.
// A long queue that moves must fail no one, but a call that is refused whenever
// its turn comes has to end.
const maxQueueCharge = time.Minute

// A history is the failed attempts of an exchange. Their bodies have been read
// and closed, so any of them can be dropped or given to the caller.
type history struct {
	cutoff time.Time // no attempt is sent after it; zero for no limit

	last      answer
	at        time.Time
	policy    policy
	held      bool          // the limiter times the next attempt
	queued    time.Duration // since the last attempt
	ambiguous *answer       // the attempt of a mutation that may have been applied

	turn         turn // refused, and so holding a place in the queue
	refusedSince time.Time

	spent [allowances]time.Duration
	count [allowances]int
}

func newHistory(ctx context.Context) *history {
	h := new(history)
	h.cutoff, _ = wire.Cutoff(ctx)
	return h
}

func (h *history) add(a answer, v *refusal.Verdict, granted turn, held, read bool) {
	now := time.Now()
	if !h.at.IsZero() {
		charge := now.Sub(h.at) - h.queued
		if h.held {
			charge += min(h.queued, maxQueueCharge)
		}
		h.spent[h.policy.allowance] += charge
	}
	h.last, h.at, h.policy, h.held, h.queued = a, now, policies[v.Kind], held, 0
	h.count[h.policy.allowance]++

	if !held {
		h.turn, h.refusedSince = turn{}, time.Time{}
	} else if h.turn = granted; h.refusedSince.IsZero() {
		h.refusedSince = now
	}

	// A cut error is still an error. A cut success is worth more than any later
	// failure, since it shows that the change was accepted.
	refused := a.resp != nil && a.resp.StatusCode/100 == 4
	if v.Kind.Ambiguous() && !read && !refused && !h.wasAccepted() {
		h.ambiguous = &a
	}
}

// endWithin brings the cutoff forward to d from now, unless it is sooner.
func (h *history) endWithin(d time.Duration) {
	if end := time.Now().Add(d); h.cutoff.IsZero() || end.Before(h.cutoff) {
		h.cutoff = end
	}
}

func (h *history) timeLeft(limits ResendLimits) time.Duration {
	return limits.of(h.policy.allowance) - h.spent[h.policy.allowance]
}

// backoff returns the gap before the next attempt, with jitter so that calls
// which failed together do not return together.
func (h *history) backoff() time.Duration {
	if h.held {
		return 0
	}
	gap := min(h.policy.first<<min(h.count[h.policy.allowance]-1, 16), h.policy.most)
	return gap/2 + rand.N(gap/2)
}

func (h *history) mayBeApplied() bool { return h != nil && h.ambiguous != nil }

// wasAccepted reports whether an attempt got a success that was then cut.
func (h *history) wasAccepted() bool {
	return h.mayBeApplied() && h.ambiguous.resp != nil && h.ambiguous.resp.StatusCode/100 == 2
}

// best returns the answer for a caller whose call will not be resent. A refusal
// would say that nothing happened, so an attempt that may have been applied
// comes before it.
func (h *history) best() answer {
	if h.mayBeApplied() {
		return *h.ambiguous
	}
	return h.last
}

// conclude returns the answer for a caller whose last attempt got a final one.
// Google checks credentials and quota before it looks for a repeated requestId,
// so such an error says nothing about an earlier attempt.
func (h *history) conclude(final answer) answer {
	if !h.mayBeApplied() {
		return final
	}
	if final.err != nil {
		if errors.Is(final.err, context.Canceled) {
			return final
		}
		return h.best()
	}
	switch final.resp.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests:
	default:
		if !h.wasAccepted() || final.resp.StatusCode/100 == 2 {
			return final
		}
	}
	_ = wire.Capture(final.resp).Close()
	return h.best()
}
