package wire

import (
	"context"
	"time"
)

// Sleep waits for d, or returns the context's error.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Cutoff returns the moment just before the context's deadline by which a call
// has to return, since Google's clients discard any error that comes later.
func Cutoff(ctx context.Context) (time.Time, bool) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Time{}, false
	}
	left := max(time.Until(deadline), 0)
	return deadline.Add(-min(max(left/20, 50*time.Millisecond), time.Second, left/2)), true
}
