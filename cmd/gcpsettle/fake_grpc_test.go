//go:build linux

package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	artifactregistry "cloud.google.com/go/artifactregistry/apiv1"
	"cloud.google.com/go/artifactregistry/apiv1/artifactregistrypb"
	container "cloud.google.com/go/container/apiv1"
	"cloud.google.com/go/container/apiv1/containerpb"
	filestore "cloud.google.com/go/filestore/apiv1"
	"cloud.google.com/go/filestore/apiv1/filestorepb"
	admin "cloud.google.com/go/iam/admin/apiv1"
	"cloud.google.com/go/iam/admin/apiv1/adminpb"
	"cloud.google.com/go/iam/apiv1/iampb"
	pubsub "cloud.google.com/go/pubsub/v2/apiv1"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	redis "cloud.google.com/go/redis/apiv1"
	"cloud.google.com/go/redis/apiv1/redispb"
	resourcemanager "cloud.google.com/go/resourcemanager/apiv3"
	"cloud.google.com/go/resourcemanager/apiv3/resourcemanagerpb"
	cloudrun "cloud.google.com/go/run/apiv2"
	"cloud.google.com/go/run/apiv2/runpb"
	serviceusage "cloud.google.com/go/serviceusage/apiv1"
	"cloud.google.com/go/serviceusage/apiv1/serviceusagepb"
	sql "cloud.google.com/go/sql/apiv1"
	"cloud.google.com/go/sql/apiv1/sqlpb"
	gkerest "google.golang.org/api/container/v1"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/gcpsettle/gcpsettle/transport"
)

const demoRegion = "projects/demo/locations/us-central1"

// A dialer returns the options with which a gRPC client of the API at host reaches a fake.
type dialer func(host string) []option.ClientOption

func plainly(fake *url.URL) dialer {
	return func(string) []option.ClientOption {
		return []option.ClientOption{
			option.WithEndpoint(fake.Host), option.WithoutAuthentication(), option.WithGRPCDialOption(grpc.WithNoProxy()),
			option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
		}
	}
}

// byAddress asks the fake's proxy for an address, as grpc-go 1.67 does.
func (w *world) byAddress(fake *url.URL) dialer {
	roots := w.fakeRoots()
	tunnel := func(ctx context.Context, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", fake.Host)
		if err != nil {
			return nil, err
		}
		_, _ = fmt.Fprintf(conn, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", strings.TrimPrefix(w.deadEnd, "http://"))
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // Its body is the tunnel.
		if err == nil && resp.StatusCode != http.StatusOK {
			err = fmt.Errorf("the proxy answered %s", resp.Status)
		}
		return conn, err
	}
	return func(host string) []option.ClientOption {
		conn := must(grpc.NewClient("passthrough:///"+host+".googleapis.com:443", grpc.WithContextDialer(tunnel),
			grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots}))))(w.t)
		return []option.ClientOption{option.WithGRPCConn(conn)}
	}
}

// must returns a function that gives value, or fails its test with err.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func openClient[C interface{ Close() error }](t *testing.T, newClient func(context.Context, ...option.ClientOption) (C, error), opts []option.ClientOption) C {
	t.Helper()
	client := must(newClient(t.Context(), opts...))(t)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestTheFakeServesGooglesGRPCClients(t *testing.T) {
	t.Parallel()
	// Each makes something named "made-here", and returns the name that it reads back.
	apis := map[string]func(*testing.T, []option.ClientOption) string{
		"container": func(t *testing.T, opts []option.ClientOption) string {
			c := openClient(t, container.NewClusterManagerClient, opts)
			op := must(c.CreateCluster(t.Context(), &containerpb.CreateClusterRequest{Parent: demoRegion, Cluster: &containerpb.Cluster{Name: "made-here"}}))(t)
			return must(c.GetOperation(t.Context(), &containerpb.GetOperationRequest{Name: demoRegion + "/operations/" + op.GetName()}))(t).GetTargetLink()
		},
		"sqladmin": func(t *testing.T, opts []option.ClientOption) string {
			op := must(openClient(t, sql.NewSqlInstancesClient, opts).Insert(t.Context(),
				&sqlpb.SqlInstancesInsertRequest{Project: "demo", Body: &sqlpb.DatabaseInstance{Name: "made-here"}}))(t)
			return must(openClient(t, sql.NewSqlOperationsClient, opts).Get(t.Context(),
				&sqlpb.SqlOperationsGetRequest{Project: "demo", Operation: op.GetName()}))(t).GetTargetId()
		},
		"redis": func(t *testing.T, opts []option.ClientOption) string {
			return must(createRedis(t, opts).Wait(t.Context()))(t).GetName()
		},
		"cloudresourcemanager": func(t *testing.T, opts []option.ClientOption) string {
			op := must(openClient(t, resourcemanager.NewProjectsClient, opts).CreateProject(t.Context(),
				&resourcemanagerpb.CreateProjectRequest{Project: &resourcemanagerpb.Project{ProjectId: "made-here"}}))(t)
			return must(op.Wait(t.Context()))(t).GetProjectId()
		},
		"serviceusage": func(t *testing.T, opts []option.ClientOption) string {
			op := must(openClient(t, serviceusage.NewClient, opts).DisableService(t.Context(),
				&serviceusagepb.DisableServiceRequest{Name: "projects/demo/services/made-here.googleapis.com"}))(t)
			return must(op.Wait(t.Context()))(t).GetService().GetName()
		},
		"iam": func(t *testing.T, opts []option.ClientOption) string {
			return must(openClient(t, admin.NewIamClient, opts).CreateServiceAccount(t.Context(),
				&adminpb.CreateServiceAccountRequest{Name: "projects/demo", AccountId: "made-here"}))(t).GetEmail()
		},
		"pubsub": func(t *testing.T, opts []option.ClientOption) string {
			c := openClient(t, pubsub.NewTopicAdminClient, opts)
			topic := must(c.CreateTopic(t.Context(), &pubsubpb.Topic{Name: "projects/demo/topics/made-here"}))(t)
			must(c.GetIamPolicy(t.Context(), &iampb.GetIamPolicyRequest{Resource: topic.GetName()}))(t)
			return topic.GetName()
		},
		"run": func(t *testing.T, opts []option.ClientOption) string {
			op := must(openClient(t, cloudrun.NewServicesClient, opts).CreateService(t.Context(),
				&runpb.CreateServiceRequest{Parent: demoRegion, ServiceId: "made-here", Service: &runpb.Service{}}))(t)
			return must(op.Wait(t.Context()))(t).GetName()
		},
		"artifactregistry": func(t *testing.T, opts []option.ClientOption) string {
			op := must(openClient(t, artifactregistry.NewClient, opts).CreateRepository(t.Context(),
				&artifactregistrypb.CreateRepositoryRequest{Parent: demoRegion, RepositoryId: "made-here", Repository: &artifactregistrypb.Repository{}}))(t)
			return must(op.Wait(t.Context()))(t).GetName()
		},
		"file": func(t *testing.T, opts []option.ClientOption) string {
			op := must(openClient(t, filestore.NewCloudFilestoreManagerClient, opts).CreateInstance(t.Context(),
				&filestorepb.CreateInstanceRequest{Parent: demoRegion, InstanceId: "made-here", Instance: &filestorepb.Instance{}}))(t)
			return must(op.Wait(t.Context()))(t).GetName()
		},
	}
	w, proxied := newWorld(t), newWorld(t)
	for way, dial := range map[string]dialer{"plainly": plainly(w.fake()), "through the proxy": proxied.byAddress(proxied.fake("--ca-file", "ca.pem"))} {
		for host, create := range apis {
			t.Run(host+" "+way, func(t *testing.T) {
				t.Parallel()
				contains(t, create(t, dial(host)), "made-here")
			})
		}
	}
}

func createRedis(t *testing.T, opts []option.ClientOption) *redis.CreateInstanceOperation {
	t.Helper()
	return must(openClient(t, redis.NewCloudRedisClient, opts).CreateInstance(t.Context(),
		&redispb.CreateInstanceRequest{Parent: demoRegion, InstanceId: "made-here", Instance: &redispb.Instance{MemorySizeGb: 1}}))(t)
}

func TestRESTAndGRPCShareTheFakesStateAndScenarios(t *testing.T) {
	t.Parallel()
	fake := newWorld(t).fake("--scenario", "failed-cluster,failed-redis")
	opts := plainly(fake)("")
	cache := createRedis(t, opts)
	settled := openClient(t, container.NewClusterManagerClient, append(opts, transport.GRPC()))
	_, err := settled.CreateCluster(t.Context(), &containerpb.CreateClusterRequest{Parent: demoRegion, Cluster: &containerpb.Cluster{Name: "main"}})
	contains(t, fmt.Sprint(err), "RESOURCE_EXHAUSTED")
	_, err = cache.Wait(t.Context())
	equal(t, "the cache's end", status.Code(err), codes.ResourceExhausted)

	rest := must(gkerest.NewService(t.Context(), option.WithoutAuthentication(), option.WithEndpoint(fake.String())))(t)
	equal(t, "the cluster over REST", must(rest.Projects.Locations.Clusters.Get(demoRegion+"/clusters/main").Do())(t).Status, "ERROR")

	put := must(http.NewRequestWithContext(t.Context(), http.MethodPut, fake.String()+"/scenario", strings.NewReader("quota")))(t)
	_ = must(http.DefaultClient.Do(put))(t).Body.Close() //nolint:bodyclose // It is closed here.
	plain := openClient(t, container.NewClusterManagerClient, opts)
	// Eleven calls spend the quota, even if a window ends among them.
	for range 11 {
		_, err = plain.ListClusters(t.Context(), &containerpb.ListClustersRequest{Parent: demoRegion})
		if err != nil {
			break
		}
	}
	equal(t, "a call over the quota", status.Code(err), codes.ResourceExhausted)
}
