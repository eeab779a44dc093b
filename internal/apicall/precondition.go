package apicall

import (
	"regexp"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

// preconditionNames are the fields and parameters with which a request depends on an earlier read.
// An etag has to start a word, or "imageTag" would be one.
const preconditionNames = `([\w.]*[_.])?etag|[\w.]*((?-i:E)tag|fingerprint|transaction(_?id)?|preconditions?)` +
	`|current_?document[\w.]*|(resource|base|settings)_?version|if\w+match`

var (
	preconditionParam  = regexp.MustCompile(`(?i)^(` + preconditionNames + `)$`)
	preconditionField  = regexp.MustCompile(`(?i)"(` + preconditionNames + `)"\s*:\s*("[^"]|[{\[\d])`)
	preconditionHeader = regexp.MustCompile(`(?i)^(x-goog-(copy-source-)?)?if-`)
)

// Conditional reports whether the request holds an etag, a fingerprint, a
// precondition or a transaction, at any depth. A body that cannot be searched may.
func (d *Description) Conditional() bool {
	for name := range d.Header {
		if preconditionHeader.MatchString(name) {
			return true
		}
	}
	for name, value := range apiurl.Params(d.URL.RawQuery) {
		if value != "" && preconditionParam.MatchString(name) {
			return true
		}
	}
	// An upload's body is the user's own data.
	if _, upload := apiurl.Param(d.URL.RawQuery, "uploadType"); upload || apiurl.TrimUpload(d.URL.Path) != d.URL.Path {
		return false
	}
	if strings.Contains(apiurl.Header(d.Header, "Content-Type", "content-type"), "protobuf") ||
		apiurl.Header(d.Header, "Content-Encoding", "content-encoding") != "" {
		return true
	}
	body, whole := d.bodyStart()
	return !whole || preconditionField.Match(body)
}
