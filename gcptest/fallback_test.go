package gcptest_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

func fallingBackTo(status int, body string) *gcptest.Server {
	return &gcptest.Server{Fallback: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})}
}

func TestAFallbackKeepsStandardAPIsUntilTheTestAsksForThem(t *testing.T) {
	for name, tt := range map[string]struct {
		ask  func(*gcptest.Server)
		want string
	}{
		"by default":      {func(cloud *gcptest.Server) { cloud.SetLag(everything, 0) }, "418 418 418 418 418 418 "},
		"after a seed":    {func(cloud *gcptest.Server) { seed(t, cloud, stdService, "") }, "200 200 418 418 418 418 "},
		"by FallbackLast": {func(cloud *gcptest.Server) { cloud.FallbackLast = true }, "200 200 200 404 200 418 "},
	} {
		cloud, got := fallingBackTo(http.StatusTeapot, ""), ""
		tt.ask(cloud)
		for _, a := range []answer{
			get(cloud, stdRun+stdPlace+"/services"),
			get(cloud, "http://127.0.0.1/v2/"+stdPlace+"/services"),
			get(cloud, stdRun+stdPlace+"/jobs"),
			get(cloud, stdRun+stdPlace+"/operations/x"),
			send(cloud.Client(), http.MethodPost, "http://127.0.0.1/v1/"+stdPlace+"/instances?instanceId=i", `{"fileShares":[]}`),
			send(cloud.Client(), http.MethodPost, stdRun+stdPlace+"/jobs/j:run", ""),
		} {
			got += fmt.Sprint(a.status, " ")
		}
		equal(t, name, got, tt.want)
	}
}

func TestAFallbackStartsAnOperation(t *testing.T) {
	const sql = "https://sqladmin.googleapis.com/v1/projects/demo/"
	for _, tt := range []struct{ url, action, resource, pollAt, done string }{
		{stdRun + stdPlace + "/jobs/j:run", "jobs.run", stdPlace + "/jobs/j", stdRun, `"response":{"@type":"mine","a":1}`},
		{"http://127.0.0.1/v1/" + stdInstance + ":upgrade", "instances.upgrade", stdInstance, "http://127.0.0.1/v1/", `"done":true`},
		{"https://appengine.googleapis.com/v1/apps/a:repair", "apps.repair", "apps/a", "https://appengine.googleapis.com/v1/apps/a/", `"done":true`},
		{root + "global/widgets", "widgets.insert", "projects/demo/global/widgets/n", root + "global/operations/", `"DONE"`},
		{disksURL + "/data/polish", "disks.polish", diskName, root + "zones/" + zone + "/operations/", `"DONE"`},
		{sql + "instances/db/databases", "databases.insert", "projects/demo/instances/db/databases/n", sql + "operations/", `"targetId":"db"`},
		{"https://container.googleapis.com/v1/" + clusterName + ":polish", "clusters.polish", clusterName,
			"https://container.googleapis.com/v1/" + location + "/operations/", `"DONE"`},
	} {
		t.Run(tt.action, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud, started := new(gcptest.Server), ""
				cloud.Fallback = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					op, ok := cloud.StartOperation(w, r, `{"@type":"mine","a":1}`)
					started += fmt.Sprint(op.Request.Resource, " ", ok, " ")
				})
				cloud.Plan(gcptest.Match{Action: tt.action}, gcptest.Outcome{Duration: time.Hour})
				cloud.LimitOperations(everything, 1)
				poll := tt.pollAt + nameInAnswer(send(cloud.Client(), http.MethodPost, tt.url, `{"name":"n"}`))
				equal(t, "over the cap", send(cloud.Client(), http.MethodPost, tt.url, `{"name":"n"}`).status, http.StatusForbidden)
				time.Sleep(time.Hour - 1)
				equal(t, "done early", cloud.Operations(everything)[0].Done, false)
				time.Sleep(time.Nanosecond)
				contains(t, get(cloud, poll).body, tt.done)
				equal(t, "started", started, tt.resource+" true  false ")
				equal(t, "applied, and resources", fmt.Sprint(cloud.Requests(everything)[0].Applied, len(cloud.Resources())), "true 0")
			})
		})
	}
}

func TestStartOperationRefusesWrongArguments(t *testing.T) {
	cloud, w := new(gcptest.Server), httptest.NewRecorder()
	cloud.Fallback = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { cloud.StartOperation(w, r, "[]") })
	contains(t, send(cloud.Client(), http.MethodPost, stdRun+stdService+":x", "").body, "400", "not a JSON object")
	cloud.StartOperation(w, httptest.NewRequest(http.MethodPost, "/", nil), "")
	contains(t, w.Body.String(), "400", "gave to its Fallback")
	equal(t, "operations", len(cloud.Operations(everything)), 0)
}

func TestAPlanIsNotIgnoredInSilenceForAFallback(t *testing.T) {
	const own = `{"name":"` + stdPlace + `/operations/own","done":true}`
	for name, tt := range map[string]struct {
		match    gcptest.Match
		answer   string
		planned  bool
		warnings int
	}{
		"by service":           {gcptest.Match{Service: "run"}, own, true, 0},
		"by action":            {gcptest.Match{Action: "services.create"}, own, true, 0},
		"by resource":          {gcptest.Match{Resource: "web"}, own, true, 0},
		"a broad plan":         {everything, own, false, 1},
		"another API's plan":   {gcptest.Match{Service: gcptest.Compute}, own, false, 0},
		"no operation":         {gcptest.Match{Service: "run"}, `{"name":"web"}`, false, 1},
		"nor an aimed plan":    {everything, `{"name":"web"}`, false, 0},
		"a failure of its own": {gcptest.Match{Service: "run"}, `{"done":true,"error":{"code":3}}`, false, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var logged strings.Builder
			defer log.SetOutput(log.Writer())
			log.SetOutput(&logged)
			cloud := fallingBackTo(http.StatusOK, tt.answer)
			cloud.Plan(tt.match, gcptest.Outcome{Duration: gcptest.Immediately, Failure: &gcptest.Failure{Message: "as planned"}})
			for range 2 {
				got := send(cloud.Client(), http.MethodPost, stdRun+stdPlace+"/services?serviceId=web", "{}")
				if tt.planned {
					contains(t, get(cloud, stdRun+nameInAnswer(got)).body, "as planned")
				} else {
					equal(t, "the answer", got.body, tt.answer)
				}
			}
			equal(t, "warnings", strings.Count(logged.String(), "StartOperation"), tt.warnings)
		})
	}
}
