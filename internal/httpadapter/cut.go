package httpadapter

import (
	"bytes"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
	"github.com/gcpsettle/gcpsettle/internal/readahead"
	"github.com/gcpsettle/gcpsettle/internal/starter"
)

// maxChecked is how much of a success is read to see whether it is whole.
const maxChecked = 1 << 20

// isSpoiled reports whether a success was cut, or lacks the operation that the
// call is to wait for. Its body then holds no connection. Another host than
// Google's may be a stub that always answers so, and is not asked again.
func (c *call) isSpoiled(resp apicall.Response) bool {
	body := resp.Peek()
	return brokeOff(body) || c.waits && hasNoObject(body) && resp.MayBeDocument() &&
		apiurl.OnGoogleHost(c.URL) && starter.OwesObject(&c.Description) && body.Detach(maxChecked)
}

// hasNoObject reports whether what has been read starts with neither an object nor a byte order mark.
func hasNoObject(body *readahead.Body) bool {
	text := bytes.TrimSpace(body.Bytes())
	return len(text) == 0 || text[0] != '{' && text[0] != 0xef
}

// brokeOff reports whether a success ended before its JSON object did. The body
// then holds no connection. Reading stops at the end of the first object, so a
// stream is not held up.
func brokeOff(body *readahead.Body) bool {
	if body.FillObject(maxChecked) {
		return false
	}
	doc, state := jsonscan.Scan(body.Bytes())
	cut := state == jsonscan.Partial && (body.Cut() != nil || body.Whole() && doc.Len() > 0)
	return cut && body.Detach(maxChecked)
}
