package transport_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

// A ledger counts how often each body that it has handed out is closed.
type ledger struct{ bodies []*countedBody }

type countedBody struct {
	io.Reader
	what   string
	closes atomic.Int32
}

func (b *countedBody) Close() error {
	b.closes.Add(1)
	return nil
}

func (l *ledger) open(what string, r io.Reader) io.ReadCloser {
	body := &countedBody{Reader: r, what: fmt.Sprintf("body %d, a %s's,", len(l.bodies), what)}
	l.bodies = append(l.bodies, body)
	return body
}

// A synctest bubble fails if a goroutine is left in it. To catch a timer, a day
// passes after the call, in which the base must see no request.
func TestRoundTripperContract(t *testing.T) {
	running, done := ok(computeOp("RUNNING", "")), ok(computeOp("DONE", ""))
	failed := ok(computeOp("DONE", `,"error":{"errors":[{"code":"X"}]}`))
	big := strings.Repeat("x", 2<<20)
	notZipped := func(status int) reply {
		return reply{status: status, body: big[:100<<10], header: http.Header{"Content-Encoding": {"gzip"}}}
	}
	for _, c := range []struct {
		name    string
		answers []reply
		opt     transport.Option
		rate    rate.Limit
		cancel  time.Duration
	}{
		{name: "a plain answer", answers: []reply{ok(`{}`)}},
		{name: "a large answer", answers: []reply{ok(`{"a":"` + big + `"}`)}},
		{name: "a large error", answers: []reply{{status: 503, body: big}}},
		{name: "a network error", answers: []reply{reset}},
		{name: "resends", answers: []reply{rateLimited, unavailable, reset, {status: 200, body: `{`, cut: io.ErrUnexpectedEOF}, done}},
		{name: "a 5xx that claims gzip", answers: []reply{notZipped(503)}},
		{name: "a refusal that claims gzip", answers: []reply{notZipped(429), done}},
		{name: "a success that claims gzip", answers: []reply{notZipped(200), done}},
		{name: "a poll that claims gzip", answers: []reply{running, notZipped(503), notZipped(200), done}},
		{name: "giving up", answers: []reply{rateLimited}},
		{name: "an ambiguous answer put first", answers: []reply{unavailable, apiError(401, "authError", "no")}},
		{name: "a success", answers: []reply{running, running, unavailable, done}},
		{name: "a success at once", answers: []reply{done}},
		{name: "a failure", answers: []reply{running, failed}},
		{name: "a failure at once", answers: []reply{failed}},
		{name: "a kept failure", answers: []reply{running, failed}, opt: transport.KeepFailedOperations()},
		{name: "an unknown outcome", answers: []reply{running, apiError(404, "notFound", "gone")}},
		{name: "an unnamed operation", answers: []reply{ok(`{"done":false}`)}},
		{name: "a hand-back", answers: []reply{running}, opt: transport.HandBackAfter(time.Minute)},
		{name: "no wait", answers: []reply{running}, opt: transport.NoWait()},
		{name: "no resending", answers: []reply{rateLimited}, opt: transport.WithoutResending()},
		{name: "a bad option", answers: []reply{done}, opt: transport.WaitLimit(0)},
		{name: "canceled under a fixed rate", answers: []reply{unavailable}, rate: 0.01, cancel: 30 * time.Second},
		{name: "canceled before it starts", answers: []reply{done}, cancel: -1},
		{name: "canceled in a queue", answers: []reply{rateLimited}, cancel: 30 * time.Second},
		{name: "canceled in a backoff", answers: []reply{unavailable}, cancel: 30 * time.Second},
		{name: "canceled in a wait", answers: []reply{running}, cancel: 30 * time.Second},
	} {
		for _, getBody := range []bool{true, false} {
			virtual(t, fmt.Sprintf("%s, GetBody %t", c.name, getBody), func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if c.cancel < 0 {
					cancel()
				} else if c.cancel > 0 {
					time.AfterFunc(c.cancel, cancel)
				}
				opts := []transport.Option{transport.Wait()}
				if c.rate > 0 {
					opts[0] = transport.WithLimiter(ratelimit.New(ratelimit.WithRate(ratelimit.Key{}, c.rate, 1)))
				} else if c.opt != nil {
					opts[0] = c.opt
				}

				var bodies ledger
				req := request(ctx, http.MethodPost, disksURL+"?fields=name", diskBody)
				req.Header.Set("X-Goog-FieldMask", "name")
				req.Body, req.GetBody = bodies.open("request", strings.NewReader(diskBody)), nil
				if getBody {
					req.GetBody = func() (io.ReadCloser, error) { return bodies.open("request", strings.NewReader(diskBody)), nil }
				}
				describe := func() string { return fmt.Sprintf("%v %v %p %t", req.URL, req.Header, req.Body, req.GetBody == nil) }
				before, base := describe(), play(c.answers...)

				resp, err := transport.New(roundTripFunc(func(req *http.Request) (*http.Response, error) {
					resp, err := base.RoundTrip(req)
					if err == nil {
						resp.Body = bodies.open("response", resp.Body)
					}
					return resp, err
				}), opts...).RoundTrip(req)
				if (resp == nil) == (err == nil) {
					t.Fatalf("got %v and %v", resp, err)
				}
				if resp != nil {
					must(t, resp.Body.Close())
				}

				requests := len(base.sent)
				time.Sleep(24 * time.Hour)
				if after := describe(); after != before || len(base.sent) != requests {
					t.Errorf("the request changed from %s to %s, and %d came late", before, after, len(base.sent)-requests)
				}
				for _, body := range bodies.bodies {
					if n := body.closes.Load(); n != 1 {
						t.Errorf("%s was closed %d times", body.what, n)
					}
				}
			})
		}
	}
}
