package ratelimit

import (
	"sync/atomic"
	"time"
)

// stampEvery is how many requests the fast path sends for each look at the
// clock, which would otherwise be most of its cost.
const stampEvery = 16

// A tally numbers a bucket's calls, and estimates how many requests Google has
// counted this minute. That is the first guess at a quota's size.
type tally struct {
	arrived   atomic.Int64
	uncounted atomic.Int64 // arrivals that were not sent, or not accepted
	minute    atomic.Int64 // of the last stamp, since 1970
	base      atomic.Int64 // the count when that minute was first seen
}

// send numbers a call that is sent at once, and reports whether to stamp.
func (t *tally) send() (n int64, stamp bool) {
	n = t.arrived.Add(1)
	return n, n%stampEvery == 0
}

// arrive numbers a call that may have to wait.
func (t *tally) arrive(now time.Time) int64 {
	t.stamp(now)
	t.count(-1)
	return t.arrived.Add(1)
}

// count corrects the number of requests that Google has counted.
func (t *tally) count(n int64) { t.uncounted.Add(-n) }

func (t *tally) total() int64 { return t.arrived.Load() - t.uncounted.Load() }

func (t *tally) stamp(now time.Time) {
	if m := minuteOf(now); t.minute.Load() != m && t.minute.Swap(m) != m {
		t.base.Store(t.total())
	}
}

func (t *tally) thisMinute(now time.Time) int {
	t.stamp(now)
	return int(max(0, t.total()-t.base.Load()))
}

// idleFor returns the time since the last stamp, to within a minute.
func (t *tally) idleFor(now time.Time) time.Duration {
	return now.Sub(time.Unix((t.minute.Load()+1)*60, 0))
}

// minuteOf returns the number of whole minutes from 1970 to t.
func minuteOf(t time.Time) int64 { return t.Unix() / 60 }
