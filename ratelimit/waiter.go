package ratelimit

import (
	"context"
	"fmt"
	"time"
)

// A waiter is a call inside Acquire. Its bucket's lock guards it until done is
// closed.
type waiter struct {
	place    int64
	method   fmt.Stringer
	name     string // of method, once it was needed
	longPoll bool
	start    time.Time
	patience time.Duration
	limit    time.Time // the request's own deadline
	deadline time.Time // the earlier of that and the context's

	lane                *gate // the gate of its method, if that has one
	lineIndex, dueIndex int   // in its queue
	queued              bool  // it could not go as it arrived

	done   chan struct{}
	ticket Ticket
	sendAt time.Time // if not zero, it must not use the ticket before then
	err    error
}

func newWaiter(ctx context.Context, r Request, now time.Time) *waiter {
	w := &waiter{
		method: r.Method, longPoll: r.LongPoll,
		start: r.Start, patience: r.Patience, limit: r.Deadline, deadline: r.Deadline,
		done: make(chan struct{}),
	}
	if w.start.IsZero() {
		w.start = now
	}
	if d, ok := ctx.Deadline(); ok {
		w.deadline = earliest(w.deadline, d)
	}
	return w
}

func (w *waiter) methodName() string {
	if w.name == "" {
		w.name = methodName(w.method)
	}
	return w.name
}

func (w *waiter) finished() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// await blocks until w is let go or gives up.
func (b *bucket) await(ctx context.Context, w *waiter, onQueue func(State)) (Ticket, error) {
	for !w.finished() {
		b.mu.Lock()
		now := time.Now()
		giveUpAt := b.giveUpAt(w, now)
		if !w.finished() && !giveUpAt.IsZero() && !now.Before(giveUpAt) {
			b.fail(w, time.Time{}, now)
			b.dispatch(now)
		}
		state := b.state(b.obstacle(w, now))
		// Asking the store is not queueing: say nothing until it has answered.
		var asking <-chan struct{}
		if onQueue != nil && b.exchange != nil && !state.Closed && now.Sub(w.start) < b.limiter.link.timeout {
			asking = b.exchange.done
		}
		b.unlock()

		if onQueue != nil && asking == nil && !w.finished() {
			onQueue(state)
			onQueue = nil
		}
		if !sleep(ctx, giveUpAt, w.done, asking) {
			b.cancel(w)
			return Ticket{}, ctx.Err()
		}
	}
	if !w.sendAt.IsZero() && time.Now().Before(w.sendAt) && !sleep(ctx, w.sendAt, nil, nil) {
		b.cancel(w)
		return Ticket{}, ctx.Err()
	}
	return w.ticket, w.err
}

// sleep waits for until or for either channel. It reports false if ctx ends first.
func sleep(ctx context.Context, until time.Time, done, wake <-chan struct{}) bool {
	var alarm <-chan time.Time
	if !until.IsZero() {
		timer := time.NewTimer(time.Until(until))
		defer timer.Stop()
		alarm = timer.C
	}
	select {
	case <-ctx.Done():
		return false
	case <-done:
	case <-alarm:
	case <-wake:
	}
	return true
}

// cancel takes w out of the queue, or hands back the ticket that it just got.
func (b *bucket) cancel(w *waiter) {
	b.mu.Lock()
	if !w.finished() {
		b.dequeue(w)
		b.dispatch(time.Now())
	}
	b.unlock()
	w.ticket.Release()
}

// obstacle returns the gate at which w waits, or nil if there is none.
func (b *bucket) obstacle(w *waiter, now time.Time) *gate {
	g := w.lane
	if g != nil && (b.whole == nil || g.closed && now.Before(g.probeAt)) {
		return g
	}
	return b.whole
}

// giveUpAt returns when w gives up if its queue does not move again.
func (b *bucket) giveUpAt(w *waiter, now time.Time) time.Time {
	if w.patience <= 0 {
		return w.limit
	}
	moved := latest(b.moved, b.granted)
	var verdictAt time.Time
	switch g := b.obstacle(w, now); {
	case g == nil:
	case g.presumed.After(g.moved) && now.Sub(g.presumed) < slowestRefusal:
		// The silence may yet end in a refusal. Look again when it cannot.
		moved, verdictAt = g.moved, g.presumed.Add(slowestRefusal)
	case g.closed:
		moved = latest(g.moved, g.presumed)
	default:
		moved = latest(moved, latest(g.moved, g.presumed))
	}
	return earliest(w.limit, latest(verdictAt, latest(w.start, moved).Add(w.patience)))
}

// fail ends w's wait. It could not have gone before notBefore.
func (b *bucket) fail(w *waiter, notBefore, now time.Time) {
	s := b.state(b.obstacle(w, now))
	w.err = &WaitError{Key: b.key, Quota: s.Quota, Waited: now.Sub(w.start), OpensAt: latest(s.OpensAt, notBefore)}
	b.dequeue(w)
	close(w.done)
}
