package transport_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/gcpsettle/gcpsettle/transport"
)

// A jsonBody is a JSON value, a string that holds the body itself, or null.
type jsonBody string

func (b *jsonBody) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || string(data) == "null" {
		return json.Unmarshal(data, (*string)(b))
	}
	*b = jsonBody(data)
	return nil
}

type reportedCase struct {
	ID      string
	Request struct {
		Method, URL string
		Body        jsonBody
	}
	Script []struct {
		Match   struct{ Method, Path string }
		Status  int
		Headers map[string]string
		Body    jsonBody
	}
	Expect struct {
		Outcome       string
		Sends         int      `json:"sends_of_original_request"`
		FinalStatus   int      `json:"final_status"`
		ErrorContains []string `json:"error_contains"`
	}
}

var newGKEResource = regexp.MustCompile(`/clusters/[^/]+(/nodePools/[^/]+)?$`)

// routeKey makes a long poll equal to a GET, and GKE's two path forms equal.
func routeKey(method, path string) string {
	if operation, ok := strings.CutSuffix(path, "/wait"); ok {
		method, path = http.MethodGet, operation
	}
	return method + " " + strings.Replace(path, "/locations/", "/zones/", 1)
}

func TestReportedCases(t *testing.T) {
	data, err := os.ReadFile("testdata/cases.json")
	must(t, err)
	var cases []reportedCase
	must(t, json.Unmarshal(data, &cases))
	for _, c := range cases {
		virtual(t, c.ID, c.run)
	}
}

func (c reportedCase) run(t *testing.T) {
	scripts := map[string]*script{}
	for _, step := range c.Script {
		r := reply{status: step.Status, body: string(step.Body), header: http.Header{}}
		if step.Status == 0 {
			r.err = errors.New(r.body)
		}
		for name, value := range step.Headers {
			r.header.Set(name, value)
		}
		key := routeKey(step.Match.Method, step.Match.Path)
		if scripts[key] == nil {
			scripts[key] = play()
		}
		scripts[key].replies = append(scripts[key].replies, r)
	}
	call := request(t.Context(), c.Request.Method, c.Request.URL, string(c.Request.Body))
	got := do(transport.New(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if req.URL.Host != call.URL.Host {
			t.Errorf("a request went to %s", req.URL.Host)
		}
		if s := scripts[routeKey(req.Method, req.URL.Path)]; s != nil {
			return s.RoundTrip(req)
		}
		if !newGKEResource.MatchString(req.URL.Path) {
			t.Errorf("the script has no answer to %s %s", req.Method, req.URL)
		}
		return ok(`{"status":"RUNNING"}`).to(req)
	})), call)

	original := scripts[routeKey(call.Method, call.URL.Path)]
	if len(original.sent) != c.Expect.Sends {
		t.Errorf("the call was sent %d times, want %d", len(original.sent), c.Expect.Sends)
	}
	for _, s := range original.sent {
		if s.body != string(c.Request.Body) {
			t.Errorf("an attempt had the body %q", s.body)
		}
	}
	switch c.Expect.Outcome {
	case "passthrough":
		wantStatus(t, got, c.Expect.FinalStatus)
		if got.body != original.replies[0].body {
			t.Errorf("the body changed to %s", got.body)
		}
	case "success":
		wantStatus(t, got, c.Expect.FinalStatus)
		if regexp.MustCompile(`"status":\s*"(PENDING|RUNNING)"`).MatchString(got.body) && call.Method != http.MethodGet {
			t.Errorf("the operation came back unfinished: %s", got.body)
		}
	default:
		if got.status/100 == 2 || strings.Contains(got.text(), "goroutine") {
			t.Errorf("want a short error, got %d: %s", got.status, got.text())
		}
		wantText(t, got.text(), c.Expect.ErrorContains...)
	}
}
