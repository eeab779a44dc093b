package ratelimit

import (
	"fmt"
	"time"
)

// A Ticket is permission to send one request. Call [Ticket.Report] exactly once, or
// one of its short forms Accepted, Refused and Release, as soon as the response's
// headers arrive or the request fails. The methods of the zero Ticket do nothing.
//
// A change that has a [Scope] may also hold a place in a line, which passes from each
// of its tickets to the next. Tell the last of them what became of a change that
// succeeded, with [Ticket.Running] and [Ticket.Ended], and always [Ticket.Close] it.
//
// With a shared store, a report that closes or opens a bucket waits until
// the store has the news, for a tenth of the store's timeout at most.
type Ticket struct {
	limiter *Limiter

	// From its request.
	method      fmt.Stringer
	caller      Caller
	scope       interface{ Scope() Scope } // nil if the limiter does not learn
	id          uint64
	rank        rank
	isChange    bool // it is a write, and has a scope
	follows     bool
	nonBlocking bool

	place  *place  // nil unless the call is in a line
	bucket *bucket // nil unless the request was counted in one
	number int64   // the call's, in order of arrival at the bucket
	flight *flight // nil if the bucket had nothing to decide
}

func (l *Limiter) newTicket(r *Request) Ticket {
	t := Ticket{
		limiter: l, method: r.Method, caller: r.Caller, id: r.ID, rank: rankOf(r.Priority),
		follows: r.Follows, nonBlocking: r.NonBlocking,
	}
	if r.Scope != nil && !l.noLearn {
		t.scope, t.isChange = r.Scope, r.Key.Class == Write
	}
	if p := r.Previous.place; p != nil && !p.closed {
		t.place = p
	}
	return t
}

func (t *Ticket) change() change { return changeOf(t.scope.Scope()) }

// An Outcome is how a request ended, as far as a limiter cares.
type Outcome uint8

// The outcomes.
const (
	Abandoned         Outcome = iota // it has no answer through no fault of the server's, as when it is cancelled
	Failed                           // a 5xx or a network error, as from a server that is down
	Rejected                         // turned away before any quota counted it, as with a 401
	Accepted                         // counted against its quota, whatever its status
	RateLimited                      // refused because a rate quota is spent
	TooManyOperations                // refused under a cap on running operations
	ResourceBusy                     // refused until an operation on its resource ends
)

// A Retry is what the limiter says about a call's next attempt.
type Retry struct {
	// Held says that the limiter decides when to send it: wait out any RetryAfter
	// and ask again, with this ticket as Previous. Otherwise, as when the call names
	// no project, learning is off or refusals come at random, the caller must back off itself.
	Held bool
	// At is when a NonBlocking call that is held should come back.
	At time.Time
	// Crowded says that others are taking most of the quota, while Google still
	// accepts some requests like this one. They may be other processes, or the calls
	// ahead of one that was sent out of turn. It is worth resending for longer.
	Crowded bool
}

// Report records how the request ended. The refusal describes RateLimited. For
// TooManyOperations and ResourceBusy only its RetryAfter counts, and for other
// outcomes none of it. Report may change the ticket, so copy that only afterwards.
func (t *Ticket) Report(outcome Outcome, r Refusal) Retry {
	if t.limiter == nil {
		return Retry{}
	}
	if outcome != Abandoned {
		t.limiter.outages.record(t, outcome == Failed)
	}
	var retry Retry
	switch outcome {
	case RateLimited:
		retry = t.refused(r)
	case TooManyOperations, ResourceBusy:
		t.count(true)
		retry = t.limiter.lines.refused(t, outcome, r.RetryAfter)
	default:
		t.count(outcome == Accepted)
	}
	if retry.Held && t.nonBlocking {
		t.place.reserve(retry.At)
	}
	return retry
}

// Accepted reports that Google counted the request and did not refuse it for
// its rate. Any such status will do: a 404, or a refusal about one resource
// or about operations in flight.
func (t Ticket) Accepted() { t.Report(Accepted, Refusal{}) }

// Refused reports that Google refused the request for its rate, and returns
// [Retry.Held].
func (t Ticket) Refused(r Refusal) (held bool) { return t.Report(RateLimited, r).Held }

// Release reports an outcome that says nothing about the quota, such as a network
// error or a 5xx. It does not count toward an outage, as [Failed] does.
func (t Ticket) Release() { t.Report(Abandoned, Refusal{}) }

// Running records that the change has started an operation, which has not ended.
func (t Ticket) Running() {
	t.place.update(func(now time.Time) { t.place.accept(t.follows, now) })
	if t.isChange && t.nonBlocking {
		t.limiter.lines.started(t.change())
	}
}

// Ended records that the change is over: its operation has ended, or it succeeded
// without one. That makes room for another in its lines. It closes the ticket.
func (t Ticket) Ended() {
	t.place.update(func(now time.Time) { t.place.accept(false, now) })
	t.Close()
	if t.isChange && t.limiter.lines.inUse.Load() {
		t.limiter.lines.ended(t.change())
	}
}

// Close gives up the call's place in its line, if it has one. A turn that started
// nothing passes to the next call. Closing again does nothing.
func (t Ticket) Close() {
	t.place.update(func(now time.Time) { t.place.close(!t.place.accepted, now) })
}

// Polled records a poll of an operation by someone who does not have its ticket,
// as after a NonBlocking call. If it is done, that makes room in its lines. The
// scope is that of the change which started it.
func (l *Limiter) Polled(s Scope, done bool) {
	if l.noLearn {
		return
	}
	c := changeOf(s)
	l.lines.polled(c)
	if done {
		l.lines.ended(c)
	}
}

// count records whether Google has counted the request against its quota.
func (t *Ticket) count(counted bool) {
	b := t.bucket
	if b == nil {
		return
	}
	if !b.guarded.Load() {
		if !counted {
			b.tally.counted.Add(-1)
		}
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if counted {
		b.accepted(t.flight, now)
	} else {
		b.uncount(t.flight, now)
		t.flight.endProbes(now)
	}
	b.fleet.publish(now)
}

// refused records a refusal for the request's rate.
func (t Ticket) refused(r Refusal) (retry Retry) {
	if t.bucket == nil || !t.bucket.learns {
		return Retry{}
	}
	request := identify(t.method, t.caller)
	// The ticket's own bucket may have been dropped while the request hung.
	b := t.limiter.lockBucket(t.bucket.key)
	if b != t.bucket {
		t.flight, t.number = nil, 0
	}
	now := time.Now()
	held, closure := b.refused(&t, &request, r, now)
	crowded := b.findGate(func(g *gate) bool {
		earlyInMovingQueue := t.flight.passAt(g).trial && g.isServed(now)
		return (g.pacer.crowded || earlyInMovingQueue) && g.coverage.holds(&request)
	}) != nil
	retry = Retry{Held: held, Crowded: crowded}
	b.fleet.publish(now)
	if held && t.nonBlocking {
		retry.At = b.reserveRefused(&t, request, r.RetryAfter)
	}
	b.mu.Unlock()
	// A log handler may be slow, or may read the limiter.
	if closure != nil {
		t.limiter.log.Info("quota spent; calls will queue until it refills",
			"bucket", closure.Key.String(), "method", closure.Method, "quota", closure.Quota, "opens_at", closure.OpensAt)
	}
	return retry
}
