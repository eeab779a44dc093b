package clienttest

import (
	"errors"
	"testing"
	"time"

	container "cloud.google.com/go/container/apiv1"
	"cloud.google.com/go/container/apiv1/containerpb"
	admin "cloud.google.com/go/iam/admin/apiv1"
	"cloud.google.com/go/iam/admin/apiv1/adminpb"
	"cloud.google.com/go/iam/apiv1/iampb"
	redis "cloud.google.com/go/redis/apiv1"
	"cloud.google.com/go/redis/apiv1/redispb"
	resourcemanager "cloud.google.com/go/resourcemanager/apiv3"
	"cloud.google.com/go/resourcemanager/apiv3/resourcemanagerpb"
	serviceusage "cloud.google.com/go/serviceusage/apiv1"
	"cloud.google.com/go/serviceusage/apiv1/serviceusagepb"
	sql "cloud.google.com/go/sql/apiv1"
	"cloud.google.com/go/sql/apiv1/sqlpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/gcptest/grpctest"
)

// redisLife creates, changes and deletes an instance, and waits as Google's samples do.
func redisLife(t *testing.T, client *redis.CloudRedisClient, cloud *gcptest.Server) {
	ctx := t.Context()
	create, err := client.CreateInstance(ctx, newRedis("i"))
	must(t, err)
	instance, err := create.Wait(ctx)
	must(t, err)
	instance.MemorySizeGb = 5
	update, err := client.UpdateInstance(ctx, &redispb.UpdateInstanceRequest{Instance: instance, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"memory_size_gb"}}})
	must(t, err)
	if instance, err = update.Wait(ctx); err != nil || instance.GetMemorySizeGb() != 5 || instance.GetState() != redispb.Instance_READY {
		t.Errorf("got %v and %v", instance, err)
	}
	remove, err := client.DeleteInstance(ctx, &redispb.DeleteInstanceRequest{Name: redisName})
	must(t, err)
	must(t, remove.Wait(ctx))
	if _, exists := cloud.Resource(redisName); exists {
		t.Error("the instance outlived its delete")
	}
}

func TestTheFakeServesGRPCClients(t *testing.T) {
	minutes := gcptest.Outcome{Duration: 5 * time.Minute}
	virtual(t, "GKE, by name and by zone", func(t *testing.T) {
		gke := overGRPC(t, container.NewClusterManagerClient, cloudWith(t, minutes))
		op, err := gke.CreateNodePool(t.Context(), newPool())
		must(t, err)
		_, err = gke.DeleteCluster(t.Context(), &containerpb.DeleteClusterRequest{Name: gkeCluster})
		if e, ok := errors.AsType[errorWithReason](err); !ok || e.Reason() != "CLUSTER_ALREADY_HAS_OPERATION" {
			t.Errorf("a busy cluster gave %v", err)
		}
		time.Sleep(5 * time.Minute)
		op, err = gke.GetOperation(t.Context(), &containerpb.GetOperationRequest{ProjectId: "p", Zone: "us-central1-a", OperationId: op.GetName()})
		must(t, err)
		pool, err := gke.GetNodePool(t.Context(), &containerpb.GetNodePoolRequest{Name: gkePool})
		if err != nil || op.GetStatus() != containerpb.Operation_DONE || pool.GetStatus() != containerpb.NodePool_RUNNING {
			t.Errorf("got %v, %v and %v", op, pool, err)
		}
	})
	virtual(t, "Redis", func(t *testing.T) {
		cloud := cloudWith(t, minutes)
		redisLife(t, overGRPC(t, redis.NewCloudRedisClient, cloud), cloud)
	})
	t.Run("Redis on loopback", func(t *testing.T) {
		cloud := cloudWith(t, gcptest.Outcome{Duration: time.Nanosecond})
		client, err := redis.NewCloudRedisClient(t.Context(), option.WithEndpoint(grpctest.Start(t, cloud).Listen()),
			option.WithoutAuthentication(), option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())))
		must(t, err)
		defer func() { _ = client.Close() }()
		redisLife(t, client, cloud)
	})
	virtual(t, "Cloud SQL", func(t *testing.T) {
		cloud := cloudWith(t, minutes)
		instances, insert := overGRPC(t, sql.NewSqlInstancesClient, cloud), &sqlpb.SqlInstancesInsertRequest{Project: "p", Body: &sqlpb.DatabaseInstance{Name: "db"}}
		op, err := instances.Insert(t.Context(), insert)
		must(t, err)
		_, err = instances.Insert(t.Context(), insert)
		wantCode(t, err, codes.AlreadyExists)
		time.Sleep(5 * time.Minute)
		op, err = overGRPC(t, sql.NewSqlOperationsClient, cloud).Get(t.Context(), &sqlpb.SqlOperationsGetRequest{Project: "p", Operation: op.GetName()})
		if err != nil || op.GetStatus() != sqlpb.Operation_DONE {
			t.Errorf("got %v and %v", op, err)
		}
	})
	virtual(t, "Resource Manager, Service Usage and IAM", func(t *testing.T) {
		ctx, cloud := t.Context(), cloudWith(t, minutes)
		create, err := overGRPC(t, resourcemanager.NewProjectsClient, cloud).CreateProject(ctx,
			&resourcemanagerpb.CreateProjectRequest{Project: &resourcemanagerpb.Project{ProjectId: "new-project"}})
		must(t, err)
		// This server has not seen the operation start, so only the endpoint tells its API.
		project, err := overGRPC(t, resourcemanager.NewProjectsClient, cloud).CreateProjectOperation(create.Name()).Wait(ctx)
		must(t, err)
		enable, err := overGRPC(t, serviceusage.NewClient, cloud).EnableService(ctx,
			&serviceusagepb.EnableServiceRequest{Name: project.GetName() + "/services/redis.googleapis.com"})
		must(t, err)
		if enabled, err := enable.Wait(ctx); err != nil || enabled.GetService().GetState() != serviceusagepb.State_ENABLED {
			t.Errorf("got %v and %v", enabled, err)
		}
		account, err := overGRPC(t, admin.NewIamClient, cloud).CreateServiceAccount(ctx,
			&adminpb.CreateServiceAccountRequest{Name: "projects/new-project", AccountId: "robot-1"})
		if err != nil || account.GetEmail() != "robot-1@new-project.iam.gserviceaccount.com" {
			t.Errorf("got %v and %v", account, err)
		}
	})
	for _, target := range []string{"pubsub.googleapis.com:443", "localhost"} {
		virtual(t, "the IAM mixin at "+target, func(t *testing.T) {
			const topic = "projects/p/topics/t"
			cloud := new(gcptest.Server)
			must(t, cloud.Seed(topic, ""))
			conn, err := grpc.NewClient(target, grpctest.Start(t, cloud).DialOptions()...)
			must(t, err)
			defer func() { _ = conn.Close() }()
			policies := iampb.NewIAMPolicyClient(conn)
			policy, err := policies.GetIamPolicy(t.Context(), &iampb.GetIamPolicyRequest{Resource: topic})
			must(t, err)
			_, err = policies.SetIamPolicy(t.Context(), &iampb.SetIamPolicyRequest{Resource: topic, Policy: policy})
			must(t, err)
			_, err = policies.SetIamPolicy(t.Context(), &iampb.SetIamPolicyRequest{Resource: topic, Policy: policy})
			wantCode(t, err, codes.Aborted)
		})
	}
}

func TestTheFakesFaultsReachGRPCClients(t *testing.T) {
	for _, c := range []struct {
		name    string
		fault   gcptest.Fault
		want    codes.Code
		applied int
	}{
		{"a reset", gcptest.Fault{Kind: gcptest.Reset}, codes.Unavailable, 0},
		{"a reset after the change", gcptest.Fault{Kind: gcptest.Reset, After: true}, codes.Unavailable, 1},
		{"a cut", gcptest.Fault{Kind: gcptest.CutBody}, codes.Unavailable, 0},
		{"a cut after the change", gcptest.Fault{Kind: gcptest.CutBody, After: true}, codes.Unavailable, 1},
		{"a hang", gcptest.Fault{Kind: gcptest.Hang}, codes.DeadlineExceeded, 0},
		{"a 500 after the change", gcptest.Fault{Status: 500, After: true}, codes.Internal, 1},
		{"a rate limit", gcptest.Fault{Kind: gcptest.RateLimit}, codes.ResourceExhausted, 0},
	} {
		virtual(t, c.name, func(t *testing.T) {
			cloud := new(gcptest.Server)
			cloud.Inject(writes, c.fault)
			_, err := overGRPC(t, redis.NewCloudRedisClient, cloud).CreateInstance(t.Context(), newRedis("i"))
			wantCode(t, err, c.want)
			wantApplied(t, cloud, c.applied)
		})
	}
}

func TestRESTAndGRPCSpendOneQuota(t *testing.T) {
	virtual(t, "reads", func(t *testing.T) {
		cloud, get := cloudWith(t, gcptest.Outcome{}), &containerpb.GetClusterRequest{Name: gkeCluster}
		cloud.SetQuota(gcptest.Match{}, gcptest.Quota{Limit: 1})
		rest, err := container.NewClusterManagerRESTClient(t.Context(), option.WithHTTPClient(cloud.Client()))
		must(t, err)
		_, err = rest.GetCluster(t.Context(), get)
		must(t, err)
		_, err = overGRPC(t, container.NewClusterManagerClient, cloud).GetCluster(t.Context(), get)
		wantCode(t, err, codes.ResourceExhausted)
		if e, _ := errors.AsType[errorWithReason](err); e.Reason() != "RATE_LIMIT_EXCEEDED" || e.Metadata()["quota_limit_value"] != "1" {
			t.Errorf("got %v", err)
		}
	})
}
