package relay_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/relay"
	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

const (
	project  = "https://compute.googleapis.com/compute/v1/projects/demo"
	zone     = project + "/zones/us-central1-a"
	clusters = "https://container.googleapis.com/v1/projects/demo/locations/us-central1/clusters"
	disk     = `{"name":"data"}`
	cluster  = `{"cluster":{"name":"main"}}`
)

// A run is a relay in front of a fake, on virtual time.
type run struct {
	*testing.T
	cloud *gcptest.Server
	relay *relay.Relay
	base  http.HandlerFunc // if set, answers in place of the cloud
	token string
	zip   bool // the cloud's answers are gzipped
}

func inRun(t *testing.T, name string, config relay.Config, test func(*run)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := &run{T: t, cloud: new(gcptest.Server), token: "first-token"}
			config.Base, config.Limiter = r, ratelimit.New()
			r.relay = relay.New(t.Context(), config)
			test(r)
		})
	})
}

func (r *run) RoundTrip(req *http.Request) (*http.Response, error) {
	if r.base != nil {
		w := httptest.NewRecorder()
		r.base(w, req)
		return w.Result(), nil
	}
	resp, err := r.cloud.RoundTrip(req)
	if err != nil || !r.zip {
		return resp, err
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	if _, err := io.Copy(w, resp.Body); err != nil {
		return nil, err
	}
	resp.Header.Set("Content-Encoding", "gzip")
	resp.Body, resp.ContentLength = io.NopCloser(&zipped), -1
	return resp, w.Close()
}

// try makes a call as the child, and returns its status and body. The status is 0 after an error.
func (r *run) try(ctx context.Context, method, url, body string) (int, string) {
	r.Helper()
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		r.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+r.token)
	if strings.Contains(url, "/batch/") {
		req.Header.Set("Content-Type", "multipart/mixed; boundary=B")
	}
	resp, err := r.relay.RoundTrip(req)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	answer, _ := io.ReadAll(resp.Body) // a test may cut it
	return resp.StatusCode, string(answer)
}

func (r *run) call(method, url, body string) string {
	r.Helper()
	status, answer := r.try(r.Context(), method, url, body)
	if status != http.StatusOK {
		r.Fatalf("%s %s: %d %s", method, url, status, answer)
	}
	return answer
}

// leaveAfter returns the context of a client that goes away.
func (r *run) leaveAfter(d time.Duration) context.Context {
	ctx, cancel := context.WithCancel(r.Context())
	time.AfterFunc(d, cancel)
	return ctx
}

func (r *run) operation(i int) string { return r.cloud.Operations(gcptest.Match{})[i].Name }

// expect follows what is open, and checks the outcomes, in the form "failed unseen, succeeded seen".
func (r *run) expect(want string) {
	r.Helper()
	var got []string
	for _, op := range r.relay.Follow(r.Context(), 10*time.Minute) {
		got = append(got, string(op.Outcome)+map[bool]string{true: " seen", false: " unseen"}[op.Seen])
		for _, problem := range op.Errors {
			if strings.Contains(problem.Message, r.token) {
				r.Errorf("the token is in %q", problem.Message)
			}
		}
	}
	if strings.Join(got, ", ") != want {
		r.Errorf("got %q, want %q", got, want)
	}
}

func (r *run) expectRequests(m gcptest.Match, want int) {
	r.Helper()
	if got := len(r.cloud.Requests(m)); got != want {
		r.Errorf("got %d requests like %+v, want %d", got, m, want)
	}
}

// batch returns the body of a batch of requests, each a first line and perhaps a body.
func batch(requests ...string) string {
	var b strings.Builder
	for i, request := range requests {
		line, body, _ := strings.Cut(request, "\n")
		b.WriteString("--B\nContent-Type: application/http\nContent-ID: <id+" + strconv.Itoa(i) + ">\n\n" + line + " HTTP/1.1\n\n" + body + "\n")
	}
	return b.String() + "--B--\n"
}
