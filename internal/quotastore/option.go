package quotastore

import "time"

// Option is the method set of ratelimit.Option. It is declared here so that a
// store's package can make an option without ratelimit exporting a way to.
type Option interface{ option() }

// IsOption makes a type that embeds it an [Option].
type IsOption struct{}

func (IsOption) option() {}

// Use is the option that gives a limiter a store.
type Use struct {
	IsOption
	Store Store
	// Timeout is how long an exchange may take before the store counts as down.
	Timeout time.Duration
	// Err reports a bad option of the store's own.
	Err error
}
