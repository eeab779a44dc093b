package relay

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/rejoin"
)

// lateAnswer is how long the answer to a change is awaited after its client has left.
const lateAnswer = 15 * time.Second

// A call is what the layer below the library knows of the call above it.
type call struct {
	own        *http.Request     // the child's request, or nil for an operation that is followed
	via        http.RoundTripper // sends its attempts, or the polls of that operation
	project    string
	starts     bool
	attempts   int
	query      string // of the last attempt
	connected  bool   // some attempt may have reached Google
	unanswered bool   // and some such attempt had no answer
}

type callKey struct{}

func withCall(ctx context.Context, c *call) context.Context {
	return context.WithValue(rejoin.ByProxy(ctx), callKey{}, c)
}

// A sender sends each attempt and each poll that the library makes.
type sender struct {
	base    http.RoundTripper
	abandon context.Context
	keys    keyring
}

func (s *sender) RoundTrip(req *http.Request) (*http.Response, error) {
	c := req.Context().Value(callKey{}).(*call)
	where := scope{req.URL.Host, c.project}
	if c.own == nil {
		return s.keys.poll(cmp.Or(c.via, s.base), req, where)
	}
	if c.own.Method != req.Method || c.own.URL.Path != req.URL.Path {
		return s.keys.poll(s.base, req, where) // for a call that is held
	}
	c.attempts, c.query = c.attempts+1, req.URL.RawQuery
	send := c.via.RoundTrip
	if c.starts {
		send = func(req *http.Request) (*http.Response, error) { return s.sendToTheEnd(c.via, req) }
	}
	// The library returns a lasting failure to connect, such as a bad certificate, like any other.
	var asked, got atomic.Bool
	resp, err := send(req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GetConn: func(string) { asked.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { got.Store(true) },
	})))
	if got.Load() || !asked.Load() {
		c.connected, c.unanswered = true, c.unanswered || err != nil
	}
	if err == nil && resp.StatusCode/100 == 2 {
		s.keys.note(req, where)
	}
	return resp, err
}

// sendToTheEnd lets an attempt outlast its client. Google goes on with a change
// that it has received, and only the answer says which operation to follow.
func (s *sender) sendToTheEnd(via http.RoundTripper, req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(req.Context()))
	stop := context.AfterFunc(req.Context(), func() {
		select {
		case <-time.After(lateAnswer):
		case <-s.abandon.Done():
		case <-ctx.Done():
		}
		cancel()
	})
	release := func() {
		stop()
		cancel()
	}
	resp, err := via.RoundTrip(req.WithContext(ctx))
	if err != nil {
		release()
		return nil, err
	}
	resp.Body = releasingBody{resp.Body, release}
	return resp, nil
}

type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
