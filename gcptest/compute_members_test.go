package gcptest_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/iam/v1"
	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

const templatePrefix = "projects/demo/global/instanceTemplates/"

func TestAGroupsMembersAreInstances(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		for _, size := range []string{"small", "large"} {
			seed(t, cloud, templatePrefix+size, fmt.Sprintf(`{"properties":{"machineType":%q,"labels":{"role":"node"}}}`, size))
		}
		groups := svc.InstanceGroupManagers
		after := func(_ *compute.Operation, err error) {
			t.Helper()
			equal(t, "error", err, nil)
			time.Sleep(time.Second)
		}
		// expect checks each member as its group, a get and a list show it.
		expect := func(want string) {
			t.Helper()
			var got []string
			listed := must(svc.Instances.List(project, zone).Filter("labels.role=node").Do()).Items
			for i, m := range must(groups.ListManagedInstances(project, zone, "nodes").Do()).ManagedInstances {
				vm := must(svc.Instances.Get(project, zone, path.Base(m.Instance)).Do())
				equal(t, "link", vm.SelfLink, m.Instance)
				equal(t, "status", vm.Status, m.InstanceStatus)
				equal(t, "listed", listed[i].Id, m.Id)
				equal(t, "template", path.Base(m.Version.InstanceTemplate), path.Base(vm.MachineType))
				got = append(got, vm.Name+" "+path.Base(vm.MachineType)+" "+vm.Status)
			}
			equal(t, "instances", len(listed), len(got))
			equal(t, "members", strings.Join(got, ", "), want)
		}

		must(groups.Insert(project, zone, &compute.InstanceGroupManager{
			Name: "nodes", BaseInstanceName: "n", InstanceTemplate: templatePrefix + "small", TargetSize: 1,
		}).Do())
		expect("n-0000 small PROVISIONING")
		time.Sleep(time.Second)
		after(groups.Resize(project, zone, "nodes", 2).Do())
		after(groups.SetInstanceTemplate(project, zone, "nodes", &compute.InstanceGroupManagersSetInstanceTemplateRequest{InstanceTemplate: templatePrefix + "large"}).Do())
		after(groups.Resize(project, zone, "nodes", 3).Do())
		expect("n-0000 small RUNNING, n-0001 small RUNNING, n-0002 large RUNNING")

		after(groups.RecreateInstances(project, zone, "nodes", &compute.InstanceGroupManagersRecreateInstancesRequest{Instances: []string{"zones/" + zone + "/instances/n-0001"}}).Do())
		after(svc.Instances.Stop(project, zone, "n-0002").Do())
		expect("n-0000 small RUNNING, n-0001 large RUNNING, n-0002 large TERMINATED")

		after(svc.Instances.Delete(project, zone, "n-0000").Do())
		after(groups.Resize(project, zone, "nodes", 1).Do())
		expect("n-0000 large RUNNING")
		equal(t, "resources, which leave members out", len(cloud.Resources()), 3)

		after(groups.Delete(project, zone, "nodes").Do())
		refused(t, errOf(svc.Instances.Get(project, zone, "n-0000").Do()), 404, "notFound")
	})
}

func TestNoTwoInstancesShareAName(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		for _, group := range []string{"zones/us-central1-a/instanceGroupManagers/one", "regions/us-central1/instanceGroupManagers/two"} {
			seed(t, cloud, "projects/demo/"+group, `{"baseInstanceName":"n","targetSize":2}`)
		}
		seed(t, cloud, "projects/demo/zones/us-central1-a/instances/n-0001", `{"description":"(seeded)"}`)
		var got []string
		for _, vm := range must(svc.Instances.AggregatedList(project).Do()).Items["zones/"+zone].Instances {
			got = append(got, vm.Name+vm.Description)
		}
		equal(t, "instances", strings.Join(got, " "), "n-0000 n-0001(seeded) n-0002 n-0003")
		equal(t, "in another zone", len(must(svc.Instances.List(project, "us-central1-b").Do()).Items), 0)
	})
}

func TestATargetPoolGainsAHealthCheckOnce(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		seed(t, cloud, "projects/demo/regions/us-central1/targetPools/api", "")
		const check = "https://www.googleapis.com/compute/v1/projects/demo/global/httpHealthChecks/api"
		request := &compute.TargetPoolsAddHealthCheckRequest{HealthChecks: []*compute.HealthCheckReference{{HealthCheck: check}}}
		checks := func() string {
			return strings.Join(must(svc.TargetPools.Get(project, region, "api").Do()).HealthChecks, " ")
		}
		must(svc.TargetPools.AddHealthCheck(project, region, "api", request).Do())
		must(svc.TargetPools.AddHealthCheck(project, region, "api", request).Do())
		equal(t, "while the operations run", checks(), "")
		time.Sleep(time.Second)
		equal(t, "afterwards", checks(), check)
		refused(t, errOf(svc.TargetPools.AddHealthCheck(project, region, "absent", request).Do()), 404, "notFound")
	})
}

func TestListsShowTheCommonPlacesAndThoseInUse(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		seed(t, cloud, "projects/demo/zones/us-central1-f/disks/data", "")
		seed(t, cloud, "projects/demo/regions/moon-north1/routers/nat", "")
		seed(t, cloud, "projects/other/zones/us-east1-d/disks/data", "")
		var zones, inRegions []string
		for _, z := range must(svc.Zones.List(project).Do()).Items {
			zones = append(zones, z.Name)
		}
		for _, r := range must(svc.Regions.List(project).Do()).Items {
			for _, link := range r.Zones {
				inRegions = append(inRegions, path.Base(link))
			}
		}
		equal(t, "the regions' zones", fmt.Sprint(inRegions), fmt.Sprint(zones))
		for name, want := range map[string]bool{
			"us-west1-b": true, "europe-west4-a": true, "asia-northeast1-c": true,
			"us-central1-f": true, "moon-north1-a": true, "us-east1-d": false,
		} {
			equal(t, name, slices.Contains(zones, name), want)
		}
	})
}

func TestAProjectHasADefaultAccountAndOthersCanBeRenamed(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		contains(t, must(svc.Projects.Get(project).Do()).DefaultServiceAccount, "-compute@developer.gserviceaccount.com")
		accounts := must(iam.NewService(t.Context(), option.WithHTTPClient(cloud.Client()))).Projects.ServiceAccounts
		made := must(accounts.Create("projects/demo", &iam.CreateServiceAccountRequest{AccountId: "worker"}).Do())
		must(accounts.Update(made.Name, &iam.ServiceAccount{DisplayName: "Worker", Email: "ignored"}).Do())
		got := must(accounts.Get(made.Name).Do())
		equal(t, "account", got.DisplayName+" "+got.Email, "Worker "+made.Email)
	})
}
