package ledger

import (
	"net/http"
	"path"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// Complete adds what a call tells of its operation and the answer does not. It
// comes before [Call.End].
func (c *Call) Complete(op opwatch.Operation) opwatch.Operation {
	if op.Name == "" && op.Err() == nil && c.Masked() {
		if whole, ok := unmask(c.Description, op.Body); ok {
			op = whole
		}
	}
	if op.Target == "" {
		op.Target = c.target()
	}
	return op
}

// target returns the resource that the call acts on, or "" if that is not plain.
// The operations of many APIs, such as Cloud Run and Artifact Registry, name none.
func (c *Call) target() string {
	_, version, called := apiurl.SplitVersion(c.URL.Path)
	if called = strings.Trim(called, "/"); version == "" {
		return ""
	}
	if resource, custom := apiurl.CutVerb(called); custom {
		return resource
	}
	if c.Verb != http.MethodPost && strings.Count(called, "/")%2 == 1 { // collections and IDs, in turn
		return called
	}
	if c.IsCreate() {
		if id := c.CreatedID(path.Base(called)); id != "" {
			return called + "/" + id
		}
	}
	return ""
}
