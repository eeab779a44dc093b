package timelimit

import (
	"context"
	"fmt"
	"time"
)

// An ExpiredError says that a wait ended because a limit came. It matches
// [context.DeadlineExceeded].
type ExpiredError struct {
	Kind     Kind
	Waited   time.Duration
	LastPoll error // if it failed
}

func (e *ExpiredError) Error() string {
	text := fmt.Sprintf("time ran out after %v", e.Waited.Round(100*time.Millisecond))
	if e.LastPoll != nil {
		text += "; last poll: " + e.LastPoll.Error()
	}
	return text
}

// Is reports whether target is [context.DeadlineExceeded].
func (e *ExpiredError) Is(target error) bool { return target == context.DeadlineExceeded }
