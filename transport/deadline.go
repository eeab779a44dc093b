package transport

import (
	"net/http"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// hasClientDeadline reports whether the call's deadline is the one that a
// cloud.google.com/go client gives a call that has none. Nothing marks it as
// such but its length.
func (c *call) hasClientDeadline(op *opwatch.Operation) bool {
	if !strings.Contains(apiurl.Header(c.req.Header, "X-Goog-Api-Client", "x-goog-api-client"), "gapic/") {
		return false
	}
	deadline, _ := c.req.Context().Deadline()
	used := clientDeadline(op, c.req.Method) - deadline.Sub(c.start)
	return 0 <= used && used < 2*time.Second
}

// clientDeadline goes by the operation, since an endpoint may not tell the service.
func clientDeadline(op *opwatch.Operation, method string) time.Duration {
	doc, _ := jsonscan.Scan(op.Body)
	switch kind := doc.Text("kind"); {
	case kind == "compute#operation":
		return 600 * time.Second
	case kind == "sql#operation":
		return 60 * time.Second
	case kind != "" || doc.Raw("status") == nil:
		return 0 // the methods that return a google.longrunning operation add none
	case method == http.MethodDelete:
		return 20 * time.Second // GKE
	}
	return 45 * time.Second // GKE
}
