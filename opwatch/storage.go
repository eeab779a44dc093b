package opwatch

import (
	"net/url"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
)

// storage is longrunning with a kind. Its names are
// projects/_/buckets/BUCKET/operations/ID, but its getter is at b/BUCKET/operations/ID.
var storage = &dialect{
	name:    "storage",
	matches: hasKind("storage#operation"),
	read:    readLongrunning,
	locate: func(doc jsonscan.Object, op *Operation, call *url.URL) address {
		prefix := callPrefix(call, "b")
		if fits(op.Name, "projects/*/buckets/*/operations/*") {
			return at(prefix, "b/"+strings.SplitN(op.Name, "/", 4)[3])
		}
		return at(prefix, operationIn(apiurl.Last(op.Name), []string{selfScope(doc)}, "b/*"))
	},
}
