package ratelimit

import (
	"cmp"
	"time"
)

// Google counts nearly every rate quota by the minute. Older ones use 100 s.
const (
	usualWindow = time.Minute
	olderWindow = 100 * time.Second
)

// Bounds on a window, whether a refusal states it or a gate works it out.
const (
	minWindow        = 100 * time.Millisecond
	maxWindow        = 24 * time.Hour
	maxLearnedWindow = 5 * time.Minute
)

// Bounds on the time between probes that search for a refill.
const (
	firstProbeGap = 250 * time.Millisecond
	maxProbeGap   = 30 * time.Second
)

// A cycle is a gate's theory of when its quota refills: at edge, and every
// period before and after. Each closure tests the theory.
type cycle struct {
	stated time.Duration // the window that Google gave, if any
	period time.Duration
	edge   span
	seen   bool // probes found edge; otherwise it is a guess
	sure   bool // the theory predicted the last refill that probes found
}

// scale is the window to which probe gaps are fitted. It is never a learned
// period, so that a wrong theory cannot make probes frequent.
func (c *cycle) scale() time.Duration { return cmp.Or(c.stated, usualWindow) }

// tolerance is how far off a prediction may be and still count as right.
func (c *cycle) tolerance() time.Duration { return max(c.period/100, 20*time.Millisecond) }

// inform takes in a refusal that ends the window which began at openedAt. Until
// probes have found a refill, it guesses that windows are aligned to the
// server's clock.
func (c *cycle) inform(r Refusal, openedAt, now time.Time) {
	if r.Window > 0 {
		if w := min(max(r.Window, minWindow), maxWindow); w != c.stated {
			*c = cycle{stated: w}
		}
	}
	if c.seen {
		return
	}
	c.period = c.scale()
	server, blur := now, c.tolerance()
	if !r.Date.IsZero() && c.period > time.Second {
		// Date is rounded down to a second, so the refill may come that much sooner.
		server, blur = r.Date, min(time.Second+blur, c.period/2)
	}
	by := now.Add(server.Truncate(c.period).Add(c.period).Sub(server))
	c.edge = span{by.Add(-blur), by}
	if !openedAt.IsZero() {
		if e := c.next(openedAt); e.after.Before(openedAt) {
			c.edge = span{e.after, openedAt} // that refill is behind us
		}
	}
}

// next returns the first refill that a request sent at t may have missed.
func (c *cycle) next(t time.Time) span {
	since := t.Sub(c.edge.by)
	n := since / c.period
	if since >= 0 || since%c.period == 0 {
		n++
	}
	return c.edge.shift(n * c.period)
}

// observe revises the theory, given that a closure which began at closedAt
// ended within found.
func (c *cycle) observe(closedAt time.Time, found span) {
	// If no call was there to probe, the refill is known only vaguely. That can
	// refute the theory, but cannot confirm it or found another.
	sharp := found.width() <= max(c.scale(), found.by.Sub(closedAt))/6
	switch {
	case c.fit(c.period, closedAt, found):
		c.seen, c.sure = c.seen || sharp, c.sure || sharp
	case !sharp:
		c.seen, c.sure = false, false
	case c.stated > 0 || !c.seen:
		c.edge, c.seen, c.sure = found, true, false
	case c.fit(usualWindow, closedAt, found) || c.fit(olderWindow, closedAt, found):
		c.sure = true
	default:
		c.period = roundest(found.after.Sub(c.edge.by), found.by.Sub(c.edge.after))
		c.edge, c.sure = found, false
	}
}

// fit adopts a period and narrows the edge, if that period predicts found.
func (c *cycle) fit(period time.Duration, closedAt time.Time, found span) bool {
	trial := *c
	trial.period = period
	common := trial.next(closedAt).meet(found)
	switch {
	case common.width() > 0:
		trial.edge = common
	case common.width() > -trial.tolerance() && found.width() < period/6:
		trial.edge = found // jitter, or drift between the clocks
	default:
		return false
	}
	*c = trial
	return true
}

// roundest returns the likeliest length of a window between lo and hi.
func roundest(lo, hi time.Duration) time.Duration {
	middle := lo + (hi-lo)/2
	for _, unit := range [...]time.Duration{30 * time.Second, 10 * time.Second, 5 * time.Second} {
		if d := middle.Round(unit); d > 0 && lo <= d && d <= hi {
			return min(d, maxLearnedWindow)
		}
	}
	return min(max(middle.Round(time.Second), time.Second), maxLearnedWindow)
}

// probeAt returns when to probe a gate that closed at closedAt and whose last
// refused request was sent at refusedAt. ProbeEarly asks for a few early probes even
// though the theory is sure.
func (c *cycle) probeAt(closedAt, refusedAt, now time.Time, probeEarly bool) time.Time {
	due, age := c.next(closedAt), now.Sub(closedAt)
	// A search doubles its gaps, up to a twentieth of the window or of the wait.
	search := func(since time.Time) time.Duration {
		return min(max(now.Sub(since), firstProbeGap), max(c.scale(), age)/20, maxProbeGap)
	}
	if overdue := !refusedAt.Before(due.by); overdue || !c.sure {
		gap := search(closedAt)
		if c.sure {
			gap = search(due.by)
		} else if c.seen && c.stated > 0 {
			// The quota may refill bit by bit, and quick probes would chase each bit.
			gap = max(gap, min(c.stated/20, maxProbeGap))
		}
		if overdue && c.period < 2*gap {
			return now.Add(gap)
		}
		return earliest(now.Add(gap), c.next(refusedAt).by)
	}

	at := due.by
	if due.width() > c.tolerance() && now.Before(due.middle()) {
		at = due.middle()
	}
	// A probe on time is accepted even if the quota came back long before, so
	// one goes just too early. Its refusal is what upholds the theory.
	if check := due.after.Add(-2 * c.tolerance()); now.Before(check) {
		at = check
	}
	if probeEarly {
		at = earliest(at, now.Add(max(age, c.scale()/60)))
	}
	return at
}
