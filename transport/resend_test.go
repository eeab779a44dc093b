package transport_test

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"golang.org/x/oauth2"

	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

var (
	reset       = reply{err: &net.OpError{Op: "read", Err: syscall.ECONNRESET}}
	unavailable = apiError(http.StatusServiceUnavailable, "backendError", "try later")
)

func TestHowLongAnAnswerIsResent(t *testing.T) {
	type call struct{ method, url, body string }
	var (
		read     = call{"GET", diskURL, ""}
		postRead = call{"POST", computeRoot + "/zones/z/instanceGroupManagers/g/listManagedInstances", ""}
		keyed    = call{"POST", disksURL, diskBody}
		unkeyed  = call{"POST", sqlURL, "{}"}
	)
	for _, c := range []struct {
		name   string
		call   call
		answer reply
		want   time.Duration
	}{
		{"a rate refusal", unkeyed, rateLimited, 5 * time.Minute},
		{"a rate refusal with no project", call{"GET", "https://www.googleapis.com/drive/v3/files", ""}, rateLimited, 5 * time.Minute},
		{"a vague 429", unkeyed, apiError(429, "", "Resource has been exhausted (e.g. check quota)."), 3 * time.Minute},
		{"too many operations", keyed, reply{status: 403, body: `{"error":{"details":[{"reason":"CONCURRENT_OPERATIONS_QUOTA_EXCEEDED"}]}}`}, 30 * time.Minute},
		{"a busy instance", unkeyed, apiError(409, "operationInProgress", "busy"), 30 * time.Minute},
		{"a resource that is not ready", keyed, apiError(400, "resourceNotReady", "not ready"), 2 * time.Minute},
		{"the same on a read", read, apiError(400, "resourceNotReady", "not ready"), 0},
		{"a 5xx on a read", read, unavailable, 2 * time.Minute},
		{"a 5xx on a read by POST", postRead, unavailable, 2 * time.Minute},
		{"a 5xx with a key", keyed, unavailable, 2 * time.Minute},
		{"a 5xx with the caller's key in the body", call{"POST", "https://dataproc.googleapis.com/v1/projects/p/regions/r/jobs:submit", `{"requestId":"a"}`}, unavailable, 2 * time.Minute},
		{"a 5xx with no key in the body", call{"POST", "https://dataproc.googleapis.com/v1/projects/p/regions/r/jobs:submit", `{}`}, unavailable, 0},
		{"a 5xx without a key", unkeyed, unavailable, 0},
		{"a 5xx with a key that the method does not document", call{"POST", sqlURL + "?requestId=a", "{}"}, unavailable, 0},
		{"a 5xx with the zero UUID", call{"POST", disksURL + "?requestId=" + uuid.Nil.String(), "{}"}, unavailable, 0},
		{"a 5xx on a DELETE without a key", call{"DELETE", sqlURL + "/i", ""}, unavailable, 0},
		{"a 5xx on a GET that restores", call{"GET", "https://aiplatform.googleapis.com/v1/datasets/d/datasetVersions/1:restore", ""}, unavailable, 0},
		{"a 501", read, apiError(501, "notImplemented", "no"), 0},
		{"a reset on a read", read, reset, 2 * time.Minute},
		{"a reset with a key", keyed, reset, 2 * time.Minute},
		{"a reset without one", unkeyed, reset, 0},
		{"a cut read", read, reply{status: 200, body: `{"a`, cut: io.ErrUnexpectedEOF}, 0},
		{"an unknown host", read, reply{err: &net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}}, 0},
		{"a bad certificate", read, reply{err: x509.UnknownAuthorityError{}}, 0},
		{"rejected credentials", read, reply{err: &oauth2.RetrieveError{Response: &http.Response{StatusCode: http.StatusBadRequest}, ErrorCode: "invalid_grant"}}, 0},
		{"a 401", read, apiError(401, "authError", "no"), 0},
		{"a hint past the limit", read, reply{status: 429, header: http.Header{"Retry-After": {"3600"}}}, 0},
	} {
		virtual(t, c.name, func(t *testing.T) {
			base := play(c.answer)
			got := do(transport.New(base), request(t.Context(), c.call.method, c.call.url, c.call.body))
			if got.status != c.answer.status || got.body != c.answer.body || !errors.Is(got.err, c.answer.err) || !errors.Is(got.readErr, c.answer.cut) {
				t.Errorf("the last answer changed to %d %s", got.status, got.text())
			}
			// A queue gives up as soon as its next turn is known to be too late.
			wantBetween(t, got.took, c.want*3/4, c.want)
			if resent := len(base.sent) > 1; resent != (c.want > 0) || len(base.sent) > 15+int(c.want/(5*time.Second)) {
				t.Errorf("sent %d times", len(base.sent))
			}
		})
	}
}

func TestAResendComesNoSoonerThanItsHint(t *testing.T) {
	for name, refused := range map[string]reply{
		"seconds":   {status: 429, header: http.Header{"Retry-After": {"90"}}},
		"a date":    {status: 503, header: http.Header{"Date": {"Tue, 01 Jan 2030 10:00:00 GMT"}, "Retry-After": {"Tue, 01 Jan 2030 10:01:30 GMT"}}},
		"RetryInfo": {status: 429, body: `[{"error":{"details":[{"retryDelay":"90s"}]}}]`},
	} {
		virtual(t, name, func(t *testing.T) {
			got := get(t.Context(), transport.New(play(refused, ok(`{}`))), diskURL)
			wantStatus(t, got, http.StatusOK)
			wantBetween(t, got.took, 90*time.Second, 125*time.Second)
		})
	}
}

func TestRequestID(t *testing.T) {
	ids := func(url string, opts ...transport.Option) (ids []string) {
		base := play(rateLimited, ok(`{}`))
		synctest.Test(t, func(t *testing.T) { post(t.Context(), transport.New(base, opts...), url, "{}") })
		for _, s := range base.sent {
			ids = append(ids, strings.Join(s.URL.Query()["requestId"], ","))
		}
		return ids
	}
	first, second := ids(disksURL), ids(disksURL)
	if uuid.Validate(first[0]) != nil || first[1] != first[0] || second[0] == first[0] {
		t.Errorf("two calls had the keys %v and %v", first, second)
	}
	for name, c := range map[string]struct {
		got  []string
		want string
	}{
		"the caller's is kept":        {ids(disksURL + "?requestId=mine"), "mine"},
		"the method takes none":       {ids(sqlURL), ""},
		"the route is unknown":        {ids(diskURL + "/newVerb"), ""},
		"the verb is unknown":         {ids("https://file.googleapis.com/v1/projects/p/locations/l/instances/i:newVerb"), ""},
		"the host names no service":   {ids("http://127.0.0.1:1/v1/projects/p/locations/l/privateClouds/c/hcxActivationKeys"), ""},
		"the user has turned it down": {ids(disksURL, transport.WithoutRequestIDs()), ""},
	} {
		if c.got[0] != c.want || c.got[1] != c.want {
			t.Errorf("%s: got %q", name, c.got)
		}
	}
}

func TestAnAttemptThatMayHaveBeenAppliedIsNotHidden(t *testing.T) {
	for name, c := range map[string]struct {
		later reply
		want  int
	}{
		"by refusals":                 {rateLimited, 503},
		"by a quota that it used up":  {apiError(403, "quotaExceeded", "Quota 'DISKS' exceeded. Limit: 1.0"), 503},
		"by an expired token":         {apiError(401, "authError", "expired"), 503},
		"by a lasting network error":  {reply{err: x509.UnknownAuthorityError{}}, 503},
		"but a verdict on it is kept": {apiError(400, "invalid", "bad size"), 400},
	} {
		virtual(t, name, func(t *testing.T) {
			wantStatus(t, post(t.Context(), transport.New(play(unavailable, c.later)), disksURL, diskBody), c.want)
		})
	}
	virtual(t, "by a resend after its key is forgotten", func(t *testing.T) {
		base := play(unavailable, apiError(403, "rateLimitExceeded", "too many concurrent queries"))
		got := post(t.Context(), transport.New(base), "https://bigquery.googleapis.com/bigquery/v2/projects/p/queries", `{"requestId":"a"}`)
		wantStatus(t, got, http.StatusServiceUnavailable)
		wantBetween(t, got.took, 9*time.Minute, 10*time.Minute)
	})
	virtual(t, "by a cancellation", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*time.Second, cancel)
		got := post(ctx, transport.New(play(unavailable, rateLimited)), disksURL, diskBody)
		if errors.As(got.err, new(*transport.NotSentError)) || !errors.Is(got.err, context.Canceled) {
			t.Errorf("got %v", got.err)
		}
	})
}

func TestAWaitThatCannotFitTheDeadline(t *testing.T) {
	virtual(t, "gives Google's answer in time", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		for _, answer := range []reply{unavailable, rateLimited} {
			wantStatus(t, get(ctx, transport.New(play(answer)), diskURL), answer.status)
			must(t, ctx.Err())
		}
	})
	virtual(t, "says so if the call was never sent", func(t *testing.T) {
		base := play(ok(`{}`))
		rt := transport.New(base, transport.WithLimiter(ratelimit.New(ratelimit.WithRate(ratelimit.Key{}, 0.01, 1))))
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		get(ctx, rt, diskURL)
		got := get(ctx, rt, diskURL)
		if !errors.As(got.err, new(*transport.NotSentError)) || len(base.sent) != 1 || ctx.Err() != nil {
			t.Errorf("got %v after %v", got.err, got.took)
		}
	})
}

func TestResendOptions(t *testing.T) {
	busy := apiError(409, "operationInProgress", "busy")
	for name, c := range map[string]struct {
		opt  transport.Option
		want time.Duration
	}{
		"WithoutResending": {transport.WithoutResending(), 0},
		"WithResendLimits": {transport.WithResendLimits(transport.ResendLimits{InFlight: time.Minute}), time.Minute},
		"MaxDelay":         {transport.MaxDelay(25 * time.Second), 25 * time.Second},
	} {
		virtual(t, name, func(t *testing.T) {
			got := post(t.Context(), transport.New(play(busy), c.opt), sqlURL, "{}")
			wantStatus(t, got, http.StatusConflict)
			wantBetween(t, got.took, c.want, c.want)
		})
	}
	virtual(t, "MaxDelay sends a queued call at the bound", func(t *testing.T) {
		slow := ratelimit.New(ratelimit.WithRate(ratelimit.Key{}, 0.001, 1))
		rt := transport.New(play(ok(`{}`), rateLimited), transport.WithLimiter(slow), transport.MaxDelay(25*time.Second))
		get(t.Context(), rt, diskURL)
		got := get(t.Context(), rt, diskURL)
		wantStatus(t, got, http.StatusForbidden)
		wantBetween(t, got.took, 25*time.Second, 25*time.Second)
	})
	virtual(t, "WithoutThrottling still resends", func(t *testing.T) {
		got := get(t.Context(), transport.New(play(rateLimited, ok(`{}`)), transport.WithoutThrottling()), diskURL)
		wantStatus(t, got, http.StatusOK)
		wantBetween(t, got.took, time.Millisecond, time.Second)
	})
}

func TestABodyWithoutGetBody(t *testing.T) {
	for name, c := range map[string]struct {
		size   int
		length int64
		sends  int
	}{
		"of 1 MiB is kept":                  {1 << 20, 1 << 20, 2},
		"of unknown length is kept":         {1 << 20, -1, 2},
		"over 1 MiB is sent once":           {1<<20 + 1, 1<<20 + 1, 1},
		"that proves too long is sent once": {3 << 20, -1, 1},
	} {
		virtual(t, name, func(t *testing.T) {
			body, base := strings.Repeat("abcdefg", c.size/7+1)[:c.size], play(rateLimited, ok(`{}`))
			req := request(t.Context(), http.MethodPost, sqlURL, body)
			req.GetBody, req.ContentLength = nil, c.length
			do(transport.New(base), req)
			if len(base.sent) != c.sends || base.sent[0].body != body || base.sent[c.sends-1].body != body {
				t.Errorf("sent %d times, last with %d bytes", len(base.sent), len(base.sent[len(base.sent)-1].body))
			}
		})
	}
	virtual(t, "that the first attempt left half read is sent whole", func(t *testing.T) {
		second := play(ok(`{}`))
		var abandoned io.ReadCloser
		req := request(t.Context(), http.MethodPost, sqlURL, "0123456789")
		req.GetBody = nil
		do(transport.New(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if abandoned == nil {
				abandoned = req.Body
				_, _ = req.Body.Read(make([]byte, 4))
				return rateLimited.to(req)
			}
			_, _ = abandoned.Read(make([]byte, 2)) // as a late writer in net/http may
			return second.RoundTrip(req)
		})), req)
		if second.sent[0].body != "0123456789" {
			t.Errorf("resent %q", second.sent[0].body)
		}
	})
}

func TestBuckets(t *testing.T) {
	const g = ".googleapis.com"
	for _, c := range []struct{ method, url, quotaProject, want string }{
		{"GET", diskURL, "", "compute/p/us-central1/read"},
		{"DELETE", diskURL, "", "compute/p/us-central1/write"},
		{"POST", computeRoot + "/regions/us-east1/operations/o/wait", "", "compute/p/us-east1/read"},
		{"GET", "https://www" + g + "/compute/v1/projects/p/global/networks", "", "compute/p/global/read"},
		{"GET", diskURL, "q", "compute/p/us-central1/read"},
		{"GET", diskURL + "?%24userProject=q", "", "compute/p/us-central1/read"},
		{"GET", sqlURL, "q", "sqladmin/q/global/read"},
		{"GET", "https://storage" + g + "/storage/v1/b/bucket?userProject=q", "", "storage/q/global/read"},
		{"POST", "https://cloudresourcemanager" + g + "/v1/projects/p:getIamPolicy", "", "cloudresourcemanager/p/global/read"},
		{"GET", "https://us-east1-aiplatform" + g + "/v1/projects/example.com:p/locations/us-east1/models", "", "aiplatform/example.com:p/us-east1/read"},
		{"POST", "https://storage" + g + "/storage/v1/b?project=p", "", "storage/p/global/write"},
		{"GET", "https://storage" + g + "/storage/v1/b/bucket/o/projects%2Fx%2Fy", "", "storage/*/global/read"},
	} {
		limiter := ratelimit.New(ratelimit.WithRate(ratelimit.Key{}, 1, 1))
		req := request(t.Context(), c.method, c.url, "")
		if c.quotaProject != "" {
			req.Header.Set("X-Goog-User-Project", c.quotaProject)
		}
		do(transport.New(play(ok(`{}`)), transport.WithLimiter(limiter)), req)
		if got := limiter.Buckets(); len(got) != 1 || got[0].Key.String() != c.want {
			t.Errorf("%s %s is in %v, want %s", c.method, c.url, got, c.want)
		}
	}
}
