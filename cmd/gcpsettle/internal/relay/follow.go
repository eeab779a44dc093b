package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/internal/timelimit"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

const (
	// maxPolls is how many polls fly at once. Over HTTP/1.1 each takes a connection.
	maxPolls = 128
	// maxRoundGap is the longest pause between two rounds of polls.
	maxRoundGap = 30 * time.Second
	// giveUpAfter is how long an operation stays in the rounds while its polls fail for
	// good. A new one can be invisible for a while, and a single poll keeps no clock.
	giveUpAfter = time.Minute
)

// An open operation is one that is followed after the child has gone.
type open struct {
	entry        *ledger.Entry
	ended        bool
	failure      error // of the last poll
	failingSince time.Time
}

// Follow waits up to limit for the open operations, and returns every operation
// of the run. It is called once, after the last call has ended.
//
// While there are too many to give each a wait of its own, they are polled in
// rounds, so that those which never end keep no other from being asked after.
func (r *Relay) Follow(ctx context.Context, limit time.Duration) []report.Noted {
	r.background.stop()
	ctx = transport.WithCallOptions(ctx, r.notices...)
	start := time.Now()
	late := &lateFailures{print: r.config.OnFailure}
	defer late.stop()
	var left []open
	for _, e := range r.ledger.OpenEntries() {
		left = append(left, open{entry: e})
	}

	rounds, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for len(left) > maxPolls && rounds.Err() == nil {
		each(left, func(o *open) { late.add(r.pollInRound(rounds, o)) })
		left = slices.DeleteFunc(left, func(o open) bool { return o.ended })
		if len(left) > maxPolls {
			_ = timelimit.Sleep(rounds, min(time.Second+time.Since(start)/4, maxRoundGap)) // the loop tests for the end
		}
	}
	each(left, func(o *open) { late.add(r.waitFor(ctx, o, start, limit)) })
	return r.ledger.Operations()
}

// each calls f for every operation, up to maxPolls at a time.
func each(all []open, f func(*open)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(maxPolls, len(all)) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(all); i = int(next.Add(1)) - 1 {
				f(&all[i])
			}
		})
	}
	workers.Wait()
}

// pollInRound polls an operation once, and returns its outcome if that ends the following.
func (r *Relay) pollInRound(ctx context.Context, o *open) (outcome report.Operation) {
	if ctx.Err() != nil {
		return outcome
	}
	p, _ := r.ledger.Pending(o.entry) // nothing else closes it now
	op, state, err := r.pollOnce(ctx, p, p.Superseded)
	lasting := isLasting(err)
	if !lasting {
		o.failingSince = time.Time{}
	} else if o.failingSince.IsZero() {
		o.failingSince = time.Now()
	}
	if ctx.Err() == nil {
		o.failure = causeOf(err)
	}
	switch result := report.Of(op, err); {
	case result.Outcome == report.Failed, state == opwatch.Succeeded, err != nil && result.Token == "":
	case lasting && p.DryRun:
		// A wait knows what that means for a dry run, whose operation may not exist.
		ctx, watcher := r.watcherFor(ctx, p)
		op, err = watcher.Wait(ctx, op)
	case lasting && time.Since(o.failingSince) >= giveUpAfter:
		err = fmt.Errorf("last poll: %w", causeOf(err))
	default:
		if op.Done {
			r.ledger.Advance(o.entry, op)
		}
		return outcome
	}
	outcome, _ = r.ledger.Followed(o.entry, op, err)
	o.ended = true
	return outcome
}

// waitFor gives an operation the rest of the time, and sends nothing if there is none.
func (r *Relay) waitFor(ctx context.Context, o *open, start time.Time, limit time.Duration) report.Operation {
	p, _ := r.ledger.Pending(o.entry)
	remaining := limit - time.Since(start)
	if remaining <= 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, start)
		defer cancel()
	}
	ctx, watcher := r.watcherFor(ctx, p)
	watcher.Timeout, watcher.SkipGKEReadiness = max(remaining, time.Nanosecond), p.Superseded
	op, err := watcher.Wait(ctx, p.Operation)
	var expired *timelimit.ExpiredError
	if err == nil {
		err = whyUnread(&op)
	} else if errors.As(causeOf(err), &expired) {
		expired.Waited = min(time.Since(start), limit)
		if remaining <= 0 {
			expired.LastPoll = o.failure
		}
	}
	outcome, _ := r.ledger.Followed(o.entry, op, err)
	return outcome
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
