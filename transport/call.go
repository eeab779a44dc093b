package transport

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/observe"
	"github.com/gcpsettle/gcpsettle/internal/redact"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
	"github.com/gcpsettle/gcpsettle/internal/routes"
)

// A call is the life of one RoundTrip, with all its attempts and polls.
type call struct {
	transport *transport
	settings  *settings
	req       *http.Request // the caller's, or a copy once anything is changed
	route     routes.Route
	keyed     bool // the query has a requestId that deduplicates
	start     time.Time
	story     *story // nil until there is something to tell
}

// A story is what observers are told of a call.
type story struct {
	ctx     context.Context // with the call's span
	records []observe.Record
	result  observe.Result
}

// begin starts the call's story, unless it has started, and returns it.
func (c *call) begin() *story {
	if c.story != nil {
		return c.story
	}
	about := observe.Call{Start: c.start, Method: routes.Method(c.req), Name: c.route.Name}
	about.Service, _ = apiurl.Service(c.req.URL)
	about.Project, about.Location = apiurl.Scope(c.req.URL.Path)
	s := &story{ctx: c.req.Context(), records: make([]observe.Record, len(c.transport.observers))}
	for i, observer := range c.transport.observers {
		s.ctx, s.records[i] = observer.Begin(s.ctx, about)
	}
	c.story = s
	return s
}

func (s *story) tell(event func(observe.Record)) {
	for _, record := range s.records {
		event(record)
	}
}

// end closes the call's story, if it has one.
func (c *call) end(resp *http.Response, err error) {
	s := c.story
	if s == nil {
		return
	}
	result := &s.result
	if resp != nil {
		result.Status = resp.StatusCode
	}
	if err != nil {
		result.Message = redact.Text(err.Error(), c.req)
	}
	unsent := errors.As(err, new(*NotSentError))
	switch {
	case errors.Is(err, context.Canceled):
		result.Outcome = observe.Canceled
	case result.Outcome != "": // settling has judged it
	case unsent:
		result.Outcome = observe.NotSent
	case err != nil:
		result.Outcome = observe.Rejected
	case resp.StatusCode >= http.StatusBadRequest:
		result.Outcome, result.Message = observe.Rejected, redact.Text(refusal.Message(resp), c.req, resp.Request)
	default:
		result.Outcome = observe.Answered
	}
	s.tell(func(r observe.Record) { r.End(*result) })
}
