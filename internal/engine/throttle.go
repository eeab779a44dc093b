package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/observe"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
	"github.com/gcpsettle/gcpsettle/internal/timelimit"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

// A turn is leave to send one attempt.
type turn struct {
	ticket ratelimit.Ticket
	key    ratelimit.Key
}

// throttle waits until the request may go: its host is not down, its line has
// room, and its bucket has quota.
func (r *request) throttle() (turn, error) {
	if err := r.context().Err(); err != nil || r.call.engine.Limiter == nil {
		return turn{}, err
	}
	if r.past != nil && r.past.last.Verdict.Kind.Ambiguous() {
		if err := r.call.engine.outages.wait(r.context(), r.description, r.resendLimit().At); err != nil {
			return turn{}, err
		}
	}
	if !r.description.Route.Read {
		if err := r.waitInLine(); err != nil {
			return turn{}, err
		}
	}
	return r.acquire()
}

// acquire waits until the request's bucket lets it go.
func (r *request) acquire() (turn, error) {
	c, d := r.call, r.description
	ask := ratelimit.Request{
		Key: c.engine.bucketOf(d), Method: d, Caller: (*caller)(c), Priority: c.settings.Priority, Poll: r.isPoll(), LongPoll: d.Route.LongPoll,
	}
	if r.past != nil && r.past.turn.key == ask.Key {
		ask.Previous = r.past.turn.ticket
	}
	if ticket, ok := c.engine.Limiter.Try(ask); ok {
		return turn{ticket, ask.Key}, nil
	}
	ticket, err := r.queue(ask)
	return turn{ticket, ask.Key}, err
}

func (r *request) queue(ask ratelimit.Request) (ratelimit.Ticket, error) {
	c, limit := r.call, r.queueLimit()
	// Under MaxDelay a call that has had no answer stays in line until its turn or
	// the bound, and goes at the bound, turn or no turn.
	goesAtLimit := r.past == nil && limit.Kind == timelimit.MaxDelay
	switch {
	case goesAtLimit, r.isPoll(): // a poll waits for as long as its operation is waited for
	case r.past != nil && r.past.gated && r.past.policy.allowance == ForRate:
		ask.Start, ask.Patience = r.past.refusedSince, c.settings.Allowances[ForRate]
	default:
		ask.Patience = c.settings.Allowances[ForRate]
	}
	spell := r.beginSpell(limit)
	ask.Deadline, ask.OnQueue = limit.At, spell.queued
	ticket, err := c.engine.Limiter.Acquire(r.context(), ask)
	if goesAtLimit && errors.As(err, new(*ratelimit.WaitError)) {
		err = timelimit.Sleep(r.context(), time.Until(limit.At))
	}
	r.endSpell(spell, ask.Key)
	return ticket, err
}

// queueLimit returns when a wait in a queue or a line ends, however that moves.
func (r *request) queueLimit() timelimit.Limit {
	if !r.isPoll() {
		r.call.leaveTimeToFinish()
	}
	return r.limits.Send()
}

// A spell is one wait in a queue or a line.
type spell struct {
	call     *Call
	began    time.Time
	limit    time.Time
	reported bool
}

func (r *request) beginSpell(limit timelimit.Limit) *spell {
	return &spell{call: r.call, began: time.Now(), limit: limit.At}
}

func (s *spell) queued(state ratelimit.State) {
	s.reported = true
	s.call.startTrace().emit(func(record observe.Record) { record.Queued(state, s.limit) })
	if hook := s.call.settings.OnQueue; hook != nil {
		hook(state)
	}
}

func (r *request) endSpell(s *spell, bucket ratelimit.Key) {
	waited := time.Since(s.began)
	if r.past != nil {
		r.past.queued += waited
	}
	if s.reported {
		r.call.trace.result.Queued += waited
		r.call.trace.emit(func(record observe.Record) { record.Dequeued(bucket, waited) })
	}
}

// report tells the throttling how an attempt went, and returns whether a gate or
// a line will time the next.
func (r *request) report(granted turn, answer *apicall.Answer) (gated bool) {
	e, v := r.call.engine, &answer.Verdict
	if v.Quota.Name != "" {
		v.Quota.Name = answer.Redact(v.Quota.Name, r.description)
	}
	if e.Limiter == nil {
		return false
	}
	if answer.Err == nil || v.Kind != refusal.Final {
		e.outages.note(r.description, v.Kind)
	}
	foreseeable := answer.Err == nil && e.quotaProject.note(r.description, answer.Response)
	switch {
	case v.Kind == refusal.Rate && foreseeable:
		return granted.ticket.Refused(ratelimit.Refusal{
			Quota: v.Quota.Name, Shared: r.coversBucket(v), PerUser: v.Quota.PerUser,
			Limit: v.Quota.Limit, Window: v.Quota.Window, RetryAfter: v.Hint, DoubtHint: true, Date: v.Date,
		})
	case passedRateQuota(answer):
		granted.ticket.Accepted()
	default:
		granted.ticket.Release() // as after a 429 with no sign of a rate limit, which holds no other call
	}
	return v.Kind != refusal.Final && !r.isPoll() && r.call.joinLine(v)
}

// passedRateQuota reports whether an answer shows that the rate quota had room.
func passedRateQuota(answer *apicall.Answer) bool {
	switch answer.Verdict.Kind {
	case refusal.ResourceRate, refusal.InFlight, refusal.Occupied, refusal.Busy:
		return true
	case refusal.Final:
		return answer.Err == nil && answer.Status != unauthenticated && answer.Status != tooManyRequests
	}
	return answer.OK()
}

// A caller is a call as a [ratelimit.Caller], for its polls too.
type caller Call

func (c *caller) Subject() string {
	return c.URL.Path + "\n" + c.Description.User() + "\n" + c.QuotaProject()
}

// User includes the engine, since two clients that share a limiter may add
// different credentials below it.
func (c *caller) User() string { return fmt.Sprintf("%p %s", c.engine, c.Description.User()) }

// coversBucket reports whether a refusal is of a quota that covers the whole bucket.
func (r *request) coversBucket(v *refusal.Verdict) bool {
	return v.Quota.Main && r.description.Service == "compute"
}

// bucketOf returns the bucket that Google counts a request in.
func (e *Engine) bucketOf(d *apicall.Description) ratelimit.Key {
	key := ratelimit.Key{
		Service: d.Service, Project: d.ChargedProject(e.quotaProject.get()), Region: apiurl.Region(d.Location), Class: ratelimit.Write,
	}
	if d.Route.Read {
		key.Class = ratelimit.Read
	}
	return key
}
