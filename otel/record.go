package otel

import (
	"time"

	"github.com/gcpsettle/gcpsettle/internal/observe"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

// A record tells both the span and the metrics of a call.
type record struct {
	span, meter observe.Record
}

// simplest leaves out whichever of the two is nil.
func (r record) simplest() observe.Record {
	switch {
	case r.span != nil && r.meter != nil:
		return r
	case r.span != nil:
		return r.span
	case r.meter != nil:
		return r.meter
	}
	return silent{}
}

func (r record) Queued(bucket ratelimit.State, deadline time.Time) {
	r.span.Queued(bucket, deadline)
	r.meter.Queued(bucket, deadline)
}

func (r record) Dequeued(bucket ratelimit.Key, waited time.Duration) {
	r.span.Dequeued(bucket, waited)
	r.meter.Dequeued(bucket, waited)
}

func (r record) Resend(e observe.Resend) {
	r.span.Resend(e)
	r.meter.Resend(e)
}

func (r record) Started(op opwatch.Operation, until time.Time) {
	r.span.Started(op, until)
	r.meter.Started(op, until)
}

func (r record) Polled() {
	r.span.Polled()
	r.meter.Polled()
}

func (r record) Progress(op opwatch.Operation) {
	r.span.Progress(op)
	r.meter.Progress(op)
}

func (r record) End(result observe.Result) {
	r.meter.End(result)
	r.span.End(result)
}

// silent follows a call that nobody listens to.
type silent struct{}

func (silent) Queued(ratelimit.State, time.Time)     {}
func (silent) Dequeued(ratelimit.Key, time.Duration) {}
func (silent) Resend(observe.Resend)                 {}
func (silent) Started(opwatch.Operation, time.Time)  {}
func (silent) Polled()                               {}
func (silent) Progress(opwatch.Operation)            {}
func (silent) End(observe.Result)                    {}
