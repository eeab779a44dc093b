package gcptest_test

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"strings"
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
		equal(t, "another quota project", get(cloud, disksURL, "X-Goog-User-Project", "payer").status, 403)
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
		for _, says := range []string{
			"CONCURRENT_OPERATIONS_QUOTA_EXCEEDED", "RegionalConcurrentOperationsPerProjectOperationType", "disks_insert", region,
		} {
			refused(t, errOf(insertDisk(svc, "data").Do()), 403, says)
		}
		must(svc.Addresses.Insert(project, region, &compute.Address{Name: "another-type"}).Do())
		must(svc.Disks.Insert(project, "us-east1-b", &compute.Disk{Name: "another-region"}).Do())
		equal(t, "refused disk", statusOf(cloud, diskName), "absent")
		time.Sleep(time.Second)
		must(insertDisk(svc, "data").Do())
	})
}

func TestKindsOfQuotaRefillInTheirOwnWays(t *testing.T) {
	type step struct {
		after time.Duration
		room  int
	}
	const s = time.Second
	for name, tt := range map[string]struct {
		quota gcptest.Quota
		steps []step
	}{
		"sliding":                   {gcptest.Quota{Kind: gcptest.SlidingWindow, Limit: 3}, []step{{45 * s, 3}, {60*s - 1, 0}, {1, 3}}},
		"sliding, with a neighbour": {gcptest.Quota{Kind: gcptest.SlidingWindow, Limit: 3, Neighbour: 1}, []step{{0, 2}, {60 * s, 2}}},
		"sliding, counting refusals": {
			gcptest.Quota{Kind: gcptest.SlidingWindow, Limit: 3, CountRefused: true}, []step{{0, 3}, {30 * s, 0}, {30 * s, 2}},
		},
		"tokens":                    {gcptest.Quota{Kind: gcptest.TokenBucket, Limit: 60, Burst: 5}, []step{{0, 5}, {s - 1, 0}, {1, 1}, {3 * s, 3}, {time.Hour, 5}}},
		"tokens, with no burst":     {gcptest.Quota{Kind: gcptest.TokenBucket, Limit: 60}, []step{{0, 1}, {time.Hour, 1}}},
		"tokens, with a neighbour":  {gcptest.Quota{Kind: gcptest.TokenBucket, Limit: 60, Neighbour: 30, Burst: 5}, []step{{0, 5}, {4 * s, 2}}},
		"tokens, counting refusals": {gcptest.Quota{Kind: gcptest.TokenBucket, Limit: 60, CountRefused: true}, []step{{0, 1}, {s, 1}}},
		"no tokens":                 {gcptest.Quota{Kind: gcptest.TokenBucket, Burst: 5}, []step{{0, 0}, {time.Hour, 0}}},
	} {
		t.Run(name, func(t *testing.T) {
			onFake(t, func(t *testing.T, cloud *gcptest.Server, _ *compute.Service) {
				cloud.SetQuota(everything, tt.quota)
				for i, step := range tt.steps {
					time.Sleep(step.after)
					equal(t, fmt.Sprint("step ", i), admitted(cloud), step.room)
				}
			})
		})
	}
}

func TestRandomRefusalsFollowTheirSeed(t *testing.T) {
	refusedAt := func(seed uint64) (places []int) {
		cloud := new(gcptest.Server)
		cloud.SetQuota(everything, gcptest.Quota{Kind: gcptest.RandomRefusals, Chance: 0.2, Seed: seed})
		for i := range 1000 {
			if a := get(cloud, disksURL); a.status != http.StatusOK {
				equal(t, "refusal", a.body, `{"error":{"code":429,"message":"Resource has been exhausted (e.g. check quota).","status":"RESOURCE_EXHAUSTED"}}`)
				places = append(places, i)
			}
		}
		return places
	}
	first := refusedAt(1)
	if len(first) < 160 || len(first) > 240 {
		t.Errorf("%d of 1,000 were refused, want about 200", len(first))
	}
	equal(t, "the same seed repeats", slices.Equal(first, refusedAt(1)), true)
	equal(t, "another seed repeats", slices.Equal(first, refusedAt(2)), false)
}

func TestWhatAQuotaCovers(t *testing.T) {
	const (
		vertex = "https://us-central1-aiplatform.googleapis.com/v1/projects/demo/locations/us-central1/publishers/google/models/"
		gemini = "https://generativelanguage.googleapis.com/v1beta/models/"
		sql    = "https://sqladmin.googleapis.com/v1/projects/"
		payer  = "X-Goog-User-Project"
	)
	type request []string // a URL, and then the header's names and values
	for name, tt := range map[string]struct {
		matches []gcptest.Match
		quota   gcptest.Quota
		// The first spends the quota, which then refuses same and admits other.
		first, same, other request
		says               []string
	}{
		"several methods": {
			[]gcptest.Match{{Action: "disks.list"}, {Action: "instances.list"}, {Path: "/disks"}}, gcptest.Quota{Metric: "List requests"},
			request{disksURL}, request{root + "zones/us-central1-a/instances"}, request{root + "regions/us-central1/addresses"},
			[]string{"limit 'List requests per minute per region'", `"compute.googleapis.com/list_requests_per_region"`},
		},
		"filtered lists": {
			[]gcptest.Match{{Filtered: true}}, gcptest.Quota{},
			request{disksURL + "?filter=name%3Da"}, request{disksURL + "?filter=name%3Db"}, request{disksURL},
			[]string{"compute.googleapis.com/filtered_list_cost_overhead"},
		},
		"a user by token": {
			[]gcptest.Match{everything}, gcptest.Quota{Per: gcptest.PerUser},
			request{disksURL, "Authorization", "Bearer a"}, request{disksURL, "Authorization", "Bearer a"}, request{disksURL, "Authorization", "Bearer b"},
			[]string{"per minute per user per region'", `"ReadRequestsPerMinutePerUserPerRegion"`, `"1/min/{project}/{user}/{region}"`},
		},
		"a user by name": {
			[]gcptest.Match{everything}, gcptest.Quota{Per: gcptest.PerUser, Style: gcptest.Bare403},
			request{disksURL + "?quotaUser=a"}, request{disksURL, "X-Goog-Quota-User", "a"}, request{disksURL + "?quotaUser=b"},
			[]string{`"User Rate Limit Exceeded"`, `"userRateLimitExceeded"`},
		},
		"a resource": {
			[]gcptest.Match{everything}, gcptest.Quota{Per: gcptest.PerResource},
			request{root + "zones/us-central1-a"}, request{root + "zones/us-central1-a"}, request{root + "zones/us-central1-b"},
			[]string{"per minute per resource"},
		},
		"a Vertex AI model": {
			[]gcptest.Match{everything}, gcptest.Quota{Per: gcptest.PerResource},
			request{vertex + "pro:generateContent"}, request{vertex + "pro:streamGenerateContent"}, request{vertex + "flash:generateContent"},
			[]string{`"code":429`, "requests_per_minute_per_project_per_base_model with base model: pro."},
		},
		"a Gemini model": {
			[]gcptest.Match{everything}, gcptest.Quota{Per: gcptest.PerResource},
			request{gemini + "pro:generateContent"}, request{gemini + "pro:generateContent"}, request{gemini + "flash:generateContent"},
			[]string{"google.rpc.QuotaFailure", `"quotaDimensions":{"location":"global","model":"pro"}`, `"quotaValue":"2"`},
		},
		"the resource's project": {
			[]gcptest.Match{everything}, gcptest.Quota{},
			request{disksURL, payer, "a"}, request{disksURL, payer, "b"}, request{strings.Replace(disksURL, "demo", "other", 1), payer, "a"},
			[]string{`"consumer":"projects/` + projectNumber("demo") + `"`},
		},
		"the quota project": {
			[]gcptest.Match{everything}, gcptest.Quota{},
			request{sql + "demo/instances", payer, "a"}, request{sql + "other/instances", payer, "a"}, request{sql + "demo/instances", payer, "b"},
			[]string{`"consumer":"projects/` + projectNumber("a") + `"`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFake(t, func(t *testing.T, cloud *gcptest.Server, _ *compute.Service) {
				cloud.Fallback = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
				tt.quota.Limit = 2
				ask := func(r request) answer { return get(cloud, r[0], r[1:]...) }
				for _, m := range tt.matches {
					cloud.SetQuota(m, tt.quota)
				}
				equal(t, "first", ask(tt.first).status, http.StatusOK)
				equal(t, "first again", ask(tt.first).status, http.StatusOK)
				contains(t, ask(tt.same).body, tt.says...)
				equal(t, "other", ask(tt.other).status, http.StatusOK)
			})
		})
	}
}

func projectNumber(id string) string {
	return fmt.Sprint(1e11 + uint64(crc32.ChecksumIEEE([]byte(id))))
}

func TestACapsRefusalCostsQuotaOnlyIfRefusalsCount(t *testing.T) {
	for countRefused, want := range map[bool]int{false: http.StatusOK, true: http.StatusForbidden} {
		onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
			cloud.LimitOperations(everything, 1)
			cloud.SetQuota(everything, gcptest.Quota{Limit: 2, CountRefused: countRefused})
			must(insertDisk(svc, "first").Do())
			refused(t, errOf(insertDisk(svc, "data").Do()), 403, "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED")
			time.Sleep(time.Second)
			equal(t, "once the cap has room", send(cloud.Client(), http.MethodPost, disksURL, `{"name":"data"}`).status, want)
		})
	}
}
