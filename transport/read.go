package transport

import (
	"net/http"

	"github.com/gcpsettle/gcpsettle/internal/routes"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

// An attempt is one send and what it brought.
type attempt struct {
	granted turn
	answer
}

// readAtOnce is the short way for the commonest call, a GET that has a turn and
// succeeds, and allocates nothing for it. It returns that response. If it sent
// the request and more is to be done, it returns the attempt instead.
func (t *transport) readAtOnce(req *http.Request) (*http.Response, *attempt) {
	ctx := req.Context()
	if req.Method != http.MethodGet || req.URL == nil || t.err != nil || req.Body != nil && req.Body != http.NoBody ||
		ctx.Value(callOptionsKey{}) != nil || ctx.Err() != nil || !routes.IsPlainGET(req.URL.Path) {
		return nil, nil
	}
	var granted turn
	if t.limiter != nil {
		var ok bool
		granted.key = t.keyOf(req, true)
		if granted.ticket, ok = t.limiter.Try(ratelimit.Request{Key: granted.key, Method: (*methodOf)(req)}); !ok {
			return nil, nil
		}
	}
	resp, err := t.base.RoundTrip(req)
	if err != nil || resp == nil || resp.StatusCode >= http.StatusBadRequest || t.addedQuotaProject.Load() == nil {
		return nil, &attempt{granted, answer{resp, err}}
	}
	granted.ticket.Accepted()
	return resp, nil
}
