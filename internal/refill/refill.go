// Package refill predicts when a quota that is counted in fixed windows refills,
// and says when to probe for that. It reads no clock and takes no lock.
package refill

import (
	"cmp"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/moment"
)

// Google counts nearly every rate quota by the minute. Older ones use 100 s.
const (
	usualWindow = time.Minute
	olderWindow = 100 * time.Second
)

// Bounds on a window, whether a refusal states it or a gate works it out.
const (
	MinWindow        = 100 * time.Millisecond
	MaxWindow        = 24 * time.Hour
	maxLearnedWindow = 5 * time.Minute
)

// Bounds on the time between probes that search for a refill.
const (
	FirstProbeGap = 250 * time.Millisecond
	maxProbeGap   = 30 * time.Second
)

// A Predictor is a theory of when a quota refills: at Edge, and every Period
// before and after. Each closure tests the theory. The zero value has none, and
// needs Inform first.
type Predictor struct {
	Stated time.Duration // the window that Google gave, if any
	Period time.Duration
	Edge   Span
	Seen   bool // probes found Edge; otherwise it is a guess
	Sure   bool // the theory predicted the last refill that probes found
}

// Scale is the window to which probe gaps are fitted. It is never a learned
// period, so that a wrong theory cannot make probes frequent.
func (p *Predictor) Scale() time.Duration { return cmp.Or(p.Stated, usualWindow) }

// tolerance is how far off a prediction may be and still count as right.
func (p *Predictor) tolerance() time.Duration { return max(p.Period/100, 20*time.Millisecond) }

// Inform takes in a refusal that ends the window which began at openedAt. Until
// probes have found a refill, it guesses that windows are aligned to the
// server's clock. The refusal's stated window and its date may be zero.
func (p *Predictor) Inform(window time.Duration, date, openedAt, now time.Time) {
	if window > 0 {
		if w := min(max(window, MinWindow), MaxWindow); w != p.Stated {
			*p = Predictor{Stated: w}
		}
	}
	if p.Seen {
		return
	}
	p.Period = p.Scale()
	server, blur := now, p.tolerance()
	if !date.IsZero() && p.Period > time.Second {
		// A date is rounded down to a second, so the refill may come that much sooner.
		server, blur = date, min(time.Second+blur, p.Period/2)
	}
	by := now.Add(server.Truncate(p.Period).Add(p.Period).Sub(server))
	p.Edge = Span{by.Add(-blur), by}
	if !openedAt.IsZero() {
		if e := p.Next(openedAt); e.After.Before(openedAt) {
			p.Edge = Span{e.After, openedAt} // that refill is behind us
		}
	}
}

// Next returns the first refill that a request sent at t may have missed.
func (p *Predictor) Next(t time.Time) Span {
	since := t.Sub(p.Edge.By)
	n := since / p.Period
	if since >= 0 || since%p.Period == 0 {
		n++
	}
	return p.Edge.shift(n * p.Period)
}

// Observe revises the theory, given that a closure which began at closedAt
// ended within found. It reports whether the theory predicted that.
func (p *Predictor) Observe(closedAt time.Time, found Span) (predicted bool) {
	// If no call was there to probe, the refill is known only vaguely. That can
	// refute the theory, but cannot confirm it or found another.
	sharp := found.width() <= max(p.Scale(), found.By.Sub(closedAt))/6
	switch {
	case p.fit(p.Period, closedAt, found):
		p.Seen, p.Sure = p.Seen || sharp, p.Sure || sharp
		return true
	case !sharp:
		p.Seen, p.Sure = false, false
	case p.Stated > 0 || !p.Seen:
		p.Edge, p.Seen, p.Sure = found, true, false
	case p.fit(usualWindow, closedAt, found) || p.fit(olderWindow, closedAt, found):
		p.Sure = true
	default:
		p.Period = roundest(found.After.Sub(p.Edge.By), found.By.Sub(p.Edge.After))
		p.Edge, p.Sure = found, false
	}
	return false
}

// fit adopts a period and narrows the edge, if that period predicts found.
func (p *Predictor) fit(period time.Duration, closedAt time.Time, found Span) bool {
	trial := *p
	trial.Period = period
	common := trial.Next(closedAt).meet(found)
	switch {
	case common.width() > 0:
		trial.Edge = common
	case common.width() > -trial.tolerance() && found.width() < period/6:
		trial.Edge = found // jitter, or drift between the clocks
	default:
		return false
	}
	*p = trial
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

// ProbeAt returns when to probe a gate that closed at closedAt and whose last
// refused request was sent at refusedAt. With probeEarly, a few probes go early
// even though the theory is sure.
func (p *Predictor) ProbeAt(closedAt, refusedAt, now time.Time, probeEarly bool) time.Time {
	due, age := p.Next(closedAt), now.Sub(closedAt)
	// A search doubles its gaps, up to a twentieth of the window or of the wait.
	search := func(since time.Time) time.Duration {
		return min(max(now.Sub(since), FirstProbeGap), max(p.Scale(), age)/20, maxProbeGap)
	}
	if overdue := !refusedAt.Before(due.By); overdue || !p.Sure {
		gap := search(closedAt)
		if p.Sure {
			gap = search(due.By)
		}
		if overdue && p.Period < 2*gap {
			return now.Add(gap)
		}
		return moment.Earliest(now.Add(gap), p.Next(refusedAt).By)
	}

	at := due.By
	if due.width() > p.tolerance() && now.Before(due.middle()) {
		at = due.middle()
	}
	// A probe on time is accepted even if the quota came back long before, so
	// one goes just too early. Its refusal is what upholds the theory.
	if check := due.After.Add(-2 * p.tolerance()); now.Before(check) {
		at = check
	}
	if probeEarly {
		at = moment.Earliest(at, now.Add(max(age, p.Scale()/60)))
	}
	return at
}
