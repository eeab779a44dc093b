package ledger

import (
	"crypto/sha256"
	"fmt"
	"net/http"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// A Call is a request of the command's, from before it is sent.
type Call struct {
	*apicall.Description
	// Poll says that it only asks after operations by their names.
	Poll bool
	// SentQuery, once it is set, is the query as it went to Google, with any request ID that was added.
	SentQuery string
	// Poller, if it is set, sends the polls of its operation in place of REST.
	Poller http.RoundTripper

	req  *http.Request
	sent tick
}

// Begin notes a request that is about to be sent, and which operations it asks after.
func (l *Ledger) Begin(req *http.Request) *Call {
	about := apicall.DescribeHTTP(req)
	if about.Route.CannotFail {
		about.Route.Starts = false // it has no failure to report, so it counts as a plain change
	}
	return &Call{Description: &about, Poll: l.notePoll(&about), req: req, sent: l.tick()}
}

// MayStart reports whether the call is known to start an operation.
func (c *Call) MayStart() bool { return c.Route.Starts && !c.Route.Workload && !c.Route.Pass }

// An Identity is equal for the calls that ask for the same.
type Identity [16]byte

// Identity leaves out what differs between two tries, such as a request ID. All polls of one operation have the same.
func (c *Call) Identity() Identity {
	digest := sha256.New()
	if asked, _ := c.OpID(); c.Poll {
		_, _ = fmt.Fprintf(digest, "%q", asked)
	} else {
		_, _ = fmt.Fprintf(digest, "%q", []string{apiOf(c).host, c.Verb, c.URL.Path})
		writeArguments(digest, c) // without them, the path is all that can be told
	}
	return Identity(digest.Sum(nil))
}

// Complete adds what a call tells of its operation and the answer does not.
func (c *Call) Complete(op opwatch.Operation) opwatch.Operation {
	if op.Name == "" && op.Err() == nil && c.Masked() {
		op = op.WithCall(c.req)
	}
	if op.Target == "" { // the operations of many APIs, such as Cloud Run and Artifact Registry, name none
		op.Target = apicall.ResourceOf(c.Description).Name()
	}
	return op
}

const hiddenByMask = "the call's field mask hid the operation"

// Masked notes the operation in an answer whose field mask left too little to
// recognise it by. Its name or its link is enough to follow it.
func (l *Ledger) Masked(call *Call, resp *http.Response) {
	body := apicall.Peek(resp)
	body.Fill(apicall.MaxDocument)
	if op := call.Complete(opwatch.Operation{Body: body.Bytes()}); op.Token() != "" {
		l.Started(call, op)
	} else {
		l.Lost(call, hiddenByMask)
	}
}
