package gcptest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"
	"google.golang.org/api/redis/v1"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

func TestFaultsStrikeBeforeOrAfterTheServerActs(t *testing.T) {
	for _, tt := range []struct {
		kind   gcptest.FaultKind
		status int
		broken bool
	}{
		{gcptest.HTTPError, 503, false}, {gcptest.RateLimit, 403, false}, {gcptest.Reset, 0, true}, {gcptest.CutBody, 200, true},
	} {
		for _, after := range []bool{false, true} {
			for _, loopback := range []bool{false, true} {
				t.Run(fmt.Sprintf("kind %d after %t loopback %t", tt.kind, after, loopback), func(t *testing.T) {
					cloud := new(gcptest.Server)
					cloud.Inject(everything, gcptest.Fault{Kind: tt.kind, After: after})
					client, url := cloud.Client(), disksURL
					if loopback {
						server := httptest.NewServer(cloud)
						defer server.Close()
						client, url = server.Client(), strings.Replace(url, "https://compute.googleapis.com", server.URL, 1)
					}
					got := send(client, http.MethodPost, url, `{"name":"data"}`)
					equal(t, "status", got.status, tt.status)
					equal(t, "broken", got.err != nil, tt.broken)
					equal(t, "exists", statusOf(cloud, diskName) != "absent", after)
					equal(t, "applied", cloud.Requests(everything)[0].Applied, after)
				})
			}
		}
	}
}

func TestFaultsLastAsLongAsAsked(t *testing.T) {
	for want, fault := range map[string]gcptest.Fault{
		"55555": {}, "55222": {Times: 2}, "25222": {Skip: 1, Times: 1}, "25552": {Skip: 1, For: 3 * time.Minute},
	} {
		onFake(t, func(t *testing.T, cloud *gcptest.Server, _ *compute.Service) {
			remove := cloud.Inject(gcptest.Match{Method: http.MethodGet, Location: region}, fault)
			equal(t, "unmatched", get(cloud, root+"global/networks").status, 200)
			got := ""
			for range 5 {
				time.Sleep(time.Minute)
				got += strconv.Itoa(get(cloud, disksURL).status / 100)
			}
			equal(t, "statuses", got, want)
			remove()
			equal(t, "removed", get(cloud, disksURL).status, 200)
		})
	}
}

func TestFunctionsChoosePerRequestAndMayInspect(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		cloud.InjectFunc(func(r gcptest.Request) *gcptest.Fault {
			if r.Class == gcptest.Poll && r.Resource == diskName {
				return &gcptest.Fault{Status: 404}
			}
			return nil
		})
		cloud.PlanFunc(func(gcptest.Request) *gcptest.Outcome {
			return &gcptest.Outcome{Duration: time.Duration(1+len(cloud.Resources())) * time.Minute}
		})
		first, second := must(insertDisk(svc, "data").Do()), must(insertDisk(svc, "more").Do())
		refused(t, errOf(svc.ZoneOperations.Get(project, zone, first.Name).Do()), 404, "notFound")
		must(svc.ZoneOperations.Get(project, zone, second.Name).Do())
		equal(t, "second's end", time.Until(cloud.Operations(everything)[1].End), 2*time.Minute)
	})
}

type countedBody struct {
	io.Reader
	closes int
}

func (b *countedBody) Close() error { b.closes++; return nil }

func TestHeldRequestEndsWithItsContext(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		cloud.Plan(everything, gcptest.Outcome{Duration: gcptest.Forever})
		cloud.Inject(gcptest.Match{Action: "networks.insert"}, gcptest.Fault{Kind: gcptest.Hang})
		op := must(insertDisk(svc, "data").Do())
		for _, url := range []string{op.SelfLink + "/wait", root + "global/networks"} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			body, start := &countedBody{Reader: strings.NewReader("{}")}, time.Now()
			resp, err := cloud.RoundTrip(must(http.NewRequestWithContext(ctx, http.MethodPost, url, body)))
			if err == nil {
				err = resp.Body.Close()
			}
			cancel()
			equal(t, url, fmt.Sprint(errors.Is(err, context.DeadlineExceeded), time.Since(start), body.closes), "true 1m0s 1")
		}
	})
}

func TestLatencyIsSplitAroundTheServer(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, _ *compute.Service) {
		cloud.Latency = 80 * time.Millisecond
		start := time.Now()
		get(cloud, disksURL)
		equal(t, "times", fmt.Sprint(cloud.Requests(everything)[0].Time.Sub(start), time.Since(start)), "40ms 80ms")
	})
}

func TestOneBaseURLServesEveryAPI(t *testing.T) {
	cloud := new(gcptest.Server)
	cloud.Plan(everything, gcptest.Outcome{Duration: gcptest.Immediately})
	server := httptest.NewServer(cloud)
	defer server.Close()
	opts := []option.ClientOption{option.WithEndpoint(server.URL + "/"), option.WithHTTPClient(server.Client())}
	must(insertDisk(must(compute.NewService(t.Context(), opts...)), "data").Do())
	cache := must(redis.NewService(t.Context(), opts...)).Projects.Locations
	op := must(cache.Instances.Create(location, &redis.Instance{}).InstanceId("cache").Do())
	equal(t, "Redis poll", must(cache.Operations.Get(op.Name).Do()).Done, true)
	seed(t, cloud, clusterName, "")
	seed(t, cloud, "projects/demo/instances/db", "")
	for _, tt := range []struct{ host, path, says string }{
		{"", "/compute/beta/" + diskName, "https://www.googleapis.com/compute/beta/" + diskName},
		{"www.googleapis.com", "/compute/v1/" + diskName, "compute#disk"},
		{"", "/v1/" + clusterName, "legacyAbac"},
		{"CONTAINER.mtls.googleapis.com:443", "/v1/" + clusterName, "legacyAbac"},
		{"redis.googleapis.com", "/v1/" + clusterName, "gcptest does not serve"},
		{"container.googleapis.com", "/v1/" + op.Name, "Not found"},
		{"", "/v1/projects/demo/instances/db", "sql#instance"},
		{"", "/v1/" + clusterName + "?requestId=x", "Cannot bind query parameter"},
	} {
		contains(t, send(server.Client(), http.MethodGet, server.URL+tt.path, "", "Host", tt.host).body, tt.says)
	}
}

func TestBatchPartsAreRequestsOfTheirOwn(t *testing.T) {
	cloud := new(gcptest.Server)
	cloud.Inject(gcptest.Match{Action: "disks.list"}, gcptest.Fault{Kind: gcptest.RateLimit})
	body := "--b\nContent-ID: <x+0>\n\nPOST /compute/v1/projects/demo/zones/us-central1-a/disks HTTP/1.1\n\n{\"name\":\"data\"}\n" +
		"--b\nContent-ID: <x+1>\n\nGET " + disksURL + " HTTP/1.1\n--b--\n"
	got := send(cloud.Client(), http.MethodPost, "https://compute.googleapis.com/batch/compute/v1", body,
		"Content-Type", "multipart/mixed; boundary=b")
	contains(t, got.body, "<response-x+0>\r\n\r\nHTTP/1.1 200", "<response-x+1>\r\n\r\nHTTP/1.1 403")
	equal(t, "applied", len(cloud.Operations(gcptest.Match{Resource: diskName})), 1)
}

// sendBatch sends parts such as "GET URL" together, and returns the answer.
func sendBatch(cloud *gcptest.Server, parts ...string) answer {
	var body strings.Builder
	for _, part := range parts {
		body.WriteString("--b\n\n" + part + " HTTP/1.1\n")
	}
	return send(cloud.Client(), http.MethodPost, "https://compute.googleapis.com/batch/compute/v1", body.String()+"--b--\n",
		"Content-Type", "multipart/mixed; boundary=b")
}

func TestEachBatchPartMeetsQuotasAndFaults(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, _ *compute.Service) {
		cloud.SetQuota(everything, gcptest.Quota{Limit: 3})
		cloud.Inject(everything, gcptest.Fault{Skip: 1, Times: 1, Header: http.Header{"Retry-After": {"7"}}})
		got := sendBatch(cloud, slices.Repeat([]string{"GET " + disksURL}, 6)...)
		equal(t, "the batch's status", got.status, http.StatusOK)
		equal(t, "parts", strings.Join(regexp.MustCompile(`\b[245]0\d [A-Z]|Retry-After: 7`).FindAllString(got.body, -1), ", "),
			"200 O, 503 S, Retry-After: 7, 200 O, 200 O, 403 F, 403 F")
	})
}

func TestABatchOfWaitsIsHeldAsLongAsOne(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		cloud.Plan(everything, gcptest.Outcome{Duration: time.Hour})
		var waits []string
		for _, name := range []string{"a", "b", "c"} {
			waits = append(waits, "POST "+must(insertDisk(svc, name).Do()).SelfLink+"/wait")
		}
		start := time.Now()
		equal(t, "running", strings.Count(sendBatch(cloud, waits...).body, `"RUNNING"`), 3)
		equal(t, "held", time.Since(start), 2*time.Minute)
	})
}

func FuzzBadRequestGetsAnAnswer(f *testing.F) {
	for _, path := range []string{"", "/projects", "/batch", "/compute/v1/projects/p/zones/z", "/compute/v1/" + diskName,
		"/projects/p/global/networks", "/v1/" + location + "/clusters", "/v1/" + clusterName, "/v1/" + poolName + ":setSize",
		"/compute/v1/" + vmName + "/attachDisk", "/projects/p/zones/z/instances", "/projects/p/regions/r/instances/bulkInsert",
		"/v1/projects/demo/instances/db/users", "/apis/serving.knative.dev/v1/namespaces/p/services", "/v1/services/s/connections"} {
		for _, body := range []string{"", "null", "{", `{"name":7}`, `{"cluster":{"name":"c","nodePools":[null,{"name":"p"}]}}`, `{"update":{"desired":1}}`,
			`{"name":"n","count":1,"namePattern":"#","disks":[null,{"initializeParams":{"sourceImage":"projects/"}}],"metadata":{"name":"n"}}`} {
			f.Add(path, body)
		}
	}
	f.Fuzz(func(t *testing.T, path, body string) {
		cloud := new(gcptest.Server)
		cloud.Plan(everything, gcptest.Outcome{Duration: gcptest.Immediately})
		seed(t, cloud, diskName, "")
		seed(t, cloud, vmName, "")
		seed(t, cloud, "projects/demo/instances/db", "")
		seed(t, cloud, clusterName, `{"nodePools":[{"name":"pool"}]}`)
		for _, method := range []string{"POST", "PUT", "PATCH", "GET", "DELETE"} {
			r, w := httptest.NewRequest(method, "/", strings.NewReader(body)), httptest.NewRecorder()
			r.URL.Path = path
			cloud.ServeHTTP(w, r)
			if w.Code >= 500 || w.Body.Len() == 0 {
				t.Errorf("%s: got %d %q", method, w.Code, w.Body)
			}
		}
	})
}

// BenchmarkInsertAndPoll leaves every operation running, so its cost shows
// whether a request pays for the others.
func BenchmarkInsertAndPoll(b *testing.B) {
	cloud := &gcptest.Server{DisableLog: true}
	cloud.Plan(everything, gcptest.Outcome{Duration: time.Hour})
	for i := 0; b.Loop(); i++ {
		op := send(cloud.Client(), http.MethodPost, disksURL, `{"name":"d`+strconv.Itoa(i)+`"}`)
		_, link, _ := strings.Cut(op.body, `"selfLink":"`)
		if got := get(cloud, strings.TrimSuffix(link, `"}`)); got.status != http.StatusOK {
			b.Fatal(got)
		}
	}
}

func TestConcurrentCallersEachSeeTheirOperationEnd(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		const callers = 200
		planned := 0
		cloud.PlanFunc(func(gcptest.Request) *gcptest.Outcome {
			planned++
			return &gcptest.Outcome{Duration: time.Duration(1+planned%7) * time.Second}
		})
		var wg sync.WaitGroup
		for i := range callers {
			wg.Go(func() {
				name := "d" + strconv.Itoa(i)
				op := must(insertDisk(svc, name).Do())
				equal(t, name, must(svc.ZoneOperations.Wait(project, zone, op.Name).Do()).Status, "DONE")
				equal(t, "lag", time.Since(cloud.Operations(gcptest.Match{Resource: name})[0].End), 0)
			})
		}
		wg.Wait()
		equal(t, "disks", len(cloud.Resources()), callers)
	})
}
