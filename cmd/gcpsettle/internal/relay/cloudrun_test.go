package relay_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/relay"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
)

const (
	runServices       = "https://us-central1-run.googleapis.com/apis/serving.knative.dev/v1/namespaces/demo/services"
	runServicesAbroad = "https://europe-west1-run.googleapis.com/apis/serving.knative.dev/v1/namespaces/demo/services"
)

// A runRegion has one service, whose deployments take a minute.
type runRegion struct {
	generation int
	changed    time.Time
	ends       string // the status of the Ready condition after a deployment
	unreadable bool
}

func (g *runRegion) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	switch {
	case req.Method == http.MethodDelete:
		g.generation = 0
		_, _ = fmt.Fprint(w, `{"kind":"Status","status":"Success"}`)
		return
	case req.Method != http.MethodGet:
		g.generation, g.changed = g.generation+1, time.Now()
	case g.unreadable:
		http.Error(w, `{"error":{"code":403,"status":"PERMISSION_DENIED"}}`, http.StatusForbidden)
		return
	case g.generation == 0:
		http.NotFound(w, req)
		return
	}
	observed, ready := g.generation, g.ends
	if time.Since(g.changed) < time.Minute {
		observed, ready = g.generation-1, "True"
	}
	_, _ = fmt.Fprintf(w, `{"apiVersion":"serving.knative.dev/v1","kind":"Service","metadata":{"name":"api","uid":%q,"generation":%d},`+
		`"status":{"observedGeneration":%d,"conditions":[{"type":"Ready","status":%q}]}}`, req.URL.Host, g.generation, observed, ready)
}

func TestACloudRunDeploymentIsSeenOrFollowed(t *testing.T) {
	const create, replace, read, remove = "POST " + runServices, "PUT " + runServices + "/api", "GET " + runServices + "/api", "DELETE " + runServices + "/api"
	for _, tt := range []struct {
		name  string
		home  runRegion
		hold  bool
		steps []string
		want  string
	}{
		{"polled to its end", runRegion{ends: "True"}, false, []string{create, read, "sleep", read}, "succeeded seen"},
		{"polled to its failure", runRegion{ends: "False"}, false, []string{create, read, "sleep", read}, "failed seen"},
		{"polled and then deleted", runRegion{ends: "True"}, false, []string{create, "sleep", read, replace, "sleep", read, remove}, "succeeded seen, succeeded seen"},
		{"left", runRegion{ends: "True"}, false, []string{create}, "succeeded unseen"},
		{"left after a read of the generation before", runRegion{generation: 1, ends: "False"}, false, []string{replace, read}, "failed unseen"},
		{"left for a later one that is polled", runRegion{ends: "True"}, false, []string{create, replace, "sleep", read}, "succeeded unseen, succeeded seen"},
		{"left for a later one that fails", runRegion{ends: "False"}, false, []string{create, replace, "sleep", read}, "unfinished unseen, failed seen"},
		{"polled only in another region", runRegion{ends: "False"}, false,
			[]string{create, "POST " + runServicesAbroad, "sleep", "GET " + runServicesAbroad + "/api"}, "failed unseen, succeeded seen"},
		{"a dry run", runRegion{ends: "False"}, false, []string{create + "?dryRun=all"}, ""},
		{"by a caller who may not read", runRegion{unreadable: true}, false, []string{create}, "unfinished unseen"},
		{"held", runRegion{ends: "True"}, true, []string{create, replace}, "succeeded seen, succeeded seen"},
	} {
		for _, follows := range []bool{false, true} {
			inRun(t, fmt.Sprint(tt.name, ", following ", follows), relay.Config{Hold: tt.hold, Background: follows}, func(r *run) {
				var mu sync.Mutex
				abroad := runRegion{ends: "True"}
				r.cloud.Fallback = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
					mu.Lock()
					defer mu.Unlock()
					if strings.HasPrefix(req.URL.Host, "europe") {
						abroad.ServeHTTP(w, req)
					} else {
						tt.home.ServeHTTP(w, req)
					}
				})
				for _, step := range tt.steps {
					if method, url, ok := strings.Cut(step, " "); ok {
						r.call(method, url, "{}")
					} else {
						time.Sleep(time.Minute)
					}
				}
				if follows { // it sees the first generation ready, before the second is observed
					tt.want = strings.Replace(tt.want, "unfinished unseen, ", "succeeded unseen, ", 1)
				}
				r.expect(tt.want)
			})
		}
	}
}

// Only the host tells these services apart.
func TestADeploymentIsMadeGoodOnlyInItsOwnRegion(t *testing.T) {
	for second, want := range map[string]int{runServices: 0, runServicesAbroad: report.ExitFailed} {
		inLiveRun(t, second, relay.Config{}, func(r *run, screen *terminal) {
			var mu sync.Mutex
			region := &runRegion{ends: "False"}
			r.cloud.Fallback = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				region.ServeHTTP(w, req)
			})
			r.call("POST", runServices, "{}")
			time.Sleep(2 * time.Minute)
			mu.Lock()
			region.ends = "True"
			mu.Unlock()
			r.call("POST", second, "{}")
			if got := r.finish(false); got.ExitCode != want || screen.count(" failed: ") != 1 {
				r.Errorf("got %+v after %q", got, &screen.text)
			}
		})
	}
}

func TestAnUnreadableSuccessIsUnfinished(t *testing.T) {
	const page = "<html>Sign in</html>"
	for name, tt := range map[string]struct {
		hold   bool
		status int
	}{"passed on": {false, http.StatusOK}, "held": {true, http.StatusFailedDependency}} {
		inRun(t, name, relay.Config{Hold: tt.hold}, func(r *run) {
			r.cloud.Fallback = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, page) })
			if status, body := r.try(r.Context(), http.MethodPost, runServices, "{}"); status != tt.status || !tt.hold && body != page {
				r.Errorf("got %d %s", status, body)
			}
			r.expect("unfinished unseen")
		})
	}
}
