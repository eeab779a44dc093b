package transport_test

import (
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line overrides.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "1000")
	_ = flag.Set("rapid.nofailfile", "true") // the seed reproduces a failure
	os.Exit(m.Run())
}

var callURLs = []string{
	disksURL, poolsURL, sqlURL, redisURL, newAPI,
	"https://storage.googleapis.com/storage/v1/b/b/anywhereCaches",
	"https://dns.googleapis.com/dns/v1/projects/p/managedZones/z/changes",
	"https://bigquery.googleapis.com/bigquery/v2/projects/p/jobs",
	"https://aiplatform.googleapis.com/v1/endpoints/e:predictLongRunning",
	"http://127.0.0.1:1/gateway/compute/v1/projects/p/global/networks",
}

// starterURLs are the callURLs at which a POST is known to start an operation.
var starterURLs = slices.DeleteFunc(slices.Clone(callURLs), func(url string) bool {
	return url == newAPI || strings.HasSuffix(url, "/changes") || strings.HasSuffix(url, "/jobs")
})

func encode(t *rapid.T, fields map[string]json.RawMessage) string {
	data, err := json.Marshal(fields)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func quoted(s string) json.RawMessage {
	data, _ := json.Marshal(s)
	return data
}

// resources look as much like operations as resources can: each has a key or a kind that no operation has.
var resources = rapid.Custom(func(t *rapid.T) string {
	values := rapid.OneOf(rapid.Map(rapid.String(), quoted), rapid.SampledFrom([]json.RawMessage{
		[]byte(`true`), []byte(`false`), []byte(`null`), []byte(`3`), []byte(`"DONE"`), []byte(`"RUNNING"`), []byte(`"operations/o"`),
		[]byte(`{"code":3}`), []byte(`[{"done":true}]`), []byte(`{"kind":"compute#operation"}`),
	}))
	fields := rapid.MapOf(rapid.SampledFrom([]string{"name", "done", "error", "metadata", "response", "status", "operation"}), values).Draw(t, "fields")
	fields[rapid.SampledFrom([]string{"kind", "createTime", "etag", "zzz"}).Draw(t, "key")] = quoted("thing")
	if _, kind := fields["kind"]; !kind && fields["done"] != nil {
		delete(fields, "name") // with both, a known method's answer is an operation with a new field
	}
	return encode(t, fields)
})

func TestANonOperationComesBackByteForByte(t *testing.T) {
	notObjects := rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return strings.ReplaceAll(string(b), "{", "[") })
	rapid.Check(t, func(t *rapid.T) {
		answer := ok(rapid.OneOf(resources, notObjects).Draw(t, "body"))
		isObject := strings.HasPrefix(answer.body, "{")
		if rapid.Bool().Draw(t, "gzip") {
			answer = zipped(answer.body)
		}
		answer.status = rapid.SampledFrom([]int{200, 201, 202, 302, 400, 403, 404, 409, 412}).Draw(t, "status")
		chop := rapid.SampledFrom([]func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader}).Draw(t, "reader")
		method := rapid.SampledFrom([]string{"GET", "POST", "PATCH", "DELETE"}).Draw(t, "method")
		url := rapid.SampledFrom(callURLs).Draw(t, "url")

		requests := 0
		got := do(transport.New(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			requests++
			resp, _ := answer.to(req)
			resp.Body = io.NopCloser(chop(resp.Body))
			return resp, nil
		}), transport.WithoutRequestIDs()), request(t.Context(), method, url, "{}"))
		if !isObject && answer.status/100 == 2 && method == http.MethodPost && slices.Contains(starterURLs, url) {
			if !errors.As(got.err, new(*opwatch.UnknownError)) || requests != 1 {
				t.Fatalf("%d requests, and got %d %q in place of an operation", requests, got.status, got.text())
			}
			return
		}
		if got.status != answer.status || got.body != answer.body || got.readErr != nil || requests != 1 {
			t.Fatalf("%d requests, and got %d %q", requests, got.status, got.text())
		}
	})
}

var hostileText = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
	"https://example.com", "//example.com", "@example.com", ".example.com", "/", "/", "..", "%2e%2e", "%2f", `\`, "?", "#", ":", "\r\n", " ",
	"/v1/", "/compute/v1/", "projects/p", "/zones/z", "/global", "/clusters/c", "/operations/", "operations/", "o", "o",
}), 0, 8), func(parts []string) json.RawMessage { return quoted(strings.Join(parts, "")) })

// checkStaysHome sends a call whose every answer is body, and checks where the requests go.
func checkStaysHome(t *testing.T, url, body string) (stray string) {
	synctest.Test(t, func(t *testing.T) {
		base, call := play(ok(body)), request(t.Context(), http.MethodPost, url, "{}")
		do(transport.New(base, transport.WaitLimit(3*time.Second), transport.WithDialects(opwatch.DNSChanges(), opwatch.BigQueryJobs()),
			transport.WithReadiness(opwatch.Readiness{
				Applies: func(opwatch.Operation) bool { return true },
				Check:   func([]byte) (string, opwatch.Health) { return "", opwatch.Ready },
			})), call)
		for _, s := range base.sent {
			again, err := call.URL.Parse(s.URL.String())
			if err != nil || again.Scheme != call.URL.Scheme || again.Host != call.URL.Host || s.Host != call.Host ||
				path.Clean(s.URL.Path) != s.URL.Path || !strings.HasPrefix(s.URL.Path, versionPrefix.FindString(call.URL.Path)) {
				stray = s.URL.String()
			}
		}
	})
	return stray
}

func TestNoBodySendsARequestElsewhere(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		fields := map[string]json.RawMessage{"name": hostileText.Draw(r, "name")}
		if kind := rapid.SampledFrom([]string{
			"longrunning", "gke", "compute#operation", "sql#operation", "storage#operation", "dns#change", "bigquery#job",
		}).Draw(r, "kind"); kind == "longrunning" {
			fields["done"] = []byte(rapid.SampledFrom([]string{"true", "false"}).Draw(r, "done"))
			fields["metadata"] = []byte(`{"target":` + string(hostileText.Draw(r, "target")) + `}`)
		} else {
			for _, key := range []string{"selfLink", "targetLink", "zone", "id", "targetProject"} {
				fields[key] = hostileText.Draw(r, key)
			}
			fields["jobReference"] = []byte(`{"projectId":` + string(fields["zone"]) + `,"jobId":` + string(fields["id"]) + `}`)
			fields["status"], fields["operationType"] = quoted(rapid.SampledFrom([]string{"RUNNING", "DONE"}).Draw(r, "status")), quoted("CREATE_CLUSTER")
			if kind != "gke" {
				fields["kind"] = quoted(kind)
			}
		}
		if stray := checkStaysHome(t, rapid.SampledFrom(callURLs).Draw(r, "url"), encode(r, fields)); stray != "" {
			r.Fatalf("a request went to %s", stray)
		}
	})
}

func FuzzOperation(f *testing.F) {
	for i, body := range []string{
		computeOp("RUNNING", `,"warnings":[{"code":"W"}],"progress":5`),
		`{"name":"operation-1","status":3,"operationType":7,"selfLink":"https://x/v1/projects/1/zones/z/operations/operation-1","statusMessage":"a\ngoroutine 1 [running]:\nf()",` +
			`"progress":{"metrics":[{"name":"A_TOTAL","intValue":"2"}]},"clusterConditions":[{"code":1}],"targetLink":"https://x/v1/projects/1/zones/z/clusters/c"}`,
		`{"kind":"sql#operation","name":"o","status":"DONE","error":{"errors":[{"code":"X"}]},"apiWarning":{}}`,
		`{"name":"projects/p/operations/o","done":true,"error":{"code":6},"metadata":{"target":"a/b","partialFailures":[{}]}}`,
		computeOp("DONE", `,"instancesBulkInsertOperationMetadata":{"perLocationStatus":{"z":{"failedToCreateVmCount":1}}}`),
		`{"kind":"storage#operation","name":"projects/_/buckets/b/operations/o"}`,
		`{"kind":"dns#change","id":"1","status":"pending"}`,
		`{"kind":"bigquery#job","jobReference":{"projectId":"p","jobId":"j"},"status":{"state":"RUNNING"}}`,
		`{"name":"endpoints/e/operations/o"}`,
	} {
		f.Add(uint8(i), body)
	}
	f.Fuzz(func(t *testing.T, url uint8, body string) {
		if stray := checkStaysHome(t, callURLs[int(url)%len(callURLs)], body); stray != "" {
			t.Errorf("a request went to %s", stray)
		}
	})
}
