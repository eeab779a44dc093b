package otel_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/oauth2"
	"google.golang.org/api/option"
	htransport "google.golang.org/api/transport/http"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

// Neither has the form of Google's own, so no pattern alone can find them.
const (
	plantedKey   = "planted-key-0123456789"
	plantedToken = "planted-token-9876543210"
	echo         = "The key " + plantedKey + " and the token " + plantedToken + " are at fault."
	echoingError = `{"error":{"message":"` + echo + `"}}`
)

// withCredentials adds the key, in the query or in a header, and the token.
func withCredentials(next http.RoundTripper, keyInQuery bool) http.RoundTripper {
	return roundTripFunc(func(req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+plantedToken)
		if keyInQuery {
			req.URL.RawQuery = "key=" + plantedKey
		} else {
			req.Header.Set("X-Goog-Api-Key", plantedKey)
		}
		return next.RoundTrip(req)
	})
}

// placements are the places where credentials can be added to a call.
var placements = map[string]func(r *rig, network http.RoundTripper){
	"by the caller, in the query": func(r *rig, network http.RoundTripper) {
		r.over(network)
		r.transport = withCredentials(r.transport, true)
	},
	"by the caller, in headers": func(r *rig, network http.RoundTripper) {
		r.over(network)
		r.transport = withCredentials(r.transport, false)
	},
	"below, by Google's transports": func(r *rig, network http.RoundTripper) {
		keyed, err := htransport.NewTransport(r.t.Context(), network, option.WithAPIKey(plantedKey), option.WithTelemetryDisabled())
		must(r.t, err)
		r.over(&oauth2.Transport{Base: keyed, Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: plantedToken})})
	},
}

// A leak is a way for a server or a network to send credentials back.
type leak struct {
	outcome gcptest.Outcome
	on      gcptest.Match
	fault   *gcptest.Fault
	breaks  func(*http.Request) error // replaces the network's error
	pool    bool
	theirs  bool // the caller gets the server's or the network's own error, untouched
}

// quoteURL fails as an http.Client inside the base would, with the request's headers for good measure.
func quoteURL(cause error) func(*http.Request) error {
	return func(req *http.Request) error {
		return &url.Error{Op: req.Method, URL: req.URL.String(), Err: fmt.Errorf("sending %s: %w", req.Header.Get("Authorization"), cause)}
	}
}

var (
	reset     = &gcptest.Fault{Kind: gcptest.Reset}
	errNoCure = errors.New("the proxy is misconfigured")
)

var leaks = map[string]leak{
	"a rejection":         {on: writes, fault: &gcptest.Fault{Status: 400, Body: echoingError}, theirs: true},
	"a resent 503":        {on: writes, fault: &gcptest.Fault{Status: 503, Body: echoingError, Times: 2}},
	"a lasting 429":       {on: writes, fault: &gcptest.Fault{Status: 429, Body: echoingError}, theirs: true},
	"a forbidden poll":    {on: polls, fault: &gcptest.Fault{Status: 403, Body: echoingError}, outcome: endless},
	"a poll that has 503": {on: polls, fault: &gcptest.Fault{Status: 503, Body: echoingError}, outcome: endless},
	"a quota refusal": {on: writes, fault: &gcptest.Fault{Status: 429, Times: 2, Body: `{"error":{"message":"Quota exceeded for quota metric ` +
		`'Queries' and limit 'Queries per minute' of service 'compute.googleapis.com' for consumer 'api_key:` + plantedKey + `'."}}`}},
	"a forbidden target":      {pool: true, on: gcptest.Match{Action: "nodePools.get"}, fault: &gcptest.Fault{Status: 403, Body: echoingError}},
	"an operation's error":    {outcome: gcptest.Outcome{Failure: &gcptest.Failure{Message: echo}}},
	"an immediate error":      {outcome: gcptest.Outcome{Duration: gcptest.Immediately, Failure: &gcptest.Failure{Message: echo}}},
	"GKE's statusMessage":     {pool: true, outcome: gcptest.Outcome{Failure: &gcptest.Failure{Message: echo, MessageOnly: true}}},
	"an operation's warnings": {outcome: gcptest.Outcome{Warnings: []gcptest.Warning{{Code: "ODD", Message: echo}}}},
	"an operation's progress": {on: polls, fault: &gcptest.Fault{Status: 200, Times: 1,
		Body: `{"kind":"compute#operation","status":"RUNNING","statusMessage":"` + echo + `"}`}},
	"a broken target": {pool: true, on: gcptest.Match{Action: "nodePools.get"},
		fault: &gcptest.Fault{Status: 200, Body: `{"status":"ERROR","statusMessage":"` + echo + `"}`}},
	"a reset of the call":      {on: writes, fault: reset, breaks: quoteURL(syscall.ECONNRESET), theirs: true},
	"a reset of the polls":     {on: polls, fault: reset, breaks: quoteURL(syscall.ECONNRESET), outcome: endless},
	"a lasting error of polls": {on: polls, fault: reset, breaks: quoteURL(errNoCure), outcome: endless},
}

var resumeToken = regexp.MustCompile(`gcpsettle1\.([\w-]+)`)

func TestPlantedCredentialsAreNeverReported(t *testing.T) {
	for where, place := range placements {
		for how, l := range leaks {
			t.Run(where+"/"+how, func(t *testing.T) {
				inBubble(t, func(t *testing.T, r *rig) {
					place(r, roundTripFunc(func(req *http.Request) (*http.Response, error) {
						resp, err := r.cloud.RoundTrip(req)
						if err != nil && l.breaks != nil {
							err = l.breaks(req)
						}
						return resp, err
					}))
					reported := l.provoke(t.Context(), r)

					if sent := fmt.Sprint(r.cloud.Requests(writes)[0]); !strings.Contains(sent, plantedKey) || !strings.Contains(sent, plantedToken) {
						t.Fatalf("the credentials were not sent: %s", sent)
					}
					for _, kind := range []string{"spans", "logs"} {
						// A rejection that comes at once is not logged.
						if !strings.Contains(reported[kind], "REDACTED") && (kind != "logs" || how != "a rejection") {
							t.Errorf("the echo did not reach the %s, so this case proves nothing:\n%s", kind, reported[kind])
						}
					}
					for kind, text := range reported {
						if at := strings.Index(text, "planted-"); at >= 0 {
							t.Errorf("a credential is in the %s: %s", kind, text[max(at-150, 0):min(at+50, len(text))])
						}
					}
				})
			})
		}
	}
}

// provoke makes the call, and returns all that is reported of it.
func (l leak) provoke(ctx context.Context, r *rig) map[string]string {
	r.cloud.Plan(writes, l.outcome)
	if l.fault != nil {
		r.cloud.Inject(l.on, *l.fault)
	}
	var tokens, errs, spans, metrics strings.Builder
	keep := func(op opwatch.Operation) { tokens.WriteString(op.Token() + "\n") }
	ctx = transport.WithCallOptions(ctx, transport.WaitLimit(10*time.Minute), transport.OnStart(keep), transport.OnProgress(keep))

	var err error
	if l.pool {
		err = r.createPool(ctx)
	} else {
		err = r.insertDisk(ctx, "data")
	}
	if op, ok := opwatch.FailedOperation(err); ok {
		keep(op)
		_, _ = fmt.Fprintln(&errs, op.Err())
	}
	var unknown *opwatch.UnknownError
	if errors.As(err, &unknown) {
		_, _ = fmt.Fprintln(&errs, unknown.Cause)
	}
	if !l.theirs {
		_, _ = fmt.Fprintf(&errs, "%+v\n", err)
	}

	for _, s := range r.exported.GetSpans() {
		_, _ = fmt.Fprintln(&spans, s.Name, s.Status.Description, valuesOf(s.Attributes))
		for _, e := range s.Events {
			_, _ = fmt.Fprintln(&spans, e.Name, valuesOf(e.Attributes))
		}
	}
	for _, p := range r.points() {
		_, _ = fmt.Fprintln(&metrics, p.metric, valuesOf(p.attrs))
	}
	found := resumeToken.FindAllStringSubmatch(tokens.String()+r.logs.String(), -1)
	if len(found) == 0 && !l.theirs {
		r.t.Error("there is no resume token to search")
	}
	for _, m := range found {
		decoded, err := base64.RawURLEncoding.DecodeString(m[1])
		must(r.t, err)
		tokens.Write(decoded)
	}
	return map[string]string{
		"spans": spans.String(), "metrics": metrics.String(), "logs": r.logs.String(), "errors": errs.String(), "resume tokens": tokens.String(),
	}
}
