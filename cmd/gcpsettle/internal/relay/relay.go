// Package relay sends a child's calls through the library, with the defaults that
// are safe for a program that polls and records state for itself.
package relay

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/batch"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/rpc"
	"github.com/gcpsettle/gcpsettle/internal/timelimit"
	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

const longRun = 20_000 // calls

// Config sets up a Relay.
type Config struct {
	// Base sends one attempt. It adds no credentials.
	Base    http.RoundTripper
	Limiter *ratelimit.Limiter
	// Hold answers a call only when its operation has ended.
	Hold bool
	// MaxDelay is how long any call may be delayed. Zero gives each kind of call its default.
	MaxDelay time.Duration
	// Background follows, while the child runs, the operations that it does not poll.
	Background bool
	// Lasting is for a relay that may be used for weeks. Old operations expire, so none is left to be looked at in the end.
	Lasting bool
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
	config      Config
	transport   http.RoundTripper
	notices     []transport.CallOption
	ledger      ledger.Ledger
	background  *background
	delays      delays
	refusals    refusals
	undelivered undelivered

	total, resent, uncheckedRPCs, oversized atomic.Int64
}

// New returns a relay. When ctx ends, it stops following in the background, and
// stops waiting for the answers that a departed client left on their way.
func New(ctx context.Context, config Config) *Relay {
	delays := delaysFor(config.MaxDelay)
	if config.OnFailure == nil {
		config.OnFailure = func(report.Operation) {}
	}
	if config.Meter == nil {
		config.Meter = noMeter{}
	}
	// Joining stays on, though processes share the transport. A call is joined only to an
	// equal one, with the same credentials, that got no outcome. It is then a tool's own
	// resend, which would otherwise be applied twice, or get a 409 and orphan its resource.
	options := append([]transport.Option{transport.WithLimiter(config.Limiter), resendLimits(delays.read)}, config.Options...)
	library := transport.New(config.Meter.Wrap(&sender{base: config.Base, abandon: ctx}), options...)
	r := &Relay{
		config:    config,
		transport: library,
		delays:    delays,
		notices:   []transport.CallOption{transport.OnResend(config.OnResend), transport.OnQueue(config.OnQueue)},
	}
	r.background = newBackground(r)
	if config.Background {
		r.ledger.OnRunning = r.background.add
		r.background.start(ctx)
	}
	if config.Lasting {
		r.ledger.Expires = true
		go r.expire(ctx)
	}
	return r
}

// expire frees old operations when few new ones come.
func (r *Relay) expire(ctx context.Context) {
	for timelimit.Sleep(ctx, time.Hour) == nil {
		r.ledger.Expire()
		r.background.dropEnded()
	}
}

// RoundTrip makes one of the child's calls, and notes what it starts or ends.
func (r *Relay) RoundTrip(req *http.Request) (*http.Response, error) {
	switch {
	case rpc.Is(req):
		return r.roundTripRPC(req)
	case batch.Is(req):
		return r.roundTripBatch(req)
	}
	return r.roundTripREST(req)
}

func (r *Relay) roundTripREST(req *http.Request) (*http.Response, error) {
	x := r.begin(req, r.config.Base)
	x.send()
	return x.record()
}

// Calls counts the calls so far.
func (r *Relay) Calls() report.Calls {
	calls := report.Calls{
		Total: int(r.total.Load()), Resent: int(r.resent.Load()), GRPC: int(r.uncheckedRPCs.Load()), Oversized: int(r.oversized.Load()),
	}
	calls.Refused, calls.RefusedPolls, calls.NeverSucceeded = r.refusals.counts()
	return calls
}

// Open returns the number of operations whose outcome is not known.
func (r *Relay) Open() int { return r.ledger.Open() }
