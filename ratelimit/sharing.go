package ratelimit

import "time"

// sharing is all that a bucket knows of other processes. Its methods run under
// the bucket's lock.
type sharing interface {
	// peers returns how many processes are at work. It reports false while the
	// store has to be heard before more calls go.
	peers(now time.Time) (n int, current bool)
	// hasPublished reports whether the others can know of every change to a gate.
	// A probe is not sent before then, so only one process sends it.
	hasPublished(g *gate, now time.Time) bool

	// hasToken reports whether a shared fixed rate lets a call go. If not, it
	// returns when one may, or zero if the store must be asked.
	hasToken(now time.Time) (time.Time, bool)
	takeToken()
	// tokenDue returns when the next token that it holds can be used, or zero.
	tokenDue() time.Time

	// syncIfDue starts a round trip to the store if one is needed, and returns when
	// to look again.
	syncIfDue(now time.Time) time.Time
	// awaited returns the end of the round trip that a call which began at start is
	// waiting for, or nil.
	awaited(start, now time.Time) <-chan struct{}
	// publish calls dispatch, and if a gate has changed, waits briefly for the store
	// to have that, since the process may be about to exit. It may free the lock meanwhile.
	publish(dispatch func(now time.Time), now time.Time)
}

// alone is the sharing of a limiter that has no store.
type alone struct{}

func (alone) peers(time.Time) (int, bool)                     { return 1, true }
func (alone) hasPublished(*gate, time.Time) bool              { return true }
func (alone) hasToken(now time.Time) (time.Time, bool)        { return now, true }
func (alone) takeToken()                                      {}
func (alone) tokenDue() time.Time                             { return time.Time{} }
func (alone) syncIfDue(time.Time) time.Time                   { return time.Time{} }
func (alone) awaited(_, _ time.Time) <-chan struct{}          { return nil }
func (alone) publish(dispatch func(time.Time), now time.Time) { dispatch(now) }
