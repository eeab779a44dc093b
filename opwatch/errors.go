package opwatch

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// maxListed bounds the problems in an error's text. A bulk operation can have thousands.
const maxListed = 5

// A FailedError says that an operation ended in failure. It may have left its
// target behind, whole or in part.
type FailedError struct {
	Operation Operation
}

func (e *FailedError) Error() string {
	problems := e.Operation.Errors
	var reasons []string
	for _, p := range problems[:min(len(problems), maxListed)] {
		reasons = append(reasons, p.String())
	}
	if more := len(problems) - maxListed; more > 0 {
		reasons = append(reasons, fmt.Sprintf("and %d more", more))
	}
	return fmt.Sprintf("%v failed: %s", e.Operation, strings.Join(reasons, "; "))
}

// An UnknownError says that Google accepted a change, and that its outcome could
// not be learned. The change may yet happen. Pass Operation.Token() to
// [Watcher.Resume], or make the same call again through the same client of package
// transport, which then joins this operation instead of starting another.
//
// It does not unwrap to its cause, since callers take a 404 for "already gone"
// and a timeout for "send it again". It matches [context.Canceled] if the wait
// was canceled.
type UnknownError struct {
	// Operation is as it was last seen.
	Operation Operation
	// Cause matches [context.DeadlineExceeded] if time ran out.
	Cause error
	// PollStatus is the HTTP status of the last poll, if that was an error, and
	// otherwise 0. A 404 can mean that the operation has expired.
	PollStatus int
	// Joinable says that the client remembers the call, so that making it again
	// within two minutes does not apply the change twice.
	Joinable bool
}

func (e *UnknownError) Error() string {
	next := "check the target before repeating the call"
	if e.Operation.address.path != "" {
		next = "resume with its token"
	}
	if e.Joinable {
		next = "make the same call again to learn it, or " + next
	}
	return fmt.Sprintf("the change was accepted, but the outcome of %v is unknown (%s); %s", e.Operation, reword(e.Cause), next)
}

// Is reports whether target is [context.Canceled] and the wait was canceled.
func (e *UnknownError) Is(target error) bool { return isCanceled(e.Cause, target) }

// A NotReadyError says that an operation succeeded, but that its target did not
// become ready. Operation.Target names it, and Operation.TargetState gives its
// state. Like an [UnknownError], it does not unwrap to its cause.
type NotReadyError struct {
	Operation Operation
	// Cause matches [context.DeadlineExceeded] if time ran out.
	Cause error
}

func (e *NotReadyError) Error() string {
	op := e.Operation
	state := "its state is " + op.TargetState
	if op.TargetState == "" {
		state = "its state is unknown"
	}
	return fmt.Sprintf("operation %s succeeded, but %s is not ready: %s (%s); inspect it instead of repeating the call",
		tidy(op.Name), tidy(op.Target), state, reword(e.Cause))
}

// Is reports whether target is [context.Canceled] and the wait was canceled.
func (e *NotReadyError) Is(target error) bool { return isCanceled(e.Cause, target) }

// resendCues are phrases on which callers, Google's own clients among them, send
// a call again. In these errors they are about a poll, not the call.
var resendCues = strings.NewReplacer(
	"connection reset", "connection was reset", "connection refused", "connection was refused",
	"broken pipe", "pipe was broken", "deadline exceeded", "deadline passed", "unexpected EOF", "early end",
	"i/o timeout", "no answer in time", "handshake timeout", "handshake got no answer",
)

func reword(cause error) string { return resendCues.Replace(fmt.Sprint(cause)) }

func isCanceled(cause, target error) bool {
	return errors.Is(target, context.Canceled) && errors.Is(cause, target)
}
