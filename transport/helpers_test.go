package transport_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const (
	computeRoot = "https://compute.googleapis.com/compute/v1/projects/p"
	disksURL    = computeRoot + "/zones/us-central1-a/disks"
	diskURL     = disksURL + "/d"
	diskName    = "projects/p/zones/us-central1-a/disks/d"
	clusterName = "projects/p/locations/us-central1-a/clusters/c"
	poolName    = clusterName + "/nodePools/n"
	poolsURL    = "https://container.googleapis.com/v1/" + clusterName + "/nodePools"
	sqlURL      = "https://sqladmin.googleapis.com/v1/projects/p/instances"
	redisURL    = "https://redis.googleapis.com/v1/projects/p/locations/us-central1/instances"

	diskBody = `{"name":"d"}`
	poolBody = `{"nodePool":{"name":"n"}}`
)

// virtual runs a subtest on virtual time.
func virtual(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A reply is one scripted answer.
type reply struct {
	status int
	body   string
	header http.Header
	err    error // instead of a response
	cut    error // after the body
}

func ok(body string) reply { return reply{status: http.StatusOK, body: body} }

func (r reply) to(req *http.Request) (*http.Response, error) {
	if r.err != nil || r.status == 0 {
		return nil, r.err
	}
	header := http.Header{"Content-Type": {"application/json; charset=UTF-8"}}
	for name, values := range r.header {
		header[name] = values
	}
	var body io.Reader = strings.NewReader(r.body)
	if r.cut != nil {
		body = io.MultiReader(body, failingReader{r.cut})
	}
	return &http.Response{
		Status: fmt.Sprint(r.status, " ", http.StatusText(r.status)), StatusCode: r.status, Header: header, Body: io.NopCloser(body), ContentLength: -1, Request: req,
	}, nil
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }

// A sent is a request as the base saw it.
type sent struct {
	*http.Request
	body string
	at   time.Time
}

// A script answers requests in order, and repeats its last reply.
type script struct {
	replies []reply
	mu      sync.Mutex
	sent    []sent
}

func play(replies ...reply) *script { return &script{replies: replies} }

func (s *script) RoundTrip(req *http.Request) (*http.Response, error) {
	body := drain(req)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent = append(s.sent, sent{req, body, time.Now()})
	return s.replies[min(len(s.sent), len(s.replies))-1].to(req)
}

func drain(req *http.Request) string {
	if req.Body == nil {
		return ""
	}
	body, _ := io.ReadAll(req.Body)
	_ = req.Body.Close()
	return string(body)
}

// A result is what a caller got.
type result struct {
	status  int
	header  http.Header
	body    string
	err     error // from RoundTrip
	readErr error
	took    time.Duration
}

// text is all that the caller was told.
func (r result) text() string {
	if r.err != nil {
		return r.err.Error()
	}
	return r.body
}

func request(ctx context.Context, method, url, body string) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	return req
}

func do(rt http.RoundTripper, req *http.Request) result {
	start := time.Now()
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return result{err: err, took: time.Since(start)}
	}
	defer func() { _ = resp.Body.Close() }()
	took := time.Since(start)
	body, err := io.ReadAll(resp.Body)
	return result{status: resp.StatusCode, header: resp.Header, body: string(body), readErr: err, took: took}
}

func post(ctx context.Context, rt http.RoundTripper, url, body string) result {
	return do(rt, request(ctx, http.MethodPost, url, body))
}

func get(ctx context.Context, rt http.RoundTripper, url string) result {
	return do(rt, request(ctx, http.MethodGet, url, ""))
}

func wantStatus(t *testing.T, got result, status int) {
	t.Helper()
	if got.status != status {
		t.Fatalf("got status %d, want %d: %.600s", got.status, status, got.text())
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in: %.1200s", part, text)
		}
	}
}

func wantBetween(t *testing.T, got, least, most time.Duration) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("took %v, want from %v to %v", got, least, most)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

// computeOp returns a Compute operation with further members.
func computeOp(status, more string) string {
	return `{"kind":"compute#operation","name":"op-1","operationType":"insert","status":"` + status + `",` +
		`"targetLink":"https://www.googleapis.com/compute/v1/` + diskName + `",` +
		`"selfLink":"https://www.googleapis.com/compute/v1/projects/p/zones/us-central1-a/operations/op-1"` + more + `}`
}

func apiError(status int, reason, message string) reply {
	return reply{status: status, body: `{"error":{"message":"` + message + `","errors":[{"reason":"` + reason + `"}]}}`}
}

var rateLimited = apiError(http.StatusForbidden, "rateLimitExceeded", "Rate Limit Exceeded")
