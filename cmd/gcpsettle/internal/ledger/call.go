package ledger

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/rest"
)

// A Call is a request of the command's, from before it is sent.
type Call struct {
	*apicall.Description
	// Poll says that it only asks after operations by their names.
	Poll bool

	sent     tick
	inner    []innerCall // of a batch
	body     *loan       // nil if there is no body, or it cannot be read again
	bodyLost bool        // there is one, and it cannot be read again
}

// Begin notes a request that is about to be sent, and which operations it asks
// after. It replaces req.GetBody with one that works until [Call.End].
func (l *Ledger) Begin(req *http.Request) *Call {
	call := l.describe(req, l.tick())
	if isBatch(call.Description) {
		call.inner = l.innerCalls(call)
		call.Poll = len(call.inner) > 0 && !slices.ContainsFunc(call.inner, func(c innerCall) bool { return !c.Poll })
	}
	return call
}

func (l *Ledger) describe(req *http.Request, sent tick) *Call {
	call := &Call{sent: sent, bodyLost: req.GetBody == nil && req.ContentLength != 0}
	if source := req.GetBody; source != nil {
		call.body = new(loan)
		call.body.source.Store(&source)
		req.GetBody = call.body.get
	}
	about := rest.Describe(req)
	call.Description = &about
	call.Poll = l.notePoll(&about)
	return call
}

// MayStart reports whether the call, or one in its batch, is known to start an operation.
func (c *Call) MayStart() bool {
	if isBatch(c.Description) {
		return slices.ContainsFunc(c.inner, innerCall.starts)
	}
	return c.Route.Starts && !c.Route.Workload && !c.Route.Pass
}

// End lets go of the body of a call that may have started an operation. The
// operation keeps the call's description, and asks it only whether it was a dry run.
func (c *Call) End() {
	if c.body == nil {
		return
	}
	remainder := &noBody
	if c.DryRun() {
		remainder = &dryRunBody
	}
	c.body.source.Store(remainder)
}

// A loan is a request's GetBody, which can be taken back from all who have a copy.
type loan struct {
	source atomic.Pointer[func() (io.ReadCloser, error)]
}

func (l *loan) get() (io.ReadCloser, error) { return (*l.source.Load())() }

var noBody, dryRunBody = bodyOf(""), bodyOf(`{"validateOnly":true}`)

func bodyOf(text string) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }
}
