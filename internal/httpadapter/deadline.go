package httpadapter

import (
	"net/http"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// kinds are the services whose operations have a kind.
var kinds = map[string]string{"compute#operation": "compute", "sql#operation": "sqladmin"}

// DefaultDeadline returns the deadline that a cloud.google.com/go client gives a
// call which has none.
func (c *call) DefaultDeadline(op *opwatch.Operation) time.Duration {
	if !c.ByGeneratedClient() {
		return 0
	}
	service := c.Service
	if op != nil { // which tells the service where an endpoint may not
		doc, _ := jsonscan.Scan(op.Body)
		if service = kinds[doc.Text("kind")]; doc.Raw("kind") == nil && doc.Raw("status") != nil {
			service = "container"
		}
	}
	switch {
	case service == "compute":
		return 600 * time.Second
	case service == "sqladmin":
		return 60 * time.Second
	case service != "container":
		return 0 // the methods that return a google.longrunning operation add none
	case c.Verb == http.MethodDelete:
		return 20 * time.Second
	}
	return 45 * time.Second
}
