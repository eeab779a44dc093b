package engine

import (
	"errors"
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

// acquire waits until the request's bucket lets it go.
func (r *request) acquire() (turn, error) {
	if err := r.context().Err(); err != nil {
		return turn{}, err
	}
	e := r.call.engine
	if e.Limiter == nil {
		return turn{}, nil
	}
	ask := ratelimit.Request{Key: e.bucketOf(r.description), Method: r.description, LongPoll: r.description.Route.LongPoll}
	if r.past != nil && r.past.turn.key == ask.Key {
		ask.Previous = r.past.turn.ticket
	}
	if ticket, ok := e.Limiter.Try(ask); ok {
		return turn{ticket, ask.Key}, nil
	}
	ticket, err := r.queue(ask)
	return turn{ticket, ask.Key}, err
}

func (r *request) queue(ask ratelimit.Request) (ratelimit.Ticket, error) {
	c, limit := r.call, r.limits.Send()
	// Under MaxDelay a call that has had no answer stays in line until its turn or
	// the bound, and goes at the bound, turn or no turn.
	goesAtLimit := r.past == nil && limit.Kind == timelimit.MaxDelay
	ask.Deadline = limit.At
	switch {
	case goesAtLimit, r.isPoll(): // a poll waits for as long as its operation is waited for
	case r.past != nil && r.past.gated:
		ask.Start, ask.Patience = r.past.refusedSince, c.settings.Allowances[r.past.policy.allowance]
	default:
		ask.Patience = c.settings.Allowances[ForRate]
	}
	began, queued := time.Now(), false
	ask.OnQueue = func(bucket ratelimit.State) {
		queued = true
		c.startTrace().emit(func(record observe.Record) { record.Queued(bucket, limit.At) })
		if c.settings.OnQueue != nil {
			c.settings.OnQueue(bucket)
		}
	}
	ticket, err := c.engine.Limiter.Acquire(r.context(), ask)
	if goesAtLimit && errors.As(err, new(*ratelimit.WaitError)) {
		err = timelimit.Sleep(r.context(), time.Until(limit.At))
	}
	waited := time.Since(began)
	if r.past != nil {
		r.past.queued = waited
	}
	if queued {
		c.trace.result.Queued += waited
		c.trace.emit(func(record observe.Record) { record.Dequeued(ask.Key, waited) })
	}
	return ticket, err
}

// report tells the limiter how an attempt went, and returns whether one of its
// gates will time the next.
func (r *request) report(granted turn, answer *apicall.Answer) (gated bool) {
	if answer.Err != nil {
		granted.ticket.Release()
		return false
	}
	e, v := r.call.engine, &answer.Verdict
	if v.Kind != refusal.Final || e.addedQuotaProject.Load() == nil {
		e.noteQuotaProject(r.description, answer)
	}
	switch {
	case v.Kind == refusal.Rate, v.Kind == refusal.Exhausted:
		v.Quota.Name = answer.Redact(v.Quota.Name, r.description)
		return granted.ticket.Refused(ratelimit.Refusal{
			Quota: v.Quota.Name, Shared: r.coversBucket(v), PerUser: v.Quota.PerUser,
			Limit: v.Quota.Limit, Window: v.Quota.Window, RetryAfter: v.Hint, Date: v.Date,
		})
	case answer.OK(), v.Kind == refusal.Final && answer.Status != unauthenticated && answer.Status != tooManyRequests:
		granted.ticket.Accepted()
	default:
		granted.ticket.Release()
	}
	return false
}

// coversBucket reports whether a refusal is of a quota that covers the whole bucket.
func (r *request) coversBucket(v *refusal.Verdict) bool {
	return v.Quota.Main && r.description.Service == "compute"
}

// bucketOf returns the bucket that Google counts a request in.
func (e *Engine) bucketOf(d *apicall.Description) ratelimit.Key {
	var added string
	if known := e.addedQuotaProject.Load(); known != nil {
		added = *known
	}
	key := ratelimit.Key{Service: d.Service, Project: d.ChargedProject(added), Region: apiurl.Region(d.Location), Class: ratelimit.Write}
	if d.Route.Read {
		key.Class = ratelimit.Read
	}
	return key
}

// noteQuotaProject learns the quota project that authentication adds below the
// engine, from the request as it was finally sent.
func (e *Engine) noteQuotaProject(given *apicall.Description, answer *apicall.Answer) {
	added := apicall.QuotaProjectIn(answer.Response.Sent().Header)
	if added == apicall.QuotaProjectIn(given.Header) {
		added = ""
	}
	e.addedQuotaProject.Store(&added)
}
