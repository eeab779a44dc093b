package relay

import (
	"errors"
	"slices"
	"strings"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/transport"
)

// tokenServices take POSTs that change nothing.
var tokenServices = []string{"oauth2", "sts", "iamcredentials", "securetoken"}

// whyLost says why the outcome of a call that got no answer is unknown. It
// returns "" if the call has changed nothing, or is none that a report lists.
func whyLost(call *ledger.Call, err error, gone, connected bool) string {
	const unknown = ", so the change may have been applied"
	switch {
	case errors.As(err, new(*transport.NotSentError)), !connected:
	case gone && call.MayStart():
		return "the command left before Google answered" + unknown
	case gone:
	case call.MayStart(), isPlainChange(call):
		return "its answer was lost" + unknown
	}
	return ""
}

// isPlainChange reports whether a call changes something without an operation.
// An upload is left out, since its client resumes it after a break.
func isPlainChange(call *ledger.Call) bool {
	return !call.Route.Read && !call.Route.Pass && !call.Route.Workload &&
		!slices.Contains(tokenServices, call.Service) && !strings.HasPrefix(call.URL.Path, "/oauth2/") &&
		!strings.HasPrefix(call.URL.Path, "/upload/") && !strings.HasPrefix(call.URL.Path, "/resumable/")
}
