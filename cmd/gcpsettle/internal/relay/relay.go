// Package relay sends a child's calls through the library, with the defaults that
// are safe for a program that polls and records state for itself.
package relay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
	"github.com/gcpsettle/gcpsettle/internal/rest"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

// How long a call may be delayed. Terraform's provider sends a call again after
// 120 s, and abandons a GKE mutation, with its cluster, much sooner.
const (
	maxDelay    = 100 * time.Second
	maxGKEDelay = 25 * time.Second
)

// Config sets up a Relay.
type Config struct {
	// Base sends one attempt. It adds no credentials.
	Base    http.RoundTripper
	Limiter *ratelimit.Limiter
	// Hold answers a call only when its operation has ended.
	Hold bool
	// OnResend and OnQueue, if not nil, are the transport's hooks.
	OnResend func(transport.Resend)
	OnQueue  func(ratelimit.State)
}

// A Relay is the RoundTripper of one run.
type Relay struct {
	transport http.RoundTripper
	hold      bool
	ledger    ledger.Ledger

	total, resent, refused atomic.Int64
}

// New returns a relay. When ctx ends, it stops waiting for the answers that a
// departed client left on their way.
func New(ctx context.Context, config Config) *Relay {
	mode := transport.ResendOnly()
	if config.Hold {
		mode = transport.Wait()
	}
	base := &sender{base: config.Base, abandon: ctx}
	return &Relay{hold: config.Hold, transport: transport.New(base, mode, transport.WithLimiter(config.Limiter),
		transport.OnResend(config.OnResend), transport.OnQueue(config.OnQueue))}
}

// RoundTrip makes one of the child's calls, and notes what it starts or ends.
func (r *Relay) RoundTrip(req *http.Request) (*http.Response, error) {
	about := rest.Describe(req)
	c := &call{own: req, project: about.Project, starts: ledger.MayStart(&about)}
	var started *opwatch.Operation
	note := func(op opwatch.Operation) { started = &op }
	ctx := transport.WithCallOptions(withCall(req.Context(), c),
		transport.MaxDelay(delayLimit(&about)), transport.OnStart(note), transport.OnProgress(note))
	resp, err := r.transport.RoundTrip(req.WithContext(ctx))

	gone := req.Context().Err() != nil
	masked := !r.hold && about.Masked() // a hold drops the mask
	unsent := errors.As(err, new(*transport.NotSentError))
	switch {
	case started != nil && gone:
		started.Done = started.Done && (!masked || started.Err() != nil)
		r.ledger.Started(*started)
	case started != nil:
		r.ledger.Answered(*started, err, masked)
	case err != nil && c.starts && gone && !unsent:
		r.ledger.Lost(&about, "the command left before Google answered, so the change may have been applied")
	case err != nil:
	case c.starts && resp.StatusCode/100 == 2 && isOpaque(resp):
		r.ledger.Lost(&about, "the answer is not JSON, plain or gzipped, so it could not be read")
	case c.starts && masked && resp.StatusCode/100 == 2 && about.Route.Starts:
		r.ledger.Masked(&about, resp)
	default:
		r.count(resp)
		r.ledger.Watch(req.Context(), &about, resp)
	}
	r.total.Add(1)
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

func delayLimit(call *apicall.Description) time.Duration {
	if call.Service == "container" && !call.Route.Read {
		return maxGKEDelay
	}
	return maxDelay
}

// count records a refusal that reaches the child, since gcloud can turn one into an empty list.
func (r *Relay) count(resp *http.Response) {
	if resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusTooManyRequests {
		return
	}
	switch rest.Judge(resp).Kind {
	case refusal.Rate, refusal.ResourceRate, refusal.Exhausted:
		r.refused.Add(1)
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
	return report.Calls{Total: int(r.total.Load()), Resent: int(r.resent.Load()), Refused: int(r.refused.Load())}
}

// Open returns the number of operations whose end the child has not been given.
func (r *Relay) Open() int { return r.ledger.Open() }

// Follow waits up to limit for the open operations, and returns every operation
// of the run. It is called once, after the last call has ended.
func (r *Relay) Follow(ctx context.Context, limit time.Duration) []report.Noted {
	return r.ledger.Settle(func(op opwatch.Operation, superseded bool) (opwatch.Operation, error) {
		watcher := opwatch.Watcher{Transport: r.transport, Timeout: max(limit, time.Nanosecond), SkipGKEReadiness: superseded}
		op, err := watcher.Wait(withCall(ctx, &call{project: op.Project}), op)
		if err == nil {
			err = whyUnread(&op)
		}
		return op, err
	})
}

// whyUnread returns an error if a wait has ended only because the caller may not
// read what it has deployed. A call then succeeds, but a report should not say so.
func whyUnread(op *opwatch.Operation) error {
	for _, warning := range op.Warnings {
		if !op.Done && warning.Code == "READINESS_UNCHECKED" {
			return errors.New("its target could not be read: " + warning.Message)
		}
	}
	return nil
}
