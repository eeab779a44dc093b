package away_test

import (
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/away"
)

func TestARosterIsBoundedAndForgetsThoseWhoStayAway(t *testing.T) {
	var roster away.Roster
	now := time.Unix(1e9, 0)
	for i := range int64(20_000) {
		roster.Expect(away.ID(i), i+1, now.Add(time.Second), now)
	}
	if roster.Len() != 8192 {
		t.Errorf("%d callers are expected", roster.Len())
	}
	if now = now.Add(time.Minute); roster.Arrive(7, now) != 8 {
		t.Error("a caller who is a minute late has lost its position")
	}
	now = now.Add(2 * time.Minute)
	if roster.Sweep(now); roster.Len() > 0 || !roster.Idle(now) {
		t.Errorf("%d callers are still expected, or some are remembered", roster.Len())
	}
}
