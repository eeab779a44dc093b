package ledger

import (
	"context"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
)

// Watch arranges for the answer to a command's request to be read as it streams
// by, if it may start an operation inside a batch or end a noted one. Any other
// answer is left alone.
func (l *Ledger) Watch(client context.Context, call *Call, resp *http.Response) {
	if resp.StatusCode/100 != 2 {
		return
	}
	if !call.Route.Starts && (call.Route.QueryKey || call.Route.BodyKey) {
		l.takeOver(call) // the answer is the whole outcome
	}
	if isBatch(call.Description) {
		l.watchBatch(client, call, resp)
	} else if read := l.pollReader(call.Description); read != nil {
		tap(client, resp, false, func(body []byte, delivered bool) {
			if delivered {
				read(body)
			}
		})
	}
}

// pollReader returns what reads the answer to a request, or nil if the request
// asks after no operation whose end the command may yet be given.
func (l *Ledger) pollReader(req *apicall.Description) func(body []byte) {
	last, verb, _ := strings.Cut(askedFor(req).lastSegment, ":")
	saw := func(document []byte) { l.saw(req, document) }
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case len(l.namedBy(req)) > 0, verb == "fetchPredictOperation":
		return saw
	case slices.Contains(collections, last) && len(l.awaited) > 0:
		return func(page []byte) { eachListed(page, saw) }
	}
	return nil
}

// collections are those that hold operations.
var collections = []string{"operations", "transferOperations"}

func withoutWait(urlPath string) string {
	return strings.TrimSuffix(strings.TrimRight(urlPath, "/"), "/wait")
}

func askedFor(req *apicall.Description) id { return idOf(req.Service, withoutWait(req.URL.Path)) }

// namedBy returns the awaited entries that a request's path names, with or without a verb.
func (l *Ledger) namedBy(req *apicall.Description) []*Entry {
	asked := askedFor(req)
	if entries := l.awaited[asked]; entries != nil {
		return entries
	}
	asked.lastSegment, _, _ = strings.Cut(asked.lastSegment, ":")
	return l.awaited[asked]
}

// notePoll marks the operations that a request asks after, before its answer,
// which can take minutes. It reports whether the request is a poll of one
// operation, noted or not.
func (l *Ledger) notePoll(req *apicall.Description) bool {
	if !req.Route.Read {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.namedBy(req) {
		l.markPolled(e)
	}
	// An object in Cloud Storage can have any name.
	collection := path.Base(path.Dir(withoutWait(req.URL.EscapedPath())))
	return req.Route.LongPoll || slices.Contains(collections, collection) && req.Service != "storage"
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
