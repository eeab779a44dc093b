// Package relay sends a child's calls through the library, with the defaults that
// are safe for a program that polls and records state for itself.
package relay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

const longRun = 50_000 // calls

// Config sets up a Relay.
type Config struct {
	// Base sends one attempt. It adds no credentials.
	Base    http.RoundTripper
	Limiter *ratelimit.Limiter
	// Hold answers a call only when its operation has ended.
	Hold bool
	// MaxDelay is how long a call may be delayed. Zero means [DefaultMaxDelay].
	MaxDelay time.Duration
	// Background follows, while the child runs, the operations that it does not poll.
	Background bool
	// OnFailure, if not nil, gets each failure that the child is not asking after,
	// unless the run is about to end.
	OnFailure func(report.Operation)
	// OnLongRun, if not nil, is called once the child has made very many calls.
	OnLongRun func()
	// OnResend and OnQueue, if not nil, are the transport's hooks.
	OnResend func(transport.Resend)
	OnQueue  func(ratelimit.State)
	// Options are added to the transport's own, for its logs and telemetry.
	Options []transport.Option
	// Meter, if not nil, sees each call and each attempt.
	Meter Meter
}

// A Relay is the RoundTripper of one run.
type Relay struct {
	config     Config
	transport  http.RoundTripper
	notices    []transport.CallOption
	ledger     ledger.Ledger
	background *background

	total, resent, refused, refusedPolls atomic.Int64
}

// New returns a relay. When ctx ends, it stops following in the background, and
// stops waiting for the answers that a departed client left on their way.
func New(ctx context.Context, config Config) *Relay {
	config.MaxDelay = min(cmp.Or(config.MaxDelay, DefaultMaxDelay), foreverDelay)
	if config.OnFailure == nil {
		config.OnFailure = func(report.Operation) {}
	}
	if config.Meter == nil {
		config.Meter = noMeter{}
	}
	// Joining stays on, though processes share the transport. A call is joined only to an
	// equal one, with the same credentials, that got no outcome. It is then a tool's own
	// resend, which would otherwise be applied twice, or get a 409 and orphan its resource.
	options := append([]transport.Option{transport.WithLimiter(config.Limiter), resendLimits(config.MaxDelay)}, config.Options...)
	library := transport.New(config.Meter.Wrap(&sender{base: config.Base, abandon: ctx}), options...)
	r := &Relay{
		config:    config,
		transport: library,
		notices:   []transport.CallOption{transport.OnResend(config.OnResend), transport.OnQueue(config.OnQueue)},
	}
	r.background = newBackground(r)
	if config.Background {
		r.ledger.OnRunning = r.background.add
		r.background.start(ctx)
	}
	return r
}

// RoundTrip makes one of the child's calls, and notes what it starts or ends.
func (r *Relay) RoundTrip(req *http.Request) (*http.Response, error) {
	about := r.ledger.Begin(req)
	c := &call{own: req, project: about.Project, starts: about.MayStart()}
	var started *opwatch.Operation
	note := func(op opwatch.Operation) {
		if !about.Route.CannotFail {
			started = &op
		}
	}
	// A command that gave up on a held call would never get its private key.
	held, mode := r.config.Hold && !about.Route.HoldsMore, transport.ResendOnly()
	if held {
		mode = transport.Wait()
	}
	ctx := transport.WithCallOptions(withCall(req.Context(), c), append([]transport.CallOption{
		mode, transport.MaxDelay(r.delayLimit(about)), transport.OnStart(note), transport.OnProgress(note),
		transport.OnResend(func(resend transport.Resend) {
			if refusal.Kind(resend.Cause).OfQuota() {
				r.background.refusedCall(about.Description)
			}
		}),
	}, r.notices...)...)
	ctx, ended := r.config.Meter.Begin(ctx, about.Description)
	resp, err := r.transport.RoundTrip(req.WithContext(ctx))
	ended()

	about.SentQuery = c.query
	if started != nil {
		*started = about.Complete(*started)
	}
	gone := req.Context().Err() != nil
	masked := !held && about.Masked() // a hold drops the mask
	switch {
	case started != nil && gone:
		started.Done = started.Done && (!masked || started.Err() != nil)
		r.ledger.Started(about, *started)
	case started != nil:
		r.ledger.Answered(about, *started, err, masked)
	case err != nil:
		if why := whyLost(about, err, gone, c.connected); why != "" {
			r.ledger.Lost(about, why)
		}
	case c.unanswered && resp.StatusCode >= http.StatusInternalServerError && isChange(about):
		r.ledger.Lost(about, answerLost) // a resend's server error says nothing of the attempt before it
	case c.starts && resp.StatusCode/100 == 2 && isOpaque(resp):
		r.ledger.Lost(about, "the answer is not JSON, plain or gzipped, so it could not be read")
	case c.starts && masked && resp.StatusCode/100 == 2 && about.Route.Starts:
		r.ledger.Masked(about, resp)
	default:
		r.count(about, resp)
		r.ledger.Completed(about, resp.StatusCode)
		r.ledger.Watch(req.Context(), about, resp)
	}
	// A tool that never polls does not look at an operation that fails at once, either.
	if started != nil && started.Err() != nil && !held {
		r.config.OnFailure(report.Of(*started, nil))
	}
	if r.total.Add(1) == longRun && r.config.OnLongRun != nil {
		r.config.OnLongRun()
	}
	if c.attempts > 1 {
		r.resent.Add(1)
	}
	if started != nil && err != nil && !gone {
		return unsettled(req, err), nil
	}
	return resp, err
}

// isOpaque reports whether an answer says that it is in a form which is not read here.
func isOpaque(resp *http.Response) bool {
	encoding := strings.ToLower(resp.Header.Get("Content-Encoding"))
	return encoding != "" && encoding != "identity" && encoding != "gzip" || strings.Contains(resp.Header.Get("Content-Type"), "protobuf")
}

// count records a refusal that reaches the child, since gcloud can turn one into an empty list.
func (r *Relay) count(call *ledger.Call, resp *http.Response) {
	if !refusal.IsRejection(resp.StatusCode) || !apicall.Judge(resp).Kind.OfQuota() {
		return
	}
	r.background.refusedCall(call.Description)
	r.refused.Add(1)
	if call.Poll {
		r.refusedPolls.Add(1)
	}
}

// unsettled answers a held call whose change was accepted but did not settle.
// The status is one on which no client sends the change again.
func unsettled(req *http.Request, cause error) *http.Response {
	var document struct {
		Error struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
		} `json:"error"`
	}
	document.Error.Code, document.Error.Message = http.StatusFailedDependency, "gcpsettle: "+cause.Error()
	body, _ := json.Marshal(document) // a number and a string cannot fail to encode
	return &http.Response{
		StatusCode:    http.StatusFailedDependency,
		Header:        http.Header{"Content-Type": {"application/json; charset=UTF-8"}},
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
		Request:       req,
	}
}

// Calls counts the calls so far.
func (r *Relay) Calls() report.Calls {
	return report.Calls{
		Total: int(r.total.Load()), Resent: int(r.resent.Load()),
		Refused: int(r.refused.Load()), RefusedPolls: int(r.refusedPolls.Load()),
	}
}

// Open returns the number of operations whose outcome is not known.
func (r *Relay) Open() int { return r.ledger.Open() }
