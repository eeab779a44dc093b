package ratelimit

import (
	"slices"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/quotastore"
)

// This file keeps a bucket in step with the same bucket in other processes.
// Each process decides for itself, and publishes a change to a gate by
// compare-and-swap. The loser of a race adopts the winner's record. Taking the
// probe is such a change, so only one process gets it.

// freshFor is how long a busy bucket goes without asking the store for news.
const freshFor = 250 * time.Millisecond

// fleet is a bucket's view of the store.
type fleet struct {
	exchange   *exchange // the one in progress, if any
	syncedAt   time.Time
	peers      int
	wantTokens bool
}

// replica is how a gate stands with its record in the store.
type replica struct {
	private    bool   // the quota is per user, so the gate has no record
	rev        string // of the record that the gate last matched
	dirty      bool   // its knowledge has changed since
	unreported int    // acceptances that the record's count lacks
	claim      claim
}

// A claim is how far this process is in taking a gate's next probe.
type claim uint8

const (
	unclaimed claim = iota
	claiming
	claimed
)

type exchange struct {
	request quotastore.Request
	started time.Time
	awaited bool // the bucket was behind, and is until the reply comes
	ignored bool // a deadline was too near to wait for it
	done    chan struct{}
}

// sharing reports whether the bucket should heed the store.
func (b *bucket) sharing(now time.Time) bool {
	link := b.limiter.link
	if link == nil || link.down.Load() {
		return false
	}
	if at := b.ignoreAt(); !at.IsZero() && !now.Before(at) {
		b.exchange.ignored = true
	}
	return b.exchange == nil || !b.exchange.ignored
}

// ignoreAt returns when to stop waiting for the exchange in progress, so that
// a slow store cannot use up more than half of any call's time.
func (b *bucket) ignoreAt() time.Time {
	deadline := b.queue.soonest()
	for _, g := range b.methods {
		deadline = earliest(deadline, g.queue.soonest())
	}
	x := b.exchange
	if x == nil || x.ignored || deadline.IsZero() {
		return time.Time{}
	}
	return x.started.Add(max(deadline.Sub(x.started)/2, b.limiter.link.timeout/10))
}

// staleAt returns when the bucket next needs news from the store.
func (b *bucket) staleAt() time.Time {
	fresh := freshFor
	for g := range b.gates() {
		fresh = min(fresh, g.cycle.scale()/20)
	}
	return b.syncedAt.Add(fresh)
}

// behind reports whether the store must be asked before more calls go. Counts
// are reported more often as a quota runs out, at last after every request.
func (b *bucket) behind(now time.Time) bool {
	if !b.learns {
		return false
	}
	for g := range b.gates() {
		if !g.private && !g.closed && g.unreported >= g.allowance(now, max(1, b.peers)) {
			return true
		}
	}
	return !now.Before(b.staleAt()) || b.exchange != nil && b.exchange.awaited
}

// unpublished reports whether a gate has changed in a way that the store lacks.
func (b *bucket) unpublished() bool {
	for g := range b.gates() {
		if g.dirty && !g.private {
			return true
		}
	}
	return false
}

// syncIfDue starts an exchange if one is needed, and returns when to look again.
func (b *bucket) syncIfDue(now time.Time) time.Time {
	link := b.limiter.link
	switch {
	case link == nil:
		return time.Time{}
	case link.down.Load():
		link.retry(b.key, now)
		return now.Truncate(retryStoreEvery).Add(retryStoreEvery)
	case b.exchange == nil && (b.unpublished() || b.waiting > 0 && (b.wantTokens || b.behind(now))):
		x := &exchange{started: now, awaited: b.behind(now), done: make(chan struct{})}
		x.request = b.report(now)
		b.exchange = x
		link.ask(x.request, func(reply quotastore.Reply, err error) { b.applyReply(x, reply, err) }, func() {})
	}
	if b.exchange != nil || !b.learns {
		return b.ignoreAt()
	}
	return b.staleAt()
}

// report gathers the bucket's news.
func (b *bucket) report(now time.Time) quotastore.Request {
	req := quotastore.Request{Bucket: storeName(b.key)}
	if b.wantTokens {
		req.Tokens, req.Interval, req.Burst = b.waiting, b.pace.duration(1), b.pace.local.Burst()
	}
	for g := range b.gates() {
		if g.private || !g.dirty && g.unreported == 0 {
			continue
		}
		u := quotastore.Update{Gate: g.method, Epoch: g.epoch, Count: g.unreported}
		if g.dirty {
			u.State, u.Rev, u.NewRev = g.encode(now), g.rev, newID()
		}
		g.dirty, g.unreported = false, 0
		req.Updates = append(req.Updates, u)
	}
	return req
}

// applyReply ends an exchange.
func (b *bucket) applyReply(x *exchange, reply quotastore.Reply, err error) {
	if err != nil {
		b.limiter.link.fail(err)
	}
	b.mu.Lock()
	defer b.unlock()
	now := time.Now()
	if err != nil {
		for g := range b.gates() {
			g.dirty = true // the store may lack any of it
		}
	} else {
		b.syncedAt, b.peers = now, reply.Peers
		if x.request.Tokens > 0 && !x.ignored {
			b.pace.receive(reply.Tokens, now.Add(reply.FirstToken), now)
		}
		b.merge(x, reply.Records, now)
	}
	b.exchange = nil
	b.dispatch(now)
	close(x.done)
}

func (b *bucket) merge(x *exchange, records []quotastore.Record, now time.Time) {
	held := make(map[string]bool, len(records))
	for _, rec := range records {
		held[rec.Gate] = true
		if b.learns {
			b.mergeRecord(x, rec, now)
		}
	}
	b.removeGates(func(g *gate) bool { return !g.private && b.superseded(g.method, g.quota) })
	for g := range b.gates() {
		if !held[g.method] {
			g.dirty = true // the store has restarted, or the record has expired
		}
	}
}

// superseded reports whether a method's quota has turned out to be the whole
// bucket's, which another process may have been the one to see.
func (b *bucket) superseded(method, quota string) bool {
	return method != "" && b.whole != nil && b.whole.quota == quota
}

func (b *bucket) mergeRecord(x *exchange, rec quotastore.Record, now time.Time) {
	var sent quotastore.Update
	for _, u := range x.request.Updates {
		if u.Gate == rec.Gate {
			sent = u
		}
	}
	g := b.gateNamed(rec.Gate)
	switch {
	case g != nil && g.private:
		return
	case g != nil && sent.State != "" && rec.Rev == sent.NewRev:
		if g.claim == claiming && !g.dirty {
			// However slow the store was, there must be time left to use the claim.
			g.claim, g.probeAt = claimed, latest(g.probeAt, now.Add(minSilence))
		}
	case g != nil && rec.Rev == g.rev:
	default:
		// The store read its clock about halfway through the exchange.
		k, ok := decode(rec, x.started.Add(now.Sub(x.started)/2))
		newer := g != nil && (g.dirty || sent.State != "") && g.follows(&k)
		switch {
		case ok && !newer && !k.outdated(now) && !b.superseded(rec.Gate, k.quota):
			g = b.adopt(g, rec.Gate, k, now)
		case g == nil:
			return
		default:
			g.dirty = true // ours is the better record
		}
	}
	g.rev = rec.Rev
	if rec.Epoch == g.epoch {
		used := max(0, rec.Count+g.unreported)
		if used > g.used {
			g.moved = now
		}
		g.used = used
	}
}

// adopt replaces what a gate knows with what another process wrote.
func (b *bucket) adopt(g *gate, method string, k quotaState, now time.Time) *gate {
	if g == nil {
		g = b.addGate(method, now)
	}
	if k.epoch != g.epoch {
		g.used, g.unreported = 0, 0
	}
	if k.closed && !g.closed {
		g.moved = latest(g.moved, b.moved)
	}
	g.quotaState, g.dirty, g.claim = k, false, unclaimed
	return g
}

// finish dispatches after a request's outcome and unlocks the bucket. If the
// outcome changed a gate it waits for the store to have that, since the process
// may be about to exit.
func (b *bucket) finish(now time.Time) {
	changed := b.limiter.link != nil && b.unpublished()
	b.dispatch(now)
	for changed && b.publishing() {
		done := b.exchange.done
		b.unlock()
		timer := time.NewTimer(b.limiter.link.timeout/10 - time.Since(now))
		select {
		case <-done:
		case <-timer.C:
			changed = false
		}
		timer.Stop()
		b.mu.Lock()
	}
	b.unlock()
}

// publishing reports whether a change is on its way to the store, or is next.
func (b *bucket) publishing() bool {
	changes := func(u quotastore.Update) bool { return u.State != "" }
	return b.exchange != nil && (b.unpublished() || slices.ContainsFunc(b.exchange.request.Updates, changes))
}
