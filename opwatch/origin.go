package opwatch

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/routes"
	"github.com/gcpsettle/gcpsettle/internal/wire"
)

// A poll carries the call's identity, and nothing else of it: a field mask could
// hide a failure, and a precondition was meant for another resource.
var (
	// routingHeaders and routingParams hold no credential, and go into tokens too.
	routingHeaders = []string{"X-Goog-User-Project", "X-Goog-Quota-User", "X-Goog-Api-Version", "X-Goog-Request-Params"}
	routingParams  = []string{"quotaUser", "userProject", "$userProject", "$apiVersion"}

	pollHeaders = append([]string{
		"Authorization", "Proxy-Authorization", "Cookie", "X-Goog-Api-Key", "X-Goog-Iam-Authorization-Token",
		"X-Goog-Iam-Authority-Selector", "X-Goog-Allowed-Resources", "X-Goog-Request-Reason", "X-Goog-Api-Client",
		"User-Agent", "Referer", "Accept-Language",
	}, routingHeaders...)
	identityParams = append([]string{"key", "$key", "access_token", "oauth_token", "userIp"}, routingParams...)
	// formatParams make the final body come in the form that the caller asked for.
	formatParams = []string{"alt", "$alt", "prettyPrint", "$prettyPrint"}
)

// An origin is the call that started an operation. Every poll goes to its host.
type origin struct {
	call    *http.Request
	deletes bool
}

func originOf(call *http.Request) *origin {
	return &origin{call: call, deletes: routes.Method(call) == http.MethodDelete}
}

// A query is one way to ask after an operation or its target.
type query struct {
	method, path, params, body string
	long                       bool // it hangs until the operation ends
	ofTarget                   bool // the caller never sees the answer
}

func (o *origin) request(ctx context.Context, q query) *http.Request {
	params := apiurl.Filter(o.call.URL.RawQuery, func(name string) bool {
		return slices.Contains(identityParams, name) || !q.ofTarget && slices.Contains(formatParams, name)
	})
	from := o.call.URL
	req := &http.Request{
		Method: q.method,
		URL:    &url.URL{Scheme: from.Scheme, User: from.User, Host: from.Host, Path: q.path, RawQuery: apiurl.Join(params, q.params)},
		Host:   o.call.Host,
		Proto:  "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: o.headers(pollHeaders),
	}
	if q.body != "" {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(q.body)), nil }
		req.Body, _ = req.GetBody()
		req.ContentLength = int64(len(q.body))
		req.Header.Set("Content-Type", "application/json")
	}
	return req.WithContext(ctx)
}

// headers copies the named headers, however the caller spelt them.
func (o *origin) headers(names []string) http.Header {
	header := make(http.Header, len(o.call.Header))
	for name, values := range o.call.Header {
		if name = http.CanonicalHeaderKey(name); slices.Contains(names, name) {
			header[name] = append(header[name], values...)
		}
	}
	return header
}

// isDryRun reports whether the call only asked for validation.
func (o *origin) isDryRun() bool {
	body := wire.RequestObject(o.call)
	for _, name := range []string{"validateOnly", "validate_only", "dryRun", "dry_run"} {
		if value, _ := apiurl.Param(o.call.URL.RawQuery, name); value == "true" || body.Text(name) == "true" {
			return true
		}
	}
	return false
}
