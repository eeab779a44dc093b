package ratelimit

import "time"

// State describes a bucket, or the gate on one of its methods, at one moment.
type State struct {
	Key Key
	// Method is set if the state is of a quota on that method alone.
	Method string
	// Quota is the name that Google gave in its last refusal, if any.
	Quota string
	// Closed says that the quota is spent, so calls queue.
	Closed bool
	// OpensAt is when a closed quota is expected to refill.
	OpensAt time.Time
	// Size is the learned number of requests in a window, or 0 if unknown.
	Size int
	// Window is the period of the quota, or 0 if Google has not refused.
	Window time.Duration
	// Queued is the number of calls that are waiting.
	Queued int
}
