package ledger

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
)

// Watch arranges for the answer to a command's request to be read as it streams
// by, if it may end a noted operation. Any other answer is left alone.
func (l *Ledger) Watch(client context.Context, call *Call, resp *http.Response) {
	if resp.StatusCode/100 != 2 {
		return
	}
	if !call.Route.Starts && (call.Route.QueryKey || call.Route.BodyKey) {
		l.takeOver(call) // the answer is the whole outcome
	}
	if read := l.pollReader(call.Description); read != nil {
		tap(client, resp, read)
	}
}

// pollReader returns what reads the answer to a request, or nil if the request
// asks after no operation whose end the command may yet be given.
func (l *Ledger) pollReader(req *apicall.Description) func(body []byte) {
	asked, _ := req.OpID()
	saw := func(document []byte) { l.saw(req, document) }
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case len(l.awaited[asked]) > 0, strings.HasSuffix(strings.TrimRight(req.URL.Path, "/"), ":fetchPredictOperation"):
		return saw
	case slices.Contains(collections, asked.Name) && len(l.awaited) > 0:
		return func(page []byte) { eachListed(page, saw) }
	}
	return nil
}

// collections are those whose lists are read for the ends of operations.
var collections = []string{"operations", "transferOperations"}

// notePoll marks the operations that a request asks after, before its answer,
// which can take minutes. It reports whether the request is a poll of one
// operation, noted or not.
func (l *Ledger) notePoll(req *apicall.Description) bool {
	if !req.Route.Read {
		return false
	}
	asked, sure := req.OpID()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.awaited[asked] {
		l.markPolled(e)
	}
	return req.Route.LongPoll || sure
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
