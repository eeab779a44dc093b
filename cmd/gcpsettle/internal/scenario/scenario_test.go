package scenario_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/scenario"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

func TestEachScenarioDoesWhatItSays(t *testing.T) {
	// The statuses of a cluster's create, a disk's insert and six polls, and what exists 5 s later.
	wants := map[string]string{
		"healthy":         "200 200 200 200 200 200 200 200 RUNNING READY",
		"slow":            "200 200 200 200 200 200 200 200 PROVISIONING CREATING",
		"stockout":        "200 200 200 200 200 200 200 200 RUNNING",
		"failed-cluster":  "200 200 200 200 200 200 200 200 ERROR READY",
		"failed-redis":    "200 200 200 200 200 200 200 200 RUNNING READY",
		"quota":           "200 200 200 200 200 200 200 403 RUNNING READY",
		"poll-quota":      "200 200 403 200 200 200 200 200 RUNNING READY",
		"flaky":           "503 200 503 200 503 200 503 200 READY",
		"lag":             "200 200 200 200 200 200 200 200 RUNNING READY",
		"stockout-once":   "200 200 200 200 200 200 200 200 RUNNING",
		"failed-firewall": "200 200 200 200 200 200 200 200 RUNNING READY",
		"spent-quota":     "200 200 403 403 403 403 403 403 RUNNING READY",
		"iam-429":         "200 200 200 200 200 200 200 200 RUNNING READY",
	}
	for _, s := range scenario.All() {
		t.Run(s.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud, err := scenario.New(s.Name)
				if err != nil {
					t.Fatal(err)
				}
				var got []string
				note := func(resp *http.Response, err error) {
					if err != nil {
						t.Fatal(err)
					}
					_ = resp.Body.Close()
					got = append(got, fmt.Sprint(resp.StatusCode))
				}
				const zone = "https://compute.googleapis.com/compute/v1/projects/demo/zones/us-central1-a"
				const clusters = "https://container.googleapis.com/v1/projects/demo/locations/us-central1/clusters"
				note(cloud.Client().Post(clusters, "", strings.NewReader(`{"cluster":{"name":"main"}}`))) //nolint:bodyclose // note closes it.
				note(cloud.Client().Post(zone+"/disks", "", strings.NewReader(`{"name":"data"}`)))        //nolint:bodyclose // note closes it.
				for range 6 {
					note(cloud.Client().Get(zone + "/operations/" + cloud.Operations(gcptest.Match{Service: gcptest.Compute})[0].Name)) //nolint:bodyclose // note closes it.
				}
				time.Sleep(5 * time.Second)
				for _, r := range cloud.Resources() {
					if !strings.Contains(r.Name, "/nodePools/") {
						got = append(got, r.Status)
					}
				}
				if strings.Join(got, " ") != wants[s.Name] {
					t.Errorf("got %v, want %s", got, wants[s.Name])
				}
			})
		})
	}
}
