package scenario_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/scenario"
)

func TestLagHidesANewAccountFor20Seconds(t *testing.T) {
	for _, names := range []string{"lag", "lag slow", "slow lag"} {
		t.Run(names, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud, err := scenario.New(strings.Fields(names)...)
				if err != nil {
					t.Fatal(err)
				}
				const robot = "/robot-1@demo.iam.gserviceaccount.com"
				for _, step := range []struct {
					after              time.Duration
					method, path, body string
					status             int
				}{
					{0, http.MethodPost, "", `{"accountId":"robot-1"}`, http.StatusOK},
					{19 * time.Second, http.MethodGet, robot, "", http.StatusNotFound},
					{time.Second, http.MethodGet, robot, "", http.StatusOK},
				} {
					time.Sleep(step.after)
					req, err := http.NewRequest(step.method, "https://iam.googleapis.com/v1/projects/demo/serviceAccounts"+step.path, strings.NewReader(step.body))
					if err != nil {
						t.Fatal(err)
					}
					resp, err := cloud.RoundTrip(req)
					if err != nil {
						t.Fatal(err)
					}
					_ = resp.Body.Close()
					if resp.StatusCode != step.status {
						t.Errorf("%+v: got %d", step, resp.StatusCode)
					}
				}
			})
		})
	}
}
