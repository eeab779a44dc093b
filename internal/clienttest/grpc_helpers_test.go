package clienttest

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"cloud.google.com/go/redis/apiv1/redispb"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/gcptest/grpctest"
)

const (
	region      = "projects/p/locations/us-central1"
	gkeCluster  = location + "/clusters/c"
	gkePool     = gkeCluster + "/nodePools/n"
	redisName   = region + "/instances/i"
	robotEmail  = "robot-1@p.iam.gserviceaccount.com"
	typesPrefix = "type.googleapis.com/"
)

var writes = gcptest.Match{Class: gcptest.Write}

func newPool() *containerpb.CreateNodePoolRequest {
	return &containerpb.CreateNodePoolRequest{Parent: gkeCluster, NodePool: &containerpb.NodePool{Name: "n"}}
}

func newRedis(id string) *redispb.CreateInstanceRequest {
	return &redispb.CreateInstanceRequest{Parent: region, InstanceId: id, Instance: &redispb.Instance{MemorySizeGb: 1}}
}

// overGRPC returns a gRPC client of backend, in memory.
func overGRPC[C io.Closer](t *testing.T, newClient func(context.Context, ...option.ClientOption) (C, error),
	backend http.RoundTripper, opts ...option.ClientOption,
) C {
	t.Helper()
	client, err := newClient(t.Context(), grpctest.Start(t, backend).ClientOptions(opts...)...)
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// cloudWith returns a fake with one GKE cluster, whose operations all go one way.
func cloudWith(t *testing.T, outcome gcptest.Outcome) *gcptest.Server {
	cloud := new(gcptest.Server)
	must(t, cloud.Seed(gkeCluster, ""))
	cloud.Plan(gcptest.Match{}, outcome)
	return cloud
}

// within returns a context with a deadline of the caller's own.
func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

type backendFunc func(*http.Request) (*http.Response, error)

func (f backendFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func jsonResponse(httpStatus int, body string) (*http.Response, error) {
	return &http.Response{StatusCode: httpStatus, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func wantCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func wantApplied(t *testing.T, cloud *gcptest.Server, want int) {
	t.Helper()
	if got := len(cloud.Operations(gcptest.Match{})); got != want {
		t.Errorf("the change was applied %d times, want %d", got, want)
	}
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in: %.1200s", part, text)
		}
	}
}
