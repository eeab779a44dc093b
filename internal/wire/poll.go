package wire

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

// How long one poll may go unanswered. Compute holds a long poll for up to two minutes.
const (
	getTimeout      = 30 * time.Second
	longPollTimeout = 150 * time.Second
)

// A Poller is a RoundTripper that queues requests, and so has to start the
// clock of each poll itself, by calling Poll when the poll's turn comes.
type Poller interface {
	Poll(req *http.Request, long bool) (*http.Response, error)
}

// ErrNoTurn is a Poller's error for a poll that could not leave its queue in time.
var ErrNoTurn error = noTurnError{}

type noTurnError struct{}

func (noTurnError) Error() string { return "it had to wait for quota" }

// Temporary marks the error as one that another poll may not meet.
func (noTurnError) Temporary() bool { return true }

// Poll sends one poll and reads its answer, within a time limit. The response's
// body is a closed Body, which may be cut or over its limit.
func Poll(rt http.RoundTripper, req *http.Request, long bool) (*http.Response, error) {
	limit := getTimeout
	if long {
		limit = longPollTimeout
	}
	ctx, cancel := context.WithTimeout(req.Context(), limit)
	defer cancel()
	resp, err := rt.RoundTrip(req.WithContext(ctx))
	if err != nil {
		if ctx.Err() != nil && req.Context().Err() == nil {
			return nil, unansweredError(limit)
		}
		return nil, err
	}
	if resp == nil {
		return nil, fmt.Errorf("%T returned neither a response nor an error", rt)
	}
	body := Capture(resp)
	if resp.StatusCode < http.StatusMultipleChoices {
		body.Fill(MaxDocument)
	} else {
		body.Fill(MaxError)
	}
	_ = body.Close()
	return resp, nil
}

type unansweredError time.Duration

func (e unansweredError) Error() string {
	return fmt.Sprintf("no answer to a poll in %v", time.Duration(e))
}

// Timeout marks the error as one that another poll may not meet.
func (unansweredError) Timeout() bool { return true }
