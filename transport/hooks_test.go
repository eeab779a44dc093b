package transport_test

import (
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

func TestOnResendHearsOfEachResend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := play(apiError(503, "backendError", "no SECRET-KEY"), reset, ok(`{"name":"projects/p/locations/l/operations/o"}`), unavailable, ok(`{"done":true}`))
		var all, own []transport.Resend
		rt := transport.New(base, transport.OnResend(nil), transport.OnResend(func(r transport.Resend) { all = append(all, r) }))
		ctx := transport.WithCallOptions(t.Context(), transport.OnResend(func(r transport.Resend) { own = append(own, r) }))
		wantStatus(t, post(ctx, rt, disksURL+"?key=SECRET-KEY", diskBody), http.StatusOK)
		if !slices.Equal(all, own) || len(all) != 3 {
			t.Fatalf("the transport heard %+v, and the call %+v", all, own)
		}
		for i, attempt := range []int{0, 1, 3} {
			if gap := base.sent[attempt+1].at.Sub(base.sent[attempt].at); gap != all[i].Delay {
				t.Errorf("resend %d came after %v, and was announced for %v", i, gap, all[i].Delay)
			}
			all[i].Delay = 0
		}
		if want := []transport.Resend{
			{Service: "compute", Cause: "server_error", Status: 503, Message: "no REDACTED"},
			{Service: "compute", Cause: "connection", Message: reset.err.Error()},
			{Service: "compute", Cause: "server_error", Status: 503, Message: "try later", Poll: true},
		}; !slices.Equal(all, want) {
			t.Errorf("got %+v, want %+v", all, want)
		}
	})
}

func TestOnQueueHearsOnlyOfACallThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(15 * time.Second) // into a quota's minute
		var heard []ratelimit.State
		rt := transport.New(play(ok(`{}`), rateLimited, ok(`{}`)), transport.OnQueue(func(s ratelimit.State) { heard = append(heard, s) }))
		if get(t.Context(), rt, diskURL); len(heard) > 0 {
			t.Errorf("a call that went at once was heard as %+v", heard)
		}
		wantStatus(t, get(t.Context(), rt, diskURL), http.StatusOK)
		if len(heard) != 1 || heard[0].Key.String() != "compute/p/us-central1/read" || !heard[0].Closed || heard[0].Queued != 1 {
			t.Errorf("heard %+v", heard)
		}
	})
}
