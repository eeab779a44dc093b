package relay

import (
	"cmp"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/transport"
)

// How long a call may be delayed by default. Terraform's provider sends a call again after 120 s,
// and abandons a GKE mutation, with its cluster, much sooner. That does a read no harm, so
// a read's limit is only kept below gcloud's timeout, which is 300 s.
const (
	defaultChangeDelay = 100 * time.Second
	defaultGKEDelay    = 25 * time.Second
	defaultReadDelay   = 270 * time.Second
	// foreverDelay stands for any longer one, so that adding to it cannot overflow.
	foreverDelay = 365 * 24 * time.Hour
	// timeToAnswer is how much of a client's stated deadline is kept for the last attempt, or else a quarter of it.
	timeToAnswer = 10 * time.Second
)

// delays holds how long each kind of call may be delayed. A read's is the longest.
type delays struct{ read, change time.Duration }

// delaysFor returns the delays for what the user allows, which is zero by default.
func delaysFor(allowed time.Duration) delays {
	allowed = min(allowed, foreverDelay)
	return delays{cmp.Or(allowed, defaultReadDelay), cmp.Or(allowed, defaultChangeDelay)}
}

// ofChange keeps GKE's shorter limit unless the user allows more than the
// default, which shows that the child is not Terraform.
func (d delays) ofChange(service string) time.Duration {
	if service == "container" && d.change <= defaultChangeDelay {
		return min(d.change, defaultGKEDelay)
	}
	return d.change
}

// ofRPC needs no allowance for a timeout that cannot be seen, since a gRPC client states its deadline.
// It ends before that, so that the client gets Google's refusal, and is not left in doubt.
func (d delays) ofRPC(deadline time.Time) time.Duration {
	if deadline.IsZero() {
		return d.read
	}
	left := time.Until(deadline)
	return max(min(d.read, left-min(left/4, timeToAnswer)), time.Nanosecond)
}

// delayLimit returns how long one of the child's REST calls may be delayed.
func (r *Relay) delayLimit(call *ledger.Call) time.Duration {
	switch {
	case call.Poll && r.background.hasSpent(call.Service):
		// Background polls may have taken a window of its quota.
		return max(r.delays.read, r.delays.change+quotaWindow)
	case call.Route.Read:
		return r.delays.read
	}
	return r.delays.ofChange(call.Service)
}

// resendLimits keeps the library's own limits on waiting for a quota from
// ending a call before the delay that is allowed.
func resendLimits(allowed time.Duration) transport.CallOption {
	longer := allowed + quotaWindow + time.Minute
	return transport.WithResendLimits(transport.ResendLimits{Rate: longer, Exhausted: longer, InFlight: longer})
}
