package ledger

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// These differ between two attempts at one change.
var (
	incidentalParams = []string{
		"requestId", "request_id", "etag", "key", "$key", "access_token", "oauth_token", "quotaUser",
		"fields", "$fields", "alt", "$alt", "prettyPrint", "$prettyPrint",
	}
	incidentalMembers = []string{"requestId", "etag", "fingerprint", "labelFingerprint"}
)

// A change is what decides whether one operation makes up for another.
type change struct {
	intent  intent
	subject subject
	dryRun  bool
	// cameDone says that the call's answer had the operation's end.
	cameDone bool
	// When its call came, when that was answered, and when its end was learned.
	sent, answered, learned tick
	// When it began and ended by Google's clock, in nanoseconds since 1970, or 0.
	began, ended int64
}

// An intent is a digest of what a call asks for. The zero intent matches none.
type intent [16]byte

func changeOf(call *Call, op *opwatch.Operation) change {
	if call.DryRun() {
		return change{dryRun: true, sent: call.sent}
	}
	return change{
		intent: intentOf(call, op), subject: subjectOf(call, op),
		sent: call.sent, began: timeIn(op.Body, "insertTime", "createTime", "startTime"),
	}
}

func (c *change) end(now tick, document []byte) {
	c.learned, c.ended = cmp.Or(c.learned, now), cmp.Or(c.ended, timeIn(document, "endTime"))
}

// period returns when the operation ran. It never mixes Google's clock with this machine's.
func (c *change) period(ended bool) report.Period {
	start, end := c.began, c.ended
	approximate := start == 0 || ended && end < start
	if approximate {
		start, end = int64(c.answered), int64(c.learned)
		if c.cameDone {
			start = int64(c.sent)
		}
	}
	if !ended {
		end = 0
	}
	return report.Period{Start: report.TimeOf(time.Unix(0, start)), End: report.TimeOf(time.Unix(0, end)), Approximate: approximate}
}

// follows reports whether c is known to have started after the other had ended.
// That end may have been learned much later, and then only Google's clock can tell.
func (c *change) follows(other *change) bool {
	if c.began != 0 && c.began < other.began {
		return false // a spent request ID has brought back an old operation
	}
	return c.sent > other.learned || c.sent > other.answered && other.ended != 0 && c.began >= other.ended
}

// intentOf gives one intent to all calls that create a resource, and one to all
// that delete it. Any other method does what its arguments say: attaching one disk
// to an instance does not make up for failing to attach another.
func intentOf(call *Call, op *opwatch.Operation) intent {
	_, _, called := apiurl.SplitVersion(call.URL.Path)
	if call.Service == "container" { // GKE has two paths to each resource
		called = strings.Replace(called, "/zones/", "/locations/", 1)
	}
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%q", []string{apiOf(call).host, call.Service, call.Verb, called, op.Type, op.Target})

	// The target may be a parent of what is made or deleted, as with a Cloud SQL user.
	collection := path.Base(path.Dir(op.Target))
	makes := call.Verb == http.MethodPost && path.Base(called) == collection
	removes := call.Verb == http.MethodDelete && path.Base(path.Dir(called)) == collection && path.Base(called) == path.Base(op.Target)
	if !makes && !removes && !writeArguments(digest, call) {
		return intent{}
	}
	return intent(digest.Sum(nil))
}

// writeArguments writes a call's query and body, and reports whether it could.
func writeArguments(w io.Writer, call *Call) bool {
	query, err := url.ParseQuery(call.URL.RawQuery)
	if err != nil {
		return false
	}
	for _, name := range incidentalParams {
		query.Del(name)
	}
	_, _ = fmt.Fprintf(w, "%q", query.Encode())
	if call.GetBody == nil {
		return call.req.Body == nil || call.req.Body == http.NoBody
	}
	source, err := call.GetBody()
	if err != nil {
		return false
	}
	defer func() { _ = source.Close() }()
	body, err := io.ReadAll(source)
	var members map[string]json.RawMessage
	if json.Unmarshal(body, &members) == nil {
		for _, name := range incidentalMembers {
			delete(members, name)
		}
		body, _ = json.Marshal(members) // it has just been decoded
	}
	_, _ = w.Write(bytes.TrimSpace(body))
	return err == nil
}

// timeIn returns the first of the named times in an operation or its metadata, or 0.
func timeIn(document []byte, names ...string) int64 {
	doc, _ := jsonscan.Scan(document)
	for _, name := range names {
		if t, err := time.Parse(time.RFC3339, cmp.Or(doc.Text(name), doc.Object("metadata").Text(name))); err == nil && t.Unix() > 0 {
			return t.UnixNano()
		}
	}
	return 0
}

// markMadeGood marks each failure after which the same change has succeeded.
func markMadeGood(entries []*Entry) {
	lastSuccess := map[intent]*change{}
	for _, e := range slices.Backward(entries) {
		last := lastSuccess[e.change.intent]
		switch {
		case e.change.intent == intent{}:
		case e.result.Outcome == report.Failed:
			e.result.MadeGood = e.result.MadeGood || last != nil && last.follows(&e.change) // an earlier success may have expired
		case e.result.Outcome == report.Succeeded && (last == nil || e.change.sent > last.sent):
			lastSuccess[e.change.intent] = &e.change
		}
	}
}
