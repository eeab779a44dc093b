package transport_test

import (
	"errors"
	"net/http"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/transport"
)

func TestResendIf(t *testing.T) {
	denied := apiError(403, "forbidden", "denied for key SECRETSECRET")
	inUse := apiError(400, "resourceInUseByAnotherResource", "in use")
	anything := func(transport.Rejection) bool { return true }
	reason := func(limit time.Duration, reason string) transport.Option {
		return transport.ResendIf(limit, func(r transport.Rejection) bool { return slices.Contains(r.Reasons, reason) })
	}
	both := []transport.Option{reason(7*time.Minute, "forbidden"), reason(time.Minute, "resourceInUseByAnotherResource")}
	all := []transport.Option{transport.ResendIf(time.Hour, anything)}
	failed := ok(computeOp("DONE", `,"httpErrorStatusCode":400,"error":{"errors":[{"code":"RESOURCE_IN_USE_BY_ANOTHER_RESOURCE"}]}`))
	for name, c := range map[string]struct {
		base   http.RoundTripper
		opts   []transport.Option
		status int
		took   time.Duration
	}{
		"ends with the success":          {play(denied, ok(`{}`)), both, 200, time.Second},
		"keeps each test's own limit":    {play(denied), both, 403, 7 * time.Minute},
		"keeps the other test's":         {play(inUse), both, 400, time.Minute},
		"returns what no test accepts":   {play(apiError(404, "notFound", "m")), both, 404, 0},
		"sees a 404":                     {play(reply{status: 404}), all, 404, time.Hour},
		"never sees a 5xx":               {play(unavailable), all, 503, 0},
		"never sees a cancelled request": {play(reply{status: 499}), all, 499, 0},
		"never sees a failed operation":  {transport.New(play(failed)), all, 400, 0},
		"gives way to MaxDelay":          {play(denied), append(both[:1:1], transport.MaxDelay(time.Minute)), 403, time.Minute},
		"gives way to WithoutResending":  {play(denied), append(both[:1:1], transport.WithoutResending()), 403, 0},
	} {
		virtual(t, name, func(t *testing.T) {
			got := post(t.Context(), transport.New(c.base, c.opts...), sqlURL, "{}")
			wantStatus(t, got, c.status)
			wantBetween(t, got.took, c.took/2, c.took)
		})
	}
	virtual(t, "describes the error without credentials", func(t *testing.T) {
		var got transport.Rejection
		ctx := transport.WithCallOptions(t.Context(), transport.ResendIf(time.Minute, func(r transport.Rejection) bool {
			got = r
			return false
		}))
		answer := post(ctx, transport.New(play(denied)), sqlURL+"?key=SECRETSECRET", "{}")
		want := transport.Rejection{
			Service: "sqladmin", Method: "POST", Path: "/v1/projects/p/instances", Status: 403, Reasons: []string{"forbidden"}, Message: "denied for key REDACTED",
		}
		if !reflect.DeepEqual(got, want) || answer.body != denied.body {
			t.Errorf("the test got %+v, and the caller %s", got, answer.body)
		}
	})
	for _, bad := range []transport.Option{transport.ResendIf(0, anything), transport.ResendIf(time.Minute, nil)} {
		if got := get(t.Context(), transport.New(play(), bad), diskURL); !errors.As(got.err, new(*transport.NotSentError)) {
			t.Errorf("a bad option gave %v", got.err)
		}
	}
}
