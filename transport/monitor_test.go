package transport_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

func TestMonitorSaysWhatEachCallWaitsFor(t *testing.T) {
	writes, polls := gcptest.Match{Class: gcptest.Write}, gcptest.Match{Class: gcptest.Poll}
	const secret = "a-secret-key"
	for name, tc := range map[string]struct {
		change   change
		arrange  func(*gcptest.Server, http.RoundTripper)
		obstacle transport.Obstacle
		detail   string
		since    time.Duration // after the call began, at the latest
		token    bool
	}{
		"its operation": {change: resetVM, obstacle: transport.ForOperation, detail: "instances/vm) is RUNNING", since: time.Second, token: true},
		"its target": {
			change: change{url: poolsURL, body: `{"nodePool":{"name":"new"}}`}, obstacle: transport.ForTarget, detail: "nodePools/new is PROVISIONING",
			since: 5 * time.Second, token: true,
			arrange: func(f *gcptest.Server, _ http.RoundTripper) {
				f.Plan(writes, gcptest.Outcome{Duration: time.Second, Unready: time.Hour})
			},
		},
		"a quota": {change: resetVM, obstacle: transport.ForQuota, detail: "compute", since: time.Second,
			arrange: func(f *gcptest.Server, _ http.RoundTripper) { f.Inject(writes, gcptest.Fault{Kind: gcptest.RateLimit}) }},
		"quota for a poll": {change: resetVM, obstacle: transport.ForQuota, detail: "read", since: time.Second, token: true,
			arrange: func(f *gcptest.Server, _ http.RoundTripper) { f.Inject(polls, gcptest.Fault{Kind: gcptest.RateLimit}) }},
		"a busy cluster": {change: resizePool(3), obstacle: transport.ForRoom, detail: "clusters/c", since: time.Second,
			arrange: func(f *gcptest.Server, _ http.RoundTripper) { resizePool(1).try(context.Background(), f, time.Second) }},
		"a resend": {change: resetVM, obstacle: transport.ForResend, detail: "server_error", since: time.Second,
			arrange: func(f *gcptest.Server, _ http.RoundTripper) {
				f.Inject(writes, gcptest.Fault{Status: 503, Body: `{"error":{"message":"no luck with ` + secret + `"}}`})
			}},
	} {
		virtual(t, name, func(t *testing.T) {
			fake, monitor := slowCloud(t, time.Hour), new(transport.Monitor)
			rt := transport.New(fake, transport.WithMonitor(monitor))
			if tc.arrange != nil {
				tc.arrange(fake, rt)
			}
			path := strings.SplitN(tc.change.url, ".com", 2)[1]
			tc.change.url += "?key=" + secret
			var caller sync.WaitGroup
			start := time.Now()
			caller.Go(func() { tc.change.try(t.Context(), rt, 2*time.Minute) })
			time.Sleep(50 * time.Second)
			for i := 0; i < 10 && monitor.Calls()[0].For != tc.obstacle; i++ {
				time.Sleep(30 * time.Millisecond) // it is between two waits, with a request on its way
			}

			calls := monitor.Calls()
			caller.Wait()
			if len(calls) != 1 {
				t.Fatalf("got %+v, want one call", calls)
			}
			got := calls[0]
			if got.For != tc.obstacle || got.Path != path || !got.Start.Equal(start) || (got.Token != "") != tc.token || strings.Contains(fmt.Sprint(got), secret) {
				t.Errorf("got %+v", got)
			}
			wantText(t, got.Detail, tc.detail)
			wantBetween(t, got.Since.Sub(start), 0, tc.since)
			if left := monitor.Calls(); len(left) > 0 {
				t.Errorf("%+v is listed after its end", left)
			}
		})
	}
}

func TestMonitorForgetsAWaitThatAHookEndsWithAPanic(t *testing.T) {
	for name, wait := range map[string]func(*testing.T, http.RoundTripper, string){
		"a call": func(t *testing.T, rt http.RoundTripper, _ string) { resetVM.finish(t, rt) },
		"a resumed wait": func(t *testing.T, rt http.RoundTripper, token string) {
			_, _ = (&opwatch.Watcher{Transport: rt}).Resume(t.Context(), token)
		},
	} {
		virtual(t, name, func(t *testing.T) {
			fake, monitor := slowCloud(t, slowOp), new(transport.Monitor)
			token := createVM.leave(t, transport.New(fake)).Operation.Token()
			defer func() {
				if cause, left := recover(), monitor.Calls(); cause != "in a hook" || len(left) > 0 {
					t.Errorf("the panic was %v, and %+v is listed", cause, left)
				}
			}()
			wait(t, transport.New(fake, transport.WithMonitor(monitor), transport.OnProgress(func(opwatch.Operation) { panic("in a hook") })), token)
		})
	}
}

func TestMonitorListsTheOldestFirst(t *testing.T) {
	virtual(t, "of all its clients, and no call that only awaits an answer", func(t *testing.T) {
		fake, monitor := slowCloud(t, time.Minute), new(transport.Monitor)
		fake.Inject(gcptest.Match{Action: "instances.reset"}, gcptest.Fault{Kind: gcptest.Hang})
		var callers sync.WaitGroup
		for _, c := range []change{resizePool(3), resetVM, createVM} {
			callers.Go(func() { c.try(t.Context(), transport.New(fake, transport.WithMonitor(monitor)), time.Minute) })
			time.Sleep(time.Second)
		}
		var methods []string
		for _, call := range monitor.Calls() {
			methods = append(methods, call.Service+" "+call.Method)
		}
		callers.Wait()
		if got, want := strings.Join(methods, ", "), "container nodePools.setSize, compute instances.insert"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}
