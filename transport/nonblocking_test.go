package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/api/googleapi"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

// callAsClient makes a call as google.golang.org/api does, and returns the token of its operation, if any.
func callAsClient(ctx context.Context, rt http.RoundTripper, method, url, body string) (token string, err error) {
	resp, err := (&http.Client{Transport: rt}).Do(request(ctx, method, url, body))
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	return resp.Header.Get(transport.UnsettledHeader), googleapi.CheckResponse(resp)
}

func wantRetry(t *testing.T, err error) time.Duration {
	t.Helper()
	after, ok := transport.RetryAfter(err)
	if !ok || after <= 0 {
		t.Fatalf("RetryAfter gave %v and %v for: %v", after, ok, err)
	}
	return after
}

func TestRetryAfterIsTrueWhereRepeatingIsSafeAndOfUse(t *testing.T) {
	unavailable, reset := reply{status: 503}, reply{err: syscall.ECONNRESET}
	hinted := rateLimited
	hinted.header = http.Header{"Retry-After": {"40"}}
	anyError := transport.ResendIf(time.Minute, func(transport.Rejection) bool { return true })
	for name, c := range map[string]struct {
		method, url string
		reply       reply
		option      transport.CallOption
		least       time.Duration // 0 if it is not to be repeated
	}{
		"a rate quota":                    {"POST", disksURL, rateLimited, transport.CallOption{}, 1},
		"a rate quota on a read":          {"GET", diskURL, rateLimited, transport.CallOption{}, 1},
		"a rate quota with a hint":        {"GET", diskURL, hinted, transport.CallOption{}, 40 * time.Second},
		"a rate quota without resending":  {"GET", diskURL, rateLimited, transport.WithoutResending(), 1},
		"a bare 429":                      {"POST", poolsURL, reply{status: 429}, transport.CallOption{}, 1},
		"a cap":                           {"POST", disksURL, apiError(403, "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED", "no"), transport.CallOption{}, 1},
		"a resource that is not ready":    {"POST", disksURL, apiError(400, "resourceNotReady", "no"), transport.CallOption{}, 1},
		"the caller's own test":           {"POST", disksURL, apiError(403, "forbidden", "no"), anyError, 1},
		"a failed dial":                   {"POST", poolsURL, reply{err: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}}, transport.CallOption{}, 1},
		"a 503 on a read":                 {"GET", diskURL, unavailable, transport.CallOption{}, 1},
		"a reset on a read":               {"GET", diskURL, reset, transport.CallOption{}, 1},
		"a 503 with a key":                {"POST", disksURL, unavailable, transport.CallOption{}, 1},
		"a reset with a key":              {"POST", disksURL, reset, transport.CallOption{}, 1},
		"a cut success with a key":        {"POST", disksURL, reply{status: 200, body: `{"kind":`, cut: syscall.ECONNRESET}, transport.CallOption{}, 1},
		"a 503 with the caller's own key": {"POST", disksURL + "?requestId=1", unavailable, transport.WithoutJoining(), 1},
		"a 503 with a key that is lost":   {"POST", disksURL, unavailable, transport.WithoutJoining(), 0},
		"a 503 without request IDs":       {"POST", disksURL, unavailable, transport.WithoutRequestIDs(), 0},
		"a 503 with no key":               {"POST", poolsURL, unavailable, transport.CallOption{}, 0},
		"a reset with no key":             {"POST", poolsURL, reset, transport.CallOption{}, 0},
		"a 404":                           {"GET", diskURL, apiError(404, "notFound", "no"), transport.CallOption{}, 0},
		"a failed operation": {
			"POST", disksURL, ok(computeOp("DONE", `,"httpErrorStatusCode":403,"error":{"errors":[{"code":"RATE_LIMIT_EXCEEDED"}]}`)), transport.CallOption{}, 0,
		},
	} {
		virtual(t, name, func(t *testing.T) {
			base, start := play(c.reply), time.Now()
			rt := transport.New(base, transport.NonBlocking(), c.option)
			_, err := callAsClient(t.Context(), rt, c.method, c.url, diskBody)
			after, again := transport.RetryAfter(err)
			if err == nil || again != (c.least > 0) || after < c.least || len(base.sent) != 1 || time.Since(start) > 0 {
				t.Fatalf("%d requests took %v, and RetryAfter gave %v and %v for: %v", len(base.sent), time.Since(start), after, again, err)
			}
			var refusal *googleapi.Error
			if c.reply.status >= 400 && (!errors.As(err, &refusal) || refusal.Code != c.reply.status) || c.reply.err != nil && !errors.Is(err, c.reply.err) {
				t.Errorf("the error no longer shows what happened: %#v", err)
			}
			if !again || c.reply.status/100 == 4 || errors.As(err, new(*transport.NotSentError)) {
				return
			}
			time.Sleep(after)
			_, _ = callAsClient(t.Context(), rt, c.method, c.url, diskBody)
			if len(base.sent) != 2 || base.sent[1].URL.RawQuery != base.sent[0].URL.RawQuery {
				t.Errorf("the repeat was not the same request: %v", base.sent[len(base.sent)-1].URL)
			}
		})
	}
}

func TestACallThatIsHeldBackIsNotSentAndDoesNotWait(t *testing.T) {
	for name, c := range map[string]struct {
		arrange   func(*gcptest.Server)
		limiter   []ratelimit.Option
		url, want string
	}{
		"a quota":      {func(s *gcptest.Server) { s.SetQuota(gcptest.Match{}, gcptest.Quota{Limit: 1}) }, nil, disksURL, "quota"},
		"a cap":        {func(s *gcptest.Server) { s.LimitOperations(gcptest.Match{}, 1) }, nil, disksURL, "other operations in us-central1-a"},
		"a cluster":    {func(*gcptest.Server) {}, nil, poolsURL, "clusters/c"},
		"a fixed rate": {func(*gcptest.Server) {}, []ratelimit.Option{ratelimit.WithRate(ratelimit.Key{}, 1, 2)}, disksURL, "the rate limit"},
	} {
		virtual(t, name, func(t *testing.T) {
			time.Sleep(10 * time.Second) // a refusal on the very minute may be of the last window, and is probed at once
			fake, start := fakeWith(t, gcptest.Outcome{Duration: time.Minute}), time.Now()
			c.arrange(fake)
			rt := transport.New(fake, transport.NonBlocking(), transport.WithLimiter(ratelimit.New(c.limiter...)))
			for i := range 50 {
				body := named(i)
				if c.url == poolsURL {
					body = `{"nodePool":` + body + `}`
				}
				_, err := callAsClient(t.Context(), rt, "POST", c.url+"?key=secret", body)
				var unsent *transport.NotSentError
				if i < 2 {
					continue
				}
				if wantRetry(t, err); !errors.As(err, &unsent) || strings.Contains(unsent.Error(), "secret") {
					t.Fatal(err)
				}
				wantText(t, unsent.Error(), c.want, "call again in")
			}
			if sent := len(fake.Requests(gcptest.Match{})); sent != 2 || time.Since(start) > 0 {
				t.Errorf("%d requests took %v", sent, time.Since(start))
			}
		})
	}
}

func TestALaterOptionUndoesNonBlocking(t *testing.T) {
	for name, option := range map[string]transport.CallOption{
		"Wait": transport.Wait(), "NoWait": transport.NoWait(), "ResendOnly": transport.ResendOnly(), "HandBackAfter": transport.HandBackAfter(time.Hour),
	} {
		virtual(t, name, func(t *testing.T) {
			rt := transport.New(play(rateLimited, ok("{}")), transport.NonBlocking())
			wantStatus(t, get(transport.WithCallOptions(t.Context(), option), rt, diskURL), http.StatusOK)
		})
	}
}

func TestRefusalsInARowComeEverFurtherApart(t *testing.T) {
	for name, refusal := range map[string]reply{
		"a bare 429": {status: 429}, "a 503": {status: 503}, "a resource that is not ready": apiError(400, "resourceNotReady", "no"),
	} {
		virtual(t, name, func(t *testing.T) {
			base := play(refusal)
			rt, method, calls := transport.New(base, transport.NonBlocking()), "GET", 0
			if refusal.status == http.StatusBadRequest {
				method = "DELETE" // only a change can find a resource busy
			}
			call := func() error {
				_, err := callAsClient(t.Context(), rt, method, diskURL, "")
				return err
			}
			for start := time.Now(); time.Since(start) < time.Hour; calls++ {
				time.Sleep(wantRetry(t, call()))
			}
			if calls > 100 {
				t.Errorf("it was called %d times in an hour", calls)
			}
			base.replies = []reply{ok("{}")}
			must(t, call())
			base.replies = []reply{refusal}
			wantBetween(t, wantRetry(t, call()), 1, time.Second)
		})
	}
}

func TestTheLimitOfResendIfRunsFromCallToCall(t *testing.T) {
	virtual(t, "a 403", func(t *testing.T) {
		rt := transport.New(play(apiError(403, "forbidden", "no")), transport.NonBlocking(),
			transport.ResendIf(time.Minute, func(transport.Rejection) bool { return true }))
		start := time.Now()
		for again, after := true, time.Duration(0); again && time.Since(start) < time.Hour; {
			time.Sleep(after)
			_, err := callAsClient(t.Context(), rt, "GET", diskURL, "")
			after, again = transport.RetryAfter(err)
		}
		wantBetween(t, time.Since(start), time.Minute, 75*time.Second)
	})
}

func TestRepeatsDoNotPileOntoAnOutage(t *testing.T) {
	virtual(t, "300 callers", func(t *testing.T) {
		fake := &gcptest.Server{Latency: 50 * time.Millisecond}
		fake.Inject(gcptest.Match{}, gcptest.Fault{For: time.Minute})
		rt, start := transport.New(fake, transport.NonBlocking()), time.Now()
		together(300, func(i int) { untilDone(t.Context(), t, rt, "GET", fmt.Sprint(disksURL, "?maxResults=", i), "") })
		wantBetween(t, time.Since(start), time.Minute, 95*time.Second)
		if sent := len(fake.Requests(gcptest.Match{})); sent > 2*300+70 {
			t.Errorf("%d requests were sent", sent)
		}
	})
}

func TestAnErrorThatARecentChangeExplainsIsRepeatedByItsCaller(t *testing.T) {
	virtual(t, "a new account", func(t *testing.T) {
		base := new(relayed)
		rt := transport.New(base, transport.NonBlocking())
		wantStatus(t, base.make(t, rt, newAccount), http.StatusOK)
		base.answer = missing
		var told time.Duration
		start := time.Now()
		for again, after := true, time.Duration(0); again && told < time.Hour; told += after {
			time.Sleep(after)
			_, err := callAsClient(t.Context(), rt, "GET", "https://iam.googleapis.com/v1/projects/p/serviceAccounts/"+account, "")
			after, again = transport.RetryAfter(err)
		}
		if wantBetween(t, told, 5*time.Minute, 6*time.Minute); time.Since(start) != told {
			t.Errorf("the calls themselves took %v", time.Since(start)-told)
		}
	})
}

func TestAChangeWhoseAnswerWasLostIsAppliedOnce(t *testing.T) {
	// What a repeat meets next must not send its caller away for so long that the key is dropped.
	for then, obstacle := range map[string]gcptest.Fault{
		"a 503":        {Times: 1},
		"an outage":    {For: 20 * time.Minute},
		"a long hint":  {Kind: gcptest.RateLimit, Header: http.Header{"Retry-After": {"600"}}, Times: 1},
		"a shut quota": {Kind: gcptest.RateLimit, For: 20 * time.Minute},
		"a bare 429":   {Status: 429, Body: "{}", For: 40 * time.Minute},
	} {
		for lost, kind := range map[string]gcptest.FaultKind{"a 503": gcptest.HTTPError, "a reset": gcptest.Reset, "a cut": gcptest.CutBody} {
			virtual(t, lost+" and then "+then, func(t *testing.T) {
				fake := fakeWith(t, gcptest.Outcome{Duration: 10 * time.Second})
				rt := transport.New(fake, transport.NonBlocking())
				const disks = 3
				var pause time.Duration
				remove := fake.Inject(gcptest.Match{}, gcptest.Fault{Kind: kind, After: true})
				for i := range disks {
					_, err := callAsClient(t.Context(), rt, "POST", disksURL, named(i))
					pause = max(pause, wantRetry(t, err))
				}
				remove()
				fake.Inject(gcptest.Match{}, obstacle)
				time.Sleep(pause)
				together(disks, func(i int) { untilDone(t.Context(), t, rt, "POST", disksURL, named(i)) }) // a second insert would draw a 409
				if applied := len(fake.Operations(gcptest.Match{})); applied != disks {
					t.Errorf("%d operations ran for %d disks", applied, disks)
				}
			})
		}
	}
}

func TestRetryAfterTurnsFalseBeforeGoogleForgetsTheKey(t *testing.T) {
	for name, refusal := range map[string]reply{"an outage": {status: 503}, "a shut quota": rateLimited} {
		virtual(t, name, func(t *testing.T) {
			base, start := play(reply{status: 503}, refusal), time.Now()
			rt := transport.New(base, transport.NonBlocking())
			for again, after := true, time.Duration(0); again && time.Since(start) < 2*time.Hour; {
				time.Sleep(after)
				_, err := callAsClient(t.Context(), rt, "POST", disksURL, diskBody)
				after, again = transport.RetryAfter(err)
			}
			wantBetween(t, time.Since(start), 45*time.Minute, 50*time.Minute)
			if first, last := base.sent[0].URL, base.sent[len(base.sent)-1].URL; first.RawQuery != last.RawQuery {
				t.Errorf("%v was repeated as %v", first, last)
			}
		})
	}
}

func TestACheckThroughAClientThatWaitsDoesNotWait(t *testing.T) {
	for name, fault := range map[string]gcptest.Fault{
		"a quota": {Kind: gcptest.RateLimit}, "a 503": {}, "a reset": {Kind: gcptest.Reset}, "a cut": {Kind: gcptest.CutBody},
	} {
		for part, skip := range map[string]int{"the operation": 0, "its target": 1} {
			virtual(t, name+" on "+part, func(t *testing.T) {
				fake := fakeWith(t, gcptest.Outcome{Duration: 10 * time.Second})
				rt := transport.New(fake)
				watcher := opwatch.Watcher{Transport: rt}
				token := untilDone(t.Context(), t, rt, "POST", poolsURL, poolBody)
				time.Sleep(10 * time.Second)
				fault.Skip, fault.For = skip, 3*time.Minute
				fake.Inject(gcptest.Match{}, fault)
				for start := time.Now(); ; {
					began := time.Now()
					_, state, err := watcher.Check(t.Context(), token)
					if took := time.Since(began); took > 0 || time.Since(start) > time.Hour {
						t.Fatalf("a check took %v, and gave %v and: %v", took, state, err)
					}
					if state == opwatch.Succeeded {
						wantBetween(t, time.Since(start), 3*time.Minute, 4*time.Minute)
						return
					}
					time.Sleep(wantRetry(t, err))
				}
			})
		}
	}
}

func TestRetryAfterWorksForACheck(t *testing.T) {
	virtual(t, "refused, unsent and gone", func(t *testing.T) {
		time.Sleep(10 * time.Second)
		base := play(ok(computeOp("RUNNING", "")), rateLimited, apiError(404, "notFound", "no"))
		rt := transport.New(base, transport.NonBlocking())
		token, err := callAsClient(t.Context(), rt, "POST", disksURL, diskBody)
		must(t, err)
		watcher := opwatch.Watcher{Transport: rt}
		for range 2 {
			_, _, err = watcher.Check(t.Context(), token)
			if wantRetry(t, err); len(base.sent) != 2 {
				t.Errorf("%d requests were sent", len(base.sent))
			}
		}
		time.Sleep(time.Minute)
		_, _, err = watcher.Check(t.Context(), token)
		if _, again := transport.RetryAfter(err); again || err == nil {
			t.Errorf("RetryAfter is %v for: %v", again, err)
		}
	})
}

func TestACheckThatSeesAnEndMakesRoom(t *testing.T) {
	virtual(t, "a cap", func(t *testing.T) {
		fake := fakeWith(t, gcptest.Outcome{Duration: 200 * time.Millisecond})
		fake.LimitOperations(gcptest.Match{}, 1)
		rt := transport.New(fake, transport.NonBlocking())
		token, err := callAsClient(t.Context(), rt, "POST", disksURL, named(0))
		must(t, err)
		_, err = callAsClient(t.Context(), rt, "POST", disksURL, named(1))
		wantRetry(t, err)
		time.Sleep(200 * time.Millisecond) // long before the line's first probe
		_, _, err = (&opwatch.Watcher{Transport: rt}).Check(t.Context(), token)
		must(t, err)
		_, err = callAsClient(t.Context(), rt, "POST", disksURL, named(1))
		must(t, err)
	})
}
