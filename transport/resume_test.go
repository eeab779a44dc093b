package transport_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

const groupsURL = computeRoot + "/zones/us-central1-a/instanceGroupManagers"

// startOnly makes a call that does not wait, and returns its operation's token.
func startOnly(t *testing.T, rt http.RoundTripper, url, body string) (token string) {
	t.Helper()
	ctx := transport.WithCallOptions(t.Context(), transport.NoWait(), transport.OnStart(func(op opwatch.Operation) { token = op.Token() }))
	wantStatus(t, post(ctx, rt, url, body), http.StatusOK)
	return token
}

// ownGroupTest is the built-in test for a group, as a user would write it.
func ownGroupTest() opwatch.Readiness {
	builtIn := opwatch.InstanceGroupReadiness()
	return opwatch.Readiness{Applies: builtIn.Applies, Check: builtIn.Check}
}

func TestResumingWaitsForTheTarget(t *testing.T) {
	const ready = 5*time.Second + 10*time.Minute
	builtIn, own := transport.WithReadiness(opwatch.InstanceGroupReadiness()), transport.WithReadiness(ownGroupTest())
	plain := func(fake http.RoundTripper) http.RoundTripper { return fake }
	client := func(opts ...transport.Option) func(http.RoundTripper) http.RoundTripper {
		return func(fake http.RoundTripper) http.RoundTripper { return transport.New(fake, opts...) }
	}
	for name, tc := range map[string]struct {
		call    transport.Option
		through func(fake http.RoundTripper) http.RoundTripper
		refused bool
	}{
		"through a client with the test":                 {call: builtIn, through: client(builtIn)},
		"through a client with a test of its own":        {call: own, through: client(own)},
		"a token that names no test, through the client": {call: transport.Wait(), through: client(own)},
		"through a client that lacks the built-in test":  {call: builtIn, through: client()},
		"through a plain transport":                      {call: builtIn, through: plain},
		"through a client that lacks the caller's test":  {call: own, through: client(), refused: true},
	} {
		virtual(t, name, func(t *testing.T) {
			fake, start := new(gcptest.Server), time.Now()
			fake.Plan(gcptest.Match{}, gcptest.Outcome{Duration: 5 * time.Second, Unready: 10 * time.Minute})
			got := post(t.Context(), transport.New(fake, tc.call, transport.HandBackAfter(2*time.Second)), groupsURL, `{"name":"g"}`)
			watcher := opwatch.Watcher{Transport: tc.through(fake)}
			op, err := watcher.Resume(t.Context(), got.header.Get(transport.UnsettledHeader))
			if tc.refused {
				if !errors.As(err, new(*opwatch.NotReadyError)) {
					t.Fatalf("got %v, want a NotReadyError", err)
				}
				wantText(t, err.Error(), "a client that has the test")
				return
			}
			must(t, err)
			wantBetween(t, time.Since(start), ready, ready+time.Minute)
			wantText(t, op.TargetState, "STABLE")
		})
	}
}

func TestWaitingForAnUnknownOutcomeKeepsItsReadinessTest(t *testing.T) {
	virtual(t, "with a watcher that has none", func(t *testing.T) {
		fake, start := new(gcptest.Server), time.Now()
		fake.Plan(gcptest.Match{}, gcptest.Outcome{Duration: time.Minute, Unready: 10 * time.Minute})
		rt := transport.New(fake, transport.WithReadiness(ownGroupTest()), transport.WaitLimit(time.Second))
		var unknown *opwatch.UnknownError
		if got := post(t.Context(), rt, groupsURL, `{"name":"g"}`); !errors.As(got.err, &unknown) {
			t.Fatalf("got %s", got.text())
		}
		_, err := (&opwatch.Watcher{Transport: fake}).Wait(t.Context(), unknown.Operation)
		must(t, err)
		wantBetween(t, time.Since(start), 11*time.Minute, 12*time.Minute)
	})
}

func TestResumingUsesTheClient(t *testing.T) {
	virtual(t, "its limiter, log and hooks", func(t *testing.T) {
		fake := new(gcptest.Server)
		fake.Plan(gcptest.Match{}, gcptest.Outcome{Duration: time.Minute})
		token := startOnly(t, transport.New(fake), disksURL, diskBody)
		fake.Inject(gcptest.Match{Class: gcptest.Poll}, gcptest.Fault{Kind: gcptest.RateLimit, For: 20 * time.Second})
		var log strings.Builder
		var last opwatch.Operation
		rt := transport.New(fake, transport.WithLogger(slog.New(slog.NewTextHandler(&log, nil))), transport.WithoutLongPolls(),
			transport.OnProgress(func(op opwatch.Operation) { last = op }))
		_, err := (&opwatch.Watcher{Transport: rt}).Resume(t.Context(), token)
		must(t, err)
		wantText(t, log.String(), "waiting for operation", "waiting for quota", "outcome=succeeded", "method=resume", "target="+diskName)
		if waits := fake.Requests(gcptest.Match{Action: "operations.wait"}); !last.Done || len(waits) > 0 {
			t.Errorf("the hook last saw %q, and there were %d long polls", last.Status, len(waits))
		}
	})
	virtual(t, "its dialects", func(t *testing.T) {
		tickets := opwatch.Dialect{
			Name: "tickets",
			Parse: func(body []byte) (opwatch.Operation, bool) {
				return opwatch.Operation{Name: "t", Done: strings.Contains(string(body), "closed")}, true
			},
			PollPath: func(*url.URL, opwatch.Operation) string { return "/v1/tickets/t" },
		}
		rt := transport.New(play(ok(`{"phase":"open"}`), ok(`{"phase":"closed"}`)), transport.WithDialects(tickets))
		op, err := (&opwatch.Watcher{Transport: rt}).Resume(t.Context(), startOnly(t, rt, "https://desk.googleapis.com/v1/tickets", "{}"))
		if err != nil || !op.Done {
			t.Errorf("got %v, done=%v", err, op.Done)
		}
	})
}

func TestCheckTakesOneLook(t *testing.T) {
	const trip = 100 * time.Millisecond
	unready := gcptest.Outcome{Duration: time.Second, Unready: time.Hour}
	polls, reads := gcptest.Match{Class: gcptest.Poll}, gcptest.Match{Action: "instanceGroupManagers.get"}
	for name, tc := range map[string]struct {
		url, body string
		outcome   gcptest.Outcome
		faultOn   gcptest.Match
		fault     *gcptest.Fault
		state     opwatch.State
		err       error
		requests  int
	}{
		"running":   {url: disksURL, outcome: gcptest.Outcome{Duration: time.Hour}, state: opwatch.Running, requests: 1},
		"succeeded": {url: disksURL, outcome: gcptest.Outcome{Duration: time.Second}, state: opwatch.Succeeded, requests: 1},
		"failed": {url: disksURL, outcome: gcptest.Outcome{Duration: time.Second, Failure: &gcptest.Failure{}},
			state: opwatch.Failed, err: new(opwatch.FailedError), requests: 1},
		"a longrunning operation": {url: redisURL + "?instanceId=d", outcome: gcptest.Outcome{Duration: time.Hour}, state: opwatch.Running, requests: 1},
		"a stable group":          {url: groupsURL, outcome: gcptest.Outcome{Duration: time.Second}, state: opwatch.Succeeded, requests: 2},
		"an unstable group":       {url: groupsURL, outcome: unready, state: opwatch.NotReady, requests: 2},
		"a pool that provisions":  {url: poolsURL, body: poolBody, outcome: unready, state: opwatch.NotReady, requests: 2},
		"a pool that is broken": {url: poolsURL, body: poolBody, outcome: gcptest.Outcome{Duration: time.Second, State: "ERROR"},
			state: opwatch.NotReady, err: new(opwatch.NotReadyError), requests: 2},
		"a poll that is not found": {url: disksURL, faultOn: polls, fault: &gcptest.Fault{Status: 404},
			state: opwatch.Unknown, err: new(opwatch.UnknownError), requests: 1},
		"a target that is gone": {url: groupsURL, faultOn: reads, fault: &gcptest.Fault{Status: 404},
			state: opwatch.NotReady, err: new(opwatch.NotReadyError), requests: 2},
		"a target that cannot be read now": {url: groupsURL, faultOn: reads, fault: &gcptest.Fault{Status: 401},
			state: opwatch.Unknown, err: new(opwatch.UnknownError), requests: 2},
	} {
		for _, through := range []string{"the client", "a plain transport"} {
			virtual(t, name+" through "+through, func(t *testing.T) {
				fake := &gcptest.Server{Latency: trip}
				must(t, fake.Seed(clusterName, `{}`))
				fake.Plan(gcptest.Match{}, tc.outcome)
				rt := transport.New(fake, transport.WithReadiness(opwatch.InstanceGroupReadiness()))
				token := startOnly(t, rt, tc.url, cmp.Or(tc.body, diskBody))
				time.Sleep(time.Minute)
				if tc.fault != nil {
					fake.Inject(tc.faultOn, *tc.fault)
				}
				if through != "the client" {
					rt = fake
				}
				start := time.Now()
				_, state, err := (&opwatch.Watcher{Transport: rt}).Check(t.Context(), token)
				if state != tc.state || fmt.Sprintf("%T", err) != fmt.Sprintf("%T", tc.err) {
					t.Errorf("got %s and %v, want %s and a %T", state, err, tc.state, tc.err)
				}
				if got, took := len(fake.Requests(gcptest.Match{}))-1, time.Since(start); got != tc.requests || took != time.Duration(got)*trip {
					t.Errorf("it made %d requests in %v, want %d and no wait", got, took, tc.requests)
				}
			})
		}
	}
}

func TestCheckDoesNotWaitThroughAWrappedClient(t *testing.T) {
	for name, fault := range map[string]gcptest.Fault{"a spent quota": {Kind: gcptest.RateLimit}, "an outage": {Status: 503}} {
		virtual(t, name, func(t *testing.T) {
			fake := slowCloud(t, time.Hour)
			rt := transport.New(fake)
			watcher, token := opwatch.Watcher{Transport: roundTripFunc(rt.RoundTrip)}, startOnly(t, rt, disksURL, diskBody)
			fake.Inject(gcptest.Match{Class: gcptest.Poll}, fault)
			for range 3 {
				start := time.Now()
				_, state, err := watcher.Check(t.Context(), token)
				if _, again := transport.RetryAfter(err); state != opwatch.Unknown || !again || time.Since(start) > fake.Latency {
					t.Errorf("after %v got %s and %v; RetryAfter says %t", time.Since(start), state, err, again)
				}
			}
		})
	}
}

func TestCheckRejectsWhatIsNoToken(t *testing.T) {
	for _, text := range []string{"", "gcpsettle1.x", "https://example.com/v1/operations/o"} {
		base := play(ok(computeOp("DONE", "")))
		_, state, err := (&opwatch.Watcher{Transport: transport.New(base)}).Check(context.Background(), text)
		if state != opwatch.Unknown || err == nil || len(base.sent) > 0 {
			t.Errorf("%q: got %s and %v after %d requests", text, state, err, len(base.sent))
		}
	}
}
