package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
	"github.com/gcpsettle/gcpsettle/internal/observe"
	"github.com/gcpsettle/gcpsettle/internal/wire"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// UnsettledHeader is set on a response that hands back an operation because of
// [HandBackAfter] or a client's own deadline. The operation is still running, or
// its target is not yet ready. The value is a token for [opwatch.Watcher.Resume].
const UnsettledHeader = "Gcpsettle-Unsettled"

// settle turns the answer to a call into the end of the operation that it
// started, if it started one.
func (c *call) settle(first *http.Response) (*http.Response, error) {
	op, ok := c.settings.watcher.Recognize(c.req, first)
	if !ok {
		return first, nil
	}
	return c.settleOperation(first, op)
}

func (c *call) settleOperation(first *http.Response, op opwatch.Operation) (*http.Response, error) {
	s, waits := c.begin(), c.settings.mode == wait
	var until time.Time
	var handBack bool
	if waits {
		until, handBack = c.waitLimit(&op)
	}
	s.result.Operation = &op
	s.tell(func(r observe.Record) { r.Started(op, until) })
	if c.settings.onStart != nil {
		c.settings.onStart(op)
	}

	endedAtOnce, err := op.Done, op.Err()
	if waits {
		if !endedAtOnce {
			_ = first.Body.Close()
		}
		op, err = c.watcher(until).Wait(s.ctx, op)
	}
	s.result.Outcome = outcomeOf(op, err)
	if err != nil {
		s.result.Message = err.Error()
	}

	var failed *opwatch.FailedError
	isFailure := errors.As(err, &failed)
	switch {
	case isFailure && !c.settings.keepFailed && c.settings.mode != resendOnly:
		_ = first.Body.Close()
		resp := failed.Response()
		resp.Request = c.req
		return resp, nil
	case err == nil, isFailure:
	case handBack && ranOutAt(err, until) && isWhole(op.Body):
		s.result.Outcome = observe.Running
		s.result.Message = "handed back unsettled, so the caller has to wait for it"
		_ = first.Body.Close()
		resp := withBody(first, op.Body)
		resp.Header.Set(UnsettledHeader, op.Token())
		return resp, nil
	default:
		_ = first.Body.Close()
		return nil, err
	}
	if !waits || endedAtOnce {
		return first, nil
	}
	return withBody(first, op.Body), nil
}

func (c *call) watcher(until time.Time) *opwatch.Watcher {
	w := c.settings.watcher
	w.Transport, w.Timeout = c, max(time.Until(until), time.Nanosecond)
	w.OnProgress = chain(func(op opwatch.Operation) {
		c.story.tell(func(r observe.Record) { r.Progress(op) })
	}, w.OnProgress)
	return &w
}

// waitLimit returns when the wait for the operation ends, and whether the
// operation is then handed back instead of being an error.
func (c *call) waitLimit(op *opwatch.Operation) (until time.Time, handBack bool) {
	until = time.Now().Add(c.settings.watcher.Timeout)
	after := c.settings.handBackAfter
	if at := c.start.Add(after); after > 0 && !at.After(until) {
		until, handBack = at, true
	}
	if cutoff, ok := wire.Cutoff(c.req.Context()); ok && cutoff.Before(until) {
		return cutoff, after > 0 || !c.settings.strictDeadline && c.hasClientDeadline(op)
	}
	return until, handBack
}

func outcomeOf(op opwatch.Operation, err error) observe.Outcome {
	switch {
	case op.Err() != nil:
		return observe.Failed
	case op.Done && err == nil:
		return observe.Succeeded
	case op.Done:
		return observe.NotReady
	case err == nil:
		return observe.Running
	}
	return observe.Unknown
}

// ranOutAt reports whether a wait ended because it reached until, and not a
// readiness test's own, shorter limit.
func ranOutAt(err error, until time.Time) bool {
	var cause error
	var unknown *opwatch.UnknownError
	var unready *opwatch.NotReadyError
	if errors.As(err, &unknown) {
		cause = unknown.Cause
	} else if errors.As(err, &unready) {
		cause = unready.Cause
	}
	return errors.Is(cause, context.DeadlineExceeded) && time.Until(until) < time.Second
}

func isWhole(body []byte) bool {
	_, state := jsonscan.Scan(body)
	return state == jsonscan.Complete
}

// withBody returns a 200 like the call's first answer, with the operation's last body.
func withBody(first *http.Response, body []byte) *http.Response {
	resp := *first
	resp.Status, resp.StatusCode = "200 OK", http.StatusOK
	resp.Header = make(http.Header, len(first.Header)+1)
	for name, values := range first.Header {
		if name != "Content-Encoding" && name != "Etag" {
			resp.Header[name] = values
		}
	}
	resp.Header["Content-Length"] = []string{strconv.Itoa(len(body))}
	resp.ContentLength, resp.TransferEncoding, resp.Trailer = int64(len(body)), nil, nil
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return &resp
}
