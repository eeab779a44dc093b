package grpcfront_test

// This file imports none of Google's packages, so it sees only what the command links.
import (
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/grpcfront"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

func TestEachRPCIsServedOrSaysWhyNot(t *testing.T) {
	const region = "projects/demo/locations/us-central1"
	cloud := new(gcptest.Server)
	cloud.Inject(gcptest.Match{Resource: "topics/reset"}, gcptest.Fault{Kind: gcptest.Reset})
	cloud.Inject(gcptest.Match{Resource: "topics/cut"}, gcptest.Fault{Kind: gcptest.CutBody})
	server := httptest.NewUnstartedServer(nil)
	server.Config = grpcfront.NewServer(grpcfront.New(cloud))
	server.Start()
	defer server.Close()
	conn, err := grpc.NewClient(server.Listener.Addr().String(), grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()

	for _, c := range []struct {
		method, firstField string
		want               codes.Code
		says               string
	}{
		{"cloud.filestore.v1.CloudFilestoreManager/ListInstances", region, codes.OK, ""},
		{"cloud.redis.v1.CloudRedis/ListInstances", region, codes.OK, ""},
		{"cloud.run.v2.Services/ListServices", region, codes.OK, ""},
		{"devtools.artifactregistry.v1.ArtifactRegistry/ListRepositories", region, codes.OK, ""},
		{"api.serviceusage.v1.ServiceUsage/ListServices", "projects/demo", codes.OK, ""},
		{"iam.admin.v1.IAM/ListServiceAccounts", "projects/demo", codes.OK, ""},
		{"cloud.resourcemanager.v3.Projects/GetProject", "projects/absent", codes.PermissionDenied, ""},
		{"cloud.sql.v1.SqlInstancesService/Get", "no-project", codes.InvalidArgument, "does not fit"},
		{"container.v1.ClusterManager/GetCluster", "no-zone", codes.InvalidArgument, "does not fit"},
		{"longrunning.Operations/GetOperation", region + "/operations/absent", codes.NotFound, ""},
		{"pubsub.v1.Publisher/GetTopic", "projects/demo/topics/absent", codes.NotFound, "absent"},
		{"pubsub.v1.Publisher/GetTopic", "projects/demo/topics/reset", codes.Unavailable, "dropped"},
		{"pubsub.v1.Publisher/GetTopic", "projects/demo/topics/cut", codes.Unavailable, "dropped"},
		{"pubsub.v1.Publisher/Publish", "projects/demo/topics/news", codes.Unimplemented, "does not serve /google.pubsub.v1.Publisher/Publish"},
		{"pubsub.v1.Subscriber/StreamingPull", "", codes.Unimplemented, "it streams"},
		{"storage.v2.Storage/GetBucket", "", codes.Unimplemented, "try a REST client"},
	} {
		err := conn.Invoke(t.Context(), "/google."+c.method, wrapperspb.String(c.firstField), new(emptypb.Empty), grpc.UseCompressor("gzip"))
		if got := status.Convert(err); got.Code() != c.want || !strings.Contains(got.Message(), c.says) {
			t.Errorf("%s of %q: got %v, want %v and %q", c.method, c.firstField, err, c.want, c.says)
		}
	}
}
