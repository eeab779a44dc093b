package opwatch_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/api/googleapi"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// A server gives one body to every request, and records them.
type server struct {
	body     string
	requests []*http.Request
}

func (s *server) RoundTrip(req *http.Request) (*http.Response, error) {
	s.requests = append(s.requests, req)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(s.body))}, nil
}

// start sends a call and returns the operation that it starts.
func start(t *testing.T, w *opwatch.Watcher, method, url, body string, header http.Header) opwatch.Operation {
	t.Helper()
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header = header
	resp, err := w.Transport.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	op, ok := w.Recognize(req, resp)
	if !ok {
		t.Fatalf("%s %s started no operation", method, url)
	}
	return op
}

const finishedDelete = `{"kind":"sql#operation","name":"o","operationType":"DELETE","status":"DONE",` +
	`"targetLink":"https://sqladmin.googleapis.com/v1/projects/p/instances/i"}`

// Users have stored tokens like this one. Never change the file.
func TestAVersion1TokenResumes(t *testing.T) {
	token, err := os.ReadFile("testdata/token-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	google := &server{body: `{"kind":"sql#operation","status":"DONE"}`}
	op, err := (&opwatch.Watcher{Transport: google, Readiness: []opwatch.Readiness{opwatch.SQLInstanceReadiness()}}).Resume(t.Context(), string(token))
	if got, want := fmt.Sprint(op, err), "operation o (DELETE projects/p/instances/i) <nil>"; got != want || len(google.requests) != 1 {
		t.Errorf("got %q after %d requests, want %q", got, len(google.requests), want)
	}
	got := fmt.Sprint(google.requests[0].URL, google.requests[0].Header)
	if want := "https://sqladmin.googleapis.com/v1/projects/p/operations/o?quotaUser=u&location=l map[X-Goog-User-Project:[q]]"; got != want {
		t.Errorf("polled %s, want %s", got, want)
	}
}

// Never change this file either.
func TestAVersion1TokenKeepsItsReadinessTest(t *testing.T) {
	token, err := os.ReadFile("testdata/token-v1-readiness.txt")
	if err != nil {
		t.Fatal(err)
	}
	// The one body serves as the finished operation and as its group.
	google := &server{body: `{"kind":"compute#operation","name":"o","status":"DONE"}`}
	_, state, err := (&opwatch.Watcher{Transport: google}).Check(t.Context(), string(token))
	if state != opwatch.NotReady || len(google.requests) != 2 || !strings.HasSuffix(google.requests[1].URL.Path, "/instanceGroupManagers/g") {
		t.Errorf("got %s and %v after %d requests", state, err, len(google.requests))
	}
}

func TestATokenHoldsNoCredentials(t *testing.T) {
	op := start(t, &opwatch.Watcher{Transport: &server{body: finishedDelete}}, http.MethodDelete,
		"https://u:SECRET@sqladmin.googleapis.com/v1/projects/p/instances/i?key=SECRET&access_token=SECRET&quotaUser=u&location=l", "",
		http.Header{"Authorization": {"Bearer SECRET"}, "X-Goog-Api-Key": {"SECRET"}, "Cookie": {"SECRET"}, "X-Goog-User-Project": {"q"}})
	content, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(op.Token(), "gcpsettle1."))
	if err != nil || strings.Contains(string(content), "SECRET") || !strings.Contains(string(content), "quotaUser=u") {
		t.Errorf("the token holds %s (%v)", content, err)
	}
	if stored, _ := os.ReadFile("testdata/token-v1.txt"); op.Token()+"\n" != string(stored) {
		t.Errorf("the format has changed, so it needs a new version: %s", content)
	}
	if printed := fmt.Sprintf("%v %+v %#v", op, op, op); strings.Contains(printed, "SECRET") {
		t.Errorf("the operation prints as %s", printed)
	}
}

func TestResumeFollowsTokensAndLinks(t *testing.T) {
	const cluster = "projects/p/locations/us-central1-a/clusters"
	for name, c := range map[string]struct{ url, body string }{
		"Compute":     {"https://compute.googleapis.com/compute/v1/projects/p/zones/us-central1-a/disks", `{"name":"d"}`},
		"GKE":         {"https://container.googleapis.com/v1/" + cluster, `{"cluster":{"name":"c"}}`},
		"Cloud SQL":   {"https://sqladmin.googleapis.com/sql/v1beta4/projects/p/instances", `{"name":"i"}`},
		"longrunning": {"https://redis.googleapis.com/v1/projects/p/locations/us-central1/instances?instanceId=i", `{}`},
	} {
		for _, form := range []string{"token", "link"} {
			t.Run(name+" by "+form, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					fake := new(gcptest.Server)
					fake.Plan(gcptest.Match{}, gcptest.Outcome{Duration: 5 * time.Minute, Failure: &gcptest.Failure{Message: "no room"}})
					// A watcher outlasts these by itself, with no transport below it.
					fake.Inject(gcptest.Match{Class: gcptest.Poll}, gcptest.Fault{Kind: gcptest.RateLimit, Skip: 1, For: 6 * time.Minute})
					w := &opwatch.Watcher{Transport: fake}
					op := start(t, w, http.MethodPost, c.url, c.body, nil)
					text := op.Token()
					if _, link, found := strings.Cut(string(op.Body), `"selfLink"`); form == "link" && found {
						text = strings.Split(link, `"`)[1]
					} else if form == "link" {
						text = "https://redis.googleapis.com/v1/" + op.Name
					}
					_, err := w.Resume(t.Context(), text)
					if final, failed := opwatch.FailedOperation(err); !failed || final.Name != op.Name || final.Errors[0].Message != "no room" {
						t.Errorf("got %v", err)
					}
				})
			})
		}
	}
}

func forged(content string) string {
	return "gcpsettle1." + base64.RawURLEncoding.EncodeToString([]byte(content))
}

func TestResumeSendsNothingForBadText(t *testing.T) {
	const path = "/v1/projects/p/operations/o"
	for text, want := range map[string]string{
		"":                           "neither",
		"operation-123":              "neither",
		"gcpsettle2.e30":             "later release",
		"gcpsettle1.!":               "damaged",
		"https://example.com" + path: "not a Google API host",
		"https://x.googleapis.com.example.com" + path:                                           "not a Google API host",
		"https://examplegoogleapis.com" + path:                                                  "not a Google API host",
		"https://x.googleapis.com:8443" + path:                                                  "not a Google API host",
		"https://[::1%25.googleapis.com]" + path:                                                "not a Google API host",
		"http://x.googleapis.com" + path:                                                        "not a Google API host",
		"https://storage.googleapis.com/bucket/operations/o":                                    "does not lead",
		"https://bucket.storage.googleapis.com/storage/v1/b/b/operations/o":                     "does not lead",
		"https://x.googleapis.com@example.com" + path:                                           "not the URL",
		"https://x.googleapis.com/v1/projects/p/disks/d":                                        "not the URL",
		"https://x.googleapis.com/v1/operations/../../d":                                        "not the URL",
		forged(`{"dialect":"sql","url":"https://example.com` + path + `"}`):                     "not a Google API host",
		forged(`{"dialect":"sql","url":"https://x.googleapis.com` + path + `","prefix":"/up"}`): "damaged",
		forged(`{"dialect":"mine","url":"https://x.googleapis.com` + path + `"}`):               `dialect "mine"`,
	} {
		google := new(server)
		_, err := (&opwatch.Watcher{Transport: google, Timeout: time.Millisecond}).Resume(t.Context(), text)
		if err == nil || errors.As(err, new(*opwatch.UnknownError)) || !strings.Contains(err.Error(), want) || len(google.requests) > 0 {
			t.Errorf("%q: %d requests and %v, want %q", text, len(google.requests), err, want)
		}
	}
}

func TestResumeAsksTheNamedEndpoint(t *testing.T) {
	for endpoint, want := range map[string]string{
		"http://127.0.0.1:1":         "http://127.0.0.1:1/v1/projects/p/operations/o",
		"http://127.0.0.1:1/v1/":     "http://127.0.0.1:1/v1/projects/p/operations/o",
		"http://127.0.0.1:1/gateway": "http://127.0.0.1:1/gateway/v1/projects/p/operations/o",
	} {
		google := &server{body: finishedDelete}
		_, err := (&opwatch.Watcher{Transport: google, Endpoint: endpoint}).Resume(t.Context(), "https://example.com/v1/projects/p/operations/o")
		if err != nil || google.requests[0].URL.String() != want {
			t.Errorf("%s: asked %s (%v)", endpoint, google.requests[0].URL, err)
		}
	}
}

func TestALinkMayNameAComputeOperationByItsID(t *testing.T) {
	w := &opwatch.Watcher{Transport: &server{body: `{"kind":"compute#operation","id":"12","name":"o","status":"DONE"}`}}
	if op, err := w.Resume(t.Context(), "https://www.googleapis.com/compute/v1/projects/p/global/operations/12"); err != nil || op.Name != "o" {
		t.Errorf("got %v and %v", op, err)
	}
}

func TestAFailuresResponseMasksAnEchoedKey(t *testing.T) {
	w := &opwatch.Watcher{Transport: &server{body: `{"done":true,"error":{"code":9,"message":"\"SECRET-KEY\" at \"/?key=a\""}}`}}
	var failed *opwatch.FailedError
	_ = errors.As(start(t, w, http.MethodPost, "https://x.googleapis.com/v1/a?key=SECRET-KEY", "", nil).Err(), &failed)
	resp := failed.Response()
	defer func() { _ = resp.Body.Close() }()
	err := googleapi.CheckResponse(resp)
	if op, _ := opwatch.FailedOperation(err); !json.Valid(op.Body) || strings.Contains(string(op.Body)+err.Error(), "SECRET") {
		t.Errorf("got %v with %s", err, op.Body)
	}
	var apiErr *googleapi.Error
	if !errors.As(err, &apiErr) || !strings.Contains(apiErr.Body, `"status":"FAILED_PRECONDITION"`) {
		t.Errorf("the body is %s", apiErr.Body)
	}
}

func TestALinkToSomethingElseIsNoSuccess(t *testing.T) {
	w := &opwatch.Watcher{Transport: &server{body: `{"name":"j","schedule":"daily"}`}}
	if _, err := w.Resume(t.Context(), "https://x.googleapis.com/v1/projects/p/jobs/j"); err == nil || !strings.Contains(err.Error(), "does not lead") {
		t.Errorf("got %v", err)
	}
}

func fuzzResume(t *testing.T, text string) {
	synctest.Test(t, func(t *testing.T) {
		google := &server{body: `{"kind":"compute#operation","status":"RUNNING"}`}
		op, err := (&opwatch.Watcher{Transport: google, Timeout: 3 * time.Second}).Resume(t.Context(), text)
		if err == nil {
			t.Errorf("%v succeeded", op)
		}
		for _, req := range google.requests {
			if req.URL.Scheme != "https" || !strings.HasSuffix(strings.TrimSuffix(strings.ToLower(req.URL.Hostname()), "."), ".googleapis.com") ||
				req.Header.Get("Authorization") != "" || strings.ContainsAny(req.URL.Host, "[%@/") {
				t.Errorf("asked %s with %v", req.URL, req.Header)
			}
		}
	})
}

func FuzzLink(f *testing.F) {
	f.Add("https://www.googleapis.com/compute/v1/projects/p/global/operations/o?location=l")
	f.Add(forged(`{"url":"https://x.googleapis.com/v1/operations/o"}`))
	f.Fuzz(fuzzResume)
}

func FuzzToken(f *testing.F) {
	for _, dialect := range []string{"compute", "longrunning", "vertex-prediction"} {
		f.Add(`{"dialect":"` + dialect + `","url":"https://run.googleapis.com/v2/projects/p/operations/o","prefix":"/v2",` +
			`"params":"a=b","header":{"Authorization":["x"]},"name":"o","type":"t","target":"a/b","deletes":true}`)
	}
	f.Fuzz(func(t *testing.T, content string) { fuzzResume(t, forged(content)) })
}

func TestParseTokenNamesAnOperationWithoutAsking(t *testing.T) {
	token, err := os.ReadFile("testdata/token-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		string(token): "sqladmin p operation o (DELETE projects/p/instances/i)",
		"https://sqladmin.googleapis.com/v1/projects/p/operations/o": "sqladmin p operation o",
	} {
		google := &server{body: finishedDelete}
		w := &opwatch.Watcher{Transport: google}
		op, err := w.ParseToken(text)
		if got := fmt.Sprint(op.Service, " ", op.Project, " ", op); err != nil || got != want || op.Done || len(google.requests) > 0 {
			t.Errorf("got %q and %v after %d requests, want %q", got, err, len(google.requests), want)
		}
		if op, err = w.Wait(t.Context(), op); err != nil || !op.Done {
			t.Errorf("waiting for it gave %v and %v", op, err)
		}
	}
	if _, err := new(opwatch.Watcher).ParseToken("https://example.com/v1/operations/o"); err == nil {
		t.Error("a link to another host was accepted")
	}
}
