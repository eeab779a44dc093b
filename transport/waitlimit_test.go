package transport_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/transport"
)

func TestDefaultWaitAppliesOnlyWithoutAnotherLimit(t *testing.T) {
	const takes = 6 * time.Hour
	for _, c := range []struct {
		name     string
		deadline time.Duration
		option   transport.CallOption
		status   int
		ends     time.Duration
	}{
		{"no limit", 0, transport.Wait(), 0, 4 * time.Hour},
		{"a longer deadline", 8 * time.Hour, transport.Wait(), http.StatusOK, takes},
		{"a longer hand-back", 0, transport.HandBackAfter(8 * time.Hour), http.StatusOK, takes},
		{"a WaitLimit within the deadline", 8 * time.Hour, transport.WaitLimit(5 * time.Hour), 0, 5 * time.Hour},
	} {
		virtual(t, c.name, func(t *testing.T) {
			ctx, start := t.Context(), time.Now()
			if c.deadline > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, c.deadline)
				defer cancel()
			}
			got := post(ctx, transport.New(roundTripFunc(func(req *http.Request) (*http.Response, error) {
				if time.Since(start) < takes {
					return ok(computeOp("RUNNING", "")).to(req)
				}
				return ok(computeOp("DONE", "")).to(req)
			}), c.option), disksURL, diskBody)
			wantStatus(t, got, c.status)
			wantBetween(t, got.took, c.ends, c.ends+time.Minute)
		})
	}
}
