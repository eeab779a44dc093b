package ledger

import (
	"fmt"
	"net/http"
	"sync"
	"unique"
)

// maxHeaders bounds the headers that are kept for sharing.
const maxHeaders = 64

// headers keeps one copy of the headers that many calls have in common. An open
// operation holds its call's, which with the token are half of its size.
type headers struct {
	mu     sync.Mutex
	byText map[string]http.Header
}

// share returns a header that sends the same request, and must not be changed.
func (h *headers) share(header http.Header) http.Header {
	header = header.Clone()
	header.Del("Content-Length") // net/http writes its own
	text := fmt.Sprintf("%q", header)

	h.mu.Lock()
	defer h.mu.Unlock()
	if shared, ok := h.byText[text]; ok {
		return shared
	}
	if h.byText == nil || len(h.byText) == maxHeaders {
		h.byText = map[string]http.Header{}
	}
	// Calls that differ in one header, such as a trace's ID, still have their token in common.
	for _, values := range header {
		for i, value := range values {
			values[i] = unique.Make(value).Value()
		}
	}
	h.byText[text] = header
	return header
}
