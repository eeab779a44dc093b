package engine

import (
	"context"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/observe"
	"github.com/gcpsettle/gcpsettle/internal/timelimit"
)

// Poll makes the call the [apicall.Poller] of its own wait.
func (c *Call) Poll(ctx context.Context, poll *apicall.Description) apicall.Answer {
	c.trace.result.Polls++
	c.trace.emit(observe.Record.Polled)
	return c.sendPoll(ctx, poll, c.adapter)
}

// sendPoll throttles and resends a poll like any other request.
func (c *Call) sendPoll(ctx context.Context, poll *apicall.Description, once apicall.Poller) apicall.Answer {
	sender := &pollSender{poll: poll, once: once, limits: timelimit.Begin(ctx, nil)}
	r := request{call: c, description: poll, sender: sender, limits: &sender.limits, pollCtx: ctx}
	return r.send()
}

// A pollSender is the [Sender] of a poll, which is made anew for each attempt.
type pollSender struct {
	poll   *apicall.Description
	once   apicall.Poller
	limits timelimit.Limits
}

func (s *pollSender) Send(ctx context.Context) apicall.Answer { return s.once.Poll(ctx, s.poll) }
func (*pollSender) Rewind() bool                              { return true }
func (*pollSender) Abandon()                                  {}
