package relay

import (
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/transport"
)

// How long a call may be delayed. Terraform's provider sends a call again after
// 120 s, and abandons a GKE mutation, with its cluster, much sooner.
const (
	DefaultMaxDelay = 100 * time.Second
	maxGKEDelay     = 25 * time.Second
	// foreverDelay stands for any longer one, so that adding to it cannot overflow.
	foreverDelay = 365 * 24 * time.Hour
)

// delayLimit returns how long one of the child's calls may be delayed.
func (r *Relay) delayLimit(call *ledger.Call) time.Duration {
	switch {
	case call.Poll && r.background.hasSpent(call.Service):
		// Background polls may have taken a window of its quota. If the child's own
		// timeout comes first, no harm is done by its sending a poll again.
		return r.config.MaxDelay + quotaWindow
	case call.Route.Read:
		return r.config.MaxDelay
	}
	return changeDelay(call.Service, r.config.MaxDelay)
}

// changeDelay keeps GKE's shorter limit unless the user allows more than the
// default, which shows that the child is not Terraform.
func changeDelay(service string, allowed time.Duration) time.Duration {
	if service == "container" && allowed <= DefaultMaxDelay {
		return min(allowed, maxGKEDelay)
	}
	return allowed
}

// resendLimits keeps the library's own limits on waiting for a quota from
// ending a call before the delay that is allowed.
func resendLimits(allowed time.Duration) transport.CallOption {
	longer := allowed + quotaWindow + time.Minute
	return transport.WithResendLimits(transport.ResendLimits{Rate: longer, Exhausted: longer, InFlight: longer})
}
