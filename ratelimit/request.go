package ratelimit

import (
	"fmt"
	"time"
)

// A Request asks for leave to send one HTTP request.
type Request struct {
	Key Key
	// Method names the API method, such as "POST projects/*/serviceAccounts".
	// Its String method is called only once Google has refused a request of
	// the bucket. It may be nil.
	Method fmt.Stringer
	// LongPoll marks a request that hangs until something happens. It is
	// charged when sent, and no other call waits for its answer.
	LongPoll bool
	// Start is when the call began waiting. Zero means now.
	Start time.Time
	// Patience ends the wait once this long has passed since the later of
	// Start and the last time that the queue moved, so a long queue that
	// Google is serving fails no one. Zero means no limit.
	Patience time.Duration
	// Deadline is a hard limit besides the context's. Zero means none.
	Deadline time.Time
	// Previous is the call's last, refused ticket. It keeps the call's place
	// in the queue.
	Previous Ticket
	// OnQueue, if not nil, is called at most once for each Acquire, on the
	// caller's goroutine, when the call has to wait.
	OnQueue func(State)
}

// A Refusal is what Google said when it refused a request for its rate.
type Refusal struct {
	// Quota identifies the quota by its metric and limit name. It may be
	// empty. Refusals with equal strings are taken to be of one quota.
	Quota string
	// Shared says that the quota covers the whole bucket, as Compute's main
	// groups do. Otherwise only the refused method is held, until a second
	// method draws the same refusal.
	Shared bool
	// PerUser says that the quota counts each user apart. What is learned
	// about it stays in this process.
	PerUser bool
	// Limit is the number of requests in a window, or 0 if not stated.
	Limit int
	// Window is the period of the quota, or 0 if not stated.
	Window time.Duration
	// RetryAfter is the server's hint, or 0 if it gave none.
	RetryAfter time.Duration
	// Date is the response's Date header, or zero if it had none.
	Date time.Time
}
