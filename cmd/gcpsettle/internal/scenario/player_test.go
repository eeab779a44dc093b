package scenario_test

import (
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/scenario"
)

// A move is a request, and the status that it should get after a wait.
type move struct {
	wait    time.Duration
	request string // its method, URL and body
	want    int
}

func TestScenariosOverTime(t *testing.T) {
	const (
		project   = "https://compute.googleapis.com/compute/v1/projects/demo"
		disks     = project + "/zones/us-central1-a/disks"
		firewalls = project + "/global/firewalls"
		accounts  = "https://iam.googleapis.com/v1/projects/demo/serviceAccounts"
		play      = "PUT http://127.0.0.1/scenario "
		a, b      = ` {"name":"a"}`, ` {"name":"b"}`
		later     = 3 * time.Second
	)
	for name, test := range map[string]struct {
		scenario string
		moves    []move
	}{
		"only the first disk fails, and only once": {"stockout-once", []move{
			{0, "POST " + disks + a, 200}, {0, "POST " + disks + b, 200},
			{later, "GET " + disks + "/a", 404}, {0, "GET " + disks + "/b", 200},
			{0, "POST " + disks + a, 200}, {later, "GET " + disks + "/a", 200},
		}},
		"only the first firewall fails, and always": {"failed-firewall", []move{
			{0, "POST " + firewalls + a, 200}, {0, "POST " + firewalls + b, 200},
			{later, "GET " + firewalls + "/a", 404}, {0, "GET " + firewalls + "/b", 200},
			{0, "POST " + firewalls + a, 200}, {later, "GET " + firewalls + "/a", 404},
		}},
		"the quota is spent from the first read": {"spent-quota", []move{
			{time.Hour, "GET " + disks, 403}, {0, "GET " + accounts, 200}, {0, "POST " + disks + a, 200},
			{129 * time.Second, "GET " + firewalls, 403}, {time.Second, "GET " + disks, 200},
		}},
		"IAM refuses once": {"iam-429", []move{
			{0, "GET " + disks, 200}, {0, "GET " + accounts, 429}, {0, "GET " + accounts, 200},
		}},
		"a change of scenario ends the old rules and keeps the resources": {"stockout", []move{
			{0, play + "healthy", 204}, {0, "POST " + disks + a, 200},
			{later, play + "spent-quota, iam-429\n", 204}, {0, "GET " + disks, 403}, {0, "GET " + accounts, 429},
			{0, play + "iam-429", 204}, {0, "GET " + disks + "/a", 200}, {0, "GET " + accounts, 429},
		}},
		"a bad request changes no scenario": {"spent-quota", []move{
			{0, play + "healthy,unheard-of", 400}, {0, play, 400}, {0, "POST http://127.0.0.1/scenario healthy", 405},
			{0, "GET " + disks, 403},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud, err := scenario.New(test.scenario)
				if err != nil {
					t.Fatal(err)
				}
				for i, m := range test.moves {
					time.Sleep(m.wait)
					method, rest, _ := strings.Cut(m.request, " ")
					url, body, _ := strings.Cut(rest, " ")
					got := httptest.NewRecorder()
					cloud.ServeHTTP(got, httptest.NewRequest(method, url, strings.NewReader(body)))
					if got.Code != m.want {
						t.Errorf("move %d, %s: want %d, got %d %s", i+1, m.request, m.want, got.Code, got.Body)
					}
				}
			})
		})
	}
}
