package gcptest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

func TestDiskLivesAndDiesByItsOperations(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		cloud.Plan(everything, gcptest.Outcome{Duration: 150 * time.Second, Times: 1, Warnings: []gcptest.Warning{{Code: "W"}}})
		start := time.Now()
		op := must(insertDisk(svc, "data").Do())
		equal(t, "target", op.TargetLink, "https://www.googleapis.com/compute/v1/"+diskName)
		equal(t, "new disk", statusOf(cloud, diskName), "CREATING")
		refused(t, errOf(insertDisk(svc, "data").Do()), 409, "alreadyExists")
		refused(t, errOf(svc.Disks.Delete(project, zone, "data").Do()), 400, "resourceNotReady")
		refused(t, errOf(svc.GlobalOperations.Get(project, op.Name).Do()), 404, "notFound")

		op = must(svc.ZoneOperations.Wait(project, zone, op.Name).Do())
		equal(t, "first wait", fmt.Sprint(op.Status, " ", op.Progress, " ", time.Since(start)), "RUNNING 80 2m0s")
		op = must(svc.ZoneOperations.Wait(project, zone, op.Name).Do())
		equal(t, "second wait", fmt.Sprint(op.Status, " ", time.Since(start), " ", op.Warnings[0].Code), "DONE 2m30s W")

		disk := must(svc.Disks.Get(project, zone, "data").Do())
		equal(t, "disk", fmt.Sprint(disk.Status, disk.SizeGb, disk.SelfLink), fmt.Sprint("READY", 10, op.TargetLink))
		labels := &compute.ZoneSetLabelsRequest{Labels: map[string]string{"a": "b"}, LabelFingerprint: disk.LabelFingerprint}
		must(svc.Disks.SetLabels(project, zone, "data", labels).Do())
		time.Sleep(time.Second)
		equal(t, "label", must(svc.Disks.Get(project, zone, "data").Do()).Labels["a"], "b")
		refused(t, errOf(svc.Disks.SetLabels(project, zone, "data", labels).Do()), 412, "conditionNotMet")

		must(svc.Disks.Delete(project, zone, "data").Do())
		equal(t, "dying disk", statusOf(cloud, diskName), "DELETING")
		time.Sleep(time.Second)
		refused(t, errOf(svc.Disks.Get(project, zone, "data").Do()), 404, "notFound")
		equal(t, "operations", len(must(svc.ZoneOperations.List(project, zone).Do()).Items), 3)
	})
}

func TestOutcomeDecidesWhatIsLeft(t *testing.T) {
	for name, tt := range map[string]struct {
		outcome gcptest.Outcome
		status  int64
		left    string
	}{
		"stockout":    {gcptest.Outcome{Failure: &gcptest.Failure{Code: gcptest.Stockout}}, 503, "absent"},
		"left behind": {gcptest.Outcome{Failure: &gcptest.Failure{Code: "QUOTA_EXCEEDED", KeepResource: true}}, 403, "FAILED"},
		"odd state":   {gcptest.Outcome{State: "UNAVAILABLE"}, 0, "UNAVAILABLE"},
		"never ready": {gcptest.Outcome{Unready: gcptest.Forever}, 0, "CREATING"},
	} {
		t.Run(name, func(t *testing.T) {
			onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
				tt.outcome.Duration = gcptest.Immediately
				cloud.Plan(gcptest.Match{Resource: "disks/data"}, tt.outcome)
				op := must(insertDisk(svc, "data").Do())
				equal(t, "first answer", op.Status, "DONE")
				equal(t, "HTTP status", op.HttpErrorStatusCode, tt.status)
				equal(t, "has an error", op.Error != nil, tt.status != 0)
				equal(t, "the truth has one", cloud.Operations(everything)[0].Failure != nil, tt.status != 0)
				equal(t, "another disk", must(insertDisk(svc, "metadata").Do()).Status, "RUNNING")
				time.Sleep(24 * time.Hour)
				equal(t, "left", statusOf(cloud, diskName), tt.left)
			})
		})
	}
}

func TestRequestIDAppliesAChangeOnce(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		first := must(insertDisk(svc, "data").RequestId("key").Do())
		again := must(insertDisk(svc, "data").RequestId("key").Do())
		equal(t, "operation", again.Name, first.Name)
		equal(t, "echo", again.ClientOperationId, "key")
		equal(t, "applied", len(cloud.Operations(gcptest.Match{Resource: diskName})), 1)
		log := cloud.Requests(gcptest.Match{Action: "disks.insert"})
		equal(t, "log", fmt.Sprint(log[0].Applied, log[1].Applied, log[1].Status), "true false 200")
	})
}

func TestReferencesOrderCreationAndTeardown(t *testing.T) {
	onFake(t, func(t *testing.T, _ *gcptest.Server, svc *compute.Service) {
		firewall := svc.Firewalls.Insert(project, &compute.Firewall{Name: "ssh", Network: "global/networks/net"})
		refused(t, errOf(firewall.Do()), 404, "notFound")
		must(svc.Networks.Insert(project, &compute.Network{Name: "net"}).Do())
		refused(t, errOf(firewall.Do()), 400, "resourceNotReady")
		time.Sleep(time.Second)
		must(firewall.Do())
		time.Sleep(time.Second)
		must(svc.Firewalls.Delete(project, "ssh").Do())
		refused(t, errOf(svc.Networks.Delete(project, "net").Do()), 400, "resourceInUseByAnotherResource")
		time.Sleep(time.Second)
		must(svc.Networks.Delete(project, "net").Do())
	})
}

func TestOverlappingChangesLeaveAnInstanceAtRest(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		const name = "projects/demo/zones/us-central1-a/instances/vm"
		seed(t, cloud, name, "")
		must(svc.Instances.Stop(project, zone, "vm").Do())
		must(svc.Instances.SetLabels(project, zone, "vm", &compute.InstancesSetLabelsRequest{}).Do())
		equal(t, "during", statusOf(cloud, name), "STOPPING")
		time.Sleep(time.Second)
		equal(t, "after", statusOf(cloud, name), "TERMINATED")
	})
}

func TestGroupIsUnstableAfterItsResizeIsDone(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		groups := svc.InstanceGroupManagers
		seed(t, cloud, "projects/demo/zones/us-central1-a/instanceGroupManagers/nodes", `{"targetSize":1}`)
		cloud.Plan(gcptest.Match{Action: "instanceGroupManagers.resize"}, gcptest.Outcome{Unready: time.Minute})
		op := must(groups.Resize(project, zone, "nodes", 3).Do())
		must(svc.ZoneOperations.Wait(project, zone, op.Name).Do())
		equal(t, "stable at DONE", must(groups.Get(project, zone, "nodes").Do()).Status.IsStable, false)
		time.Sleep(time.Minute)
		equal(t, "stable later", must(groups.Get(project, zone, "nodes").Do()).Status.IsStable, true)
		equal(t, "members", len(must(groups.ListManagedInstances(project, zone, "nodes").Do()).ManagedInstances), 3)
		equal(t, "writes", len(cloud.Requests(gcptest.Match{Class: gcptest.Write})), 1)
	})
}

func TestListsPageFilterAndAggregate(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		for _, name := range []string{"c", "a", "b"} {
			seed(t, cloud, "projects/demo/zones/us-central1-a/disks/"+name, `{"labels":{"is":"`+name+`"}}`)
		}
		seed(t, cloud, "projects/demo/zones/us-east1-b/disks/far", "")
		seed(t, cloud, "projects/other/zones/us-east1-b/disks/foreign", "")
		for filter, want := range map[string]string{
			"": "ab|c|", "labels.is = b": "b|", `(name ne "a|b")`: "c|", "(name != a) (name != c)": "b|",
		} {
			var got strings.Builder
			err := svc.Disks.List(project, zone).Filter(filter).MaxResults(2).Pages(t.Context(), func(l *compute.DiskList) error {
				for _, d := range l.Items {
					got.WriteString(d.Name)
				}
				got.WriteString("|")
				return nil
			})
			equal(t, "error", err, nil)
			equal(t, "filter "+filter, got.String(), want)
		}
		refused(t, errOf(svc.Disks.List(project, zone).Filter("(name = a) OR (name = b)").Do()), 400, "invalid")
		all := must(svc.Disks.AggregatedList(project).Do()).Items
		equal(t, "aggregated", fmt.Sprint(len(all["zones/"+zone].Disks), len(all["zones/us-east1-b"].Disks)), "3 1")
		equal(t, "mask", get(cloud, disksURL+"/a?fields=name,labels(is,other)").body, `{"labels":{"is":"a"},"name":"a"}`)
	})
}

func TestEveryPlaceExists(t *testing.T) {
	onFake(t, func(t *testing.T, _ *gcptest.Server, svc *compute.Service) {
		equal(t, "project", must(svc.Projects.Get(project).Do()).Name, project)
		contains(t, must(svc.Zones.Get(project, "me-west1-c").Do()).Region, "/regions/me-west1")
		equal(t, "zones of a region", len(must(svc.Regions.Get(project, region).Do()).Zones), 3)
		equal(t, "listed zones", len(must(svc.Zones.List(project).Filter("name eq us-central1-.*").Do()).Items), 3)
	})
}

func TestSeedAndRemove(t *testing.T) {
	cloud := new(gcptest.Server)
	for _, bad := range [][2]string{
		{"", ""}, {"disks/data", ""}, {"projects/demo/zones/z/widgets/w", ""}, {diskName, "[]"}, {poolName, ""},
	} {
		equal(t, fmt.Sprint("an error for ", bad), cloud.Seed(bad[0], bad[1]) != nil, true)
	}
	seed(t, cloud, diskName, `{"status":"FAILED","description":"kept"}`)
	seed(t, cloud, clusterName, `{"nodePools":[{"name":"pool"}]}`)
	equal(t, "resources", len(cloud.Resources()), 3)
	equal(t, "status", statusOf(cloud, diskName), "FAILED")
	contains(t, string(cloud.Resources()[2].JSON), `"description":"kept"`)
	equal(t, "removed twice", fmt.Sprint(cloud.Remove(clusterName), cloud.Remove(clusterName)), "true false")
	equal(t, "its pool", statusOf(cloud, poolName), "absent")
}
