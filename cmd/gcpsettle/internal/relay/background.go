package relay

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/timelimit"
	"github.com/gcpsettle/gcpsettle/internal/ttl"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

// A poll spends the child's quota, and a quota shows only once it is spent.
const (
	// These bound all background polls together. Cloud SQL allows 500 gets a minute.
	backgroundRate  = 3 // a second
	backgroundBurst = 30
	// maxInFlight is how many may be on their way, so that a refusal stops the rest of a burst.
	maxInFlight = 5
	// refusalCooldown is how long a service gets no poll after a refusal. It is over a
	// window, so a child that spends each window's quota has it all.
	refusalCooldown = 2 * time.Minute
	// A child that has polled a method's operations within busyFor is probably working
	// through them, so the others get only one poll in each busyGap between them.
	busyFor = 30 * time.Second
	busyGap = 10 * time.Second
	// quotaWindow is how long a call may have to wait for a quota that a poll has spent.
	quotaWindow = time.Minute
	// pollingFor is how long after its last poll of a service the child may still need that quota at short notice.
	pollingFor = 30 * time.Minute
	// abandonedAfter is how long after the child's last poll an operation counts as
	// left. Compute holds a poll for up to two minutes.
	abandonedAfter = 3 * time.Minute
	// pollsPerAge sets the gap between a server's polls of an old operation, as a share of its age.
	pollsPerAge = 20
	// maxFailures is how many polls may fail for good before an operation is left for the end.
	maxFailures = 5
)

// pauses come before an operation's first poll, its second, and so on. The last repeats.
var pauses = [...]time.Duration{3 * time.Second, 3 * time.Second, 5 * time.Second, 10 * time.Second}

// A background follows the operations that the child does not poll, while the
// child runs. It takes only the quota that the child seems not to need.
type background struct {
	relay   *Relay
	began   time.Time
	wake    chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup

	// These hold the services that have refused a request, and that were polled, within refusalCooldown.
	coolingDown, spent ttl.Map[string, struct{}]

	mu sync.Mutex
	// Each lane has one pause, so it is in order of time.
	lanes    [len(pauses)][]turn
	busyPoll time.Time
}

// A turn is an operation's next poll.
type turn struct {
	entry *ledger.Entry
	// These are from the background's start, which is a third of the size of a time.
	due, added, polled time.Duration
	lane, failures     int
}

func newBackground(r *Relay) *background {
	return &background{relay: r, began: time.Now(), wake: make(chan struct{}, 1), cancel: func() {}}
}

func (b *background) now() time.Duration { return time.Since(b.began) }

func (b *background) start(ctx context.Context) {
	ctx, b.cancel = context.WithCancel(transport.WithCallOptions(ctx, transport.WithPriority(ratelimit.LowPriority)))
	b.running.Go(func() { b.run(ctx) })
}

// stop returns once no poll is on its way.
func (b *background) stop() {
	b.cancel()
	b.running.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.lanes[:])
}

// dropEnded frees the turns of operations that have ended. While new ones come faster than they can be polled, the later lanes do not move.
func (b *background) dropEnded() {
	// The ledger's lock comes before this one, since it is held while a turn is added.
	b.mu.Lock()
	turns := slices.Concat(b.lanes[:]...)
	b.mu.Unlock()
	ended := map[*ledger.Entry]bool{}
	for _, t := range turns {
		_, open := b.relay.ledger.Pending(t.entry)
		ended[t.entry] = !open
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, lane := range b.lanes {
		b.lanes[i] = slices.DeleteFunc(lane, func(t turn) bool { return ended[t.entry] })
	}
}

func (b *background) add(e *ledger.Entry) { b.schedule(turn{entry: e, added: b.now()}, 0) }

func (b *background) schedule(t turn, lane int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t.lane = min(lane, len(pauses)-1)
	t.due = b.now() + pauses[t.lane]
	b.lanes[t.lane] = append(b.lanes[t.lane], t)
	if len(b.lanes[t.lane]) == 1 {
		select {
		case b.wake <- struct{}{}:
		default:
		}
	}
}

// next waits for a turn that is due. The youngest operations go first.
func (b *background) next(ctx context.Context) (turn, bool) {
	for ctx.Err() == nil {
		wait := time.Hour
		b.mu.Lock()
		for i, lane := range b.lanes {
			if len(lane) == 0 {
				continue
			}
			wait = min(wait, lane[0].due-b.now())
			if wait <= 0 {
				b.lanes[i] = lane[1:]
				b.mu.Unlock()
				return lane[0], true
			}
		}
		b.mu.Unlock()
		select {
		case <-time.After(wait):
		case <-b.wake:
		case <-ctx.Done():
		}
	}
	return turn{}, false
}

func (b *background) run(ctx context.Context) {
	budget := rate.NewLimiter(backgroundRate, backgroundBurst)
	inFlight := make(chan struct{}, maxInFlight)
	for {
		t, ok := b.next(ctx)
		if !ok {
			return
		}
		p, ok := b.relay.ledger.Pending(t.entry)
		if !ok || p.DryRun {
			continue
		}
		if isWatched(p) || !b.hasRoom(p.Method.Service) || !b.takeTurn(t, p.Method) {
			b.schedule(t, len(pauses))
			continue
		}
		if timelimit.Sleep(ctx, budget.Reserve().Delay()) != nil {
			return
		}
		inFlight <- struct{}{} // each ends with ctx
		b.running.Go(func() {
			defer func() { <-inFlight }()
			b.poll(ctx, t, p.Method.Service)
		})
	}
}

func (b *background) poll(ctx context.Context, t turn, service string) {
	book := &b.relay.ledger
	// The turn may have waited for the budget, or for room among the polls on their way.
	p, ok := book.Pending(t.entry)
	if !ok {
		return
	}
	if isWatched(p) || !b.hasRoom(service) {
		b.schedule(t, t.lane+1)
		return
	}
	t.polled = b.now()
	b.spent.Put(service, struct{}{}, time.Now().Add(refusalCooldown))
	// A target's state is read last: in a run only at the end, when it is known what else the child did to it.
	lasting := b.relay.config.Lasting
	readsTarget := lasting && p.Operation.Done
	op, state, err := b.relay.pollOnce(ctx, p, !readsTarget || p.Superseded)
	settled := readsTarget && (state == opwatch.Succeeded || report.Of(op, err).Outcome == report.Failed)
	if isRefused(err) {
		b.refused(service)
	} else if isLasting(err) {
		t.failures++
	}
	switch {
	case op.Done && op.Err() == nil && service == "container" && !settled:
		book.Advance(t.entry, op)
		if lasting && t.failures < maxFailures {
			b.schedule(t, len(pauses))
		}
	case op.Done:
		if result, news := book.Followed(t.entry, op, err); news && result.Outcome == report.Failed {
			b.relay.config.OnFailure(result)
		}
	case t.failures < maxFailures:
		b.schedule(t, t.lane+1)
	}
}

// isWatched reports whether the child is looking after an operation itself.
func isWatched(p ledger.Pending) bool { return time.Since(p.Polled) < abandonedAfter }

// hasRoom reports whether a service's quota can spare a poll.
func (b *background) hasRoom(service string) bool {
	// A child's call that may not wait for the refill would be refused.
	if b.relay.delays.ofChange(service) <= quotaWindow && time.Since(b.relay.ledger.LastPoll(ledger.Method{Service: service})) < pollingFor {
		return false
	}
	_, refused := b.coolingDown.Get(service)
	return !refused
}

// takeTurn reports whether an operation may be polled now. A server's clients may never stop
// polling, so it cannot leave an old operation to them. It asks after one less and less often.
func (b *background) takeTurn(t turn, m ledger.Method) bool {
	age := b.now() - t.added
	if b.relay.config.Lasting && age >= abandonedAfter {
		return b.now()-t.polled >= age/pollsPerAge
	}
	return b.takeBusyTurn(m)
}

// takeBusyTurn reports whether an operation of the method may be polled, given the child's own polls.
func (b *background) takeBusyTurn(m ledger.Method) bool {
	if time.Since(b.relay.ledger.LastPoll(m)) >= busyFor {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.busyPoll) < busyGap {
		return false
	}
	b.busyPoll = time.Now()
	return true
}

// refusedCall records a quota refusal of one of the child's calls.
// Only Compute is known to count writes apart from polls.
func (b *background) refusedCall(call *apicall.Description) {
	if call.Route.Read || call.Route.Pass || call.Service != "compute" {
		b.refused(call.Service)
	}
}

func (b *background) refused(service string) {
	b.coolingDown.Put(service, struct{}{}, time.Now().Add(refusalCooldown))
}

// hasSpent reports whether a service was polled so lately that the child's calls may still be behind.
func (b *background) hasSpent(service string) bool {
	_, spent := b.spent.Get(service)
	return spent
}
