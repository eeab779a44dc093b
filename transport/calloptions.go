package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gcpsettle/gcpsettle/opwatch"
)

// A CallOption applies to every call when it is given to [New] or [NewClient],
// and to some calls when it is given to [WithCallOptions]. Where two disagree,
// the later one counts.
type CallOption struct {
	set func(*settings) error
}

func (o CallOption) apply(c *config) error { return o.applyTo(&c.settings) }

func (o CallOption) applyTo(s *settings) error {
	if o.set == nil {
		return nil
	}
	return o.set(s)
}

// A mode says how much of settling a call gets.
type mode int

const (
	wait       mode = iota
	noWait          // only an operation that has already failed is acted on
	resendOnly      // requests and answers keep their meaning
)

type settings struct {
	mode           mode
	handBackAfter  time.Duration
	keepFailed     bool
	strictDeadline bool
	watcher        opwatch.Watcher // without its Transport
	onStart        func(opwatch.Operation)

	noResending bool
	noRequestID bool
	limits      ResendLimits
	maxDelay    time.Duration
}

func defaultSettings() settings {
	return settings{
		watcher: opwatch.Watcher{Timeout: 4 * time.Hour},
		limits: ResendLimits{
			Rate: 5 * time.Minute, Exhausted: 3 * time.Minute, InFlight: 30 * time.Minute,
			Busy: 2 * time.Minute, Transient: 2 * time.Minute,
		},
	}
}

type callOptionsKey struct{}

// WithCallOptions returns a context whose calls get opts, after the transport's
// own and after any that ctx already has.
func WithCallOptions(ctx context.Context, opts ...CallOption) context.Context {
	earlier, _ := ctx.Value(callOptionsKey{}).([]CallOption)
	return context.WithValue(ctx, callOptionsKey{}, slices.Concat(earlier, opts))
}

// with returns the settings for a call that has the context.
func (s *settings) with(ctx context.Context) (*settings, error) {
	opts, _ := ctx.Value(callOptionsKey{}).([]CallOption)
	if len(opts) == 0 {
		return s, nil
	}
	own := *s
	for _, opt := range opts {
		if err := opt.applyTo(&own); err != nil {
			return nil, fmt.Errorf("transport: %w", err)
		}
	}
	return &own, nil
}

func set(f func(*settings)) CallOption {
	return CallOption{func(s *settings) error {
		f(s)
		return nil
	}}
}

func setDuration(name string, d time.Duration, f func(*settings)) CallOption {
	if d <= 0 {
		return invalid(fmt.Errorf("%s: the duration is %v, and must be positive", name, d))
	}
	return set(f)
}

func invalid(err error) CallOption {
	return CallOption{func(*settings) error { return err }}
}

// Wait waits for an operation to its end, as is the default. It undoes
// [NoWait], [ResendOnly] and [HandBackAfter].
func Wait() CallOption {
	return set(func(s *settings) { s.mode, s.handBackAfter = wait, 0 })
}

// NoWait hands back a running operation at once. One that has already failed is
// still an error.
func NoWait() CallOption {
	return set(func(s *settings) { s.mode = noWait })
}

// ResendOnly gives throttling and resending alone. Operations come back as
// Google sent them, running or failed. It suits code that records state after a
// call returns and then waits for itself, as a Terraform provider does: there, a
// held or failed call can orphan the resource.
func ResendOnly() CallOption {
	return set(func(s *settings) { s.mode = resendOnly })
}

// HandBackAfter waits until d after the call began, or until just before the
// context's deadline, and then hands back the operation as last seen, without an
// error. The response then has the [UnsettledHeader].
func HandBackAfter(d time.Duration) CallOption {
	return setDuration("HandBackAfter", d, func(s *settings) { s.mode, s.handBackAfter = wait, d })
}

// WaitLimit ends the wait for an operation and its target after d, with an
// [opwatch.UnknownError] or an [opwatch.NotReadyError]. The default is 4 hours.
func WaitLimit(d time.Duration) CallOption {
	return setDuration("WaitLimit", d, func(s *settings) { s.watcher.Timeout = d })
}

// KeepFailedOperations hands back a failed operation as Google's own 200, for
// code that inspects it. By default it becomes an error response.
func KeepFailedOperations() CallOption {
	return set(func(s *settings) { s.keepFailed = true })
}

// StrictDeadlines makes it an error when an operation outlasts the deadline that
// a cloud.google.com/go client adds by itself. By default the running operation
// is handed back then, so that code which goes on to wait for it keeps working.
func StrictDeadlines() CallOption {
	return set(func(s *settings) { s.strictDeadline = true })
}

// WaitForWorkloads also waits for Cloud Build builds, Cloud Run jobs, Dataproc
// batches, jobs and workflows, and transfer jobs. By default they pass through,
// since their callers go on to stream logs or to cancel.
func WaitForWorkloads() CallOption {
	return set(func(s *settings) { s.watcher.Workloads = true })
}

// WithDialects adds kinds of operation to wait for, such as [opwatch.DNSChanges].
func WithDialects(dialects ...opwatch.Dialect) CallOption {
	for _, d := range dialects {
		if d.Name == "" || d.Parse == nil || d.PollPath == nil {
			return invalid(errors.New("WithDialects: a dialect needs Name, Parse and PollPath"))
		}
	}
	return set(func(s *settings) { s.watcher.Dialects = slices.Concat(dialects, s.watcher.Dialects) })
}

// WithReadiness adds tests of an operation's target, such as
// [opwatch.InstanceGroupReadiness]. By default only a new GKE cluster or node
// pool is waited for once its operation is done.
func WithReadiness(tests ...opwatch.Readiness) CallOption {
	for _, r := range tests {
		if r.Applies == nil || r.Check == nil || r.Timeout < 0 {
			return invalid(errors.New("WithReadiness: a test needs Applies, Check and a Timeout that is not negative"))
		}
	}
	return set(func(s *settings) { s.watcher.Readiness = slices.Concat(tests, s.watcher.Readiness) })
}

// WithoutReadiness returns as soon as the operation is done, for GKE too.
func WithoutReadiness() CallOption {
	return set(func(s *settings) { s.watcher.Readiness, s.watcher.SkipGKEReadiness = nil, true })
}

// OnStart calls f as soon as a call is known to have started an operation, before
// any wait. What f saves, such as the operation's token, survives a cancellation,
// after which Google's clients discard the transport's error. It runs on the
// call's goroutine, after any function given earlier.
func OnStart(f func(opwatch.Operation)) CallOption {
	return set(func(s *settings) { s.onStart = chain(s.onStart, f) })
}

// OnProgress calls f whenever what an awaited operation or its target reports has
// changed. It runs on the call's goroutine, after any function given earlier.
func OnProgress(f func(opwatch.Operation)) CallOption {
	return set(func(s *settings) { s.watcher.OnProgress = chain(s.watcher.OnProgress, f) })
}

func chain(first, second func(opwatch.Operation)) func(opwatch.Operation) {
	if first == nil {
		return second
	}
	if second == nil {
		return first
	}
	return func(op opwatch.Operation) {
		first(op)
		second(op)
	}
}

// ResendLimits says for how long each kind of answer is resent. A zero field
// leaves that limit as it is.
type ResendLimits struct {
	// Rate is for a spent rate quota, and for a wait in a queue that does not
	// move. The default is 5 minutes.
	Rate time.Duration
	// Exhausted is for a 429 that shows no sign of being a rate limit. The
	// default is 3 minutes.
	Exhausted time.Duration
	// InFlight is for too many running operations, and for a GKE cluster or
	// Cloud SQL instance that is running another. The default is 30 minutes.
	InFlight time.Duration
	// Busy is for any other resource that is not ready. The default is 2 minutes.
	Busy time.Duration
	// Transient is for a 5xx, a broken connection or a cut answer, on a call that
	// is safe to repeat. The default is 2 minutes.
	Transient time.Duration
}

// WithResendLimits changes for how long calls are resent.
func WithResendLimits(l ResendLimits) CallOption {
	if min(l.Rate, l.Exhausted, l.InFlight, l.Busy, l.Transient) < 0 {
		return invalid(errors.New("WithResendLimits: a limit is negative"))
	}
	return set(func(s *settings) {
		old := s.limits
		s.limits = ResendLimits{
			Rate: cmp.Or(l.Rate, old.Rate), Exhausted: cmp.Or(l.Exhausted, old.Exhausted),
			InFlight: cmp.Or(l.InFlight, old.InFlight), Busy: cmp.Or(l.Busy, old.Busy),
			Transient: cmp.Or(l.Transient, old.Transient),
		}
	})
}

// MaxDelay bounds the time that a call spends queued and being resent, for a
// caller with a timeout of its own that the context does not show. At the bound
// the caller gets Google's last answer; a call that is still unsent is sent
// once, so that it has one. By default only [ResendLimits] apply.
func MaxDelay(d time.Duration) CallOption {
	return setDuration("MaxDelay", d, func(s *settings) { s.maxDelay = d })
}

// WithoutResending sends each call once. Polls still go on after a failure.
func WithoutResending() CallOption {
	return set(func(s *settings) { s.noResending = true })
}

// WithoutRequestIDs never adds a requestId. A mutation is then resent after a
// 5xx or a broken connection only if the caller gave it one.
func WithoutRequestIDs() CallOption {
	return set(func(s *settings) { s.noRequestID = true })
}
