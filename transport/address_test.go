package transport_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

const (
	denyRoot      = "https://iam.googleapis.com/v2/"
	denyPolicies  = "policies/cloudresourcemanager.googleapis.com%2Fprojects%2F123/denypolicies"
	denyOperation = denyPolicies + "/d/operations/o"
)

func runningAs(name string) reply {
	return ok(`{"name":"` + name + `","metadata":{"@type":"type.googleapis.com/Metadata"}}`)
}

func doneAs(name string) reply { return ok(`{"name":"` + name + `","done":true}`) }

func TestAnOperationIsPolledWhereItsAPIServesIt(t *testing.T) {
	const (
		inLocation = "projects/p/locations/l/operations/o"
		veo        = "projects/p/locations/l/publishers/google/models/veo"
	)
	for _, tc := range []struct{ name, root, call, operation, poll string }{
		{"an IAM deny policy", "https://iam.googleapis.com", "/v2/" + denyPolicies, denyOperation, "GET /v2/" + denyOperation},
		{"one whose call is escaped twice", "https://iam.googleapis.com", "/v2/" + strings.ReplaceAll(denyPolicies, "%", "%25"), denyOperation, "GET /v2/" + denyOperation},
		{"an escaped slash beside a sign to escape", "https://iam.googleapis.com", "/v2/" + denyPolicies, "a%2fb|c/operations/o", "GET /v2/a%2fb%7Cc/operations/o"},
		{"escapes in a gateway's prefix", "https://gateway.test", "/a%2Fb%25%20c/v1/projects/p/locations/l/instances", inLocation, "GET /a%2Fb%25%20c/v1/" + inLocation},
		{"Speech v1", "https://speech.googleapis.com", "/v1/speech:longrunningrecognize", "123", "GET /v1/operations/123"},
		{"Speech v2", "https://us-speech.googleapis.com", "/v2/projects/p/locations/l/recognizers/_:batchRecognize", inLocation, "GET /v2/" + inLocation},
		{"Vision v1p4beta1", "https://vision.googleapis.com", "/v1p4beta1/files:asyncBatchAnnotate", inLocation, "GET /v1/" + inLocation},
		{
			"Vision AI's warehouse", "https://warehouse-visionai.googleapis.com", "/v1/projects/p/locations/l/corpora",
			"projects/p/locations/l/warehouseOperations/o", "GET /v1/projects/p/locations/l/warehouseOperations/o",
		},
		{"a Gemini prediction", "https://generativelanguage.googleapis.com", "/v1beta/models/veo:predictLongRunning", "models/veo/operations/o", "GET /v1beta/models/veo/operations/o"},
		{"one from an emulator", "http://127.0.0.1:1", "/v1beta/models/veo:predictLongRunning", "models/veo/operations/o", "GET /v1beta/models/veo/operations/o"},
		{"a Vertex prediction", "https://aiplatform.googleapis.com", "/v1/" + veo + ":predictLongRunning", veo + "/operations/o", "POST /v1/" + veo + ":fetchPredictOperation"},
		{"one with a trailing slash", "http://127.0.0.1:1", "/v1/endpoints/e:predictLongRunning/", "endpoints/e/operations/o", "POST /v1/endpoints/e:fetchPredictOperation"},
	} {
		virtual(t, tc.name, func(t *testing.T) {
			base := play(runningAs(tc.operation), doneAs(tc.operation))
			wantStatus(t, post(t.Context(), transport.New(base), tc.root+tc.call, "{}"), http.StatusOK)
			last := base.sent[len(base.sent)-1]
			if got := last.Method + " " + last.URL.RequestURI(); got != tc.poll {
				t.Errorf("the last request was %s, want %s", got, tc.poll)
			}
		})
	}
}

func TestAnEscapedSlashSurvivesTokensLinksAndTargets(t *testing.T) {
	finished := ok(`{"name":"` + denyOperation + `","done":true,"response":{"name":"` + denyPolicies + `/d"}}`)
	token := startOnly(t, transport.New(play(runningAs(denyOperation))), denyRoot+denyPolicies, "{}")
	virtual(t, "a target", func(t *testing.T) {
		base := play(runningAs(denyOperation), finished, ok("{}"))
		rt := transport.New(base, transport.WithReadiness(opwatch.Readiness{
			Applies: func(opwatch.Operation) bool { return true },
			Check:   func([]byte) (string, opwatch.Health) { return "", opwatch.Ready },
		}))
		wantStatus(t, post(t.Context(), rt, denyRoot+denyPolicies, "{}"), http.StatusOK)
		if got := base.sent[len(base.sent)-1].URL.String(); got != denyRoot+denyPolicies+"/d" {
			t.Errorf("the target was read at %s", got)
		}
	})
	for _, tc := range []struct{ name, text, endpoint, root string }{
		{"a token", token, "", denyRoot},
		{"a link", denyRoot + denyOperation, "", denyRoot},
		{"a token and an endpoint", token, "http://127.0.0.1:1/a%2Fb", "http://127.0.0.1:1/a%2Fb/v2/"},
	} {
		virtual(t, tc.name, func(t *testing.T) {
			base := play(finished)
			watcher := &opwatch.Watcher{Transport: base, Endpoint: tc.endpoint}
			op, err := watcher.ParseToken(tc.text)
			must(t, err)
			if tc.endpoint != "" {
				watcher.Endpoint = "http://127.0.0.1:1"
			}
			_, err = watcher.Resume(t.Context(), op.Token())
			must(t, err)
			if got := base.sent[0].URL.String(); got != tc.root+denyOperation {
				t.Errorf("the poll went to %s", got)
			}
		})
	}
}

func TestNoEscapeLeadsOutOfThePrefix(t *testing.T) {
	for _, parent := range []string{
		"%2e%2e", ".%2E", "a%2F..%2F..", "a%2f..", "..%2Fa", "a%2F.", "%2Fa", "a%2F", "a%2F%2Fb",
		"a%252F..%252F..", "%25%32%46", "%%2F2F", "a%5C..", "a%3Fb", "a%23b", "a%00", "a%", "a%2",
	} {
		virtual(t, parent, func(t *testing.T) {
			name := parent + "/operations/o"
			base := play(runningAs(name))
			wantText(t, post(t.Context(), transport.New(base, transport.WaitLimit(time.Minute)), denyRoot+denyPolicies, "{}").text(), "no usable operation name")
			if len(base.sent) != 1 {
				t.Errorf("a poll went to %s", base.sent[1].URL)
			}
			if _, err := new(opwatch.Watcher).ParseToken(denyRoot + name); err == nil {
				t.Error("a link with that name was accepted")
			}
		})
	}
}

func TestAnEscapedSlashDoesNotMakeAnObjectAnOperation(t *testing.T) {
	if _, err := new(opwatch.Watcher).ParseToken("https://storage.googleapis.com/storage/v1/b/bucket%2Fo/operations/o"); err == nil {
		t.Error("the link was accepted")
	}
}
