package relay_test

import (
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/relay"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

func TestReadsAndPollsOutwaitASpentQuota(t *testing.T) {
	for name, call := range map[string][3]string{
		"a list":           {"GET", zone + "/disks"},
		"a poll":           {"GET", zone + "/operations/NAME"},
		"a wait":           {"POST", zone + "/operations/NAME/wait"},
		"a batch of reads": {"POST", batchURL, batch("GET "+zone+"/disks", "POST "+zone+"/operations/NAME/wait")},
	} {
		inRun(t, name, relay.Config{}, func(r *run) {
			r.call("POST", zone+"/disks", disk)
			r.cloud.Inject(gcptest.Match{Class: gcptest.Read}, gcptest.Fault{Kind: gcptest.RateLimit, For: 4 * time.Minute})
			named := strings.NewReplacer("NAME", r.operation(0))
			if answer := r.call(call[0], named.Replace(call[1]), named.Replace(call[2])); strings.Contains(answer, "rateLimitExceeded") {
				r.Error(answer)
			}
		})
	}
}

func TestARefusalStandsUntilItsCallSucceeds(t *testing.T) {
	type request [3]string
	var (
		rate   = gcptest.Fault{Kind: gcptest.RateLimit}
		daily  = gcptest.Fault{Status: 403, Body: `{"error":{"message":"Quota exceeded for quota metric 'Queries' and limit 'Queries per day'","errors":[{"reason":"rateLimitExceeded"}]}}`}
		list   = request{"GET", zone + "/disks"}
		create = request{"POST", zone + "/disks", disk}
		gone   = request{"GET", zone + "/disks/gone"}
	)
	for name, tt := range map[string]struct {
		fault          gcptest.Fault
		refused, later request
		stands         int
	}{
		"the same list":                   {rate, list, list, 0},
		"another list":                    {rate, list, request{"GET", project + "/global/networks"}, 1},
		"another page":                    {rate, list, request{"GET", zone + "/disks?maxResults=1"}, 1},
		"the same create with another ID": {rate, create, request{"POST", zone + "/disks" + ownID, disk}, 0},
		"the same create in a batch":      {rate, create, request{"POST", batchURL, batch("POST " + zone + "/disks\n" + disk)}, 0},
		"another create":                  {rate, create, request{"POST", zone + "/disks", `{"name":"other"}`}, 1},
		"a true 404":                      {rate, gone, gone, 0},
		"another form of a poll":          {rate, request{"POST", zone + "/operations/o/wait"}, request{"GET", zone + "/operations/o"}, 0},
		"a quota for each day":            {daily, list, gone, 1},
		"a denial that is no quota's":     {gcptest.Fault{Status: 403}, list, gone, 0},
	} {
		inRun(t, name, relay.Config{MaxDelay: time.Second}, func(r *run) {
			lift := r.cloud.Inject(gcptest.Match{}, tt.fault)
			r.try(r.Context(), tt.refused[0], tt.refused[1], tt.refused[2])
			r.try(r.Context(), tt.refused[0], tt.refused[1], tt.refused[2])
			lift()
			r.try(r.Context(), tt.later[0], tt.later[1], tt.later[2])
			calls := r.relay.Calls()
			if calls.NeverSucceeded != tt.stands {
				r.Errorf("got %+v, want %d to stand", calls, tt.stands)
			}
			strict, lenient := report.NewRun(report.Command{}, calls, nil, true), report.NewRun(report.Command{}, calls, nil, false)
			if strict.ExitCode != tt.stands*report.ExitFailed || lenient.ExitCode != 0 {
				r.Errorf("the exit codes are %d with --strict and %d without", strict.ExitCode, lenient.ExitCode)
			}
		})
	}
}
