//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/internal/redistest"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// start inserts a disk, and returns its operation's link.
func (w *world) start(name string, plan gcptest.Outcome) string {
	w.t.Helper()
	w.cloud.Plan(gcptest.Match{Resource: name}, plan)
	resp, err := w.cloud.Client().Post(disksURL, "application/json", strings.NewReader(`{"name":"`+name+`"}`))
	if err != nil {
		w.t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	var op struct{ SelfLink string }
	if err := json.NewDecoder(resp.Body).Decode(&op); err != nil {
		w.t.Fatal(err)
	}
	return op.SelfLink
}

// logIn gives the world default credentials whose token comes from loopback.
func (w *world) logIn() {
	tokens := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(rw, `{"access_token":"`+testToken+`","token_type":"Bearer","expires_in":3600}`)
	}))
	w.t.Cleanup(tokens.Close)
	w.env = append(w.env, "GOOGLE_APPLICATION_CREDENTIALS="+w.write("credentials.json", fmt.Sprintf(
		`{"type":"external_account_authorized_user","client_id":"c","client_secret":"s","refresh_token":"r","token_url":%q}`, tokens.URL)))
}

func TestWaitExitsByOutcome(t *testing.T) {
	t.Parallel()
	plans := map[string]gcptest.Outcome{
		"succeeded":  {Duration: time.Millisecond},
		"failed":     {Duration: time.Millisecond, Failure: &gcptest.Failure{}},
		"unfinished": {Duration: gcptest.Forever},
	}
	for outcomes, code := range map[string]int{"succeeded": 0, "succeeded unfinished": 122, "unfinished failed succeeded": 121} {
		t.Run(outcomes, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.logIn()
			args := []string{gcpsettle, "wait", "--json", "--timeout", "15s", "--endpoint", w.url}
			for name := range strings.FieldsSeq(outcomes) {
				args = append(args, w.start(name, plans[name]))
			}
			got := w.expect(code, w.command(args...))
			equal(t, "stderr", got.stderr, "")
			var printed report.Wait
			if err := json.Unmarshal([]byte(got.stdout), &printed); err != nil {
				t.Fatal(err)
			}
			var ends []string
			for _, op := range printed.Operations {
				ends = append(ends, string(op.Outcome))
			}
			equal(t, "outcomes", strings.Join(ends, " "), outcomes)
			equal(t, "credentials", w.cloud.Requests(gcptest.Match{Class: gcptest.Poll})[0].Header.Get("Authorization"), "Bearer "+testToken)
		})
	}
}

func TestWaitResumesWhatARunLeft(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.planStockout()
	_, hint, _ := strings.Cut(w.expect(0, w.wrapped("--follow", "0", puppet, "insert=data")).stderr, "to go on waiting: gcpsettle ")
	got := w.expect(report.ExitFailed, w.command(append([]string{gcpsettle}, strings.Fields(hint+" --no-auth")...)...))
	contains(t, got.stdout, diskName, gcptest.Stockout)
}

func TestWaitSendsNothingToAHostThatWasNotNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.logIn()
	link := strings.Replace(w.start("data", gcptest.Outcome{}), "https://www.googleapis.com", w.url, 1)
	contains(t, w.expect(125, w.command(gcpsettle, "wait", link)).stderr, "is not a Google API host")
	equal(t, "polls", len(w.cloud.Requests(gcptest.Match{Class: gcptest.Poll})), 0)
}

func TestWaitWithBrokenCredentials(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.env = append(w.env, "GOOGLE_APPLICATION_CREDENTIALS="+w.write("credentials.json", "{"))
	got := w.expect(125, w.command(gcpsettle, "wait", "--endpoint", w.url, w.start("data", gcptest.Outcome{})))
	contains(t, got.stderr, "no usable credentials")
	equal(t, "lines", strings.Count(got.stderr, "\n"), 1)
}

func TestWaitShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	link := w.start("data", gcptest.Outcome{Duration: gcptest.Forever})
	s := startSession(t, w.command(gcpsettle, "wait", "--no-auth", "--endpoint", w.url, link), true)
	s.await("insert data: RUNNING")
	s.press("\x03")
	equal(t, "end", s.end(), "signal: interrupt")
	contains(t, s.screen.String(), "the wait was interrupted", "--no-auth gcpsettle1.")
}

// waiting returns gcpsettle wait with these arguments, aimed at the cloud.
func (w *world) waiting(args ...string) *exec.Cmd {
	return w.command(append([]string{gcpsettle, "wait", "--no-auth", "--endpoint", w.url}, args...)...)
}

func TestWaitTakesUpAReport(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.planStockout()
	w.expect(0, w.wrapped("--follow", "0", puppet, "insert=data"))
	first := w.expect(report.ExitFailed, w.waiting("--json", "report.json"))
	contains(t, first.stderr, "report.json has 1 operation unfinished")

	// The failure stands in the wait's own report, and saying so takes no credentials.
	again := w.command(gcpsettle, "wait", "-")
	again.Stdin = strings.NewReader(first.stdout)
	got := w.expect(report.ExitFailed, again)
	contains(t, got.stdout, diskName, gcptest.Stockout)
	contains(t, got.stderr, "stdin has nothing unfinished; 1 had failed")

	w.expect(0, w.wrapped("true"))
	contains(t, w.expect(0, w.command(gcpsettle, "wait", "--json", "report.json")).stdout, `"operations": []`)
}

func TestWaitFindsAnOperationByItsNameOrID(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: time.Millisecond})
	for _, c := range []struct{ host, path, body, flags string }{
		{"compute", "compute/v1/projects/demo/zones/us-central1-a/disks", `{"name":"data"}`, "--project demo --zone us-central1-a"},
		{"container", "v1/" + demoRegion + "/clusters", `{"cluster":{"name":"main"}}`, "--project demo --region us-central1"},
		{"sqladmin", "v1/projects/demo/instances", `{"name":"db"}`, "--project demo"},
		{"redis", "v1/" + demoRegion + "/instances?instanceId=cache", `{}`, "--api redis"},
		{"run", "v2/" + demoRegion + "/services?serviceId=web", `{}`, "--api run"},
		{"cloudresourcemanager", "v3/projects", `{"projectId":"new-project"}`, ""},
		{"serviceusage", "v1/projects/demo/services/dns.googleapis.com:disable", `{}`, ""},
	} {
		resp, err := w.cloud.Client().Post("https://"+c.host+".googleapis.com/"+c.path, "application/json", strings.NewReader(c.body))
		if err != nil {
			t.Fatal(err)
		}
		var op struct{ Name string }
		if err := errors.Join(json.NewDecoder(resp.Body).Decode(&op), resp.Body.Close()); err != nil {
			t.Fatal(err)
		}
		contains(t, w.expect(0, w.waiting(append(strings.Fields(c.flags), op.Name)...)).stdout, op.Name, "succeeded")
	}
}

func TestALinkThatNeverExistedIsNotUnfinished(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// This one is invisible at first, as a new operation can be.
	late := w.start("data", gcptest.Outcome{Duration: time.Millisecond})
	w.cloud.Inject(gcptest.Match{Class: gcptest.Poll, Resource: "data"}, gcptest.Fault{Status: http.StatusNotFound, Times: 2})
	absent := late + "0"
	forgotten := must(new(opwatch.Watcher).ParseToken(late + "1"))(t).Token()

	got := w.expect(exitTrouble, w.waiting("--json", absent+"?key="+testToken, late, forgotten))
	var printed report.Wait
	if err := json.Unmarshal([]byte(got.stdout), &printed); err != nil || len(printed.NotFound) != 1 || len(printed.Operations) != 2 {
		t.Fatalf("got %v and %v", got, err)
	}
	equal(t, "the missing link", printed.NotFound[0].Link, absent)
	equal(t, "the late operation", printed.Operations[0].Outcome, report.Succeeded)
	equal(t, "the token's operation", printed.Operations[1].Outcome, report.Unfinished)
	contains(t, printed.Operations[1].Reason, "Google forgets")
	contains(t, got.stderr, "there is no operation at "+absent)

	// Waiting on that report does not lose the link.
	contains(t, w.expect(exitTrouble, w.waiting("--timeout", "1s", w.write("wait.json", got.stdout))).stdout, "there is no operation at "+absent)
}

func TestVerbsAndFlagsAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	equal(t, "version", w.expect(0, w.command(gcpsettle, "version")), w.expect(0, w.command(gcpsettle, "--version")))
	contains(t, w.expect(exitTrouble, w.command(gcpsettle, "wait", "--upstream", w.url, "x")).stderr, "wait takes --endpoint URL")
	w.expect(0, w.wrapped("--follow", "1h", "30m", "--rate", "20qps", "--", "true"))

	w.expect(0, w.wrapped("--redis", "valkey://"+redistest.Start(t).Addr, "true"))
	secure, _ := redistest.StartTLS(t)
	contains(t, w.expect(exitTrouble, w.wrapped("--redis", "valkeys://"+secure.Addr, "true")).stderr, "certificate")
}
