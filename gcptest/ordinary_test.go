package gcptest_test

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/container/v1"
	"google.golang.org/api/option"
	runv1 "google.golang.org/api/run/v1"
	sqladmin "google.golang.org/api/sqladmin/v1beta4"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

func TestAPoolsGroupsShowItsSize(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		clusters := must(container.NewService(t.Context(), option.WithHTTPClient(cloud.Client()))).Projects.Locations.Clusters
		sizes := func() (all []string) {
			for _, link := range must(clusters.NodePools.Get(poolName).Do()).InstanceGroupUrls {
				at := path.Base(path.Dir(path.Dir(link)))
				all = append(all, fmt.Sprint(at, "=", must(svc.InstanceGroupManagers.Get(project, at, path.Base(link)).Do()).TargetSize))
			}
			return all
		}
		seed(t, cloud, clusterName, `{"locations":["us-central1-a","us-central1-f"]}`)
		pool := &container.NodePool{Name: path.Base(poolName), InitialNodeCount: 2}
		settled(clusters.NodePools.Create(clusterName, &container.CreateNodePoolRequest{NodePool: pool}).Do())
		equal(t, "new", fmt.Sprint(sizes()), "[us-central1-a=2 us-central1-f=2]")
		settled(clusters.NodePools.SetSize(poolName, &container.SetNodePoolSizeRequest{NodeCount: 5}).Do())
		equal(t, "resized", fmt.Sprint(sizes()), "[us-central1-a=5 us-central1-f=5]")
		equal(t, "nodes", must(clusters.Get(clusterName).Do()).CurrentNodeCount, 10)
		equal(t, "resources", len(cloud.Resources()), 2)
		equal(t, "instances", len(must(svc.Instances.List(project, zone).Do()).Items), 0)

		settled(clusters.Delete(clusterName).Do())
		equal(t, "groups left", len(must(svc.InstanceGroupManagers.List(project, zone).Do()).Items), 0)
	})
}

func TestAClusterUpdateLandsWhereGKEShowsIt(t *testing.T) {
	for update, want := range map[string]string{
		`{"desiredDnsConfig":{"clusterDns":"CLOUD_DNS"}}`:                         `"networkConfig":{"dnsConfig":{"clusterDns":"CLOUD_DNS"},`,
		`{"desiredAddonsConfig":{"b":{}}}`:                                        `"addonsConfig":{"a":{},"b":{}}`,
		`{"desiredNodePoolId":"p","desiredNodePoolAutoscaling":{"enabled":true}}`: `"nodePools":[{"autoscaling":{"enabled":true}`,
		`{"desiredReleaseChannel":{"channel":"STABLE"}}`:                          `"releaseChannel":{"channel":"STABLE"}`,
	} {
		cloud, url := new(gcptest.Server), "https://container.googleapis.com/v1/"+clusterName
		cloud.Plan(everything, gcptest.Outcome{Duration: gcptest.Immediately})
		seed(t, cloud, clusterName, `{"addonsConfig":{"a":{}},"nodePools":[{"name":"p"}]}`)
		send(cloud.Client(), http.MethodPut, url, `{"update":`+update+`}`)
		contains(t, get(cloud, url).body, want)
	}
}

func onSQL(t *testing.T, instance string, f func(*testing.T, *gcptest.Server, *sqladmin.Service)) {
	synctest.Test(t, func(t *testing.T) {
		cloud := new(gcptest.Server)
		seed(t, cloud, "projects/demo/instances/db", instance)
		f(t, cloud, must(sqladmin.NewService(t.Context(), option.WithHTTPClient(cloud.Client()))))
	})
}

func TestSQLUsersAreNamedByTheirHostToo(t *testing.T) {
	onSQL(t, `{"databaseVersion":"MYSQL_8_0"}`, func(t *testing.T, cloud *gcptest.Server, svc *sqladmin.Service) {
		users := func() (all []string) {
			for _, u := range must(svc.Users.List(project, "db").Do()).Items {
				all = append(all, u.Name+"@"+u.Host+u.Password)
			}
			return all
		}
		op := settled(svc.Users.Insert(project, "db", &sqladmin.User{Name: "app", Password: "secret"}).Do())
		equal(t, "operation", op.OperationType+" "+op.TargetId, "CREATE_USER db")
		settled(svc.Users.Insert(project, "db", &sqladmin.User{Name: "app", Host: "10.0.0.0/8"}).Do())
		settled(svc.Users.Update(project, "db", &sqladmin.User{Password: "other"}).Name("app").Do())
		equal(t, "users", fmt.Sprint(users()), "[app@% app@10.0.0.0/8 root@%]")
		equal(t, "resources", len(cloud.Resources()), 3)

		settled(svc.Users.Delete(project, "db").Name("app").Host("10.0.0.0/8").Do())
		settled(svc.Users.Delete(project, "db").Name("root").Host("%").Do())
		equal(t, "users left", fmt.Sprint(users()), "[app@%]")
		refused(t, errOf(svc.Users.Get(project, "db", "root").Do()), 404, "notFound")
		refused(t, errOf(svc.Users.List(project, "absent").Do()), 404, "instanceDoesNotExist")
	})
}

func TestASQLDatabaseIsAChangeToItsInstance(t *testing.T) {
	onSQL(t, `{"databaseVersion":"POSTGRES_15"}`, func(t *testing.T, cloud *gcptest.Server, svc *sqladmin.Service) {
		shop := &sqladmin.Database{Name: "shop"}
		must(svc.Databases.Insert(project, "db", shop).Do())
		refused(t, errOf(svc.Users.Insert(project, "db", &sqladmin.User{Name: "app"}).Do()), 409, "operationInProgress")
		refused(t, errOf(svc.Instances.Delete(project, "db").Do()), 409, "operationInProgress")
		time.Sleep(time.Second)
		refused(t, errOf(svc.Databases.Insert(project, "db", shop).Do()), 400, "invalid")

		settled(svc.Databases.Patch(project, "db", "shop", &sqladmin.Database{Collation: "C"}).Do())
		got := must(svc.Databases.Get(project, "db", "shop").Do())
		equal(t, "database", got.Instance+" "+got.Charset+" "+got.Collation, "db UTF8 C")
		equal(t, "listed with postgres", len(must(svc.Databases.List(project, "db").Do()).Items), 2)
		settled(svc.Instances.Delete(project, "db").Do())
		equal(t, "resources", resourceIDs(cloud), "")
	})
}

func TestASQLUpdateReplacesTheSettingsThatAPatchMerges(t *testing.T) {
	onSQL(t, `{"settings":{"databaseFlags":[{"name":"f"}]}}`, func(t *testing.T, _ *gcptest.Server, svc *sqladmin.Service) {
		body := &sqladmin.DatabaseInstance{Settings: &sqladmin.Settings{Tier: "big"}}
		settings := func() string {
			got := must(svc.Instances.Get(project, "db").Do()).Settings
			return fmt.Sprintf("%s %s %d", got.Tier, got.DataDiskType, len(got.DatabaseFlags))
		}
		settled(svc.Instances.Patch(project, "db", body).Do())
		equal(t, "patched", settings(), "big PD_SSD 1")
		settled(svc.Instances.Update(project, "db", body).Do())
		equal(t, "updated", settings(), "big PD_SSD 0")
	})
}

const (
	webV1 = "namespaces/demo/services/web"
	webV2 = "https://run.googleapis.com/v2/projects/demo/locations/europe-west1/services/web"
)

func onRun(t *testing.T, f func(*testing.T, *gcptest.Server, *runv1.NamespacesServicesService)) {
	synctest.Test(t, func(t *testing.T) {
		cloud := new(gcptest.Server)
		svc := must(runv1.NewService(t.Context(), option.WithHTTPClient(cloud.Client()), option.WithEndpoint("https://europe-west1-run.googleapis.com/")))
		f(t, cloud, svc.Namespaces.Services)
	})
}

func webService(image string) *runv1.Service {
	return &runv1.Service{Metadata: &runv1.ObjectMeta{Name: "web"}, Spec: &runv1.ServiceSpec{
		Template: &runv1.RevisionTemplate{Spec: &runv1.RevisionSpec{Containers: []*runv1.Container{{Image: image}}}},
	}}
}

func readyState(s *runv1.Service) string {
	ready := s.Status.Conditions[0]
	return strings.TrimSpace(fmt.Sprintln(s.Status.ObservedGeneration, ready.Type, ready.Status, ready.Message))
}

func TestCloudRunV1ReportsAChangeInItsConditions(t *testing.T) {
	onRun(t, func(t *testing.T, cloud *gcptest.Server, services *runv1.NamespacesServicesService) {
		must(services.Create("namespaces/demo", webService("a")).DryRun("all").Do())
		refused(t, errOf(services.Get(webV1).Do()), 404, "notFound")

		cloud.Plan(gcptest.Match{Service: "run", Location: "europe-west1"}, gcptest.Outcome{Times: 1, Failure: &gcptest.Failure{Message: "no such image"}})
		first := settled(services.Create("namespaces/demo", webService("a")).Do())
		equal(t, "accepted", readyState(first), "1 Ready Unknown")
		equal(t, "failed", readyState(must(services.Get(webV1).Do())), "1 Ready False no such image")
		refused(t, errOf(services.Create("namespaces/demo", webService("a")).Do()), 409, "alreadyExists")

		equal(t, "replaced", readyState(settled(services.ReplaceService(webV1, webService("b")).Do())), "2 Ready Unknown")
		equal(t, "ready", readyState(must(services.Get(webV1).Do())), "2 Ready True")
		refused(t, errOf(services.ReplaceService(webV1, first).Do()), 409, "ABORTED")
	})
}

func TestBothVersionsOfCloudRunSeeOneService(t *testing.T) {
	onRun(t, func(t *testing.T, cloud *gcptest.Server, services *runv1.NamespacesServicesService) {
		settled(services.Create("namespaces/demo", webService("a")).Do())
		contains(t, get(cloud, webV2).body, `"image":"a"`, "CONDITION_SUCCEEDED")
		settled(send(cloud.Client(), http.MethodPatch, webV2, `{"template":{"containers":[{"image":"b"}]}}`), nil)
		equal(t, "image", must(services.List("namespaces/demo").Do()).Items[0].Spec.Template.Spec.Containers[0].Image, "b")
		contains(t, get(cloud, "http://127.0.0.1/apis/serving.knative.dev/v1/"+webV1).body, `"cloud.googleapis.com/location":"europe-west1"`)

		policyV1 := strings.Replace(webV2, "/v2/", "/v1/", 1) + ":setIamPolicy"
		send(cloud.Client(), http.MethodPost, policyV1, `{"policy":{"bindings":[{"members":["allUsers"]}]}}`)
		contains(t, get(cloud, webV2+":getIamPolicy").body, "allUsers")

		must(services.Delete(webV1).Do())
		equal(t, "policy of a deleted service", get(cloud, webV2+":getIamPolicy").status, http.StatusNotFound)
		equal(t, "resources", resourceIDs(cloud), "")
	})
}

func TestANetworkHasOneConnectionToAService(t *testing.T) {
	const (
		api     = "https://servicenetworking.googleapis.com/v1/"
		url     = api + "services/servicenetworking.googleapis.com/connections"
		network = "projects/demo/global/networks/net"
	)
	cloud := new(gcptest.Server)
	cloud.Plan(everything, gcptest.Outcome{Duration: gcptest.Immediately})
	connect := func(method, url, block string) answer {
		return send(cloud.Client(), method, url, `{"network":"`+network+`","reservedPeeringRanges":["`+block+`"]}`)
	}
	equal(t, "with no network", connect(http.MethodPost, url, "a").status, http.StatusNotFound)
	seed(t, cloud, network, "")
	connect(http.MethodPost, url, "a")
	contains(t, get(cloud, api+"operations/"+cloud.Operations(everything)[0].Name).body, `"done":true`, "v1.Connection")
	connect(http.MethodPatch, url+"/-", "b")
	contains(t, get(cloud, url+"?network="+network).body, `"reservedPeeringRanges":["b"]`)
	send(cloud.Client(), http.MethodPost, url+"/servicenetworking-googleapis-com", `{"consumerNetwork":"`+network+`"}`)
	equal(t, "after a delete", get(cloud, url+"?network="+network).body, "{}")
}

func TestABucketIsPatched(t *testing.T) {
	const url = "https://storage.googleapis.com/storage/v1/b"
	client := new(gcptest.Server).Client()
	send(client, http.MethodPost, url+"?project=demo", `{"name":"logs","labels":{"a":"1","b":"2"}}`)
	patch := `{"name":"other","labels":{"a":null},"iamConfiguration":{"uniformBucketLevelAccess":{"enabled":true}}}`
	contains(t, send(client, http.MethodPatch, url+"/logs?ifMetagenerationMatch=1", patch).body,
		`"name":"logs"`, `"labels":{"b":"2"}`, `"bucketPolicyOnly":{"enabled":true}`)
	equal(t, "a stale patch", send(client, http.MethodPatch, url+"/logs?ifMetagenerationMatch=1", patch).status, http.StatusPreconditionFailed)
}

func TestTheDefaultAccountExistsAndIsPatched(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		url := "https://iam.googleapis.com/v1/projects/-/serviceAccounts/" + must(svc.Projects.Get(project).Do()).DefaultServiceAccount
		send(cloud.Client(), http.MethodPatch, url, `{"updateMask":"description","serviceAccount":{"description":"d","displayName":"n"}}`)
		contains(t, get(cloud, url).body, `"description":"d"`, "Compute Engine default service account")
		equal(t, "resources", resourceIDs(cloud), "")
		send(cloud.Client(), http.MethodDelete, url, "")
		equal(t, "once deleted", get(cloud, url).status, http.StatusForbidden)
	})
}

func TestAFallbackKeepsTheseRoutesUnlessItComesLast(t *testing.T) {
	for _, url := range []string{
		"https://sqladmin.googleapis.com/v1/projects/demo/instances/db/users",
		"https://compute.googleapis.com/compute/v1/" + debian12,
		root + "zones/us-central1-a/machineTypes/e2-small",
		"https://europe-west1-run.googleapis.com/apis/serving.knative.dev/v1/" + webV1,
		webV2 + ":getIamPolicy",
		"https://servicenetworking.googleapis.com/v1/services/s/connections",
		"https://cloudbilling.googleapis.com/v1/projects/demo/billingInfo",
		"https://openidconnect.googleapis.com/v1/userinfo",
	} {
		for _, last := range []bool{false, true} {
			cloud := &gcptest.Server{FallbackLast: last, Fallback: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, "mine")
			})}
			cloud.SetLag(everything, 0) // This takes other routes from a Fallback, but not these.
			equal(t, fmt.Sprint(url, " with FallbackLast ", last), get(cloud, url).body == "mine", !last)
		}
	}
}

func TestAnAPIThatNeededNoEnablingIsListedAfterwards(t *testing.T) {
	const url = "https://serviceusage.googleapis.com/v1/projects/demo/services"
	cloud := new(gcptest.Server)
	send(cloud.Client(), http.MethodPost, url+"/run.googleapis.com:enable", "")
	contains(t, get(cloud, url+"?filter=state:ENABLED").body, "services/run.googleapis.com")
	equal(t, "resources", resourceIDs(cloud), "")
}
