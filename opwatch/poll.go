package opwatch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
	"github.com/gcpsettle/gcpsettle/internal/redact"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
	"github.com/gcpsettle/gcpsettle/internal/wire"
)

// How long polls may keep failing in a way that time rarely cures. A new
// operation can be invisible for a while, and a token can be about to be renewed.
const (
	grace         = 30 * time.Second
	notFoundGrace = time.Minute
	resumedGrace  = 5 * time.Second // before any answer: the link may be mistyped
)

// A follower is the state of one wait.
type follower struct {
	watcher *Watcher
	op      Operation
	start   time.Time
	limit   time.Time
	resumed bool // and nothing has been heard of the operation yet

	failure      *pollError // of the last poll
	failingSince time.Time  // the first of the present run of like, lasting failures
}

// A pollError says why a poll brought no news.
type pollError struct {
	err     error
	status  int
	lasting bool
	hint    time.Duration
}

// An answer is a whole JSON object from a poll.
type answer struct {
	doc  jsonscan.Object
	body []byte
	sent *http.Request // with the credentials that were added below
}

func (f *follower) ask(ctx context.Context, q query) (answer, *pollError) {
	if !q.ofTarget {
		q.params = apiurl.Join(f.op.address.params, q.params)
	}
	req := f.op.origin.request(ctx, q)
	resp, err := f.send(req, q.long) //nolint:bodyclose // A poll's body is closed already.
	if err != nil {
		return answer{}, &pollError{err: redact.Error(err, req), lasting: refusal.OfError(err).Kind == refusal.Final}
	}
	if resp.StatusCode/100 != 2 {
		verdict := refusal.Of(resp)
		return answer{}, &pollError{
			err:     fmt.Errorf("HTTP %d: %s", resp.StatusCode, tidy(redact.Text(refusal.Message(resp), req, resp.Request))),
			status:  resp.StatusCode,
			lasting: verdict.Kind == refusal.Final,
			hint:    verdict.Hint,
		}
	}
	body := wire.Capture(resp)
	doc, state := jsonscan.Scan(body.Bytes())
	if state == jsonscan.Complete && len(body.Bytes()) <= wire.MaxDocument {
		return answer{doc, body.Bytes(), resp.Request}, nil
	}
	cut := body.Cut() != nil || state == jsonscan.Partial && body.Whole() && len(doc) > 0
	return answer{}, &pollError{err: redact.Error(whyLost(body, jsonscan.Invalid), req, resp.Request), lasting: !cut}
}

func (f *follower) send(req *http.Request, long bool) (*http.Response, error) {
	transport := f.watcher.Transport
	if transport == nil {
		transport = http.DefaultTransport
	}
	if poller, ok := transport.(wire.Poller); ok {
		return poller.Poll(req, long)
	}
	return wire.Poll(transport, req, long)
}

// note records how a poll went. It returns an error once polls have failed for
// too long in a way that time does not cure.
func (f *follower) note(ctx context.Context, failure *pollError) error {
	if failure == nil {
		f.failure, f.failingSince, f.resumed = nil, time.Time{}, false
		return nil
	}
	if ctx.Err() != nil || f.failure != nil && errors.Is(failure.err, wire.ErrNoTurn) {
		return nil // the poll ended on this side, so Google's last word stands
	}
	if f.failure != nil && (f.failure.status != failure.status || !f.failure.lasting) {
		f.failingSince = time.Time{}
	}
	f.failure = failure
	if !failure.lasting {
		return nil
	}
	if f.failingSince.IsZero() {
		f.failingSince = time.Now()
	}
	allowed := grace
	if f.resumed {
		allowed = resumedGrace
	} else if failure.status == http.StatusNotFound {
		allowed = notFoundGrace
	}
	if time.Since(f.failingSince) < allowed && !errors.Is(failure.err, errTooLarge) {
		return nil
	}
	return fmt.Errorf("last poll: %w", failure.err)
}

// pause waits until the next poll is due, counting from when the last was sent.
// The gap grows with the square root of the wait's age: most operations end
// within seconds, and a few take hours.
func (f *follower) pause(ctx context.Context, sent time.Time) error {
	now := time.Now()
	seconds := min(max(1.9*math.Sqrt(now.Sub(f.start).Seconds()), 1), 30)
	due := sent.Add(time.Duration(seconds * (0.95 + rand.Float64()/10) * float64(time.Second)))
	if f.failure != nil {
		due = now.Add(max(min(due.Sub(sent), 10*time.Second), f.failure.hint))
	}
	// One last look before the limit may still find the end.
	deadline, _ := ctx.Deadline()
	last := deadline.Add(-min(deadline.Sub(f.start)/10, time.Second))
	if due.After(last) && sent.Before(last.Add(-100*time.Millisecond)) && (f.failure == nil || f.failure.hint == 0) {
		due = last
	}
	if wire.Sleep(ctx, due.Sub(now)) != nil {
		return f.stopped(ctx)
	}
	return nil
}

// stopped returns the cause for a context that has ended.
func (f *follower) stopped(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return context.Canceled
	}
	expired := &expiredError{waited: time.Since(f.start)}
	if f.failure != nil {
		expired.lastPoll = f.failure.err
	}
	return expired
}

// report makes next the operation, and tells the user if anything has changed.
func (f *follower) report(next Operation) {
	op := f.op
	f.op = next
	changed := next.Status != op.Status || next.Done != op.Done || next.Progress != op.Progress ||
		next.Detail != op.Detail || next.TargetState != op.TargetState ||
		next.ReadyBy.IsZero() != op.ReadyBy.IsZero() || len(next.Warnings) != len(op.Warnings)
	if changed && f.watcher.OnProgress != nil {
		f.watcher.OnProgress(next)
	}
}
