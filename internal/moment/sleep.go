package moment

import (
	"context"
	"time"
)

// Sleep waits for until, unless that is zero, or for either channel. It reports false if ctx ends first.
func Sleep(ctx context.Context, until time.Time, done, wake <-chan struct{}) bool {
	var alarm <-chan time.Time
	if !until.IsZero() {
		timer := time.NewTimer(time.Until(until))
		defer timer.Stop()
		alarm = timer.C
	}
	select {
	case <-ctx.Done():
		return false
	case <-done:
	case <-alarm:
	case <-wake:
	}
	return true
}
