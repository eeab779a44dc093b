package gcptest_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/api/artifactregistry/v1"
	"google.golang.org/api/dataproc/v1"
	"google.golang.org/api/file/v1"
	"google.golang.org/api/option"
	"google.golang.org/api/redis/v1"
	"google.golang.org/api/run/v2"
	"google.golang.org/api/vpcaccess/v1"
	"google.golang.org/api/workstations/v1beta"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

const (
	stdPlace    = "projects/demo/locations/us-central1"
	stdService  = stdPlace + "/services/web"
	stdInstance = stdPlace + "/instances/i"
	stdRun      = "https://run.googleapis.com/v2/"
	stdWidgets  = "https://widgets.googleapis.com/v1beta1/"
)

// bothWays runs f in memory and on loopback, with operations that end at the first poll.
func bothWays(t *testing.T, f func(*testing.T, *gcptest.Server, ...option.ClientOption)) {
	for _, way := range []string{"in memory", "on loopback"} {
		t.Run(way, func(t *testing.T) {
			cloud := new(gcptest.Server)
			cloud.Plan(everything, gcptest.Outcome{Duration: time.Nanosecond})
			if way == "in memory" {
				f(t, cloud, option.WithHTTPClient(cloud.Client()))
				return
			}
			server := httptest.NewServer(cloud)
			defer server.Close()
			f(t, cloud, option.WithEndpoint(server.URL), option.WithHTTPClient(server.Client()))
		})
	}
}

func actionsApplied(cloud *gcptest.Server) string {
	var all []string
	for _, op := range cloud.Operations(everything) {
		all = append(all, string(op.Request.Service)+" "+op.Request.Action)
	}
	return strings.Join(all, ", ")
}

func nameInAnswer(a answer) string {
	var op struct{ Name string }
	_ = json.Unmarshal([]byte(a.body), &op)
	return op.Name
}

func TestCloudRunNeedsNoCode(t *testing.T) {
	bothWays(t, func(t *testing.T, cloud *gcptest.Server, opts ...option.ClientOption) {
		api := must(run.NewService(t.Context(), opts...)).Projects.Locations
		op := must(api.Services.Create(stdPlace, &run.GoogleCloudRunV2Service{Description: "old", Client: "me"}).ServiceId("web").Do())
		op = must(api.Operations.Wait(op.Name, &run.GoogleLongrunningWaitOperationRequest{}).Do())
		contains(t, string(op.Response), "google.cloud.run.v2.Service", stdService, "CONDITION_SUCCEEDED")
		op = must(api.Services.Patch(stdService, &run.GoogleCloudRunV2Service{Description: "new"}).Do())
		equal(t, "patched", must(api.Operations.Get(op.Name).Do()).Done, true)
		got := must(api.Services.Get(stdService).Do())
		equal(t, "with no mask", fmt.Sprintf("%s/%s/%d", got.Description, got.Client, got.Generation), "new//2")
		equal(t, "listed", len(must(api.Services.List("projects/demo/locations/-").Do()).Services), 1)
		equal(t, "operations", len(must(api.Operations.List(stdPlace).Do()).Operations), 2)
		refused(t, errOf(api.Services.Create(stdPlace, got).ServiceId("web").Do()), 409, "alreadyExists")
		must(api.Operations.Get(must(api.Services.Delete(stdService).Do()).Name).Do())
		refused(t, errOf(api.Services.Get(stdService).Do()), 404, "notFound")
		equal(t, "applied", actionsApplied(cloud), "run services.create, run services.patch, run services.delete")
	})
}

func TestArtifactRegistryNeedsNoCode(t *testing.T) {
	bothWays(t, func(t *testing.T, cloud *gcptest.Server, opts ...option.ClientOption) {
		const name = stdPlace + "/repositories/images"
		api := must(artifactregistry.NewService(t.Context(), opts...)).Projects.Locations
		op := must(api.Repositories.Create(stdPlace, &artifactregistry.Repository{Format: "DOCKER"}).RepositoryId("images").Do())
		contains(t, string(must(api.Operations.Get(op.Name).Do()).Response), "google.devtools.artifactregistry.v1.Repository")
		got := must(api.Repositories.Patch(name, &artifactregistry.Repository{Description: "new"}).UpdateMask("description").Do())
		equal(t, "a patch, which has no operation", got.Name+got.Format+got.Description, name+"DOCKERnew")
		seed(t, cloud, name+"/packages/app", "")
		equal(t, "packages", len(must(api.Repositories.Packages.List(name).Do()).Packages), 1)
		must(api.Operations.Get(must(api.Repositories.Delete(name).Do()).Name).Do())
		equal(t, "what is left", len(cloud.Resources()), 0)
	})
}

func TestFilestoreNeedsNoCodeAndIsNotRedis(t *testing.T) {
	bothWays(t, func(t *testing.T, cloud *gcptest.Server, opts ...option.ClientOption) {
		api := must(file.NewService(t.Context(), opts...)).Projects.Locations
		op := must(api.Instances.Create(stdPlace, &file.Instance{FileShares: []*file.FileShareConfig{{Name: "v"}}}).InstanceId("i").Do())
		contains(t, string(must(api.Operations.Get(op.Name).Do()).Response), "google.cloud.filestore.v1.Instance", `"READY"`)
		op = must(api.Instances.Patch(stdInstance, &file.Instance{Description: "new"}).UpdateMask("description").Do())
		must(api.Operations.Get(op.Name).Do())
		equal(t, "listed", must(api.Instances.List(stdPlace).Do()).Instances[0].Description, "new")
		op = must(api.Instances.Snapshots.Create(stdInstance, &file.Snapshot{}).SnapshotId("s").Do())
		must(api.Operations.Get(op.Name).Do())
		equal(t, "nested", must(api.Instances.Snapshots.Get(stdInstance+"/snapshots/s").Do()).State, "READY")
		must(api.Operations.Get(must(api.Instances.Delete(stdInstance).Do()).Name).Do())
		equal(t, "what is left", len(cloud.Resources()), 0)
		equal(t, "applied", actionsApplied(cloud), "file instances.create, file instances.patch, file snapshots.create, file instances.delete")
	})
}

func TestOtherAPIsNeedNoCode(t *testing.T) {
	bothWays(t, func(t *testing.T, cloud *gcptest.Server, opts ...option.ClientOption) {
		vpc := must(vpcaccess.NewService(t.Context(), opts...)).Projects.Locations
		connector := must(vpc.Connectors.Create(stdPlace, &vpcaccess.Connector{Network: "n"}).ConnectorId("c").Do())
		equal(t, "VPC Access", must(vpc.Operations.Get(connector.Name).Do()).Done, true)
		equal(t, "its list", must(vpc.Connectors.List(stdPlace).Do()).Connectors[0].Network, "n")

		const desks = stdPlace + "/workstationClusters/w"
		ws := must(workstations.NewService(t.Context(), opts...)).Projects.Locations
		newConfig := ws.WorkstationClusters.WorkstationConfigs.Create(desks, &workstations.WorkstationConfig{}).WorkstationConfigId("c")
		refused(t, errOf(newConfig.Do()), 404, "notFound")
		must(ws.WorkstationClusters.Create(stdPlace, &workstations.WorkstationCluster{}).WorkstationClusterId("w").Do())
		equal(t, "Workstations", must(ws.Operations.Get(must(newConfig.Do()).Name).Do()).Done, true)

		spark := must(dataproc.NewService(t.Context(), opts...)).Projects.Regions
		cluster := must(spark.Clusters.Create(project, region, &dataproc.Cluster{ClusterName: "s"}).Do())
		equal(t, "Dataproc", must(spark.Operations.Get(cluster.Name).Do()).Done, true)
		equal(t, "its cluster", must(spark.Clusters.Get(project, region, "s").Do()).ClusterName, "s")
		equal(t, "resources", len(cloud.Resources()), 4)
	})
}

func TestAPathThatAPIsShare(t *testing.T) {
	const loopback = "http://127.0.0.1/v1/"
	for _, tt := range []struct{ path, body, want string }{
		{"/instances?instanceId=i", `{}`, "redis"},
		{"/instances?instanceId=i", `{"tier":"BASIC","labels":{}}`, "redis"},
		{"/instances?instanceId=i", `{"memorySizeGb":1,"newField":1}`, "redis"},
		{"/instances?instanceId=i", `{"tier":"BASIC_HDD"}`, "file"},
		{"/instances?instanceId=i", `{"networks":[]}`, "file"},
		{"/instances?instanceId=i", `{"nodeCount":1}`, "memcache"},
		{"/instances?instanceId=i", `{"description":"d"}`, ""},
		{"/clusters", `{"cluster":{"name":"c"}}`, "container"},
		{"/clusters?clusterId=c", `{"initialUser":{}}`, "alloydb"},
		{"/clusters?clusterId=c", `{}`, ""},
	} {
		cloud := new(gcptest.Server)
		got := send(cloud.Client(), http.MethodPost, loopback+stdPlace+tt.path, tt.body)
		equal(t, tt.body, fmt.Sprint(got.status, " ", cloud.Requests(everything)[0].Service), "200 "+tt.want)
	}
	t.Run("a seed of no API beside a created resource", func(t *testing.T) {
		cloud := new(gcptest.Server)
		seed(t, cloud, stdService, "")
		send(cloud.Client(), http.MethodPost, stdRun+stdPlace+"/services?serviceId=api", "{}")
		contains(t, get(cloud, "http://127.0.0.1/v2/"+stdPlace+"/services").body, "services/web", "services/api")
	})
	t.Run("a seed is Redis's unless it shows another API", func(t *testing.T) {
		for body, api := range map[string]string{`{"note":1}`: "redis", `{"fileShares":[]}`: "file"} {
			cloud := new(gcptest.Server)
			seed(t, cloud, stdInstance, body)
			equal(t, body, get(cloud, "https://"+api+".googleapis.com/v1/"+stdInstance).status, http.StatusOK)
		}
	})
	t.Run("one name in two APIs", func(t *testing.T) {
		cloud := new(gcptest.Server)
		seed(t, cloud, stdInstance, "")
		contains(t, get(cloud, "https://file.googleapis.com/v1/"+stdInstance).body, "404", "//API.googleapis.com/"+stdInstance)
		seed(t, cloud, "//file.googleapis.com/"+stdInstance, `{"description":"nfs"}`)
		for _, path := range []string{stdInstance, stdPlace + "/instances"} {
			contains(t, get(cloud, loopback+path).body, "400", "cannot tell", "end the client's endpoint")
		}
		at := func(api string) []option.ClientOption {
			return []option.ClientOption{option.WithHTTPClient(cloud.Client()), option.WithEndpoint("http://127.0.0.1/" + api + ".googleapis.com/")}
		}
		equal(t, "Filestore's", must(must(file.NewService(t.Context(), at("file")...)).Projects.Locations.Instances.Get(stdInstance).Do()).Description, "nfs")
		equal(t, "Redis's", must(must(redis.NewService(t.Context(), at("redis")...)).Projects.Locations.Instances.Get(stdInstance).Do()).Port, 6379)
		equal(t, "a third API's list", get(cloud, "https://memcache.googleapis.com/v1/"+stdPlace+"/instances").body, "{}")
		cloud.Remove("//file.googleapis.com/" + stdInstance)
		contains(t, get(cloud, loopback+stdInstance).body, "6379")
	})
}

func TestWhatIsNotStandardStillGets404(t *testing.T) {
	for _, url := range []string{
		"https://storage.googleapis.com/storage/v1/b/b/notificationConfigs",
		"https://dns.googleapis.com/dns/v1/projects/demo/policies",
		"https://iam.googleapis.com/v1/projects/demo/locations/global/oauthClients",
		"https://pubsub.googleapis.com/v1/projects/demo/subscriptions",
		"https://bigquery.googleapis.com/bigquery/v2/projects/demo/datasets",
		"https://secretmanager.googleapis.com/v1/projects/demo/secrets",
		"https://cloudkms.googleapis.com/v1/" + stdPlace + "/keyRings",
		"https://logging.googleapis.com/v2/projects/demo/sinks",
		"https://container.googleapis.com/v1/" + stdPlace + "/widgets",
		"https://sheets.googleapis.com/v4/spreadsheets",
		"https://artifactregistry.googleapis.com/v1/" + stdPlace + "/vpcscConfig",
		"http://127.0.0.1/v1/projects/demo/subscriptions",
		"http://127.0.0.1/v1/" + stdPlace + "/keyRings",
		"http://127.0.0.1/v1/" + stdPlace + "/jobs",
		root + "global/widgets",
		stdRun + "projects/demo/locations",
		stdRun + stdPlace + "/jobs/j:run",
	} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			contains(t, send(new(gcptest.Server).Client(), method, url, `{"name":"n"}`).body, "404", "gcptest does not serve "+method, "a fake with only part of Google Cloud")
		}
	}
}

func TestAStandardCreateFindsItsID(t *testing.T) {
	for _, tt := range []struct{ url, body, want string }{
		{stdWidgets + stdPlace + "/policies?policyId=a&requestId=r&otherId=b", `{}`, stdPlace + "/policies/a"},
		{stdWidgets + stdPlace + "/policies?policy_id=a", `{}`, stdPlace + "/policies/a"},
		{stdWidgets + stdPlace + "/configs?apiConfigId=a", `{}`, stdPlace + "/configs/a"},
		{stdWidgets + stdPlace + "/things", `{"name":"` + stdPlace + `/things/a"}`, stdPlace + "/things/a"},
		{stdWidgets + "projects/demo/things", `{"thingId":"a","thing":{}}`, "projects/demo/things/a"},
		{stdWidgets + "organizations/1/locations/global/things", `{"name":"a"}`, "organizations/1/locations/global/things/a"},
		{"https://accesscontextmanager.googleapis.com/v1/accessPolicies", `{"name":"a"}`, "accessPolicies/a"},
		{stdWidgets + "projects/demo/collectionGroups/g/indexes?indexId=a", `{}`, "projects/demo/collectionGroups/g/indexes/a"},
		{stdWidgets + stdPlace + "/things", `{}`, stdPlace + "/things/1000000000000000001"},
		{stdWidgets + stdPlace + "/things", `{"name":"projects/other/locations/l/things/a"}`, "400"},
		{stdWidgets + "projects/demo/locations/-/things?thingId=a", `{}`, "400"},
		{stdWidgets + stdPlace + "/things?thingId=a", `[`, "400"},
		{stdRun + stdPlace + "/services", `{}`, "400"},
		{stdRun + stdPlace + "/services?serviceId=a&requestId=r", `{}`, "400"},
		{stdRun + stdPlace + "/services?serviceId=a&validateOnly=true", `{}`, "200"},
	} {
		cloud := new(gcptest.Server)
		created := send(cloud.Client(), http.MethodPost, tt.url, tt.body)
		got := fmt.Sprint(created.status)
		for _, r := range cloud.Resources() {
			got = r.Name
			equal(t, "its poll", get(cloud, "http://127.0.0.1/v1/"+nameInAnswer(created)).status, http.StatusOK)
		}
		equal(t, tt.url+tt.body, got, tt.want)
	}
}

func TestAStandardPatchFollowsItsMask(t *testing.T) {
	const name = stdPlace + "/things/a"
	for mask, want := range map[string]string{
		"":                       `{"bigSize":2,"labels":{"my_key":"new"},"x":1}`,
		"big_size":               `{"bigSize":2,"labels":{"b":"old","my_key":"old"},"x":1}`,
		"labels.my_key,x":        `{"bigSize":1,"labels":{"b":"old","my_key":"new"}}`,
		"labels.b,name,not.here": `{"bigSize":1,"labels":{"my_key":"old"},"x":1}`,
		"*":                      `{"bigSize":2,"labels":{"my_key":"new"}}`,
	} {
		cloud := new(gcptest.Server)
		cloud.Plan(everything, gcptest.Outcome{Duration: gcptest.Immediately})
		seed(t, cloud, name, `{"bigSize":1,"labels":{"my_key":"old","b":"old"},"x":1}`)
		send(cloud.Client(), http.MethodPatch, stdWidgets+name+"?updateMask="+mask, `{"name":"other","bigSize":2,"labels":{"my_key":"new"}}`)
		var got map[string]any
		_ = json.Unmarshal([]byte(get(cloud, stdWidgets+name+"?fields=bigSize,labels,x").body), &got)
		equal(t, "mask "+mask, string(must(json.Marshal(got))), want)
		equal(t, "its name", nameInAnswer(get(cloud, stdWidgets+name)), name)
	}
}

func TestRulesApplyToStandardRoutes(t *testing.T) {
	creates := gcptest.Match{Service: "run", Action: "services.create"}
	create := func(cloud *gcptest.Server, id string) answer {
		return send(cloud.Client(), http.MethodPost, stdRun+stdPlace+"/services?serviceId="+id, "{}")
	}
	for name, f := range map[string]func(*testing.T, *gcptest.Server){
		"a slow failure": func(t *testing.T, cloud *gcptest.Server) {
			cloud.Plan(creates, gcptest.Outcome{Duration: time.Hour, Failure: &gcptest.Failure{Code: "RESOURCE_EXHAUSTED"}})
			op, start := stdRun+nameInAnswer(create(cloud, "web")), time.Now()
			equal(t, "meanwhile", statusOf(cloud, stdService), "CONDITION_RECONCILING")
			equal(t, "done early", strings.Contains(send(cloud.Client(), http.MethodPost, op+":wait", `{"timeout":"90s"}`).body, `"done"`), false)
			equal(t, "held", time.Since(start), 90*time.Second)
			contains(t, send(cloud.Client(), http.MethodPost, op+":wait", `{"timeout":"9000s"}`).body, `"code":8`, "CONDITION_FAILED")
			equal(t, "ended", time.Since(start), time.Hour)
			equal(t, "afterwards", statusOf(cloud, stdService), "absent")
			equal(t, "polls", len(cloud.Requests(gcptest.Match{Class: gcptest.Poll, Resource: "web"})), 2)
			equal(t, "in another project", get(cloud, strings.Replace(op, "demo", "other", 1)).status, 404)
			equal(t, "in another API", get(cloud, strings.Replace(op, "run.", "file.", 1)).status, 404)
		},
		"a failure that leaves its resource": func(t *testing.T, cloud *gcptest.Server) {
			cloud.Plan(creates, gcptest.Outcome{Duration: gcptest.Immediately, Failure: &gcptest.Failure{KeepResource: true}})
			create(cloud, "web")
			contains(t, get(cloud, stdRun+stdService).body, "CONDITION_FAILED")
		},
		"a quota": func(t *testing.T, cloud *gcptest.Server) {
			cloud.SetQuota(creates, gcptest.Quota{Limit: 1})
			equal(t, "statuses", fmt.Sprint(create(cloud, "a").status, create(cloud, "b").status), "200 429")
		},
		"a cap": func(t *testing.T, cloud *gcptest.Server) {
			cloud.LimitOperations(creates, 1)
			equal(t, "statuses", fmt.Sprint(create(cloud, "a").status, create(cloud, "b").status, len(cloud.Resources())), "200 403 1")
		},
		"a lost answer": func(t *testing.T, cloud *gcptest.Server) {
			cloud.Inject(creates, gcptest.Fault{Kind: gcptest.Reset, After: true})
			equal(t, "lost and applied", fmt.Sprint(create(cloud, "a").err != nil, len(cloud.Operations(creates))), "true 1")
		},
		"a busy resource, and a repeated requestId": func(t *testing.T, cloud *gcptest.Server) {
			const url = stdWidgets + stdPlace + "/things"
			first := send(cloud.Client(), http.MethodPost, url+"?thingId=a&requestId=r", "{}")
			equal(t, "the repeat", send(cloud.Client(), http.MethodPost, url+"?thingId=a&requestId=r", "{}").body, first.body)
			contains(t, send(cloud.Client(), http.MethodDelete, url+"/a", "").body, "ABORTED")
		},
		"pages of seeds": func(t *testing.T, cloud *gcptest.Server) {
			seed(t, cloud, stdService, "")
			seed(t, cloud, "//run.googleapis.com/"+stdPlace+"/services/api", "")
			list, seen := must(run.NewService(t.Context(), option.WithHTTPClient(cloud.Client()))).Projects.Locations.Services.List(stdPlace), ""
			_ = list.PageSize(1).Pages(t.Context(), func(page *run.GoogleCloudRunV2ListServicesResponse) error {
				seen += fmt.Sprint(len(page.Services), page.Services[0].TerminalCondition.State)
				return nil
			})
			equal(t, "pages", seen, "1CONDITION_SUCCEEDED1CONDITION_SUCCEEDED")
			for _, bad := range []string{stdPlace + "/things/none/parts/p", "//pubsub.googleapis.com/projects/demo/subscriptions/s", "//file.googleapis.com/" + diskName + "/x"} {
				equal(t, "an error for "+bad, cloud.Seed(bad, "") != nil, true)
			}
		},
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { f(t, new(gcptest.Server)) }) })
	}
}

func FuzzStandardRoutesAnswer(f *testing.F) {
	for _, path := range []string{"/v2", "/v2/projects", "/v2/projects/p:x", "/v2/" + stdService, "/v2/" + stdService + "/parts", "/v1/" + stdPlace + "/instances",
		"/operations/x", "/v2/" + stdPlace + "/operations", "/file.googleapis.com", "/compute/v1/projects/p/global/x/y/z", "/v1/projects/p/instances/i/x", "/v1/:x"} {
		for _, body := range []string{"", "null", `{"name":7,"service":3,"updateMask":"a.b,."}`, `{"networks":1}`} {
			f.Add(path, body)
		}
	}
	f.Fuzz(func(t *testing.T, path, body string) {
		starter := &gcptest.Server{FallbackLast: true}
		starter.Fallback = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { starter.StartOperation(w, r, "") })
		for _, cloud := range []*gcptest.Server{{}, starter} {
			cloud.Plan(everything, gcptest.Outcome{Duration: gcptest.Immediately})
			seed(t, cloud, stdService, "")
			for _, method := range []string{"POST", "PATCH", "GET", "DELETE"} {
				r, w := httptest.NewRequest(method, "/", strings.NewReader(body)), httptest.NewRecorder()
				r.URL.Path = path
				if cloud.ServeHTTP(w, r); w.Code >= 500 || w.Body.Len() == 0 {
					t.Errorf("%s: got %d %q", method, w.Code, w.Body)
				}
			}
		}
	})
}
