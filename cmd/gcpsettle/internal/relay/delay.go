package relay

import (
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/transport"
)

// How long a call may be delayed. Terraform's provider sends a call again after
// 120 s, and abandons a GKE mutation, with its cluster, much sooner.
const (
	DefaultMaxDelay = 100 * time.Second
	maxGKEDelay     = 25 * time.Second
)

// delayLimit keeps GKE's shorter limit unless the user allows more than the
// default, which shows that the child is not Terraform.
func delayLimit(call *apicall.Description, allowed time.Duration) time.Duration {
	if call.Service == "container" && !call.Route.Read && allowed <= DefaultMaxDelay {
		return min(allowed, maxGKEDelay)
	}
	return allowed
}

// resendLimits keeps the library's own limits on waiting for a quota from
// ending a call before the delay that is allowed.
func resendLimits(allowed time.Duration) transport.CallOption {
	longer := allowed + time.Minute
	return transport.WithResendLimits(transport.ResendLimits{Rate: longer, Exhausted: longer, InFlight: longer})
}
