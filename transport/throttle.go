package transport

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/observe"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
	"github.com/gcpsettle/gcpsettle/internal/routes"
	"github.com/gcpsettle/gcpsettle/internal/wire"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

// A turn is leave to send one attempt.
type turn struct {
	ticket ratelimit.Ticket
	key    ratelimit.Key
}

// acquire waits until the exchange's bucket lets it go.
func (e *exchange) acquire() (turn, error) {
	if err := e.req.Context().Err(); err != nil {
		return turn{}, err
	}
	t := e.call.transport
	if t.limiter == nil {
		return turn{}, nil
	}
	r := ratelimit.Request{Key: t.keyOf(e.req, e.read), Method: (*methodOf)(e.req), LongPoll: e.long}
	if e.past != nil && e.past.turn.key == r.Key {
		r.Previous = e.past.turn.ticket
	}
	if ticket, ok := t.limiter.Try(r); ok {
		return turn{ticket, r.Key}, nil
	}
	ticket, err := e.queue(r)
	return turn{ticket, r.Key}, err
}

func (e *exchange) queue(r ratelimit.Request) (ratelimit.Ticket, error) {
	c, ctx := e.call, e.req.Context()
	r.Deadline = e.deadline()
	if !e.poll { // a poll waits for as long as its operation is waited for
		r.Patience = c.settings.limits.Rate
		if e.past != nil && e.past.held {
			r.Start, r.Patience = e.past.refusedSince, c.settings.limits.of(e.past.policy.allowance)
		}
	}
	began, queued := time.Now(), false
	r.OnQueue = func(bucket ratelimit.State) {
		queued = true
		c.begin().tell(func(record observe.Record) { record.Queued(bucket, r.Deadline) })
	}
	ticket, err := c.transport.limiter.Acquire(ctx, r)

	// Under MaxDelay a call that has had no answer goes at the bound, turn or no turn.
	if bound := e.delayBound(); e.past == nil && !bound.IsZero() && bound.Equal(r.Deadline) {
		if errors.As(err, new(*ratelimit.WaitError)) {
			err = wire.Sleep(ctx, time.Until(bound))
		}
	}
	waited := time.Since(began)
	if e.past != nil {
		e.past.queued = waited
	}
	if queued {
		c.story.result.Queued += waited
		c.story.tell(func(record observe.Record) { record.Dequeued(r.Key, waited) })
	}
	return ticket, err
}

// delayBound returns when MaxDelay runs out, or zero.
func (e *exchange) delayBound() time.Time {
	if c := e.call; c.settings.maxDelay > 0 && !e.poll {
		return c.start.Add(c.settings.maxDelay)
	}
	return time.Time{}
}

// deadline returns the last moment at which an attempt may be sent, or zero.
func (e *exchange) deadline() time.Time {
	var cutoff time.Time
	if e.past != nil {
		cutoff = e.past.cutoff
	} else {
		cutoff, _ = wire.Cutoff(e.req.Context())
	}
	if bound := e.delayBound(); !bound.IsZero() && (cutoff.IsZero() || bound.Before(cutoff)) {
		return bound
	}
	return cutoff
}

// report tells the limiter how an attempt went, and returns whether the limiter
// will time the next one.
func (e *exchange) report(granted turn, a answer, v *refusal.Verdict) (held bool) {
	if a.err != nil {
		granted.ticket.Release()
		return false
	}
	t, status := e.call.transport, a.resp.StatusCode
	if v.Kind != refusal.Final || t.addedQuotaProject.Load() == nil {
		t.noteQuotaProject(e.req, a.resp.Request)
	}
	switch {
	case v.Kind == refusal.Rate, v.Kind == refusal.Exhausted:
		date, _ := http.ParseTime(a.resp.Header.Get("Date"))
		return granted.ticket.Refused(ratelimit.Refusal{
			Quota: v.Quota.Name, Shared: e.sharesBucket(v), PerUser: v.Quota.PerUser,
			Limit: v.Quota.Limit, Window: v.Quota.Window, RetryAfter: v.Hint, Date: date,
		})
	case v.Kind != refusal.Final, status == http.StatusUnauthorized, status == http.StatusTooManyRequests:
		granted.ticket.Release()
	default:
		granted.ticket.Accepted()
	}
	return false
}

// sharesBucket reports whether a refusal is of a quota that covers the whole bucket.
func (e *exchange) sharesBucket(v *refusal.Verdict) bool {
	service, _ := apiurl.Service(e.req.URL)
	return v.Quota.Main && service == "compute"
}

// keyOf returns the bucket that Google counts a request in.
func (t *transport) keyOf(req *http.Request, read bool) ratelimit.Key {
	key := ratelimit.Key{Class: ratelimit.Write}
	if read {
		key.Class = ratelimit.Read
	}
	key.Service, _ = apiurl.Service(req.URL)
	project, location := apiurl.Scope(req.URL.Path)
	key.Region = apiurl.Region(location)

	charged := quotaProject(req)
	if added := t.addedQuotaProject.Load(); added != nil && *added != "" {
		charged = *added
	}
	if query := req.URL.RawQuery; charged == "" && strings.Contains(query, "roject=") {
		user, _ := apiurl.Param(query, "userProject")
		system, _ := apiurl.Param(query, "$userProject")
		named, _ := apiurl.Param(query, "project")
		charged = cmp.Or(user, system, project, named)
	}
	key.Project = cmp.Or(charged, project)
	return key
}

func quotaProject(req *http.Request) string {
	return apiurl.Header(req.Header, "X-Goog-User-Project", "x-goog-user-project")
}

// noteQuotaProject learns the quota project that authentication adds below this
// transport, from the request as it was finally sent.
func (t *transport) noteQuotaProject(given, sent *http.Request) {
	var added string
	if sent != nil && quotaProject(sent) != quotaProject(given) {
		added = quotaProject(sent)
	}
	t.addedQuotaProject.Store(&added)
}

// A methodOf names a request's API method, but only if the limiter asks.
type methodOf http.Request

func (m *methodOf) String() string {
	return routes.Method((*http.Request)(m)) + " " + apiurl.Shape(m.URL.EscapedPath())
}
