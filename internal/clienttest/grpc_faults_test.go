package clienttest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	container "cloud.google.com/go/container/apiv1"
	"cloud.google.com/go/container/apiv1/containerpb"
	admin "cloud.google.com/go/iam/admin/apiv1"
	"cloud.google.com/go/iam/admin/apiv1/adminpb"
	redis "cloud.google.com/go/redis/apiv1"
	"cloud.google.com/go/redis/apiv1/redispb"
	rediscluster "cloud.google.com/go/redis/cluster/apiv1"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

// These tests replay the faults of transport/faults_test.go. Each shows the fault
// with a bare gRPC client, and then holds REST and gRPC to the same outcome.

// A way is how a client reaches the fake.
type way string

const (
	bareGRPC    way = "bare gRPC"
	settledREST way = "REST"
	settledGRPC way = "gRPC"
)

func clientBy[C io.Closer](t *testing.T, w way, backend http.RoundTripper, newGRPC, newREST func(context.Context, ...option.ClientOption) (C, error)) C {
	switch {
	case w == bareGRPC:
		return overGRPC(t, newGRPC, backend)
	case w == settledGRPC:
		return overGRPC(t, newGRPC, backend, transport.GRPC())
	case newREST == nil:
		t.Skip("this API has no REST client")
	}
	client, err := newREST(t.Context(), option.WithHTTPClient(&http.Client{Transport: transport.New(backend)}))
	must(t, err)
	return client
}

func gkeBy(t *testing.T, w way, backend http.RoundTripper) *container.ClusterManagerClient {
	return clientBy(t, w, backend, container.NewClusterManagerClient, container.NewClusterManagerRESTClient)
}

func redisBy(t *testing.T, w way, backend http.RoundTripper) *redis.CloudRedisClient {
	return clientBy(t, w, backend, redis.NewCloudRedisClient, redis.NewCloudRedisRESTClient)
}

func redisClustersBy(t *testing.T, w way, backend http.RoundTripper) *rediscluster.CloudRedisClusterClient {
	return clientBy(t, w, redisClusters(backend), rediscluster.NewCloudRedisClusterClient, rediscluster.NewCloudRedisClusterRESTClient)
}

func bothProtocols(t *testing.T, name string, f func(*testing.T, way)) {
	for _, w := range []way{settledREST, settledGRPC} {
		virtual(t, name+" over "+string(w), func(t *testing.T) { f(t, w) })
	}
}

func failedOperation(t *testing.T, err error) opwatch.Operation {
	t.Helper()
	op, failed := opwatch.FailedOperation(err)
	if !failed {
		t.Fatalf("got %v, want a failed operation", err)
	}
	return op
}

func wantTook(t *testing.T, start time.Time, least, most time.Duration) {
	t.Helper()
	if took := time.Since(start); took < least || took > most {
		t.Errorf("took %v, want from %v to %v", took, least, most)
	}
}

func pollGKE(t *testing.T, gke *container.ClusterManagerClient, op *containerpb.Operation) *containerpb.Operation {
	t.Helper()
	op, err := gke.GetOperation(t.Context(), &containerpb.GetOperationRequest{Name: location + "/operations/" + op.GetName()})
	must(t, err)
	return op
}

func TestGRPCCreateMeetsStockout(t *testing.T) {
	stockout := gcptest.Outcome{Duration: 20 * time.Second, Failure: &gcptest.Failure{Code: gcptest.Stockout}}
	for name, create := range map[string]func(*testing.T, way, *gcptest.Server) error{
		"GKE": func(t *testing.T, w way, cloud *gcptest.Server) error {
			_, err := gkeBy(t, w, cloud).CreateNodePool(t.Context(), newPool())
			return err
		},
		"Redis": func(t *testing.T, w way, cloud *gcptest.Server) error {
			_, err := redisBy(t, w, cloud).CreateInstance(t.Context(), newRedis("i"))
			return err
		},
		"Redis Cluster": func(t *testing.T, w way, cloud *gcptest.Server) error {
			_, err := redisClustersBy(t, w, cloud).CreateCluster(t.Context(), newRedisCluster("i"))
			return err
		},
	} {
		virtual(t, name+" without the option looks like a success", func(t *testing.T) {
			cloud := cloudWith(t, stockout)
			must(t, create(t, bareGRPC, cloud))
			time.Sleep(time.Minute)
			if wantApplied(t, cloud, 1); len(cloud.Resources()) != 1 {
				t.Errorf("want only the seeded cluster, got %v", cloud.Resources())
			}
		})
		bothProtocols(t, name+" gives the reason", func(t *testing.T, w way) {
			cloud := cloudWith(t, stockout)
			err := create(t, w, cloud)
			if op := failedOperation(t, err); op.Token() == "" || op.Target == "" {
				t.Errorf("recovered %+v", op)
			}
			wantParts(t, err.Error(), "does not have enough resources")
			wantApplied(t, cloud, 1)
		})
	}
}

func TestGRPCTeardownMeetsSpentQuota(t *testing.T) {
	for _, c := range []struct {
		name, collection, suffix, list string
		teardown                       func(context.Context, *testing.T, way, *gcptest.Server) error
	}{
		{"GKE", gkeCluster + "/nodePools/", "", "nodePools.list", func(ctx context.Context, t *testing.T, w way, cloud *gcptest.Server) error {
			gke := gkeBy(t, w, cloud)
			list, err := gke.ListNodePools(ctx, &containerpb.ListNodePoolsRequest{Parent: gkeCluster})
			for _, pool := range list.GetNodePools() {
				if _, err := gke.DeleteNodePool(ctx, &containerpb.DeleteNodePoolRequest{Name: gkeCluster + "/nodePools/" + pool.GetName()}); err != nil {
					return err
				}
			}
			return err
		}},
		{"Redis", region + "/instances/", "", "instances.list", func(ctx context.Context, t *testing.T, w way, cloud *gcptest.Server) error {
			client := redisBy(t, w, cloud)
			for instance, err := range client.ListInstances(ctx, &redispb.ListInstancesRequest{Parent: region}).All() {
				if err == nil {
					_, err = client.DeleteInstance(ctx, &redispb.DeleteInstanceRequest{Name: instance.GetName()})
				}
				if err != nil {
					return err
				}
			}
			return nil
		}},
		{"IAM", "projects/p/serviceAccounts/", "@p.iam.gserviceaccount.com", "serviceAccounts.list", func(ctx context.Context, t *testing.T, w way, cloud *gcptest.Server) error {
			client := clientBy(t, w, cloud, admin.NewIamClient, nil)
			for accounts := client.ListServiceAccounts(ctx, &adminpb.ListServiceAccountsRequest{Name: "projects/p"}); ; {
				account, err := accounts.Next()
				if errors.Is(err, iterator.Done) {
					return nil
				}
				if err == nil {
					err = client.DeleteServiceAccount(ctx, &adminpb.DeleteServiceAccountRequest{Name: account.GetName()})
				}
				if err != nil {
					return err
				}
			}
		}},
	} {
		teardown := func(t *testing.T, w way) (left int, err error) {
			cloud := cloudWith(t, gcptest.Outcome{})
			must(t, cloud.Seed(c.collection+"first-1"+c.suffix, ""))
			must(t, cloud.Seed(c.collection+"second"+c.suffix, ""))
			cloud.Inject(gcptest.Match{Action: c.list}, gcptest.Fault{Kind: gcptest.RateLimit, For: 3 * time.Minute})
			err = c.teardown(within(t, time.Hour), t, w, cloud)
			return len(cloud.Resources()) - 1, err
		}
		virtual(t, c.name+" without the option leaves things behind", func(t *testing.T) {
			left, err := teardown(t, bareGRPC)
			if wantCode(t, err, codes.ResourceExhausted); left != 2 {
				t.Errorf("%d are left", left)
			}
		})
		bothProtocols(t, c.name+" completes", func(t *testing.T, w way) {
			if left, err := teardown(t, w); err != nil || left != 0 {
				t.Errorf("got %v with %d left", err, left)
			}
		})
	}
}

func TestGRPCPoolIsProvisioningAfterDone(t *testing.T) {
	slow := gcptest.Outcome{Duration: time.Minute, Unready: 5 * time.Minute}
	virtual(t, "without the option DONE comes too early", func(t *testing.T) {
		cloud := cloudWith(t, slow)
		gke := gkeBy(t, bareGRPC, cloud)
		op, err := gke.CreateNodePool(t.Context(), newPool())
		must(t, err)
		time.Sleep(time.Minute)
		if pool, _ := cloud.Resource(gkePool); pollGKE(t, gke, op).GetStatus() != containerpb.Operation_DONE || pool.Status != "PROVISIONING" {
			t.Errorf("the pool is %s", pool.Status)
		}
	})
	bothProtocols(t, "the call returns once the pool runs", func(t *testing.T, w way) {
		cloud := cloudWith(t, slow)
		op, err := gkeBy(t, w, cloud).CreateNodePool(within(t, time.Hour), newPool())
		must(t, err)
		if pool, _ := cloud.Resource(gkePool); op.GetStatus() != containerpb.Operation_DONE || pool.Status != "RUNNING" {
			t.Errorf("the operation is %v and the pool %s", op.GetStatus(), pool.Status)
		}
	})
	bothProtocols(t, "or with its state if it never does", func(t *testing.T, w way) {
		start := time.Now()
		_, err := gkeBy(t, w, cloudWith(t, gcptest.Outcome{Unready: gcptest.Forever})).CreateNodePool(within(t, time.Hour), newPool())
		if !errors.As(err, new(*opwatch.NotReadyError)) {
			t.Fatalf("got %v", err)
		}
		wantParts(t, err.Error(), "PROVISIONING", "nodePools/n")
		wantTook(t, start, 30*time.Minute, 31*time.Minute)
	})
}

func TestGRPCUpgradeTimesOutWithOnlyAStatusMessage(t *testing.T) {
	const message = "Timed out waiting for nodes to upgrade"
	upgrade := func(t *testing.T, w way) (*container.ClusterManagerClient, *containerpb.Operation, error) {
		cloud := cloudWith(t, gcptest.Outcome{Duration: 106 * time.Minute, Failure: &gcptest.Failure{MessageOnly: true, Message: message}})
		must(t, cloud.Seed(gkePool, ""))
		gke := gkeBy(t, w, cloud)
		op, err := gke.UpdateNodePool(within(t, 3*time.Hour), &containerpb.UpdateNodePoolRequest{Name: gkePool, NodeVersion: "1.34"})
		return gke, op, err
	}
	virtual(t, "without the option it is DONE with no error", func(t *testing.T) {
		gke, op, err := upgrade(t, bareGRPC)
		must(t, err)
		time.Sleep(106 * time.Minute)
		if op = pollGKE(t, gke, op); op.GetStatus() != containerpb.Operation_DONE || op.GetError() != nil {
			t.Errorf("got %v", op)
		}
	})
	bothProtocols(t, "that is an error", func(t *testing.T, w way) {
		start := time.Now()
		_, _, err := upgrade(t, w)
		failedOperation(t, err)
		wantParts(t, err.Error(), message)
		wantTook(t, start, 106*time.Minute, 107*time.Minute)
	})
}

func TestGRPCPoolCreateFailsWithAStackTrace(t *testing.T) {
	failure := gcptest.Outcome{Duration: 13 * time.Minute, Failure: &gcptest.Failure{MessageOnly: true, StackTrace: true, Message: "kube-apiserver is unhealthy"}}
	virtual(t, "without the option the call succeeds and the cause is buried", func(t *testing.T) {
		gke := gkeBy(t, bareGRPC, cloudWith(t, failure))
		op, err := gke.CreateNodePool(t.Context(), newPool())
		must(t, err)
		time.Sleep(13 * time.Minute)
		wantParts(t, pollGKE(t, gke, op).String(), "goroutine")
	})
	bothProtocols(t, "the error gives the cause alone", func(t *testing.T, w way) {
		_, err := gkeBy(t, w, cloudWith(t, failure)).CreateNodePool(within(t, time.Hour), newPool())
		failedOperation(t, err)
		if text := err.Error(); !strings.Contains(text, "failed: kube-apiserver is unhealthy") || strings.Contains(text, "goroutine") || len(text) > 300 {
			t.Errorf("got %v", err)
		}
	})
}
