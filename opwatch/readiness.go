package opwatch

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/durations"
	"github.com/gcpsettle/gcpsettle/internal/redact"
	"github.com/gcpsettle/gcpsettle/internal/timelimit"
)

// A Readiness is a test of an operation's target, made after the operation has
// succeeded, unless it deleted the target. The target is read by GET from
// [Operation.Target] on the call's own host. If the caller may not read it, that
// is a warning.
type Readiness struct {
	// Applies reports whether the test is meant for this operation. It is also asked
	// about a running one, so that its token can say that it needs a test.
	Applies func(Operation) bool
	// Check names the state of the resource, given its JSON, and judges it.
	Check func(resource []byte) (state string, health Health)
	// Timeout limits the wait while the health is Pending. Zero means 30 minutes.
	Timeout time.Duration

	name string // of a test that this package returns; stored in tokens
}

// Health is a judgement of a resource's state.
type Health int

// The judgements that a [Readiness] can make.
const (
	Pending  Health = iota // not ready yet, so the wait goes on
	Ready                  // ready
	Degraded               // ready, with a warning
	Broken                 // it will not become ready
)

// uncheckedReadiness is the code of a warning that the target could not be read.
const uncheckedReadiness = "READINESS_UNCHECKED"

// awaitReady reads the target until it is ready, or returns why it is not.
func (f *follower) awaitReady(ctx context.Context) error {
	test, err := f.readiness()
	if test == nil {
		return err
	}
	if !apiurl.IsSafe(f.op.Target) {
		f.warn(uncheckedReadiness, "the operation has no usable target")
		return nil
	}
	f.start, f.usual = time.Now(), durations.Usual{}
	f.limit = f.limit.Or(timelimit.In(cmp.Or(test.Timeout, 30*time.Minute), timelimit.Readiness))
	ctx, cancel := context.WithDeadline(ctx, f.limit.At)
	defer cancel()

	q := query{method: http.MethodGet, path: f.op.address.prefix + "/" + f.op.Target, ofTarget: true}
	for ctx.Err() == nil {
		sent := time.Now()
		got, failure := f.ask(ctx, q)
		switch {
		case failure == nil:
			if settled, err := f.judge(ctx, *test, got); settled || f.once {
				return err
			}
		case failure.status == http.StatusForbidden && failure.lasting:
			f.warn(uncheckedReadiness, failure.err.Error())
			return nil
		case f.once:
			f.failure = failure
			return f.noNews(ctx)
		}
		if err := f.note(ctx, failure); err != nil {
			return err
		}
		if err := f.pause(ctx, sent); err != nil {
			return err
		}
	}
	return f.stopped(ctx)
}

func (f *follower) judge(ctx context.Context, test Readiness, got document) (settled bool, err error) {
	state, health := test.Check(got.body)
	next := f.op
	next.TargetState, next.ReadyBy = tidy(state), time.Time{}
	if health == Pending {
		next.ReadyBy, _ = ctx.Deadline()
	}
	f.report(next)
	if health == Pending {
		return false, nil
	}
	reason := tidy(redact.Text(shorten(got.members.Text("statusMessage")), f.op.origin.call.Credentials(), got.sent))
	switch health {
	case Ready:
	case Degraded:
		f.warn(next.TargetState, cmp.Or(reason, "the target is not fully healthy"))
	default:
		err = errors.New(cmp.Or(reason, "waiting will not change that"))
	}
	return true, err
}

func (f *follower) warn(code, message string) {
	next := f.op
	next.Warnings = slices.Clip(next.Warnings)
	next.warn(code, message)
	f.report(next)
}
