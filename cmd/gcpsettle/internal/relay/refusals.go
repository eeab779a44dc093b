package relay

import (
	"net/http"
	"sync"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
)

// maxRefused is how many different calls are remembered. Any more count as never having succeeded.
const maxRefused = 100_000

// refusals counts the quota refusals that reach the child, since gcloud can turn one into an empty list.
type refusals struct {
	mu            sync.Mutex
	calls, polls  int                          // of a rate
	standing      map[ledger.Identity]struct{} // the calls that have not succeeded since
	beyondMaximum int
}

// note looks at the answer that the child gets, and reports whether it is the refusal of a rate.
func (r *refusals) note(call *ledger.Call, resp *http.Response) bool {
	// That a resource is gone is the true answer to a read or a delete.
	if resp.StatusCode < http.StatusBadRequest || resp.StatusCode == http.StatusNotFound && (call.Route.Read || call.Verb == http.MethodDelete) {
		r.succeeded(call)
		return false
	}
	if !refusal.IsRejection(resp.StatusCode) {
		return false
	}
	v := apicall.Judge(resp)
	if v.Kind.OfQuota() || v.Kind == refusal.InFlight || v.Lasting {
		r.refused(call, v.Kind.OfQuota())
	}
	return v.Kind.OfQuota()
}

func (r *refusals) refused(call *ledger.Call, ofRate bool) {
	id := call.Identity()
	r.mu.Lock()
	defer r.mu.Unlock()
	if ofRate {
		r.calls++
	}
	if ofRate && call.Poll {
		r.polls++
	}
	if r.standing == nil {
		r.standing = map[ledger.Identity]struct{}{}
	}
	if _, known := r.standing[id]; !known && len(r.standing) == maxRefused {
		r.beyondMaximum++
		return
	}
	r.standing[id] = struct{}{}
}

func (r *refusals) succeeded(call *ledger.Call) {
	if _, _, standing := r.counts(); standing == 0 {
		return
	}
	id := call.Identity()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.standing, id)
}

func (r *refusals) counts() (calls, polls, neverSucceeded int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls, r.polls, len(r.standing) + r.beyondMaximum
}
