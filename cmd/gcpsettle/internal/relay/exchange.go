package relay

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

// An exchange is one of the child's calls in its REST form: a request, a part of a batch or an RPC.
type exchange struct {
	relay *Relay
	about *ledger.Call
	call  call
	delay time.Duration
	held  bool

	resp    *http.Response
	err     error
	started *opwatch.Operation
}

// begin notes a call whose attempts are to go through via.
func (r *Relay) begin(req *http.Request, via http.RoundTripper) *exchange {
	about := r.ledger.Begin(req)
	req = r.undelivered.repeat(about, req)
	return &exchange{
		relay: r, about: about, call: call{own: req, via: via, project: about.Project, starts: about.MayStart()}, delay: r.delayLimit(about),
		held: r.config.Hold && !about.Route.HoldsMore, // a command that gave up on a held call would never get its private key
	}
}

// send takes the call through the library.
func (x *exchange) send(more ...transport.CallOption) {
	r, req := x.relay, x.call.own
	note := func(op opwatch.Operation) {
		if !x.about.Route.CannotFail {
			x.started = &op
		}
	}
	mode := transport.ResendOnly()
	if x.held {
		mode = transport.Wait()
	}
	own := []transport.CallOption{
		mode, transport.MaxDelay(x.delay), transport.OnStart(note), transport.OnProgress(note),
		transport.OnResend(func(resend transport.Resend) {
			if refusal.Kind(resend.Cause).OfQuota() {
				r.background.refusedCall(x.about.Description)
			}
		}),
	}
	ctx := transport.WithCallOptions(withCall(req.Context(), &x.call), slices.Concat(own, r.notices, more)...)
	ctx, ended := r.config.Meter.Begin(ctx, x.about.Description)
	x.resp, x.err = r.transport.RoundTrip(req.WithContext(ctx)) //nolint:bodyclose // It goes to the child.
	ended()
}

// record notes what the call has started or ended, as its answer is about to go to the child.
func (x *exchange) record() (*http.Response, error) {
	r, req := x.relay, x.call.own
	x.about.SentQuery = x.call.query
	gone := req.Context().Err() != nil
	if x.err == nil && !gone && r.refusals.note(x.about, x.resp) {
		r.background.refusedCall(x.about.Description)
	}
	if x.started != nil {
		x.recordOperation(x.about.Complete(*x.started), gone)
	} else {
		x.recordOther(gone)
	}
	if r.total.Add(1) == longRun && r.config.OnLongRun != nil {
		r.config.OnLongRun()
	}
	if x.call.attempts > 1 {
		r.resent.Add(1)
	}
	if x.started != nil && x.err != nil && !gone {
		return unsettled(req, x.err), nil
	}
	return x.resp, x.err
}

// masked reports whether the call has gone with a field mask. A hold drops one.
func (x *exchange) masked() bool { return !x.held && x.about.Masked() }

func (x *exchange) recordOperation(op opwatch.Operation, gone bool) {
	if gone {
		op.Done = op.Done && (!x.masked() || op.Err() != nil)
		x.relay.ledger.Started(x.about, op)
	} else {
		x.relay.ledger.Answered(x.about, op, x.err, x.masked())
	}
	// A tool that never polls does not look at an operation that fails at once, either.
	if op.Err() != nil && !x.held {
		x.relay.config.OnFailure(report.Of(op, nil))
	}
}

// recordOther is for a call in whose answer the library has found no operation.
func (x *exchange) recordOther(gone bool) {
	book, about, c, resp := &x.relay.ledger, x.about, &x.call, x.resp
	switch {
	case x.err != nil:
		if why := whyLost(about, x.err, gone, c.connected); why != "" {
			book.Lost(about, why)
		}
	case c.unanswered && resp.StatusCode >= http.StatusInternalServerError && isChange(about):
		book.Lost(about, answerLost) // a resend's server error says nothing of the attempt before it
	case c.starts && resp.StatusCode/100 == 2 && isOpaque(resp):
		book.Lost(about, "the answer is too large, or not in a form that is read here")
	case c.starts && x.masked() && resp.StatusCode/100 == 2:
		book.Masked(about, resp)
	default:
		book.Completed(about, resp.StatusCode)
		book.Watch(c.own.Context(), about, resp)
	}
}

// isOpaque reports whether an answer says that it is in a form which is not read here.
func isOpaque(resp *http.Response) bool {
	encoding := strings.ToLower(resp.Header.Get("Content-Encoding"))
	return encoding != "" && encoding != "identity" && encoding != "gzip" || strings.Contains(resp.Header.Get("Content-Type"), "protobuf")
}

// unsettled answers a held call whose change was accepted but did not settle.
// The status is one on which no client sends the change again.
func unsettled(req *http.Request, cause error) *http.Response {
	var document struct {
		Error struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
		} `json:"error"`
	}
	document.Error.Code, document.Error.Message = http.StatusFailedDependency, "gcpsettle: "+cause.Error()
	body, _ := json.Marshal(document) // a number and a string cannot fail to encode
	return &http.Response{
		StatusCode:    http.StatusFailedDependency,
		Header:        http.Header{"Content-Type": {"application/json; charset=UTF-8"}},
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
		Request:       req,
	}
}
