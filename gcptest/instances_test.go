package gcptest_test

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

const (
	vmName   = "projects/demo/zones/us-central1-a/instances/vm"
	debian12 = "projects/debian-cloud/global/images/family/debian-12"
)

// settled checks that a change was accepted, and lets its operation end.
func settled[T any](op T, err error) T {
	defer time.Sleep(time.Second)
	return must(op, err)
}

func bootDisk(autoDelete bool) []*compute.AttachedDisk {
	return []*compute.AttachedDisk{{Boot: true, AutoDelete: autoDelete, InitializeParams: &compute.AttachedDiskInitializeParams{SourceImage: debian12}}}
}

func diskNames(svc *compute.Service) string {
	var names []string
	for _, disk := range must(svc.Disks.List(project, zone).Do()).Items {
		names = append(names, disk.Name)
	}
	return strings.Join(names, " ")
}

func resourceIDs(cloud *gcptest.Server) string {
	var ids []string
	for _, r := range cloud.Resources() {
		ids = append(ids, path.Base(r.Name))
	}
	return strings.Join(ids, " ")
}

func TestImagesAreFoundByNameOrFamily(t *testing.T) {
	cloud := new(gcptest.Server)
	seed(t, cloud, "projects/demo/global/images/old", `{"family":"app"}`)
	seed(t, cloud, "projects/demo/global/images/new", `{"family":"app"}`)
	seed(t, cloud, "projects/demo/global/images/withdrawn", `{"family":"app","deprecated":{"state":"DEPRECATED"}}`)
	for name, want := range map[string]string{
		debian12: `"name":"debian-12-v20260101"`,
		"projects/debian-cloud/zones/us-central1-a/imageFamilyViews/debian-12": `{"image":{`,
		"projects/debian-cloud/global/images/debian-11-bullseye-v20220719":     `"status":"READY"`,
		"projects/cos-cloud/global/images/cos-stable-113-18244-85-49":          `"status":"READY"`,
		"projects/rhel-cloud/global/images":                                    `"family":"rhel-9"`,
		"projects/demo/global/images/family/app":                               `"name":"new"`,
		"projects/debian-cloud/global/images/debian-12":                        "was not found",
		"projects/debian-cloud/global/images/family/ubuntu-2204-lts":           "was not found",
		"projects/demo/global/images/family/debian-12":                         "was not found",
	} {
		contains(t, get(cloud, "https://compute.googleapis.com/compute/v1/"+name).body, want)
	}
}

func TestAMachineTypesNameGivesItsSize(t *testing.T) {
	onFake(t, func(t *testing.T, _ *gcptest.Server, svc *compute.Service) {
		for name, want := range map[string]string{
			"e2-medium": "2 4096", "n1-standard-2": "2 7680", "c3-highmem-4": "4 32768", "n2-custom-6-3072": "6 3072",
		} {
			got := must(svc.MachineTypes.Get(project, zone, name).Do())
			equal(t, name, fmt.Sprint(got.GuestCpus, got.MemoryMb), want)
		}
		refused(t, errOf(svc.MachineTypes.Get(project, zone, "e2-enormous").Do()), 404, "notFound")
		equal(t, "listed", len(must(svc.MachineTypes.List(project, zone).Filter("name = e2-small").Do()).Items), 1)
	})
}

func TestAnInstanceGainsADiskAndAddresses(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		seed(t, cloud, "projects/demo/global/networks/net", "")
		seed(t, cloud, "projects/demo/regions/us-central1/subnetworks/sub", `{"network":"net","ipCidrRange":"10.9.0.0/24"}`)
		nics := []*compute.NetworkInterface{{Subnetwork: "regions/us-central1/subnetworks/sub", AccessConfigs: []*compute.AccessConfig{{}}}}
		for i, name := range []string{"a", "b"} {
			settled(svc.Instances.Insert(project, zone, &compute.Instance{Name: name, Disks: bootDisk(true), NetworkInterfaces: nics}).Do())
			vm, disk := must(svc.Instances.Get(project, zone, name).Do()), must(svc.Disks.Get(project, zone, name).Do())
			nic := vm.NetworkInterfaces[0]
			equal(t, "interface", fmt.Sprintln(nic.Name, path.Base(nic.Network), nic.NetworkIP), fmt.Sprintf("nic0 net 10.9.0.%d\n", 2+i))
			contains(t, nic.AccessConfigs[0].NatIP, "203.0.113.")
			equal(t, "source", vm.Disks[0].Source, disk.SelfLink)
			equal(t, "disk", fmt.Sprintln(path.Base(disk.SourceImage), disk.SizeGb, disk.Users), "debian-12-v20260101 10 ["+vm.SelfLink+"]\n")
		}
		equal(t, "resources", resourceIDs(cloud), "net sub a b")
	})
}

func TestWhichDisksOutliveTheirInstance(t *testing.T) {
	for name, tt := range map[string]struct {
		autoDelete bool
		then       func(*compute.InstancesService) (*compute.Operation, error)
		want       string
	}{
		"with autoDelete": {autoDelete: true},
		"without":         {want: "vm"},
		"detached": {true, func(s *compute.InstancesService) (*compute.Operation, error) {
			return s.DetachDisk(project, zone, "vm", "persistent-disk-0").Do()
		}, "vm"},
		"autoDelete turned off": {true, func(s *compute.InstancesService) (*compute.Operation, error) {
			return s.SetDiskAutoDelete(project, zone, "vm", false, "persistent-disk-0").Do()
		}, "vm"},
		"autoDelete turned on": {false, func(s *compute.InstancesService) (*compute.Operation, error) {
			return s.SetDiskAutoDelete(project, zone, "vm", true, "persistent-disk-0").Do()
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			onFake(t, func(t *testing.T, _ *gcptest.Server, svc *compute.Service) {
				settled(svc.Instances.Insert(project, zone, &compute.Instance{Name: "vm", Disks: bootDisk(tt.autoDelete)}).Do())
				if tt.then != nil {
					settled(tt.then(svc.Instances))
				}
				settled(svc.Instances.Delete(project, zone, "vm").Do())
				equal(t, "disks", diskNames(svc), tt.want)
			})
		})
	}
}

func TestAFailedInstanceTakesOnlyItsOwnDisk(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		settled(insertDisk(svc, "vm").Do())
		cloud.Plan(everything, gcptest.Outcome{Failure: &gcptest.Failure{Code: gcptest.Stockout}})
		must(svc.Instances.Insert(project, zone, &compute.Instance{Name: "vm", Disks: bootDisk(false)}).Do())
		equal(t, "disks meanwhile", diskNames(svc), "vm vm-1")
		time.Sleep(time.Second)
		equal(t, "disks afterwards", diskNames(svc), "vm")
	})
}

func TestInstanceMethodsChangeTheirField(t *testing.T) {
	for _, tt := range []struct{ request, body, want string }{
		{"POST attachDisk", `{"source":"data"}`, `"deviceName":"persistent-disk-0"`},
		{"POST addAccessConfig?networkInterface=nic0", `{"natIP":"192.0.2.1"}`, `"natIP":"192.0.2.1"`},
		{"POST deleteAccessConfig?networkInterface=nic0", "", `"networkInterfaces":[{"kind"`},
		{"POST setDeletionProtection", "", `"deletionProtection":true`},
		{"POST setMinCpuPlatform", `{"minCpuPlatform":"AMD Milan"}`, "AMD Milan"},
		{"POST setScheduling", `{"preemptible":true,"nodeAffinities":[null]}`, `"scheduling":{"nodeAffinities":[],"preemptible":true}`},
		{"POST setServiceAccount", `{"email":"default"}`, "-compute@developer.gserviceaccount.com"},
		{"PATCH updateShieldedInstanceConfig", `{"enableVtpm":true}`, `"shieldedInstanceConfig":{"enableVtpm":true}`},
	} {
		cloud := new(gcptest.Server)
		cloud.Plan(everything, gcptest.Outcome{Duration: gcptest.Immediately})
		seed(t, cloud, diskName, "")
		seed(t, cloud, vmName, `{"networkInterfaces":[{"accessConfigs":[{}]}]}`)
		method, verb, _ := strings.Cut(tt.request, " ")
		url := root + "zones/us-central1-a/instances/vm"
		equal(t, tt.request, send(cloud.Client(), method, url+"/"+verb, tt.body).status, http.StatusOK)
		contains(t, get(cloud, url).body, tt.want)
	}
}

func TestATemplateIsFoundByItsNumber(t *testing.T) {
	onFake(t, func(t *testing.T, _ *gcptest.Server, svc *compute.Service) {
		template := &compute.InstanceTemplate{Name: "web", Properties: &compute.InstanceProperties{MachineType: "e2-small"}}
		number := fmt.Sprint(settled(svc.InstanceTemplates.Insert(project, template).Do()).TargetId)
		link := "global/instanceTemplates/" + number
		equal(t, "name", must(svc.InstanceTemplates.Get(project, number).Do()).Name, "web")

		settled(svc.Instances.Insert(project, zone, &compute.Instance{Name: "vm"}).SourceInstanceTemplate(link).Do())
		contains(t, must(svc.Instances.Get(project, zone, "vm").Do()).MachineType, "/machineTypes/e2-small")

		group := &compute.InstanceGroupManager{Name: "g", Versions: []*compute.InstanceGroupManagerVersion{{InstanceTemplate: link}}}
		settled(svc.RegionInstanceGroupManagers.Insert(project, region, group).Do())
		contains(t, must(svc.RegionInstanceGroupManagers.Get(project, region, "g").Do()).Versions[0].InstanceTemplate, "/instanceTemplates/web")
		refused(t, errOf(svc.InstanceTemplates.Delete(project, number).Do()), 400, "resourceInUseByAnotherResource")
	})
}

func bulkOf(count int64) *compute.BulkInsertInstanceResource {
	return &compute.BulkInsertInstanceResource{Count: count, NamePattern: "w-#", InstanceProperties: &compute.InstanceProperties{Disks: bootDisk(true)}}
}

func TestBulkInsertStartsAnInsertForEachInstance(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		settled(svc.Instances.BulkInsert(project, zone, bulkOf(2)).RequestId("r").Do())
		settled(svc.Instances.BulkInsert(project, zone, bulkOf(2)).RequestId("r").Do())
		op := settled(svc.RegionInstances.BulkInsert(project, region, bulkOf(3)).Do())
		equal(t, "instances", resourceIDs(cloud), "w-1 w-2 w-3 w-4 w-5")
		equal(t, "disks", diskNames(svc), "w-1 w-2 w-3 w-4 w-5")

		op = must(svc.RegionOperations.Get(project, region, op.Name).Do())
		equal(t, "created", op.InstancesBulkInsertOperationMetadata.PerLocationStatus["zones/"+zone].CreatedVmCount, 3)
		equal(t, "its group", len(must(svc.ZoneOperations.List(project, zone).Filter("operationGroupId = "+op.OperationGroupId).Do()).Items), 3)

		refused(t, errOf(svc.Instances.BulkInsert(project, zone, bulkOf(5)).Do()), 400, "invalid")
		taken := &compute.BulkInsertInstanceResource{PerInstanceProperties: map[string]compute.BulkInsertInstanceResourcePerInstanceProperties{"a": {}, "w-1": {}}}
		refused(t, errOf(svc.Instances.BulkInsert(project, zone, taken).Do()), 409, "alreadyExists")
		equal(t, "instances after refusals", len(cloud.Resources()), 5)
	})
}

func TestAFailedBulkInsertLeavesNothing(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, svc *compute.Service) {
		cloud.Plan(gcptest.Match{Action: "instances.bulkInsert"}, gcptest.Outcome{Failure: &gcptest.Failure{Code: gcptest.Stockout}})
		op := must(svc.ZoneOperations.Wait(project, zone, must(svc.Instances.BulkInsert(project, zone, bulkOf(2)).Do()).Name).Do())
		equal(t, "error", op.Error.Errors[0].Code, gcptest.Stockout)
		equal(t, "left", resourceIDs(cloud)+diskNames(svc), "")
	})
}
