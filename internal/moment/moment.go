// Package moment compares times of which the zero value means "not set".
package moment

import "time"

// Earliest returns the earlier time, taking zero for never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Latest returns the later time, taking zero for long ago.
func Latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
