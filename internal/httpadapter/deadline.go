package httpadapter

import (
	"net/http"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// DefaultDeadline returns the deadline that a cloud.google.com/go client gives a
// call which has none. It goes by the operation, since an endpoint may not tell
// the service.
func (c *call) DefaultDeadline(op *opwatch.Operation) time.Duration {
	if !strings.Contains(apiurl.Header(c.Header, "X-Goog-Api-Client", "x-goog-api-client"), "gapic/") {
		return 0
	}
	doc, _ := jsonscan.Scan(op.Body)
	switch kind := doc.Text("kind"); {
	case kind == "compute#operation":
		return 600 * time.Second
	case kind == "sql#operation":
		return 60 * time.Second
	case kind != "" || doc.Raw("status") == nil:
		return 0 // the methods that return a google.longrunning operation add none
	case c.Verb == http.MethodDelete:
		return 20 * time.Second // GKE
	}
	return 45 * time.Second // GKE
}
