package relay

import (
	"errors"
	"net/http"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/rpc"
	"github.com/gcpsettle/gcpsettle/transport"
)

// roundTripRPC makes a unary gRPC call by its REST form, and passes on any other.
func (r *Relay) roundTripRPC(req *http.Request) (*http.Response, error) {
	c, err := rpc.Parse(req, r.config.Base)
	if err != nil {
		if errors.Is(err, rpc.ErrOversized) {
			r.oversized.Add(1)
		} else {
			r.uncheckedRPCs.Add(1)
		}
		return r.config.Base.RoundTrip(req)
	}
	x := r.begin(c.Request, c)
	route := &x.about.Route
	route.Starts = c.AnswersWithOperation() && !route.Pass // the answer's type is surer than the table of routes
	x.call.starts, x.delay, x.held = x.about.MayStart(), r.delays.ofRPC(c.Deadline), false
	// The client's own bytes go to Google, and Google's own to the client.
	x.send(transport.WithoutRequestIDs(), transport.WithoutJoining())
	// Google is given the client's deadline, so it can end the call before the client does.
	if x.call.starts && x.err == nil && x.resp.StatusCode == http.StatusGatewayTimeout {
		x.call.unanswered = true
	}
	if x.started != nil {
		x.about.Poller = c.Poller()
	}
	resp, err := x.record()
	if err != nil {
		return nil, err
	}
	resp, oversized, err := c.Respond(resp)
	if oversized {
		r.oversized.Add(1)
	}
	return resp, err
}
