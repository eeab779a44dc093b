package account_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

const (
	disk    = `{"name":"data"}`
	cluster = `{"cluster":{"name":"main"}}`
)

// fail makes the next operation of that action fail.
func (r *run) fail(action string, failure gcptest.Failure) {
	r.cloud.Plan(gcptest.Match{Action: action}, gcptest.Outcome{Failure: &failure, Times: 1})
}

// expectLeft checks what is left behind, each in the form "target cause exists STATE".
func (r *run) expectLeft(code int, want ...string) report.Run {
	r.Helper()
	result := r.end(code)
	var got []string
	for _, l := range result.LeftBehind {
		text := l.Target + " " + string(l.Cause)
		if l.Exists {
			text += " exists " + l.State
		}
		got = append(got, text)
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		r.Errorf("got %q, want %q", got, want)
	}
	return result
}

func TestWhatAFailureLeavesBehind(t *testing.T) {
	kept, stockout := gcptest.Failure{KeepResource: true}, gcptest.Failure{Code: gcptest.Stockout}
	inRun(t, "a cluster in ERROR, but not a disk that was never made", settings{}, func(r *run) {
		r.fail("clusters.create", kept)
		r.fail("disks.insert", stockout)
		r.change(http.MethodPost, gke+clusters, cluster)
		r.change(http.MethodPost, disks, disk)
		r.says(r.expectLeft(0, clusters+"/main createFailed exists ERROR"), "\nleft behind by a failed create: "+clusters+"/main (ERROR)")
		gets := r.cloud.Requests(gcptest.Match{Action: "disks.get"})
		if len(gets) != 1 || gets[0].Header.Get("Authorization") != "Bearer "+token {
			r.Errorf("got %+v", gets)
		}
	})
	for name, fault := range map[string]gcptest.Fault{
		"a 403": {Status: 403}, "no answer": {Kind: gcptest.Hang}, "a spent quota": {Kind: gcptest.RateLimit}, "a web page's 404": {Status: 404, Body: "<html>"},
	} {
		inRun(t, "what cannot be read stays listed after "+name, settings{}, func(r *run) {
			r.fail("disks.insert", stockout)
			r.change(http.MethodPost, disks, disk)
			r.cloud.Inject(gcptest.Match{Action: "disks.get"}, fault)
			result := r.expectLeft(0, zone+"/disks/data createFailed")
			r.says(result, "may be left behind by a failed create")
			if took := result.End - result.Start; took > 9000 {
				r.Errorf("the run took %d ms", took)
			}
		})
	}
	inRun(t, "a failed delete", settings{}, func(r *run) {
		r.change(http.MethodPost, disks, disk)
		r.fail("disks.delete", gcptest.Failure{})
		r.change(http.MethodDelete, disks+"/data", "")
		r.expectLeft(0, zone+"/disks/data deleteFailed exists READY")
	})
	inRun(t, "a create that got a server error, unless it was then made", settings{}, func(r *run) {
		const buckets = "https://storage.googleapis.com/storage/v1/b?project=demo"
		stop := r.cloud.Inject(gcptest.Match{}, gcptest.Fault{})
		for _, name := range []string{"aaa", "bbb"} {
			r.call(http.MethodPost, disks, `{"name":"`+name+`"}`)
			r.call(http.MethodPost, buckets, `{"name":"`+name+`"}`)
		}
		r.call(http.MethodPost, "https://oauth2.googleapis.com/token", "grant_type=x")
		stop()
		r.change(http.MethodPost, disks, `{"name":"aaa"}`)
		r.change(http.MethodPost, buckets, `{"name":"aaa"}`)
		r.expectLeft(0, zone+"/disks/bbb createFailed", "b/bbb createFailed")
	})
}

// These read nothing at the end, so only the command's own calls can shorten the list.
func TestWhatTheCommandClearedUpIsNotListed(t *testing.T) {
	kept := gcptest.Failure{KeepResource: true}
	for name, tt := range map[string]struct {
		calls func(*run)
		code  int
		want  []string
	}{
		"repeats are one, and a namesake's delete is not its own": {func(r *run) {
			for range 2 {
				r.fail("disks.insert", gcptest.Failure{})
				r.change(http.MethodPost, disks, disk)
			}
			r.change(http.MethodPost, compute+"projects/demo/zones/us-central1-b/disks", disk)
			r.change(http.MethodDelete, compute+"projects/demo/zones/us-central1-b/disks/data", "")
		}, 0, []string{zone + "/disks/data createFailed"}},
		"made good": {func(r *run) {
			r.fail("disks.insert", gcptest.Failure{})
			r.change(http.MethodPost, disks, disk)
			r.change(http.MethodPost, disks, disk)
		}, 0, nil},
		"deleted by GKE's other path": {func(r *run) {
			r.fail("clusters.create", kept)
			r.change(http.MethodPost, gke+"projects/demo/locations/us-central1-a/clusters", cluster)
			r.change(http.MethodDelete, gke+zone+"/clusters/main", "")
		}, 1, nil},
		"deleted with its parent": {func(r *run) {
			r.change(http.MethodPost, gke+clusters, cluster)
			r.fail("nodePools.create", kept)
			r.change(http.MethodPost, gke+clusters+"/main/nodePools", `{"nodePool":{"name":"pool"}}`)
			r.change(http.MethodDelete, gke+clusters+"/main", "")
		}, 1, nil},
		"the delete of a part does not clear the whole": {func(r *run) {
			r.change(http.MethodPost, gke+clusters, cluster)
			r.change(http.MethodPost, gke+clusters+"/main/nodePools", `{"nodePool":{"name":"pool"}}`)
			r.change(http.MethodDelete, gke+clusters+"/main/nodePools/pool", "")
		}, 1, []string{clusters + "/main succeededUnseen"}},
		"deleted with no operation": {func(r *run) {
			r.change(http.MethodPost, disks, disk)
			r.base = func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, `{"name":"projects/demo/locations/l/operations/1","done":false}`)
			}
			const things = "https://things.googleapis.com/v1/projects/demo/locations/l/things"
			r.change(http.MethodPost, things+"?thingId=a", "{}")
			r.base = func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }
			r.change(http.MethodDelete, things+"/a", "")
			r.base = nil
		}, 1, []string{zone + "/disks/data succeededUnseen"}},
		"a delete that came first, or was a dry run, does not count": {func(r *run) {
			r.change(http.MethodPost, disks, disk)
			r.change(http.MethodDelete, disks+"/data", "")
			r.fail("disks.insert", kept)
			r.change(http.MethodPost, disks, disk)
			r.change(http.MethodDelete, disks+"/data?validateOnly=true", "")
		}, 0, []string{zone + "/disks/data createFailed"}},
		"what was there already is not the create's": {func(r *run) {
			r.fail("disks.insert", gcptest.Failure{Code: "RESOURCE_ALREADY_EXISTS"})
			r.change(http.MethodPost, disks, disk)
		}, 1, nil},
		"an unseen success, if the command succeeds": {func(r *run) { r.change(http.MethodPost, disks, disk) }, 0, nil},
		"a success that the failed command saw": {func(r *run) {
			r.change(http.MethodPost, disks, disk)
			r.change(http.MethodGet, compute+zone+"/operations", "")
		}, 1, nil},
		"a lost create that the command then saw succeed": {func(r *run) {
			stop := r.cloud.Inject(gcptest.Match{}, gcptest.Fault{Kind: gcptest.Reset})
			r.call(http.MethodPost, gke+clusters, cluster)
			stop()
			r.change(http.MethodPost, gke+clusters, cluster)
			r.change(http.MethodGet, gke+"projects/demo/locations/us-central1/operations", "")
		}, 1, nil},
		"a create that still runs, and one whose answer was lost": {func(r *run) {
			r.cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: gcptest.Forever})
			r.change(http.MethodPost, disks, disk)
			r.cloud.Inject(gcptest.Match{Action: "clusters.create"}, gcptest.Fault{Kind: gcptest.Reset, After: true})
			r.call(http.MethodPost, gke+clusters, cluster)
		}, 1, []string{zone + "/disks/data unfinished", clusters + "/main unfinished"}},
	} {
		inRun(t, name, settings{}, func(r *run) {
			r.noReads = true
			tt.calls(r)
			r.expectLeft(tt.code, tt.want...)
		})
	}
}

func TestWhenOperationsRan(t *testing.T) {
	inRun(t, "by Google's clock, however late the end is learned", settings{}, func(r *run) {
		r.cloud.ClockSkew = time.Hour
		r.change(http.MethodPost, disks, disk)
		r.cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: 90 * time.Second})
		r.change(http.MethodPost, disks, `{"name":"big"}`)
		time.Sleep(time.Hour)
		result := r.end(0)
		r.says(result, "slow: insert "+zone+"/disks/big took 1m30s, from 01:00:05 to 01:01:35 UTC")
		if first := result.Operations[0]; first.End-first.Start != 1000 || first.Approximate || len(result.Slowest) != 2 || len(result.Lines("")) != 2 {
			r.Errorf("got %+v and %q", result, result.Lines(""))
		}
	})
	for name, hold := range map[string]bool{"followed": false, "held": true} {
		inRun(t, "by this machine's if Google gives none, "+name, settings{hold: hold}, func(r *run) {
			start := time.Now()
			r.base = func(w http.ResponseWriter, _ *http.Request) {
				state := `"done":false`
				if time.Since(start) >= 30*time.Second {
					state = `"done":true,"response":{}`
				}
				_, _ = io.WriteString(w, `{"name":"projects/demo/locations/l/operations/1",`+state+`}`)
			}
			r.call(http.MethodPost, "https://things.googleapis.com/v1/projects/demo/locations/l/things?thingId=a", "{}")
			result := r.end(0)
			r.says(result, "things/a took up to ", "from 00:00:00 to 00:00:")
			if got := result.Slowest[0]; !got.Approximate || got.Seconds < 30 {
				r.Errorf("got %+v", got)
			}
		})
	}
	inRun(t, "an unfinished one has no end", settings{}, func(r *run) {
		r.cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: gcptest.Forever})
		r.change(http.MethodPost, disks, disk)
		if result := r.end(0); result.Operations[0].Start == 0 || result.Operations[0].End != 0 || result.Slowest != nil {
			r.Errorf("got %+v", result)
		}
	})
}
