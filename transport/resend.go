package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
	"github.com/gcpsettle/gcpsettle/internal/observe"
	"github.com/gcpsettle/gcpsettle/internal/redact"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
	"github.com/gcpsettle/gcpsettle/internal/wire"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

// An exchange is one request, the call's own or a poll, with its attempts.
type exchange struct {
	call *call
	req  *http.Request // with the next attempt's body
	read bool
	poll bool
	long bool
	past *history // nil until an attempt has failed
}

// An answer is what one attempt brought.
type answer struct {
	resp *http.Response
	err  error
}

// send sends the call's own request, as often as it takes. Its first attempt may
// have been made already.
func (c *call) send(first *attempt) (*http.Response, error) {
	if req := c.req; req.Body != nil && req.Body != http.NoBody && req.GetBody == nil &&
		req.ContentLength <= maxReplay && !c.settings.noResending {
		body := newReplay(req.Body)
		defer body.release()
		c.req = req.WithContext(req.Context())
		c.req.GetBody = body.open
		c.req.Body, _ = body.open()
	}
	e := exchange{call: c, req: c.req, read: c.route.Read, long: c.route.LongPoll}
	a := e.run(first)
	return a.resp, a.err
}

// Poll sends one of the watcher's requests, as often as it takes.
func (c *call) Poll(req *http.Request, long bool) (*http.Response, error) {
	if s := c.story; s != nil {
		s.result.Polls++
		s.tell(observe.Record.Polled)
	}
	e := exchange{call: c, req: req, read: true, poll: true, long: long}
	a := e.run(nil)
	if errors.As(a.err, new(*ratelimit.WaitError)) {
		return nil, wire.ErrNoTurn
	}
	return a.resp, a.err
}

// RoundTrip makes a call the Transport of its watcher, which uses Poll instead.
func (c *call) RoundTrip(req *http.Request) (*http.Response, error) { return c.Poll(req, false) }

func (e *exchange) run(made *attempt) answer {
	for ; ; made = nil {
		if made == nil {
			granted, err := e.acquire()
			if err != nil {
				closeBody(e.req)
				return e.giveUp(err)
			}
			made = &attempt{granted, e.attempt()}
		}
		granted, a := made.granted, made.answer
		if a.resp == nil && a.err == nil {
			a.err = fmt.Errorf("transport: %T returned neither a response nor an error", e.call.transport.base)
		}
		verdict := e.judge(a)
		held := e.report(granted, a, &verdict)
		if verdict.Kind == refusal.Final {
			verdict.Kind = e.checkWhole(a)
		}
		if verdict.Kind == refusal.Final {
			return e.past.conclude(a)
		}
		if e.past == nil {
			e.past = newHistory(e.req.Context())
		}
		e.past.add(a, &verdict, granted, held, e.read)
		if e.past.mayBeApplied() {
			e.past.endWithin(e.call.keyLifetime())
		}
		delay, ok := e.nextDelay(&verdict)
		if !ok || !e.rewind() {
			return e.past.best()
		}
		e.announce(a, &verdict, delay)
		if err := wire.Sleep(e.req.Context(), delay); err != nil {
			closeBody(e.req)
			return e.giveUp(err)
		}
	}
}

func (e *exchange) attempt() (a answer) {
	req, s := e.req, e.call.story
	if s != nil && !e.poll && s.ctx != req.Context() {
		req = req.WithContext(s.ctx)
	}
	if e.past != nil {
		s.result.Resends++
	}
	if base := e.call.transport.base; e.poll {
		a.resp, a.err = wire.Poll(base, req, e.long) //nolint:bodyclose // It is closed already.
	} else {
		a.resp, a.err = base.RoundTrip(req) //nolint:bodyclose // It goes to the caller, or is read to its end.
	}
	return a
}

func (e *exchange) judge(a answer) refusal.Verdict {
	switch {
	case a.err == nil:
		v := refusal.Of(a.resp)
		if v.Quota.Name != "" {
			v.Quota.Name = redact.Text(v.Quota.Name, e.req, a.resp.Request)
		}
		return v
	case e.req.Context().Err() != nil:
		return refusal.Verdict{}
	}
	return refusal.OfError(a.err)
}

// checkWhole returns Cut if a success broke off and the request can be repeated
// to get it whole. A read is never buffered, so its cut reaches its caller.
func (e *exchange) checkWhole(a answer) refusal.Kind {
	c := e.call
	if a.err != nil || a.resp.StatusCode/100 != 2 || !e.poll && !c.keyed && !c.route.BodyKey || e.req.Context().Err() != nil {
		return refusal.Final
	}
	body := wire.Capture(a.resp)
	if !e.poll {
		// Reading stops at the end of the first object, so a stream is not held.
		for size := 0; body.End() == nil && size <= maxReplay; size = len(body.Bytes()) {
			body.More()
			if start := bytes.TrimLeft(body.Bytes(), " \t\r\n"); len(start) > 0 && (start[0] != '{' || jsonscan.Ends(start)) {
				return refusal.Final
			}
		}
		if doc, state := jsonscan.Scan(body.Bytes()); state != jsonscan.Partial {
			return refusal.Final
		} else if body.Whole() && len(doc) > 0 {
			return refusal.Cut
		}
	}
	if body.Cut() != nil {
		return refusal.Cut
	}
	return refusal.Final
}

// nextDelay returns how long to wait before the next attempt, if there is to be one.
func (e *exchange) nextDelay(v *refusal.Verdict) (time.Duration, bool) {
	c := e.call
	switch {
	case c.settings.noResending,
		v.Kind == refusal.Busy && e.read,
		v.Kind.Ambiguous() && !e.poll && !c.isRepeatable(e.req),
		// The watcher falls back to a GET, unless that would be refused too.
		e.poll && e.long && !e.sharesBucket(v):
		return 0, false
	}
	left := e.past.timeLeft(c.settings.limits)
	if bound := e.delayBound(); !bound.IsZero() {
		left = min(left, time.Until(bound))
	}
	if left <= 0 || v.Hint > left {
		return 0, false
	}
	delay := max(min(e.past.backoff(), left), v.Hint)
	return delay, e.past.cutoff.IsZero() || delay < time.Until(e.past.cutoff)
}

// rewind gives the request a fresh body, and reports whether it could.
func (e *exchange) rewind() bool {
	if e.req.Body == nil || e.req.Body == http.NoBody {
		return true
	}
	if e.req.GetBody == nil {
		return false
	}
	body, err := e.req.GetBody()
	if err != nil {
		return false
	}
	e.req = e.req.WithContext(e.req.Context())
	e.req.Body = body
	return true
}

func (e *exchange) announce(a answer, v *refusal.Verdict, delay time.Duration) {
	event := observe.Resend{
		Cause: string(v.Kind), Quota: v.Quota.Name, Poll: e.poll, Delay: delay,
		Until: time.Now().Add(e.past.timeLeft(e.call.settings.limits)),
	}
	if limit := e.deadline(); !limit.IsZero() && limit.Before(event.Until) {
		event.Until = limit
	}
	var sent *http.Request
	if a.resp != nil {
		event.Status, sent = a.resp.StatusCode, a.resp.Request
	}
	event.Message = redact.Text(v.Message, e.req, sent)
	e.call.begin().tell(func(r observe.Record) { r.Resend(event) })
}

// giveUp ends an exchange whose wait was cut short by cause.
func (e *exchange) giveUp(cause error) answer {
	switch {
	case e.past == nil:
	case !errors.Is(cause, context.Canceled):
		return e.past.best()
	case e.past.mayBeApplied():
		return answer{err: cause}
	}
	return answer{err: &NotSentError{cause}}
}
