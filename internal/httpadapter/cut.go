package httpadapter

import (
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
	"github.com/gcpsettle/gcpsettle/internal/readahead"
)

// maxChecked is how much of a success is read to see whether it is whole.
const maxChecked = 1 << 20

// brokeOff reports whether a success ended before its JSON object did. The body
// then holds no connection. Reading stops at the end of the first object, so a
// stream is not held up.
func brokeOff(body *readahead.Body) bool {
	var progress jsonscan.Progress
	for body.End() == nil && len(body.Bytes()) <= maxChecked {
		body.More()
		if progress.Advance(body.Bytes()); progress.Over() {
			return false
		}
	}
	doc, state := jsonscan.Scan(body.Bytes())
	cut := state == jsonscan.Partial && (body.Cut() != nil || body.Whole() && doc.Len() > 0)
	return cut && body.Detach(maxChecked)
}
