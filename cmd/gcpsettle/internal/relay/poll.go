package relay

import (
	"context"
	"errors"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

// pollOnce polls an operation once, and reads its target once if it has succeeded
// and a readiness test applies. Between polls an operation costs no goroutine
// and no connection.
func (r *Relay) pollOnce(ctx context.Context, p ledger.Pending, skipReadiness bool) (opwatch.Operation, opwatch.State, error) {
	ctx, watcher := r.watcherFor(ctx, p)
	watcher.SkipGKEReadiness = skipReadiness
	return watcher.Poll(ctx, p.Operation)
}

// watcherFor returns a watcher that polls an operation as its call was made, and the context to give it.
func (r *Relay) watcherFor(ctx context.Context, p ledger.Pending) (context.Context, opwatch.Watcher) {
	return withCall(ctx, &call{via: p.Poller, project: p.Operation.Project}), opwatch.Watcher{Transport: r.transport, SkipLongPolls: p.Poller != nil}
}

// isLasting reports whether a poll has failed, and the library sees no use in another.
func isLasting(err error) bool {
	_, again := transport.RetryAfter(err)
	cause := causeOf(err)
	return err != nil && !again && !errors.Is(cause, context.Canceled) && !errors.Is(cause, context.DeadlineExceeded)
}

// isRefused reports whether Google has turned a poll away for the time being.
func isRefused(err error) bool {
	var unknown *opwatch.UnknownError
	_, again := transport.RetryAfter(err)
	return again && errors.As(err, &unknown) && refusal.IsRejection(unknown.PollStatus)
}

// causeOf returns why a wait or a poll ended without the outcome, or nil.
func causeOf(err error) error {
	var unknown *opwatch.UnknownError
	var unready *opwatch.NotReadyError
	if errors.As(err, &unknown) {
		return unknown.Cause
	} else if errors.As(err, &unready) {
		return unready.Cause
	}
	return nil
}
