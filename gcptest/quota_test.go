package gcptest_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

// admitted reads until it is refused.
func admitted(cloud *gcptest.Server) int {
	n := 0
	for n < 100 && get(cloud, disksURL).status == http.StatusOK {
		n++
	}
	return n
}

func TestQuotaRefillsAtTheWindowsEdge(t *testing.T) {
	for name, tt := range map[string]struct {
		quota gcptest.Quota
		skew  time.Duration
		room  int
		edge  time.Duration
		says  string
	}{
		"stated":    {gcptest.Quota{Limit: 3}, 0, 3, time.Minute, `"ReadRequestsPerMinutePerProjectPerRegion"`},
		"neighbour": {gcptest.Quota{Limit: 5, Neighbour: 3}, 0, 2, time.Minute, `"quota_limit_value":"5"`},
		"skewed":    {gcptest.Quota{Limit: 3, Style: gcptest.Bare403}, 20 * time.Second, 3, 40 * time.Second, `403,"message":"Rate Limit Exceeded"`},
		"unaligned": {gcptest.Quota{Limit: 3, Window: 100 * time.Second, Offset: 7 * time.Second, Style: gcptest.Bare429}, 0, 3, 7 * time.Second, `"code":429`},
	} {
		t.Run(name, func(t *testing.T) {
			onFake(t, func(t *testing.T, cloud *gcptest.Server, _ *compute.Service) {
				cloud.ClockSkew = tt.skew
				cloud.SetQuota(everything, tt.quota)
				equal(t, "first window", admitted(cloud), tt.room)
				refusal := get(cloud, disksURL)
				contains(t, refusal.body, tt.says)
				equal(t, "Date", time.Until(must(http.ParseTime(refusal.header.Get("Date")))), tt.skew)
				time.Sleep(tt.edge - time.Nanosecond)
				equal(t, "before the edge", admitted(cloud), 0)
				time.Sleep(time.Nanosecond)
				equal(t, "at the edge", admitted(cloud), tt.room)
			})
		})
	}
}

func TestQuotaCountsAsGoogleDoes(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		cloud.SetQuota(everything, gcptest.Quota{Limit: 1})
		admitted(cloud)
		op := must(insertDisk(svc, "data").Do())
		refused(t, errOf(svc.ZoneOperations.Wait(project, zone, op.Name).Do()), 403, "rateLimitExceeded")
		for url, want := range map[string]int{
			root + "zones/us-central1-b/disks":     403,
			root + "regions/us-central1/addresses": 403,
			root + "zones/us-east1-b/disks":        200,
			root + "global/networks":               200,
			"https://compute.googleapis.com/compute/v1/projects/other/zones/us-central1-a/disks": 200,
			"https://container.googleapis.com/v1/" + location + "/clusters":                      200,
		} {
			equal(t, url, get(cloud, url).status, want)
		}
		equal(t, "another quota project", get(cloud, disksURL, "X-Goog-User-Project", "payer").status, 200)
		remove := cloud.SetQuota(everything, gcptest.Quota{Limit: 4})
		equal(t, "after a raise", admitted(cloud), 3)
		remove()
		equal(t, "after removal", admitted(cloud), 100)
	})
}

func TestQuotaOnOneMethodOfAnotherAPI(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, _ *compute.Service) {
		cloud.Fallback = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) })
		cloud.SetQuota(gcptest.Match{Service: "iam", Path: "/serviceAccounts"}, gcptest.Quota{Limit: 1})
		post := func(path string) int {
			return send(cloud.Client(), http.MethodPost, "https://iam.googleapis.com/v1/projects/demo/"+path, "{}").status
		}
		equal(t, "statuses", fmt.Sprint(post("serviceAccounts"), post("serviceAccounts"), post("roles")), "201 429 201")
	})
}

func TestOperationsInFlightClearAsTheyEnd(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		cloud.LimitOperations(everything, 1)
		must(insertDisk(svc, "first").Do())
		refused(t, errOf(insertDisk(svc, "data").Do()), 403, "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED")
		equal(t, "refused disk", statusOf(cloud, diskName), "absent")
		time.Sleep(time.Second)
		must(insertDisk(svc, "data").Do())
	})
}
