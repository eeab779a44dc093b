package relay

import (
	"context"
	"fmt"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
	"github.com/gcpsettle/gcpsettle/internal/timelimit"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

// A glance is a wait for an operation that ends after one GET, so that between
// polls the operation costs no goroutine and no connection.
type glance struct {
	poller apicall.Poller
	slots  chan struct{} // bounds the polls that fly at once
	end    context.CancelFunc

	// These are set if the poll brought no news.
	failure error
	kind    refusal.Kind
}

// at returns the operation as the poll found it. The error matches
// [context.Canceled] if there is more to wait for. A watcher pauses for a second
// before its first GET.
func (g *glance) at(ctx context.Context, op opwatch.Operation, skipReadiness bool) (opwatch.Operation, error) {
	ctx, g.end = context.WithCancel(transport.WithCallOptions(ctx, transport.WithoutResending()))
	defer g.end()
	var limits timelimit.Limits
	limits.Begin(ctx, &timelimit.Settings{})
	watcher := opwatch.Watcher{SkipLongPolls: true, SkipGKEReadiness: skipReadiness}
	return watcher.WaitThrough(ctx, op, apicall.Wait{Poller: g, Limit: limits.Wait(0)})
}

func (g *glance) Poll(ctx context.Context, poll *apicall.Description) apicall.Answer {
	defer g.end()
	select {
	case g.slots <- struct{}{}:
		defer func() { <-g.slots }()
	case <-ctx.Done():
		return apicall.Answer{Err: ctx.Err()}
	}
	answer := g.poller.Poll(ctx, poll)
	if !answer.OK() && ctx.Err() == nil {
		text := answer.Message(poll)
		if answer.Status != 0 {
			text = fmt.Sprintf("HTTP %d: %s", answer.Status, text)
		}
		g.failure, g.kind = fmt.Errorf("%.500s", text), answer.Kind()
	}
	return answer
}

// failedForGood reports whether the poll failed in a way that time rarely cures.
func (g *glance) failedForGood() bool { return g.failure != nil && g.kind == refusal.Final }
