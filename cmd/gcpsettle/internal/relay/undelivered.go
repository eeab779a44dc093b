package relay

import (
	"cmp"
	"net/http"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/ttl"
)

// repeatWithin is for how long an equal call counts as a repeat, as in the library.
const repeatWithin = 2 * time.Minute

// undelivered holds the request IDs of the parts that had succeeded when their client gave up on a
// batch. To the library those calls have ended, so their repeats would be applied again.
// One part excuses one repeat with the same credentials, unless another change to its resource comes first.
type undelivered struct {
	parts ttl.Map[partKey, acceptedPart]
}

// A partKey names a resource, or else a call.
type partKey struct {
	service, resource string
	call              ledger.Identity
}

type acceptedPart struct {
	call   ledger.Identity
	caller apicall.Digest
	id     string
}

func keyOf(call *ledger.Call) partKey {
	if name := apicall.ResourceOf(call.Description).Name(); name != "" {
		return partKey{service: call.Service, resource: name}
	}
	return partKey{call: call.Identity()}
}

func callerOf(call *ledger.Call) apicall.Digest { return apicall.CallerOf(call.Credentials()) }

func requestID(query string) string {
	id, _ := apiurl.Param(query, "requestId")
	other, _ := apiurl.Param(query, "request_id")
	return cmp.Or(id, other)
}

func (u *undelivered) note(x *exchange) {
	id := requestID(x.call.query)
	if x.call.own.Context().Err() == nil || x.err != nil || x.resp.StatusCode/100 != 2 || id == "" || requestID(x.about.URL.RawQuery) != "" {
		return
	}
	u.parts.Put(keyOf(x.about), acceptedPart{x.about.Identity(), callerOf(x.about), id}, time.Now().Add(repeatWithin))
}

// repeat returns a call's request, with the ID of the part that it repeats if there is one.
func (u *undelivered) repeat(call *ledger.Call, req *http.Request) *http.Request {
	if !u.parts.InUse() || call.Route.Read {
		return req
	}
	part, found := u.parts.Take(keyOf(call))
	if !found || requestID(req.URL.RawQuery) != "" || part.call != call.Identity() || part.caller != callerOf(call) {
		return req
	}
	req = req.Clone(req.Context())
	req.URL.RawQuery = apiurl.Join(req.URL.RawQuery, "requestId="+part.id)
	return req
}
