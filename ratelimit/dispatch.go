package ratelimit

import "time"

// This file lets waiting calls go. A call needs leave from its method's gate,
// its bucket's gate and the fixed rate, and takes all three in one step, so
// that it never holds a probe or a token while it waits for something else.
// No goroutine runs a bucket: whatever changes it calls dispatch, and a timer
// does so while calls wait. All of it runs under the bucket's lock.

// spacing parts calls that leave a queue together. Goroutines that are woken
// at once run in any order, so the last could be the first to reach Google.
const spacing = time.Microsecond

func (b *bucket) queueOf(lane *gate) *queue {
	if lane == nil {
		return &b.queue
	}
	return &lane.queue
}

func (b *bucket) enqueue(w *waiter, now time.Time) {
	if len(b.methods) > 0 {
		w.lane = b.gateNamed(w.methodName())
	}
	q := b.queueOf(w.lane)
	last := w.place == b.tally.arrived.Load()
	q.add(w)
	b.waiting++
	b.dispatch(now)
	w.queued = true
	// A fixed rate tells when the end of the queue will be reached at best.
	if b.pace != nil && last && !w.deadline.IsZero() && !w.finished() {
		if at := b.pace.reach(q.len(), now); at.After(w.deadline) {
			b.fail(w, at, now)
			b.dispatch(now)
		}
	}
}

func (b *bucket) dequeue(w *waiter) {
	b.queueOf(w.lane).remove(w)
	b.waiting--
}

func (b *bucket) move(w *waiter, lane *gate) {
	b.queueOf(w.lane).remove(w)
	w.lane = lane
	b.queueOf(lane).add(w)
}

// dispatch brings the bucket up to now and lets go every call that may.
func (b *bucket) dispatch(now time.Time) {
	b.presumeSilent(now)
	b.removeGates(func(g *gate) bool { return g.outdated(now) })
	for g := range b.gates() {
		g.roll(now)
	}
	wake := b.serve(now)
	b.failHopeless(nil, now)
	for _, g := range b.methods {
		b.failHopeless(g, now)
	}
	wake = earliest(wake, b.syncIfDue(now))
	wake = earliest(wake, b.presumeSilent(now))
	if b.waiting == 0 {
		wake = time.Time{}
		b.pace.unreserve(now)
	}
	b.setAlarm(wake, now)
	b.guarded.Store(b.waiting > 0 || b.whole != nil || len(b.methods) > 0 || b.limiter.link != nil)
}

// serve lets calls go in order, and returns when to try again. Zero means that
// an answer, from Google or the store, has to come first.
func (b *bucket) serve(now time.Time) time.Time {
	shared, peers := b.sharing(now), 1
	if shared {
		peers = max(1, b.peers)
	}
	b.wantTokens = false
	for b.waiting > 0 {
		if shared && b.behind(now) {
			break
		}
		w, wake := b.nextInLine(now, peers)
		if w == nil {
			b.pace.unreserve(now)
			return wake
		}
		if at, ok := b.pace.ready(now, shared); !ok {
			b.wantTokens = at.IsZero()
			return at
		}
		if !b.claimProbes(w, now, shared, peers) {
			break
		}
		b.grant(w, now)
	}
	return time.Time{}
}

// nextInLine returns the earliest call that its gates admit, or else when to
// look again.
func (b *bucket) nextInLine(now time.Time, peers int) (next *waiter, wake time.Time) {
	next = b.queue.first()
	for _, g := range b.methods {
		w := g.queue.first()
		if w == nil {
			continue
		}
		if ok, at := g.admits(w.place, now, peers); !ok {
			wake = earliest(wake, at)
		} else if next == nil || w.place < next.place {
			next = w
		}
	}
	if next != nil && b.whole != nil {
		if ok, at := b.whole.admits(next.place, now, peers); !ok {
			return nil, earliest(wake, at)
		}
	}
	return next, wake
}

// claimProbes makes w the probe of any gate that needs one. It reports false
// while the store has yet to confirm that no other process is probing.
func (b *bucket) claimProbes(w *waiter, now time.Time, shared bool, peers int) bool {
	ok := true
	for _, g := range [...]*gate{w.lane, b.whole} {
		if g == nil || !g.single(peers) {
			continue
		}
		if g.claim == unclaimed || !now.Before(g.probeAt) {
			g.claimProbe(now, b.silence(&b.plain)+firstProbeGap)
		}
		ok = ok && (g.claim == claimed || !shared || g.private)
	}
	return ok
}

func (b *bucket) grant(w *waiter, now time.Time) {
	f := &flight{sent: now}
	for _, g := range [...]*gate{w.lane, b.whole} {
		if g == nil {
			continue
		}
		f.passes = append(f.passes, pass{gate: g, probe: g.claim != unclaimed, closed: g.closed})
		g.claim = unclaimed
		if w.place == g.awayPlace {
			g.awayUntil = time.Time{}
		}
	}
	if len(f.passes) > 0 {
		b.hold(f, w.longPoll)
	}
	b.pace.take()
	b.tally.stamp(now)
	b.tally.count(1)
	b.granted = now
	b.dequeue(w)
	if w.queued || b.spaced.After(now) {
		b.spaced = latest(now, b.spaced.Add(spacing))
		w.sendAt = b.spaced
	}
	w.ticket = Ticket{bucket: b, place: w.place, method: w.method, flight: f}
	close(w.done)
}

// failHopeless fails the calls of a lane whose deadline comes before anything
// can next be sent.
func (b *bucket) failHopeless(lane *gate, now time.Time) {
	until := latest(latest(lane.heldUntil(), b.whole.heldUntil()), b.pace.heldUntil())
	if !until.After(now) {
		return
	}
	q := b.queueOf(lane)
	for w := q.dueBy(until); w != nil; w = q.dueBy(until) {
		b.fail(w, until, now)
	}
}

func (b *bucket) setAlarm(at, now time.Time) {
	if at.Equal(b.alarm) {
		return
	}
	b.alarm = at
	if b.timer != nil {
		b.timer.Stop()
		b.timer = nil
	}
	if !at.IsZero() {
		b.timer = time.AfterFunc(at.Sub(now), b.ring)
	}
}

func (b *bucket) ring() {
	b.mu.Lock()
	now := time.Now()
	b.setAlarm(time.Time{}, now)
	b.dispatch(now)
	b.unlock()
}
