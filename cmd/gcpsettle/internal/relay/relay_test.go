package relay_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/relay"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

var (
	all     gcptest.Match
	polls   = gcptest.Match{Class: gcptest.Poll}
	failure = gcptest.Outcome{Failure: &gcptest.Failure{Code: gcptest.Stockout, Message: "no room for first-token"}}
)

const batchURL = "https://compute.googleapis.com/batch/compute/v1"

func TestADelayEndsWithGooglesRefusal(t *testing.T) {
	for _, tt := range []struct {
		name, method, url, body string
		status                  int
		least, most             time.Duration
	}{
		{"a read", "GET", zone + "/disks", "", 403, 240 * time.Second, 270 * time.Second},
		{"a mutation", "POST", zone + "/disks", disk, 403, 60 * time.Second, 100 * time.Second},
		{"a GKE read", "GET", clusters, "", 429, 240 * time.Second, 270 * time.Second},
		{"a GKE mutation", "POST", clusters, cluster, 429, time.Second, 25 * time.Second},
	} {
		inRun(t, tt.name, relay.Config{}, func(r *run) {
			r.cloud.Inject(all, gcptest.Fault{Kind: gcptest.RateLimit})
			for range 2 { // the second finds the bucket closed
				start := time.Now()
				status, body := r.try(r.Context(), tt.method, tt.url, tt.body)
				if took := time.Since(start); status != tt.status || !strings.Contains(body, "Quota exceeded") || took < tt.least || took > tt.most {
					r.Errorf("after %v: %d %s", took, status, body)
				}
			}
			if calls := r.relay.Calls(); calls.Total != 2 || calls.Refused != 2 {
				r.Errorf("got %+v", calls)
			}
			r.expect("")
		})
	}
}

func TestWhatCountsAsSeen(t *testing.T) {
	for _, tt := range []struct{ name, method, url, body, want string }{
		{"a GET", "GET", zone + "/operations/NAME", "", "failed seen"},
		{"a wait", "POST", zone + "/operations/NAME/wait", "", "failed seen"},
		{"a poll of the selfLink's host", "GET", "https://www.googleapis.com/compute/v1/projects/demo/zones/us-central1-a/operations/NAME", "", "failed seen"},
		{"a list", "GET", zone + "/operations", "", "failed seen"},
		{"a poll in a batch", "POST", batchURL, batch("GET "+zone+"/disks", "POST "+zone+"/operations/NAME/wait"), "failed seen"},
		{"a mask that shows the failure", "GET", zone + "/operations/NAME?fields=kind,name,status,error", "", "failed seen"},
		{"a mask that hides the failure", "GET", zone + "/operations/NAME?fields=kind,name,status", "", "failed unseen"},
		{"another read", "GET", zone + "/disks", "", "failed unseen"},
	} {
		for encoding, zip := range map[string]bool{"": false, ", gzipped": true} {
			inRun(t, tt.name+encoding, relay.Config{}, func(r *run) {
				r.zip = zip
				r.cloud.Plan(all, failure)
				r.call("POST", zone+"/disks", disk)
				r.call("GET", zone+"/operations/"+r.operation(0), "") // still running
				time.Sleep(time.Hour)
				r.expectRequests(polls, 1)

				r.call(tt.method, strings.ReplaceAll(tt.url, "NAME", r.operation(0)), strings.ReplaceAll(tt.body, "NAME", r.operation(0)))
				before := len(r.cloud.Requests(all))
				r.expect(tt.want)
				if tt.want == "failed seen" {
					r.expectRequests(all, before)
				}
			})
		}
	}
}

func TestEachDialectIsSeenOrFollowed(t *testing.T) {
	const redis, sql = "https://redis.googleapis.com/v1/projects/demo/locations/us-central1", "https://sqladmin.googleapis.com/v1/projects/demo"
	for name, tt := range map[string]struct{ url, body, operations string }{
		"GKE":         {clusters, cluster, strings.TrimSuffix(clusters, "clusters") + "operations"},
		"Cloud SQL":   {sql + "/instances", disk, sql + "/operations"},
		"longrunning": {redis + "/instances?instanceId=data", "{}", redis + "/operations"},
	} {
		for _, how := range []string{"polled", "listed", "left"} {
			inRun(t, name+" "+how, relay.Config{}, func(r *run) {
				r.cloud.Plan(all, failure)
				r.call("POST", tt.url, tt.body)
				time.Sleep(time.Minute)
				switch how {
				case "polled":
					r.call("GET", tt.operations+"/"+r.operation(0), "")
				case "listed":
					r.call("GET", tt.operations, "")
				default:
					r.expect("failed unseen")
					return
				}
				r.expect("failed seen")
			})
		}
	}
}

func TestOperationsAreNoted(t *testing.T) {
	inRun(t, "in a batch", relay.Config{}, func(r *run) {
		r.cloud.Plan(gcptest.Match{Resource: "bad"}, failure)
		r.call("POST", batchURL, batch("POST "+zone+"/disks\n"+disk, "DELETE "+zone+"/disks/missing", "POST "+zone+"/disks\n"+`{"name":"bad"}`))
		r.expect("succeeded unseen, failed unseen")
		for _, poll := range r.cloud.Requests(polls) {
			if poll.Header.Get("Authorization") != "Bearer first-token" {
				r.Errorf("a poll has the header %v", poll.Header)
			}
		}
	})
	inRun(t, "in a batch whose answer is cut", relay.Config{}, func(r *run) {
		r.cloud.Inject(all, gcptest.Fault{Kind: gcptest.CutBody, After: true, Times: 1})
		r.call("POST", batchURL, batch("POST "+zone+"/disks\n"+disk))
		r.expect("succeeded unseen") // its request ID has brought the answer again
	})
	inRun(t, "in an aggregated list", relay.Config{}, func(r *run) {
		r.call("POST", zone+"/disks", disk)
		time.Sleep(time.Minute)
		r.cloud.Fallback = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"items":{"global":{},"zones/us-central1-a":{"operations":[
				{"kind":"compute#operation","name":%q,"status":"DONE"}]}}}`, r.operation(0))
		})
		r.call("GET", project+"/aggregated/operations", "")
		r.expect("succeeded seen")
	})
	inRun(t, "once, when the child repeats a requestId", relay.Config{}, func(r *run) {
		for range 2 {
			r.call("POST", zone+"/disks?requestId=3f1c0a52-6a0e-4c0b-9d55-1f6d2f1f7a10", disk)
		}
		r.expect("succeeded unseen")
	})
	inRun(t, "when a mask hides an early failure", relay.Config{}, func(r *run) {
		r.cloud.Plan(all, gcptest.Outcome{Duration: gcptest.Immediately, Failure: failure.Failure})
		r.call("POST", zone+"/disks?fields=kind,name,status", disk)
		r.expect("failed unseen")
	})
	for name, value := range map[string]string{"Content-Encoding": "br", "Content-Type": "application/x-protobuf"} {
		inRun(t, "when the answer is in "+value, relay.Config{}, func(r *run) {
			r.cloud.Fallback = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set(name, value)
				_, _ = w.Write([]byte{0x0b, 0x02, 0x80})
			})
			r.call("POST", "https://file.googleapis.com/v1/projects/demo/locations/us-central1/instances", "{}")
			r.expect("unfinished unseen")
		})
	}
	inRun(t, "when a mask hides the operation", relay.Config{}, func(r *run) {
		r.call("POST", zone+"/disks?fields=targetId", disk)
		r.expect("unfinished unseen")
	})
}

func TestAMaskedChangeIsFollowedByItsName(t *testing.T) {
	for api, call := range map[string][2]string{
		"Compute":     {zone + "/disks?", disk},
		"GKE":         {clusters + "?", cluster},
		"Cloud SQL":   {"https://sqladmin.googleapis.com/v1/projects/demo/instances?", disk},
		"longrunning": {"https://redis.googleapis.com/v1/projects/demo/locations/us-central1/instances?instanceId=data&", "{}"},
	} {
		masks := []string{"name", "name,status", "selfLink", "kind,selfLink", "kind,selfLink,status,error"}
		if api == "GKE" {
			masks = masks[:3] // its operations have no kind
		}
		if api == "longrunning" {
			masks = []string{"name", "name,done"}
		}
		for _, mask := range masks {
			for want, plan := range map[string]gcptest.Outcome{"failed": failure, "succeeded": {}} {
				inRun(t, api+" "+mask+" "+want, relay.Config{}, func(r *run) {
					r.zip = mask == "name"
					r.cloud.Plan(all, plan)
					r.call("POST", call[0]+"fields="+mask, call[1])
					r.expect(want + " unseen")
				})
			}
		}
	}
	inRun(t, "or seen by the child", relay.Config{}, func(r *run) {
		answer := r.call("POST", zone+"/disks?fields=name", disk)
		if want := `{"name":"` + r.operation(0) + `"}`; answer != want {
			r.Errorf("got %s, want %s", answer, want)
		}
		r.call("POST", zone+"/operations/"+r.operation(0)+"/wait", "")
		r.expect("succeeded seen")
	})
	inRun(t, "in a batch", relay.Config{}, func(r *run) {
		r.cloud.Plan(all, failure)
		r.call("POST", batchURL, batch("POST "+zone+"/disks?fields=name\n"+disk, "POST "+zone+"/disks?fields=targetId\n"+`{"name":"other"}`))
		r.expect("failed unseen, unfinished unseen")
	})
	inRun(t, "and is no success without one", relay.Config{}, func(r *run) {
		r.cloud.Plan(all, gcptest.Outcome{Duration: gcptest.Immediately, Failure: failure.Failure})
		r.call("POST", zone+"/disks?fields=kind,status", disk)
		r.expect("unfinished unseen")
	})
}

func TestAClientThatLeaves(t *testing.T) {
	inRun(t, "is not resent for", relay.Config{}, func(r *run) {
		r.cloud.Inject(all, gcptest.Fault{Kind: gcptest.RateLimit, For: 30 * time.Second})
		r.try(r.leaveAfter(10*time.Second), "POST", zone+"/disks", disk)
		sent := len(r.cloud.Requests(all))
		time.Sleep(time.Hour)
		r.expect("")
		r.expectRequests(all, sent)
	})
	for name, call := range map[string][2]string{"change": {zone + "/disks", disk}, "batch": {batchURL, batch("POST " + zone + "/disks\n" + disk)}} {
		inRun(t, "has its "+name+" followed", relay.Config{}, func(r *run) {
			r.cloud.Latency = 4 * time.Second
			r.cloud.Plan(all, gcptest.Outcome{Duration: gcptest.Immediately, Failure: failure.Failure})
			r.try(r.leaveAfter(3*time.Second), "POST", call[0], call[1])
			r.expect("failed unseen")
		})
	}
	inRun(t, "has its unanswered change reported", relay.Config{}, func(r *run) {
		r.cloud.Inject(all, gcptest.Fault{Kind: gcptest.Hang, After: true})
		start := time.Now()
		r.try(r.leaveAfter(time.Second), "POST", zone+"/disks", disk)
		if took := time.Since(start); took != 16*time.Second {
			r.Errorf("it took %v", took)
		}
		r.expect("unfinished unseen")
	})
	inRun(t, "during a hold has its operation followed", relay.Config{Hold: true}, func(r *run) {
		r.cloud.Plan(all, gcptest.Outcome{Duration: time.Minute, Failure: failure.Failure})
		r.try(r.leaveAfter(time.Second), "POST", zone+"/disks", disk)
		r.expect("failed unseen")
	})
}

func TestAnExpiredToken(t *testing.T) {
	expire := func(r *run) {
		r.cloud.InjectFunc(func(req gcptest.Request) *gcptest.Fault {
			if req.Header.Get("Authorization") == "Bearer first-token" {
				return &gcptest.Fault{Status: http.StatusUnauthorized}
			}
			return nil
		})
	}
	for _, tt := range []struct {
		name, laterCall, want string
		expires               bool
		pollsWith             string
	}{
		{"gives way to the child's latest", zone + "/disks", "failed unseen", true, "second-token"},
		{"is not replaced from another project", strings.Replace(zone, "demo", "other", 1) + "/disks", "unfinished unseen", true, "first-token"},
		{"is not replaced from another host", clusters, "unfinished unseen", true, "first-token"},
		{"is the only reason to change", zone + "/disks", "failed unseen", false, "first-token"},
	} {
		inRun(t, tt.name, relay.Config{}, func(r *run) {
			r.cloud.Plan(all, failure)
			r.call("POST", zone+"/disks", disk)
			if r.token = "second-token"; tt.expires {
				expire(r)
			}
			r.call("GET", tt.laterCall, "")
			r.expect(tt.want)
			sent := r.cloud.Requests(polls)
			if got := sent[len(sent)-1].Header.Get("Authorization"); got != "Bearer "+tt.pollsWith {
				r.Errorf("the last poll had %q", got)
			}
		})
	}
	inRun(t, "is never replaced in the child's own call", relay.Config{Hold: true}, func(r *run) {
		r.cloud.Plan(all, gcptest.Outcome{Duration: 10 * time.Minute})
		held := make(chan struct{})
		first := *r
		go func() {
			defer close(held)
			first.try(r.Context(), "POST", zone+"/disks", disk)
		}()
		time.Sleep(time.Second)
		r.token = "second-token"
		r.call("GET", zone+"/disks", "")
		expire(r)
		<-held
		if status, _ := first.try(r.Context(), "GET", zone+"/disks", ""); status != http.StatusUnauthorized {
			r.Errorf("got %d", status)
		}
		r.expect("succeeded seen")
	})
}

func TestAHeldCallWithAnUnknownOutcomeGets424(t *testing.T) {
	inRun(t, "and is followed afterwards", relay.Config{Hold: true}, func(r *run) {
		allow := r.cloud.Inject(polls, gcptest.Fault{Status: http.StatusForbidden})
		if status, body := r.try(r.Context(), "POST", zone+"/disks", disk); status != 424 || !strings.Contains(body, "the change was accepted") {
			r.Errorf("got %d %s", status, body)
		}
		allow()
		r.expect("succeeded unseen")
	})
}

func TestAFollowedCluster(t *testing.T) {
	for name, tt := range map[string]struct {
		plan gcptest.Outcome
		want report.Outcome
	}{
		"in ERROR has failed":              {gcptest.Outcome{State: "ERROR"}, report.Failed},
		"still PROVISIONING is unfinished": {gcptest.Outcome{Unready: gcptest.Forever}, report.Unfinished},
		"that is DEGRADED has succeeded":   {gcptest.Outcome{State: "DEGRADED"}, report.Succeeded},
	} {
		inRun(t, name, relay.Config{}, func(r *run) {
			r.cloud.Plan(all, tt.plan)
			r.call("POST", clusters, cluster)
			r.expect(string(tt.want) + " unseen")
		})
	}
	inRun(t, "that the child went on to delete has succeeded", relay.Config{}, func(r *run) {
		r.call("POST", clusters, cluster)
		time.Sleep(time.Minute)
		r.cloud.Plan(all, gcptest.Outcome{Duration: time.Minute})
		r.call("DELETE", clusters+"/main", "")
		r.expect("succeeded unseen, succeeded unseen")
	})
}
