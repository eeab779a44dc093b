package relay_test

import (
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/relay"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

const day = 24 * time.Hour

func TestAnOutcomeOutlivesItsRecord(t *testing.T) {
	failOnce := func(r *run) {
		succeed := r.cloud.Plan(inserts, failure)
		r.call("POST", zone+"/disks", disk)
		succeed()
		time.Sleep(time.Minute)
	}
	for name, tt := range map[string]struct {
		play               func(*run)
		after              time.Duration
		code, strict, left int
	}{
		"an unseen failure":        {failOnce, 8 * day, report.ExitFailed, report.ExitFailed, 0},
		"one that is still listed": {failOnce, 2 * day, report.ExitFailed, report.ExitFailed, 1},
		"a seen failure": {func(r *run) {
			failOnce(r)
			r.call("GET", zone+"/operations/"+r.operation(10), "")
		}, 8 * day, 0, report.ExitFailed, 0},
		"the success that made a failure good": {func(r *run) {
			failOnce(r)
			r.call("POST", zone+"/disks", disk)
		}, 2 * day, 0, report.ExitFailed, 0},
		"the delete of what a failure left": {func(r *run) {
			failOnce(r)
			if err := r.cloud.Seed("projects/demo/zones/us-central1-a/disks/data", "{}"); err != nil {
				r.Fatal(err)
			}
			r.call("DELETE", zone+"/disks/data", "")
		}, 2 * day, report.ExitFailed, report.ExitFailed, 0},
		"an operation that never ends": {func(r *run) {
			r.cloud.Plan(inserts, gcptest.Outcome{Duration: 100 * day})
			r.call("POST", zone+"/disks", disk)
		}, 9 * day, 0, report.ExitUnfinished, 0},
	} {
		inRun(t, name, relay.Config{Background: true, Lasting: true}, func(r *run) {
			// These ten stay, as the slowest.
			fast := r.cloud.Plan(inserts, gcptest.Outcome{Duration: time.Minute})
			for _, request := range insertDisks(10) {
				r.call("POST", batchURL, batch(request))
			}
			fast()
			tt.play(r)
			time.Sleep(tt.after)
			listed := r.relay.Follow(r.Context(), time.Minute)
			_, expired := r.relay.Ledger().Outcomes()
			for strict, want := range map[bool]int{false: tt.code, true: tt.strict} {
				result := report.NewRun(report.Command{}, r.relay.Calls(), listed, strict)
				result.SetExpired(expired, strict)
				if result.ExitCode != want {
					r.Errorf("with strict %v, the code is %d: %+v", strict, result.ExitCode, expired)
				}
			}
			if left := r.relay.Ledger().LeftBehind(false); len(left) != tt.left || len(listed) != 10+map[bool]int{true: 1}[tt.after < 7*day] {
				r.Errorf("%d are listed, and these are left behind: %+v", len(listed), left)
			}
		})
	}
}

func TestAServerFollowsWhatOneClientLeavesWhileAnotherPolls(t *testing.T) {
	inRun(t, "though it never stops", relay.Config{Background: true, Lasting: true}, func(r *run) {
		for i, request := range insertDisks(600) {
			r.call("POST", batchURL, batch(request))
			if i%2 == 0 {
				r.call("POST", zone+"/operations/"+r.operation(i)+"/wait", "")
			}
			time.Sleep(time.Second)
		}
		// Those of the last three minutes may still be left to the client.
		if open := r.relay.Open(); open > 70 {
			r.Errorf("%d of the 300 that were left are open", open)
		}
	})
}

func TestAServerReadsAGKETargetSoon(t *testing.T) {
	for want, outcome := range map[report.Outcomes]gcptest.Outcome{
		{Succeeded: 1}: {Unready: 5 * time.Minute},
		{Failed: 1}:    {Unready: 5 * time.Minute, State: "ERROR"},
	} {
		inRun(t, outcome.State, relay.Config{Background: true, Lasting: true}, func(r *run) {
			r.cloud.Plan(gcptest.Match{}, outcome)
			r.call("POST", clusters, cluster)
			time.Sleep(4 * time.Minute)
			if r.relay.Open() != 1 {
				r.Error("it has ended before its cluster was ready")
			}
			time.Sleep(2 * time.Minute)
			if got, _ := r.relay.Ledger().Outcomes(); got != want {
				r.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}
