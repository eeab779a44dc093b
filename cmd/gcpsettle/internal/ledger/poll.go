package ledger

import (
	"encoding/json"
	"net/http"
	"path"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

// Watch arranges for the answer to a command's request to be read as it streams
// by, if it may start an operation inside a batch or end a noted one. Any other
// answer is left alone.
func (l *Ledger) Watch(req *http.Request, resp *http.Response) {
	if resp.StatusCode/100 != 2 {
		return
	}
	if isBatch(req) {
		l.watchBatch(req, resp)
	} else if read := l.pollReader(req); read != nil {
		tap(req, resp, false, func(body []byte, delivered bool) {
			if delivered {
				read(body)
			}
		})
	}
}

// pollReader returns what reads the answer to a request, or nil if the request
// asks after no open operation.
func (l *Ledger) pollReader(req *http.Request) func(body []byte) {
	service, _ := apiurl.Service(req.URL)
	last, verb, _ := strings.Cut(path.Base(strings.TrimSuffix(req.URL.Path, "/wait")), ":")
	saw := func(document []byte) { l.saw(req, document) }
	switch {
	case l.awaits(id{service, last}), l.awaits(id{service, last + ":" + verb}), verb == "fetchPredictOperation":
		return saw
	case (last == "operations" || last == "transferOperations") && l.Open() > 0:
		return func(body []byte) {
			for _, document := range listed(body) {
				saw(document)
			}
		}
	}
	return nil
}

// listed returns the operations on a page of a list, or of Compute's aggregated list.
func listed(body []byte) []json.RawMessage {
	var page struct {
		Operations []json.RawMessage
		Items      json.RawMessage
	}
	if json.Unmarshal(body, &page) != nil {
		return nil
	}
	var items []json.RawMessage
	if json.Unmarshal(page.Items, &items) != nil {
		var scopes map[string]struct{ Operations []json.RawMessage }
		_ = json.Unmarshal(page.Items, &scopes) // any other form lists nothing
		for _, scope := range scopes {
			items = append(items, scope.Operations...)
		}
	}
	return append(items, page.Operations...)
}
