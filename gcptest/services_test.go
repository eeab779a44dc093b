package gcptest_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/container/v1"
	"google.golang.org/api/option"
	"google.golang.org/api/redis/v1"
	sqladmin "google.golang.org/api/sqladmin/v1beta4"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

const (
	location    = "projects/demo/locations/us-central1-a"
	clusterName = location + "/clusters/main"
	poolName    = clusterName + "/nodePools/pool"
	asNumbers   = "%24alt=json%3Benum-encoding%3Dint"
)

func onGKE(t *testing.T, f func(*testing.T, *gcptest.Server, *container.ProjectsService)) {
	t.Helper()
	onFake(t, func(t *testing.T, cloud *gcptest.Server, _ *compute.Service) {
		f(t, cloud, must(container.NewService(t.Context(), option.WithHTTPClient(cloud.Client()))).Projects)
	})
}

var newPool = &container.CreateNodePoolRequest{NodePool: &container.NodePool{Name: "pool", InitialNodeCount: 4}}

func TestClusterTakesOneOperationAtATime(t *testing.T) {
	onGKE(t, func(t *testing.T, cloud *gcptest.Server, gke *container.ProjectsService) {
		clusters := gke.Locations.Clusters
		refused(t, errOf(clusters.NodePools.Create(clusterName, newPool).Do()), 404, "notFound")
		op := must(clusters.Create(location, &container.CreateClusterRequest{Cluster: &container.Cluster{Name: "main"}}).Do())
		equal(t, "first pool", statusOf(cloud, clusterName+"/nodePools/default-pool"), "PROVISIONING")
		refused(t, errOf(clusters.NodePools.Create(clusterName, newPool).Do()), 400, "CLUSTER_ALREADY_HAS_OPERATION")
		time.Sleep(time.Second)
		contains(t, get(cloud, op.SelfLink).body, `"status":"DONE"`)
		contains(t, get(cloud, op.TargetLink).body, `"legacyAbac":{}`, `"networkConfig":{"network":"projects/demo/global/networks/default",`)

		must(gke.Zones.Clusters.NodePools.Create(project, zone, "main", newPool).Do())
		time.Sleep(time.Second)
		must(clusters.NodePools.SetSize(poolName, &container.SetNodePoolSizeRequest{NodeCount: 7}).Do())
		time.Sleep(time.Second)
		update := &container.ClusterUpdate{DesiredNodeVersion: "1.40.0", DesiredNodePoolId: "pool"}
		must(clusters.Update(clusterName, &container.UpdateClusterRequest{Update: update}).Do())
		time.Sleep(time.Second)
		got := must(clusters.List("projects/demo/locations/-").Do()).Clusters[0]
		equal(t, "states", got.Status+" "+got.NodePools[0].Status, "RUNNING RUNNING")
		equal(t, "pool", fmt.Sprint(got.NodePools[1].InitialNodeCount, " ", got.NodePools[1].Version), "7 1.40.0")

		must(clusters.Delete(clusterName).Do())
		time.Sleep(time.Second)
		equal(t, "left", len(cloud.Resources()), 0)
	})
}

func TestPoolStaysProvisioningAfterDone(t *testing.T) {
	onGKE(t, func(t *testing.T, cloud *gcptest.Server, gke *container.ProjectsService) {
		seed(t, cloud, clusterName, "")
		cloud.Plan(everything, gcptest.Outcome{Duration: time.Minute, Unready: time.Minute, State: "RUNNING_WITH_ERROR"})
		op := must(gke.Locations.Clusters.NodePools.Create(clusterName, newPool).Do())
		for _, want := range []string{"RUNNING 2 PROVISIONING", "DONE 4 PROVISIONING", "DONE 4 PROVISIONING", "DONE 4 RUNNING_WITH_ERROR"} {
			time.Sleep(30 * time.Second)
			op = must(gke.Locations.Operations.Get(location + "/operations/" + op.Name).Do())
			pool := must(gke.Locations.Clusters.NodePools.Get(poolName).Do())
			equal(t, "progress", fmt.Sprint(op.Status, " ", op.Progress.Metrics[1].IntValue, " ", pool.Status), want)
		}
	})
}

func TestGKEFailures(t *testing.T) {
	onGKE(t, func(t *testing.T, cloud *gcptest.Server, gke *container.ProjectsService) {
		pools := gke.Locations.Clusters.NodePools
		plan := func(f gcptest.Failure) {
			cloud.Plan(everything, gcptest.Outcome{Duration: gcptest.Immediately, Failure: &f})
		}
		seed(t, cloud, clusterName, "")
		plan(gcptest.Failure{Code: "RESOURCE_EXHAUSTED", Message: "no room", StackTrace: true, KeepResource: true})
		op := must(pools.Create(clusterName, newPool).Do())
		equal(t, "code", op.Error.Code, 8)
		contains(t, op.StatusMessage, "no room\ngoroutine 1")
		equal(t, "pool", statusOf(cloud, poolName), "ERROR")

		seed(t, cloud, poolName, `{"version":"1.30.0"}`)
		plan(gcptest.Failure{Message: "timed out", MessageOnly: true})
		op = must(pools.Update(poolName, &container.UpdateNodePoolRequest{NodeVersion: "1.40.0"}).Do())
		equal(t, "message", op.StatusMessage, "timed out")
		equal(t, "error", op.Error, nil)
		pool := must(pools.Get(poolName).Do())
		equal(t, "pool", pool.Status+" "+pool.Version, "RUNNING 1.30.0")
	})
}

func TestEnumsTravelAsNumbersWhenAsked(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, _ *compute.Service) {
		const base = "https://container.googleapis.com/v1beta1/"
		body := `{"cluster":{"name":"main","releaseChannel":{"channel":2}}}`
		op := send(cloud.Client(), http.MethodPost, base+location+"/clusters?"+asNumbers, body)
		contains(t, op.body, `"status":2`, `"operationType":1`, "/v1beta1/")
		contains(t, get(cloud, base+clusterName).body, `"status":"PROVISIONING"`, `"channel":"REGULAR"`)
		contains(t, get(cloud, base+clusterName+"?"+asNumbers).body, `"status":1`, `"channel":2`)
	})
}

func TestSQLInstanceTakesOneOperationAtATime(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, _ *compute.Service) {
		sql := must(sqladmin.NewService(t.Context(), option.WithHTTPClient(cloud.Client())))
		op := must(sql.Instances.Insert(project, &sqladmin.DatabaseInstance{Name: "db", Settings: &sqladmin.Settings{Tier: "small"}}).Do())
		equal(t, "first answer", op.Status, "PENDING")
		patch := sql.Instances.Patch(project, "db", &sqladmin.DatabaseInstance{Settings: &sqladmin.Settings{DataDiskSizeGb: 20}})
		refused(t, errOf(patch.Do()), 409, "operationInProgress")
		time.Sleep(time.Second)
		equal(t, "later", must(sql.Operations.Get(project, op.Name).Do()).Status, "DONE")
		must(patch.Do())
		time.Sleep(time.Second)
		db := must(sql.Instances.List(project).Do()).Items[0]
		equal(t, "instance", fmt.Sprint(db.State, db.Settings.DataDiskSizeGb, db.Settings.Tier), "RUNNABLE20small")

		cloud.Plan(everything, gcptest.Outcome{Duration: gcptest.Immediately, Failure: &gcptest.Failure{}})
		equal(t, "failure", must(sql.Instances.Delete(project, "db").Do()).Error.Errors[0].Code, "INTERNAL_ERROR")
		contains(t, get(cloud, "https://sqladmin.googleapis.com/v1/projects/demo/instances/db").body, "RUNNABLE")
	})
}

func TestRedisSpeaksLongrunning(t *testing.T) {
	onFake(t, func(t *testing.T, cloud *gcptest.Server, _ *compute.Service) {
		api := must(redis.NewService(t.Context(), option.WithHTTPClient(cloud.Client()))).Projects.Locations
		const parent, name = "projects/demo/locations/us-central1", "projects/demo/locations/us-central1/instances/cache"
		finish := func(op *redis.Operation, err error) *redis.Operation {
			equal(t, "done at once", must(op, err).Done, false)
			time.Sleep(time.Second)
			return must(api.Operations.Get(op.Name).Do())
		}
		op := finish(api.Instances.Create(parent, &redis.Instance{MemorySizeGb: 1}).InstanceId("cache").Do())
		contains(t, string(op.Metadata), "google.cloud.redis.v1.OperationMetadata")
		contains(t, string(op.Response), "google.cloud.redis.v1.Instance", `"READY"`, name)
		op = finish(api.Instances.Patch(name, &redis.Instance{MemorySizeGb: 2, DisplayName: "unmasked"}).UpdateMask("memory_size_gb").Do())
		contains(t, string(op.Response), `"memorySizeGb":2`)
		equal(t, "set an unmasked field", strings.Contains(string(op.Response), "unmasked"), false)
		cloud.Plan(everything, gcptest.Outcome{Times: 1, Failure: &gcptest.Failure{}})
		equal(t, "code", finish(api.Instances.Delete(name).Do()).Error.Code, 13)
		contains(t, string(finish(api.Instances.Delete(name).Do()).Response), "google.protobuf.Empty")
	})
}
