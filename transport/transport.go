// Package transport makes a call to a Google Cloud REST API return only when
// its change has happened, and makes a spent quota delay a call instead of
// failing it.
//
// Give the client from [NewClient] to any Google client with
// option.WithHTTPClient. A call then passes down through three layers. Settling
// waits for the operation that the call starts. Resending repeats a request that
// Google refused, or that is safe to repeat after a failure. Throttling holds a
// request while its quota is spent. Polls enter at resending, so they are
// throttled, repeated and authenticated like any other request.
//
// A failed operation becomes a *googleapi.Error. The other errors are
// [opwatch.UnknownError], [opwatch.NotReadyError] and [NotSentError].
package transport

import (
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/observe"
	"github.com/gcpsettle/gcpsettle/internal/routes"
	"github.com/gcpsettle/gcpsettle/internal/wire"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

type transport struct {
	base      http.RoundTripper
	limiter   *ratelimit.Limiter // nil without throttling
	observers []observe.Observer
	settings  settings
	err       error // of a bad option

	// addedQuotaProject is the one that base adds to requests, once one has been seen.
	addedQuotaProject atomic.Pointer[string]
}

// New returns a RoundTripper that settles, resends and throttles calls, and
// sends them through base, or through [http.DefaultTransport] if base is nil.
// Authentication belongs in base, so that each poll gets a fresh token.
//
// The result is safe for concurrent use, starts no goroutine and needs no
// closing. If an option is bad, every call fails unsent and says why.
func New(base http.RoundTripper, opts ...Option) http.RoundTripper {
	cfg, err := newConfig(opts)
	if err == nil && len(cfg.clientOptions) > 0 {
		err = errors.New("transport: WithClientOptions is for NewClient; with New, base authenticates")
	}
	if err != nil {
		return &transport{err: err}
	}
	return cfg.wrap(base)
}

// epoch is any fixed moment.
var epoch = time.Now()

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	began := time.Since(epoch) // half the cost of time.Now, which also reads the wall clock
	resp, first := t.readAtOnce(req)
	if resp != nil {
		return resp, nil
	}
	start := time.Now()
	if first != nil {
		start = start.Add(began - start.Sub(epoch))
	}
	c, err := t.newCall(req, start)
	if err != nil {
		closeBody(req)
		return nil, err
	}
	if c.route.Starts {
		c.begin()
	}
	c.prepare()
	resp, err = c.send(first)
	if err == nil && !c.route.Pass {
		resp, err = c.settle(resp)
	}
	c.end(resp, err)
	return resp, err
}

// Poll lets an [opwatch.Watcher] that is given this transport keep its polls in the queue.
func (t *transport) Poll(req *http.Request, long bool) (*http.Response, error) {
	c, err := t.newCall(req, time.Now())
	if err != nil {
		closeBody(req)
		return nil, err
	}
	resp, err := c.Poll(req, long)
	c.end(resp, err)
	return resp, err
}

var _ wire.Poller = (*transport)(nil)

// CloseIdleConnections makes [http.Client.CloseIdleConnections] reach the base.
func (t *transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *transport) newCall(req *http.Request, start time.Time) (*call, error) {
	if t.err != nil {
		return nil, &NotSentError{t.err}
	}
	if req.URL == nil {
		return nil, &NotSentError{errors.New("it has no URL")}
	}
	s, err := t.settings.with(req.Context())
	if err != nil {
		return nil, &NotSentError{err}
	}
	return &call{transport: t, settings: s, req: req, route: routes.Of(req), start: start}, nil
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
}

// A NotSentError says that a call gave up before Google acted on it, so nothing
// has changed and it can be made again.
type NotSentError struct {
	// Cause is a [*ratelimit.WaitError], the context's error, or a bad option.
	Cause error
}

func (e *NotSentError) Error() string {
	return "the request was not sent, so nothing has changed: " + e.Cause.Error()
}

// Unwrap returns the cause.
func (e *NotSentError) Unwrap() error { return e.Cause }
