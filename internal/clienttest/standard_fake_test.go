package clienttest

import (
	"errors"
	"testing"
	"time"

	alloydb "cloud.google.com/go/alloydb/apiv1"
	"cloud.google.com/go/alloydb/apiv1/alloydbpb"
	functions "cloud.google.com/go/functions/apiv2"
	"cloud.google.com/go/functions/apiv2/functionspb"
	run "cloud.google.com/go/run/apiv2"
	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/transport"
)

func runServiceLife(t *testing.T, client *run.ServicesClient) {
	ctx := t.Context()
	create, err := client.CreateService(ctx, &runpb.CreateServiceRequest{Parent: region, ServiceId: "web", Service: &runpb.Service{Client: "me"}})
	must(t, err)
	if meta, err := create.Metadata(); err != nil || meta.GetName() != region+"/services/web" {
		t.Errorf("got metadata %v and %v", meta, err)
	}
	service, err := create.Wait(ctx)
	must(t, err)
	update, err := client.UpdateService(ctx, &runpb.UpdateServiceRequest{
		Service: &runpb.Service{Name: service.GetName(), ClientVersion: "2"}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"client_version"}},
	})
	must(t, err)
	service, err = update.Wait(ctx)
	if err != nil || service.GetClient()+service.GetClientVersion() != "me2" || service.GetTerminalCondition().GetState() != runpb.Condition_CONDITION_SUCCEEDED {
		t.Errorf("got %v and %v", service, err)
	}
	_, err = client.ListServices(ctx, &runpb.ListServicesRequest{Parent: region}).Next()
	must(t, err)
	remove, err := client.DeleteService(ctx, &runpb.DeleteServiceRequest{Name: service.GetName()})
	must(t, err)
	_, err = remove.Wait(ctx)
	must(t, err)
	if _, err = client.ListServices(ctx, &runpb.ListServicesRequest{Parent: region}).Next(); !errors.Is(err, iterator.Done) {
		t.Errorf("after the delete the list gave %v", err)
	}
}

func alloyDBLife(t *testing.T, client *alloydb.AlloyDBAdminClient) {
	ctx := t.Context()
	create, err := client.CreateCluster(ctx, &alloydbpb.CreateClusterRequest{Parent: region, ClusterId: "db", Cluster: &alloydbpb.Cluster{}})
	must(t, err)
	_, err = create.Metadata()
	must(t, err)
	cluster, err := create.Wait(ctx)
	must(t, err)
	nested, err := client.CreateInstance(ctx, &alloydbpb.CreateInstanceRequest{Parent: cluster.GetName(), InstanceId: "i", Instance: &alloydbpb.Instance{}})
	must(t, err)
	instance, err := nested.Wait(ctx)
	if err != nil || instance.GetState() != alloydbpb.Instance_READY {
		t.Errorf("got %v and %v", instance, err)
	}
	user, err := client.CreateUser(ctx, &alloydbpb.CreateUserRequest{Parent: cluster.GetName(), UserId: "u", User: &alloydbpb.User{}})
	if err != nil || user.GetName() != cluster.GetName()+"/users/u" {
		t.Errorf("a create with no operation gave %v and %v", user, err)
	}
	remove, err := client.DeleteCluster(ctx, &alloydbpb.DeleteClusterRequest{Name: cluster.GetName(), Force: true})
	must(t, err)
	must(t, remove.Wait(ctx))
	_, err = client.GetInstance(ctx, &alloydbpb.GetInstanceRequest{Name: instance.GetName()})
	if err == nil {
		t.Error("the instance outlived its cluster")
	}
}

func TestTheFakeServesAnyLongrunningClient(t *testing.T) {
	minutes := gcptest.Outcome{Duration: 5 * time.Minute}
	virtual(t, "Cloud Run over gRPC", func(t *testing.T) {
		runServiceLife(t, overGRPC(t, run.NewServicesClient, cloudWith(t, minutes)))
	})
	virtual(t, "Cloud Run over REST", func(t *testing.T) {
		client, err := run.NewServicesRESTClient(t.Context(), option.WithHTTPClient(cloudWith(t, minutes).Client()))
		must(t, err)
		runServiceLife(t, client)
	})
	virtual(t, "AlloyDB over gRPC", func(t *testing.T) {
		alloyDBLife(t, overGRPC(t, alloydb.NewAlloyDBAdminClient, cloudWith(t, minutes)))
	})
	virtual(t, "AlloyDB over REST", func(t *testing.T) {
		client, err := alloydb.NewAlloyDBAdminRESTClient(t.Context(), option.WithHTTPClient(cloudWith(t, minutes).Client()))
		must(t, err)
		alloyDBLife(t, client)
	})
	virtual(t, "AlloyDB over REST, at an endpoint that ends with its host", func(t *testing.T) {
		client, err := alloydb.NewAlloyDBAdminRESTClient(t.Context(), option.WithHTTPClient(cloudWith(t, minutes).Client()),
			option.WithEndpoint("http://127.0.0.1/alloydb.googleapis.com/"))
		must(t, err)
		alloyDBLife(t, client)
	})
	newFunction := &functionspb.CreateFunctionRequest{Parent: region, FunctionId: "f", Function: &functionspb.Function{}}
	virtual(t, "over gRPC the descriptor names the metadata", func(t *testing.T) {
		op, err := overGRPC(t, functions.NewFunctionClient, cloudWith(t, minutes)).CreateFunction(t.Context(), newFunction)
		must(t, err)
		if meta, err := op.Metadata(); err != nil || meta == nil {
			t.Errorf("got %v and %v", meta, err)
		}
	})
	virtual(t, "a planned failure reaches the library's caller", func(t *testing.T) {
		cloud := cloudWith(t, gcptest.Outcome{Duration: time.Minute, Failure: &gcptest.Failure{Code: "PERMISSION_DENIED"}})
		_, err := overGRPC(t, functions.NewFunctionClient, cloud, transport.GRPC()).CreateFunction(within(t, time.Hour), newFunction)
		wantCode(t, err, codes.PermissionDenied)
		wantApplied(t, cloud, 1)
	})
}
