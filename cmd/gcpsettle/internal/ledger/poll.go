package ledger

import (
	"context"
	"net/http"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
)

// Watch arranges for the answer to a command's request to be read as it streams
// by, if it may start an operation inside a batch or end a noted one. Any other
// answer is left alone.
func (l *Ledger) Watch(client context.Context, req *apicall.Description, resp *http.Response) {
	if resp.StatusCode/100 != 2 {
		return
	}
	if isBatch(req) {
		l.watchBatch(client, req, resp)
	} else if read := l.pollReader(req); read != nil {
		tap(client, resp, false, func(body []byte, delivered bool) {
			if delivered {
				read(body)
			}
		})
	}
}

// pollReader returns what reads the answer to a request, or nil if the request
// asks after no open operation.
func (l *Ledger) pollReader(req *apicall.Description) func(body []byte) {
	asked := idOf(req.Service, strings.TrimSuffix(strings.TrimRight(req.URL.Path, "/"), "/wait"))
	last, verb, _ := strings.Cut(asked.lastSegment, ":")
	saw := func(document []byte) { l.saw(req, document) }
	switch {
	case l.awaits(id{req.Service, last}), l.awaits(asked), verb == "fetchPredictOperation":
		return saw
	case (last == "operations" || last == "transferOperations") && l.Open() > 0:
		return func(page []byte) { eachListed(page, saw) }
	}
	return nil
}

// eachListed calls f with the operations on a page of a list, or of Compute's aggregated list.
func eachListed(body []byte, f func(document []byte)) {
	page, state := jsonscan.Scan(body)
	if state != jsonscan.Complete {
		return
	}
	each := func(list []byte) {
		for document := range jsonscan.Elements(list) {
			f(document)
		}
	}
	each(page.Raw("items"))
	each(page.Raw("operations"))
	for m := range page.Object("items").All() {
		scope, _ := jsonscan.Scan(m.Value)
		each(scope.Raw("operations"))
	}
}
