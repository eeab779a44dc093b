package transport_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/iotest"

	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

const (
	signInPage     = "<html>Sign in to the network</html>"
	releaseUploads = "https://firebaseappdistribution.googleapis.com/upload/v1/projects/1/apps/a/releases:upload"
)

func okWithHeader(body, name, value string) reply {
	return reply{status: http.StatusOK, body: body, header: http.Header{name: {value}}}
}

func TestAStartersUnreadableSuccessIsUnknown(t *testing.T) {
	answers := map[string]struct {
		reply
		says string
	}{
		"empty":                  {ok(""), "empty"},
		"blank":                  {ok(" \r\n"), "empty"},
		"an empty 202":           {reply{status: http.StatusAccepted}, "empty"},
		"empty when unzipped":    {zipped(""), "empty"},
		"HTML":                   {okWithHeader(signInPage, "Content-Type", "text/html"), "no JSON object"},
		"HTML that claims JSON":  {ok(signInPage), "no JSON object"},
		"zipped HTML":            {zipped(signInPage), "no JSON object"},
		"a word":                 {okWithHeader("OK", "Content-Type", "text/plain"), "no JSON object"},
		"null":                   {ok("null"), "no JSON object"},
		"an array":               {ok("[]"), "no JSON object"},
		"a brace":                {ok("{"), "malformed"},
		"bad punctuation":        {ok(`{"a":,}`), "malformed"},
		"a bad value":            {ok(`{"a":[oops]}`), "malformed"},
		"only a byte order mark": {ok("\ufeff"), "empty"},
	}
	for place, url := range map[string]string{
		"Compute":              disksURL,
		"GKE":                  poolsURL,
		"Cloud Run v1":         runHost + runServicesPath,
		"an emulator":          "http://127.0.0.1:1/compute/v1/projects/p/global/networks",
		"an upload's last bit": releaseUploads + "?uploadType=resumable&upload_id=u",
		"numbers for enums":    sqlURL + "?%24alt=json%3Benum-encoding%3Dint",
	} {
		for name, c := range answers {
			virtual(t, place+" "+name, func(t *testing.T) {
				got := post(t.Context(), transport.New(play(c.reply)), url, "{}")
				if !errors.As(got.err, new(*opwatch.UnknownError)) {
					t.Fatalf("got %d %q", got.status, got.text())
				}
				wantText(t, got.text(), c.says, "check the target")
			})
		}
	}
}

func TestAnEmptySuccessOverASocketIsUnknownToGooglesClientAlone(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	for client, unknown := range map[string]bool{"gl-go/1.25 gdcl/0.199.0": true, "": false} {
		req := request(t.Context(), http.MethodPost, server.URL+"/v1/"+clusterName+"/nodePools", poolBody)
		req.Header.Set("X-Goog-Api-Client", client)
		if got := do(transport.New(server.Client().Transport), req); errors.As(got.err, new(*opwatch.UnknownError)) != unknown {
			t.Errorf("client %q got %d %s", client, got.status, got.text())
		}
	}
}

func TestAStartersSuccessThatOwesNoObjectPasses(t *testing.T) {
	const binary = "\x0a\x0coperations/o"
	for _, c := range []struct {
		name, method, url string
		answer            reply
		command           string // of an upload
		option            transport.CallOption
	}{
		{name: "an empty object", url: disksURL, answer: ok(`{}`)},
		{name: "an object that is no operation", url: disksURL, answer: ok("\n " + `{"kind":"compute#disk"}`)},
		{name: "the same after a byte order mark", url: disksURL, answer: ok("\ufeff" + `{"kind":"compute#disk"}`)},
		{name: "the same zipped", url: disksURL, answer: zipped(`{"kind":"compute#disk"}`)},
		{name: "a 204", method: "DELETE", url: diskURL, answer: reply{status: http.StatusNoContent}},
		{name: "a HEAD", method: "HEAD", url: disksURL, answer: ok("")},
		{name: "alt=proto", url: redisURL + "?alt=proto", answer: okWithHeader(binary, "Content-Type", "application/octet-stream")},
		{name: "$alt=proto", url: redisURL + "?%24alt=proto", answer: ok("")},
		{name: "a callback", url: redisURL + "?callback=f", answer: ok("f({});")},
		{name: "protobuf", url: redisURL, answer: okWithHeader(binary, "Content-Type", "application/x-protobuf")},
		{name: "Brotli", url: disksURL, answer: okWithHeader(binary, "Content-Encoding", "br")},
		{name: "the start of an upload", url: releaseUploads + "?uploadType=resumable", answer: okWithHeader("", "Location", "https://example.com/u")},
		{name: "a start by command", url: releaseUploads, answer: ok(""), command: "start"},
		{name: "a chunk", url: releaseUploads + "?upload_id=u", answer: okWithHeader("", "X-Http-Status-Code-Override", "308")},
		{name: "a chunk that gets a 308", url: releaseUploads + "?upload_id=u", answer: reply{status: http.StatusPermanentRedirect}},
		{name: "a chunk by command", url: releaseUploads + "?upload_id=u", answer: ok(""), command: "upload"},
		{name: "an upload that is still active", url: releaseUploads + "?upload_id=u", answer: okWithHeader("", "X-Goog-Upload-Status", "active")},
		{name: "a pointer elsewhere", url: disksURL, answer: reply{status: 202, header: http.Header{"Location": {"/x"}, "Content-Length": {"0"}}}},
		{name: "a stream of operations", url: "https://remotebuildexecution.googleapis.com/v2/projects/p/instances/i/actions:execute", answer: ok(`[{"name":"operations/o"}]`)},
		{name: "a dry run", url: redisURL + "?validateOnly=true", answer: ok("")},
		{name: "a workload", url: "https://cloudbuild.googleapis.com/v1/projects/p/builds", answer: ok("")},
		{name: "a method that starts nothing", url: "https://pubsub.googleapis.com/v1/projects/p/topics/t:publish", answer: ok("")},
		{name: "a user's server with a path of Google's", url: "https://example.com/v1/groups", answer: ok("OK")},
		{name: "NoWait", url: sqlURL, answer: ok(signInPage), option: transport.NoWait()},
		{name: "ResendOnly", url: sqlURL, answer: ok(""), option: transport.ResendOnly()},
	} {
		virtual(t, c.name, func(t *testing.T) {
			if c.method == "" {
				c.method = http.MethodPost
			}
			base, req := play(c.answer), request(t.Context(), c.method, c.url, "{}")
			if c.command != "" {
				req.Header.Set("X-Goog-Upload-Command", c.command)
			}
			if got := do(transport.New(base, c.option), req); got.status != c.answer.status || got.body != c.answer.body || len(base.sent) != 1 {
				t.Errorf("%d requests, and got %d %q", len(base.sent), got.status, got.text())
			}
		})
	}
}

func TestAnOperationAfterAByteOrderMarkIsFollowed(t *testing.T) {
	virtual(t, "by the byte", func(t *testing.T) {
		base := play(ok("\ufeff"+computeOp("RUNNING", "")), ok("\ufeff"+computeOp("DONE", `,"httpErrorStatusCode":400`)))
		wantStatus(t, post(t.Context(), transport.New(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			resp, err := base.RoundTrip(req)
			resp.Body = io.NopCloser(iotest.OneByteReader(resp.Body))
			return resp, err
		})), disksURL, diskBody), http.StatusBadRequest)
	})
}
