package transport_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/googleapis/gax-go/v2/apierror"
	compute "google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	redis "google.golang.org/api/redis/v1"

	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

func rpcDetail(name, members string) string {
	return `{"@type":"type.googleapis.com/google.rpc.` + name + `",` + members + `}`
}

var reasonDetail = rpcDetail("ErrorInfo", `"reason":"R","domain":"d.googleapis.com","metadata":{"k":"v"}`)

func statusWithDetails(code int, details ...string) string {
	return fmt.Sprintf(`"error":{"code":%d,"message":"m","details":[%s]}`, code, strings.Join(details, ","))
}

func failedWithDetails(code int, details ...string) string {
	return `{"name":"operations/o","done":true,` + statusWithDetails(code, details...) + `}`
}

// createRedisThrough returns the error of a call by a real client.
func createRedisThrough(t *testing.T, rt http.RoundTripper) error {
	service, err := redis.NewService(t.Context(), option.WithHTTPClient(&http.Client{Transport: rt}))
	must(t, err)
	_, err = service.Projects.Locations.Instances.Create("projects/p/locations/l", &redis.Instance{}).
		Context(t.Context()).Do(googleapi.QueryParameter("key", "SECRET-KEY"))
	return err
}

func apiErrorIn(t *testing.T, err error) *apierror.APIError {
	t.Helper()
	var apiErr *apierror.APIError
	if !errors.As(err, &apiErr) {
		t.Fatalf("got %v, want an API error", err)
	}
	return apiErr
}

func wantTheReason(t *testing.T, err error) {
	t.Helper()
	if e := apiErrorIn(t, err); e.Reason() != "R" || e.Domain() != "d.googleapis.com" || e.Metadata()["k"] != "v" {
		t.Errorf("got %q, %q and %d pairs from %.600s", e.Reason(), e.Domain(), len(e.Metadata()), err)
	}
	if op, failed := opwatch.FailedOperation(err); !failed || op.Errors[0].Message != "m" {
		t.Errorf("the operation is not in %.600s", err)
	}
}

func TestAFailureKeepsItsReason(t *testing.T) {
	long := strings.Repeat("word ", 1000)
	for name, body := range map[string]string{
		"as 400":                    failedWithDetails(9, reasonDetail),
		"as 424":                    failedWithDetails(8, reasonDetail),
		"from GKE":                  `{"name":"operation-1","operationType":6,"status":3,` + statusWithDetails(7, reasonDetail) + `}`,
		"from Cloud Storage":        `{"kind":"storage#operation","done":true,` + statusWithDetails(6, reasonDetail) + `}`,
		"beside an unlinked type":   failedWithDetails(9, `{"@type":"type.googleapis.com/google.x.Y","a":1}`, reasonDetail),
		"beside no type":            failedWithDetails(9, `{"a":1}`, `7`, `null`, reasonDetail),
		"beside a newer field":      failedWithDetails(8, rpcDetail("QuotaFailure", `"violations":[{"quotaId":"q"}],"later":1`), reasonDetail),
		"beside a malformed detail": failedWithDetails(9, rpcDetail("RetryInfo", `"retryDelay":"soon"`), rpcDetail("Help", `"links":{"url":[]}`), reasonDetail),
		"beside a stack trace": failedWithDetails(13, rpcDetail("DebugInfo", `"stackEntries":["HIDDEN"]`), rpcDetail("RequestInfo", `"servingData":"HIDDEN"`),
			rpcDetail("LocalizedMessage", `"message":"bad\n\tat com.HIDDEN.b(A.java:1)"`), reasonDetail),
		"beside credentials": failedWithDetails(9, rpcDetail("Help", `"links":[{"description":"Bearer HIDDEN"}]`),
			strings.Replace(reasonDetail, `"k"`, `"SECRET-KEY":"SECRET-KEY","k"`, 1)),
		"after huge details": failedWithDetails(3, rpcDetail("BadRequest", `"fieldViolations":[`+repeated(`{"description":"`+long+`"}`, 3<<20)+`]`), reasonDetail),
		"with huge metadata": failedWithDetails(3, strings.Replace(reasonDetail, `"v"`, `"v",`+repeated(`"k#":"`+long+`"`, 1<<20), 1)),
	} {
		virtual(t, name, func(t *testing.T) {
			err := createRedisThrough(t, transport.New(play(ok(body))))
			wantTheReason(t, err)
			if text := err.Error(); len(text) > 8<<10 || strings.Contains(text, "HIDDEN") || strings.Contains(text, "SECRET") {
				t.Errorf("the error has %d bytes: %.2000s", len(text), text)
			}
			op, _ := opwatch.FailedOperation(err)
			var failed *opwatch.FailedError
			if !errors.As(op.Err(), &failed) {
				t.Fatal("the operation has not failed")
			}
			resp := failed.Response()
			defer func() { _ = resp.Body.Close() }()
			again, _ := apierror.FromError(googleapi.CheckResponse(resp))
			if wantTheReason(t, again); again.Error() != apiErrorIn(t, err).Error() {
				t.Errorf("the recovered operation gives %v", again)
			}
		})
	}
}

func TestAFailureKeepsEachStandardDetail(t *testing.T) {
	virtual(t, "after a poll", func(t *testing.T) {
		base := play(ok(`{"name":"operations/o"}`), ok(failedWithDetails(9,
			rpcDetail("QuotaFailure", `"violations":[{"subject":"a","description":"b"}]`),
			rpcDetail("PreconditionFailure", `"violations":[{"type":"c","subject":"d","description":"e"}]`),
			rpcDetail("BadRequest", `"fieldViolations":[{"field":"f","description":"g"},{"field":"h"}]`),
			rpcDetail("ResourceInfo", `"resourceType":"i","resourceName":"j","owner":"k","description":"l"`),
			rpcDetail("RetryInfo", `"retryDelay":"1.5s"`), rpcDetail("RequestInfo", `"requestId":"n"`),
			rpcDetail("Help", `"links":[{"description":"o","url":"p"}]`), rpcDetail("LocalizedMessage", `"locale":"q","message":"r"`))))
		wantText(t, apiErrorIn(t, createRedisThrough(t, transport.New(base))).Details().String(),
			"subj = a desc = b", "type = c subj = d desc = e", "field = f h desc = g", "type = i resourcename = j owner = k desc = l",
			"retry in 1.5s", "id = n", "desc = o url = p", "locale = q msg = r")
	})
}

func TestNoDetailMakesAFailedChangeGoAgain(t *testing.T) {
	for code := 1; code <= 16; code++ {
		for _, reason := range []string{"RATE_LIMIT_EXCEEDED", "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED", "RESOURCE_NOT_READY", "SERVICE_DISABLED"} {
			virtual(t, fmt.Sprint(code, reason), func(t *testing.T) {
				base := play(ok(failedWithDetails(code, rpcDetail("ErrorInfo", `"reason":"`+reason+`"`), rpcDetail("RetryInfo", `"retryDelay":"1s"`))))
				err := createRedisThrough(t, transport.New(transport.New(base)))
				if _, failed := opwatch.FailedOperation(err); !failed || len(base.sent) != 1 || apiErrorIn(t, err).Reason() != reason {
					t.Errorf("sent %d times, and got %v", len(base.sent), err)
				}
			})
		}
	}
}

func TestOnlyAGoClientGetsAFailureWithoutItsList(t *testing.T) {
	for _, c := range []struct {
		name, body, header, value string
		list                      bool
	}{
		{"Go", failedWithDetails(9, reasonDetail), "X-Goog-Api-Client", "gl-go/1.25.0 gdcl/0.199.0", false},
		{"net/http through a proxy", failedWithDetails(9, reasonDetail), "User-Agent", "Go-http-client/2.0", false},
		{"Go with no details", failedWithDetails(9), "X-Goog-Api-Client", "gl-go/1.25.0 gapic/1.0.0", true},
		{"Python", failedWithDetails(9, reasonDetail), "X-Goog-Api-Client", "gl-python/3.12.0 gapic/1.0.0", true},
		{"curl", failedWithDetails(9, reasonDetail), "User-Agent", "curl/8.0.0", true},
	} {
		virtual(t, c.name, func(t *testing.T) {
			req := request(t.Context(), http.MethodPost, redisURL, "{}")
			req.Header.Set(c.header, c.value)
			got := do(transport.New(play(ok(c.body))), req)
			if strings.Contains(got.body, `"errors":[`) != c.list || c.list && len(fmt.Sprint(got.header)) > 200 ||
				strings.Contains(got.body, reasonDetail) != strings.Contains(c.body, reasonDetail) {
				t.Errorf("got %v and %s", got.header, got.body)
			}
		})
	}
}

func TestComputesDiscoveryClientGetsBothCodeAndDetails(t *testing.T) {
	base := play(ok(computeOp("DONE", `,"error":{"errors":[{"code":"QUOTA_EXCEEDED","errorDetails":[{"quotaInfo":{"limit":8}}]}]}`)))
	service, err := compute.NewService(t.Context(), option.WithHTTPClient(&http.Client{Transport: transport.New(base)}))
	must(t, err)
	_, err = service.Disks.Insert("p", "z", &compute.Disk{}).Do()
	var apiErr *googleapi.Error
	if !errors.As(err, &apiErr) || len(apiErr.Errors) != 1 || apiErr.Errors[0].Reason != "QUOTA_EXCEEDED" {
		t.Fatalf("got %v", err)
	}
	wantText(t, fmt.Sprint(apiErr.Details), "reason:QUOTA_EXCEEDED", "limit:8")
}

func TestAFailureWithDetailsCrossesAProxy(t *testing.T) {
	body := strings.Replace(failedWithDetails(9, reasonDetail), `"done"`, `"metadata":{"a":"`+strings.Repeat("a", 1<<20)+`"},"done"`, 1)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Transport: transport.New(play(ok(body))), Rewrite: func(*httputil.ProxyRequest) {}})
	defer proxy.Close()
	resp, err := proxy.Client().Post(proxy.URL+"/v1/things", "application/json", io.NopCloser(strings.NewReader("{}")))
	must(t, err)
	defer func() { _ = resp.Body.Close() }()
	apiErr, _ := apierror.FromError(googleapi.CheckResponse(resp))
	wantTheReason(t, apiErr)
	if op, _ := opwatch.FailedOperation(apiErr); string(op.Body) != body {
		t.Errorf("the operation has %d bytes of %d", len(op.Body), len(body))
	}
}
