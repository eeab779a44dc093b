package engine

import (
	"context"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/observe"
	"github.com/gcpsettle/gcpsettle/internal/timelimit"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// A wait is a call's wait for its operation, and the [apicall.Poller] of that.
type wait struct {
	call   *Call
	method string // as the memory of durations names it
	watch  stopwatch
	ended  bool // the operation is done, though its target may not be ready
}

func (w *wait) Poll(ctx context.Context, poll *apicall.Description) apicall.Answer {
	c := w.call
	c.trace.result.Polls++
	c.trace.emit(observe.Record.Polled)
	answer := c.sendPoll(ctx, poll, c.adapter)
	if answer.OK() {
		w.watch.polled(poll.Route.LongPoll)
	}
	return answer
}

// progress takes in what the operation or its target now reports.
func (w *wait) progress(op opwatch.Operation) {
	c := w.call
	if op.Done && !w.ended {
		w.ended = true
		c.leaveLine(true)
		if len(op.Errors) == 0 {
			c.engine.durations.Add(w.method, w.watch.duration())
		}
	}
	c.trace.emit(func(r observe.Record) { r.Progress(op) })
	if hook := c.settings.Watcher.OnProgress; hook != nil {
		hook(op)
	}
}

// await follows an operation to its end, and then its target.
func (c *Call) await(op opwatch.Operation, limit timelimit.Limit) (opwatch.Operation, error) {
	w := &wait{call: c, method: c.durationKey(), watch: startStopwatch(), ended: op.Done}
	watcher := c.settings.Watcher
	watcher.OnProgress = w.progress
	return watcher.WaitThrough(c.ctx, op, apicall.Wait{Poller: w, Limit: limit, Usual: c.engine.durations.Usual(w.method)})
}

// sendPoll throttles and resends a poll like any other request.
func (c *Call) sendPoll(ctx context.Context, poll *apicall.Description, once apicall.Poller) apicall.Answer {
	sender := &pollSender{poll: poll, once: once}
	sender.limits.Begin(ctx, nil)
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
