package clienttest

import (
	"testing"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	container "cloud.google.com/go/container/apiv1"
	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

// gax repeats these calls by itself on a 503, with a sleep in between.
func TestGaxDoesNotRepeatACallThatMustNotWait(t *testing.T) {
	type call func() error
	gke := func(t *testing.T, grpc bool) (*container.ClusterManagerClient, *gcptest.Server) {
		if !grpc {
			return connect(t, container.NewClusterManagerRESTClient, gcptest.Outcome{}, transport.NonBlocking())
		}
		cloud := new(gcptest.Server)
		return overGRPC(t, container.NewClusterManagerClient, cloud, transport.GRPC(transport.NonBlocking())), cloud
	}
	clients := map[string]func(*testing.T) (call, *gcptest.Server){
		"Compute": func(t *testing.T) (call, *gcptest.Server) {
			disks, cloud := connect(t, compute.NewDisksRESTClient, gcptest.Outcome{}, transport.NonBlocking())
			must(t, cloud.Seed("projects/p/zones/us-central1-a/disks/d", ""))
			return func() error {
				_, err := disks.Get(t.Context(), &computepb.GetDiskRequest{Project: "p", Zone: "us-central1-a", Disk: "d"})
				return err
			}, cloud
		},
	}
	for name, grpc := range map[string]bool{"GKE over REST": false, "GKE over gRPC": true} {
		clients[name] = func(t *testing.T) (call, *gcptest.Server) {
			client, cloud := gke(t, grpc)
			must(t, cloud.Seed(gkeCluster, ""))
			return func() error {
				_, err := client.GetCluster(t.Context(), &containerpb.GetClusterRequest{Name: gkeCluster})
				return err
			}, cloud
		}
		virtual(t, name+", a change with no key", func(t *testing.T) {
			client, cloud := gke(t, grpc)
			cloud.Inject(gcptest.Match{}, gcptest.Fault{})
			_, err := client.DeleteCluster(t.Context(), &containerpb.DeleteClusterRequest{Name: gkeCluster})
			if _, again := transport.RetryAfter(err); again || err == nil || len(cloud.Requests(writes)) != 1 {
				t.Errorf("after %d requests, RetryAfter is %v for: %v", len(cloud.Requests(writes)), again, err)
			}
		})
	}
	for client, connect := range clients {
		for name, fault := range map[string]gcptest.Fault{
			"a 503": {}, "a 504": {Status: 504}, "a reset": {Kind: gcptest.Reset},
			"a quota": {Kind: gcptest.RateLimit}, "a 429": {Kind: gcptest.RateLimit, Style: gcptest.Bare429},
		} {
			virtual(t, client+", "+name, func(t *testing.T) {
				call, cloud := connect(t)
				fault.For = time.Minute
				cloud.Inject(gcptest.Match{}, fault)
				for start := time.Now(); ; {
					began, sent := time.Now(), len(cloud.Requests(gcptest.Match{}))
					err := call()
					if sent = len(cloud.Requests(gcptest.Match{})) - sent; sent > 1 || time.Since(began) > 0 {
						t.Fatalf("one call sent %d requests in %v", sent, time.Since(began))
					}
					if err == nil && time.Since(start) >= fault.For {
						return
					}
					after, again := transport.RetryAfter(err)
					if !again || after <= 0 || time.Since(start) > 2*fault.For {
						t.Fatalf("after %v, RetryAfter gave %v and %v for: %v", time.Since(start), after, again, err)
					}
					time.Sleep(after)
				}
			})
		}
	}
}

func TestAGRPCCallThatDoesNotWait(t *testing.T) {
	virtual(t, "gives its token, and says when a busy cluster may be free", func(t *testing.T) {
		cloud, start := cloudWith(t, gcptest.Outcome{Duration: time.Minute}), time.Now()
		gke := overGRPC(t, container.NewClusterManagerClient, cloud, transport.GRPC(transport.NonBlocking()))
		var header metadata.MD
		_, err := gke.CreateNodePool(t.Context(), newPool(), gax.WithGRPCOptions(grpc.Header(&header)))
		must(t, err)
		for range 3 {
			_, err = gke.DeleteCluster(t.Context(), &containerpb.DeleteClusterRequest{Name: gkeCluster})
			if wantCode(t, err, codes.FailedPrecondition); !retriable(err) {
				t.Errorf("RetryAfter is false for: %v", err)
			}
		}
		if sent := len(cloud.Requests(writes)); sent != 2 || time.Since(start) > 0 {
			t.Errorf("%d requests took %v", sent, time.Since(start))
		}
		watcher := opwatch.Watcher{Transport: transport.New(cloud)}
		for _, want := range []opwatch.State{opwatch.Running, opwatch.Succeeded} {
			if _, state, err := watcher.Check(t.Context(), header.Get(transport.UnsettledHeader)[0]); state != want {
				t.Errorf("got %v and %v, want %v", state, err, want)
			}
			time.Sleep(time.Minute)
		}
	})
	virtual(t, "goes as soon as a check over REST has seen the cluster free", func(t *testing.T) {
		const duration = 200 * time.Millisecond // long before the line's first probe
		var token string
		cloud := cloudWith(t, gcptest.Outcome{Duration: duration})
		shared := transport.Shared(transport.NonBlocking(), transport.OnStart(func(op opwatch.Operation) { token = op.Token() }))
		gke := overGRPC(t, container.NewClusterManagerClient, cloud, transport.GRPC(shared))
		_, err := gke.CreateNodePool(t.Context(), newPool())
		must(t, err)
		remove := &containerpb.DeleteClusterRequest{Name: gkeCluster}
		if _, err = gke.DeleteCluster(t.Context(), remove); !retriable(err) {
			t.Fatalf("RetryAfter is false for: %v", err)
		}
		time.Sleep(duration)
		_, _, err = (&opwatch.Watcher{Transport: transport.New(cloud, shared)}).Check(t.Context(), token)
		must(t, err)
		_, err = gke.DeleteCluster(t.Context(), remove)
		must(t, err)
	})
}

func retriable(err error) bool {
	after, again := transport.RetryAfter(err)
	return again && after > 0
}
