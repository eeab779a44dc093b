//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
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
