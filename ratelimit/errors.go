package ratelimit

import (
	"fmt"
	"time"
)

// A WaitError says that a request was not sent, because its turn did not come
// in time or is known to lie beyond its deadline.
type WaitError struct {
	Key Key
	// Quota is the name that Google gave in its last refusal, if any.
	Quota string
	// Waited is the time since the request's Start.
	Waited time.Duration
	// OpensAt is when the request was expected to go, or zero if unknown.
	OpensAt time.Time
}

func (e *WaitError) Error() string {
	what := "the rate limit"
	if e.Quota != "" {
		what = fmt.Sprintf("quota %q", e.Quota)
	}
	return fmt.Sprintf("ratelimit: request not sent: gave up after %v on %s of %v; allow more time or raise the limit",
		e.Waited.Round(time.Millisecond), what, e.Key)
}
