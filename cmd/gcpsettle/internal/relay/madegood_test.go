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

func TestAFailureThatIsMadeGood(t *testing.T) {
	type step struct {
		plan              gcptest.Outcome
		method, url, body string
		then              time.Duration
	}
	const old, gap = zone + "/disks/old", 10 * time.Second
	fails := func(method, url, body string) step { return step{failure, method, url, body, gap} }
	works := func(method, url, body string) step { return step{gcptest.Outcome{}, method, url, body, gap} }
	badDisk, goodDisk := fails("POST", zone+"/disks", disk), works("POST", zone+"/disks", disk)
	const redis = "https://redis.googleapis.com/v1/projects/demo/locations/us-central1/instances?instanceId="
	const sql = "https://sqladmin.googleapis.com/v1/projects/demo/instances"
	const services = "https://run.googleapis.com/v2/projects/demo/locations/us-central1/services"
	const repositories = "https://artifactregistry.googleapis.com/v1/projects/demo/locations/us/repositories?repositoryId="
	labels := func(key, fingerprint string) string {
		return fmt.Sprintf(`{"labels":{%q:"x"},"labelFingerprint":%q}`, key, fingerprint)
	}
	inBatch := func(requests ...string) step { return works("POST", batchURL, batch(requests...)) }
	failsInBatch := func(requests ...string) step { return fails("POST", batchURL, batch(requests...)) }
	resize := func(gb int) string { return fmt.Sprintf("POST %s/resize\n{\"sizeGb\":\"%d\"}", old, gb) }

	for _, tt := range []struct {
		name  string
		good  bool
		steps []step
	}{
		{"a disk that fails once", true, []step{badDisk, goodDisk}},
		{"or twice", true, []step{badDisk, badDisk, goodDisk}},
		{"and is made again before we learn of it", true, []step{{failure, "POST", zone + "/disks", disk, 1100 * time.Millisecond}, goodDisk}},
		{"and is made with other settings", true, []step{badDisk, works("POST", zone+"/disks", `{"name":"data","sizeGb":"5"}`)}},
		{"and is made by another version", true, []step{badDisk, works("POST", strings.Replace(zone, "v1", "beta", 1)+"/disks", disk)}},
		{"and is made in a batch", true, []step{badDisk, inBatch("POST " + zone + "/disks\n" + disk)}},
		{"and is made and deleted", true, []step{badDisk, goodDisk, works("DELETE", zone+"/disks/data", "")}},
		{"a delete", true, []step{fails("DELETE", old, ""), works("DELETE", old, "")}},
		{"the same labels", true, []step{fails("POST", old+"/setLabels", labels("a", "")), works("POST", old+"/setLabels?alt=json", `{"labels": {"a": "x"}}`)}},
		{"the same resize in a batch", true, []step{failsInBatch(resize(20)), inBatch(resize(20))}},
		{"Redis", true, []step{fails("POST", redis+"a", "{}"), works("POST", redis+"a", "{}")}},
		{"Cloud SQL", true, []step{fails("POST", sql, disk), works("POST", sql, disk)}},
		{"GKE by its older path", true, []step{fails("POST", clusters, cluster), works("POST", strings.Replace(clusters, "locations", "zones", 1), cluster)}},

		{"a firewall that stays missing", false, []step{fails("POST", project+"/global/firewalls", disk), badDisk, goodDisk}},
		{"another name", false, []step{badDisk, works("POST", zone+"/disks", `{"name":"other"}`)}},
		{"another zone", false, []step{badDisk, works("POST", project+"/zones/us-central1-b/disks", disk)}},
		{"another project", false, []step{badDisk, works("POST", strings.Replace(zone, "demo", "other", 1)+"/disks", disk)}},
		{"another Redis", false, []step{fails("POST", redis+"a", "{}"), works("POST", redis+"b", "{}")}},
		{"another repository", false, []step{fails("POST", repositories+"a", "{}"), works("POST", repositories+"b", "{}")}},
		{"another patch of a service", false, []step{
			works("POST", services+"?serviceId=a", "{}"), fails("PATCH", services+"/a", `{"description":"d"}`), works("PATCH", services+"/a", "{}"),
		}},
		{"a create and then a delete", false, []step{
			{gcptest.Outcome{Failure: &gcptest.Failure{KeepResource: true}}, "POST", zone + "/disks", disk, gap}, works("DELETE", zone+"/disks/data", ""),
		}},
		{"a success that came first", false, []step{goodDisk, works("DELETE", zone+"/disks/data", ""), badDisk}},
		{"a failure that comes again", false, []step{badDisk, goodDisk, works("DELETE", zone+"/disks/data", ""), badDisk}},
		{"a repeat that never ends", false, []step{badDisk, {gcptest.Outcome{Duration: gcptest.Forever}, "POST", zone + "/disks", disk, gap}}},
		{"another method", false, []step{fails("POST", old+"/resize", `{"sizeGb":"20"}`), works("POST", old+"/setLabels", labels("a", ""))}},
		{"other labels", false, []step{fails("POST", old+"/setLabels", labels("a", "")), works("POST", old+"/setLabels", labels("b", ""))}},
		{"another size in a batch", false, []step{failsInBatch(resize(30)), inBatch(resize(20))}},
		{"a success beside it", false, []step{
			{gcptest.Outcome{Duration: time.Minute, Failure: failure.Failure}, "POST", old + "/setLabels", labels("a", ""), gap},
			works("POST", old+"/setLabels", labels("a", "")),
		}},
	} {
		for _, follows := range []bool{false, true} {
			inRun(t, fmt.Sprint(tt.name, ", following ", follows), relay.Config{Background: follows}, func(r *run) {
				if err := r.cloud.Seed("projects/demo/zones/us-central1-a/disks/old", `{"sizeGb":"10"}`); err != nil {
					r.Fatal(err)
				}
				for _, s := range tt.steps {
					r.cloud.Plan(all, s.plan)
					r.call(s.method, s.url, s.body)
					time.Sleep(s.then)
				}
				got := r.finish(false)
				text := strings.Join(got.Lines(""), "\n")
				if tt.good && (got.ExitCode != 0 || !strings.Contains(text, "warning: ") || strings.Contains(text, "never saw")) ||
					!tt.good && (got.ExitCode != report.ExitFailed || !strings.Contains(text, "never saw")) {
					r.Errorf("exit %d:\n%s", got.ExitCode, text)
				}
				if strict := report.NewRun(report.Command{}, got.Calls, got.Operations, true); strict.ExitCode != report.ExitFailed {
					r.Errorf("with --strict: exit %d", strict.ExitCode)
				}
			})
		}
	}
}

func TestTheCallNamesATargetThatItsOperationDoesNot(t *testing.T) {
	const parent = "projects/demo/locations/us/repositories"
	const create = "https://artifactregistry.googleapis.com/v1/" + parent + "?repositoryId="
	inRun(t, "so repeats are grouped", relay.Config{}, func(r *run) {
		r.cloud.Plan(all, failure)
		for _, id := range []string{"a", "a", "b"} {
			r.call("POST", create+id, "{}")
			time.Sleep(time.Minute)
		}
		got := r.finish(false)
		if len(got.Repeats) != 1 || got.Repeats[0].Target != parent+"/a" || got.Operations[2].Target != parent+"/b" {
			r.Errorf("got %+v", got)
		}
	})
	inRun(t, "so a create with other settings makes it good", relay.Config{Background: true}, func(r *run) {
		for i, plan := range []gcptest.Outcome{failure, {}} {
			r.cloud.Plan(all, plan)
			r.call("POST", create+"a", fmt.Sprintf(`{"description":"%d"}`, i))
			time.Sleep(time.Minute)
		}
		if got := r.finish(false); got.ExitCode != 0 || !got.Operations[0].MadeGood {
			r.Errorf("got %+v", got)
		}
	})
	inRun(t, "unless its query names what is deleted", relay.Config{Background: true}, func(r *run) {
		r.cloud.Fallback = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			_, _ = fmt.Fprintf(w, `{"name":"operations/%s","done":true%s}`, req.FormValue("name"), map[string]string{"a": `,"error":{"code":13}`}[req.FormValue("name")])
		})
		for _, name := range []string{"a", "b"} {
			r.call("DELETE", "https://widgets.googleapis.com/v1/shelves/s/users?name="+name, "")
		}
		if got := r.finish(false); len(got.Operations) != 2 || got.Operations[0].MadeGood {
			r.Errorf("got %+v", got)
		}
	})
}

// The API here gives no times, and names the instance as the target of a change to its users.
func TestOnlyEvidenceMakesGood(t *testing.T) {
	const users = "https://sqladmin.googleapis.com/v1/projects/demo/instances/db/users"
	for _, tt := range []struct {
		name, method, first, second string
		gap                         time.Duration
		want                        int
	}{
		{"the same user", "POST", "a", "a", time.Minute, 0},
		{"before the failure was known", "POST", "a", "a", time.Second, report.ExitFailed},
		{"another user", "POST", "a", "b", time.Minute, report.ExitFailed},
		{"deleting another user", "DELETE", "a", "b", time.Minute, report.ExitFailed},
		{"dry runs", "POST", "a&validateOnly=true", "a&validateOnly=true", time.Minute, report.ExitFailed},
	} {
		t.Run(tt.name, func(t *testing.T) {
			started := 0
			server := handlerTransport(func(w http.ResponseWriter, req *http.Request) {
				name, rest := req.URL.Path[strings.LastIndexByte(req.URL.Path, '/')+1:], `"status":"DONE"`
				if req.Method != http.MethodGet {
					started++
					name, rest = fmt.Sprint("op", started), `"status":"RUNNING"`
				} else if name == "op1" {
					rest += `,"error":{"errors":[{"code":"INTERNAL_ERROR"}]}`
				}
				_, _ = fmt.Fprintf(w, `{"kind":"sql#operation","name":%q,"operationType":"UPDATE","targetId":"db","targetProject":"demo",
					"targetLink":"https://sqladmin.googleapis.com/v1/projects/demo/instances/db",%s}`, name, rest)
			})
			inRunOver(t, server, relay.Config{Background: true}, func(r *run) {
				r.call(tt.method, users+"?name="+tt.first, "")
				time.Sleep(tt.gap)
				r.call(tt.method, users+"?name="+tt.second, "")
				if got := r.finish(false); got.ExitCode != tt.want || got.Operations[1].Outcome != report.Succeeded {
					r.Errorf("got %+v", got)
				}
			})
		})
	}
}
