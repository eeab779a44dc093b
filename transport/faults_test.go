package transport_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/container/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

// These tests replay reported faults through Google's generated clients, first
// as they come and then over the transport.

func computeClient(t *testing.T, rt http.RoundTripper) *compute.Service {
	svc, err := compute.NewService(t.Context(), option.WithHTTPClient(&http.Client{Transport: rt}))
	must(t, err)
	return svc
}

func poolsClient(t *testing.T, rt http.RoundTripper) *container.ProjectsLocationsClustersNodePoolsService {
	svc, err := container.NewService(t.Context(), option.WithHTTPClient(&http.Client{Transport: rt}))
	must(t, err)
	return svc.Projects.Locations.Clusters.NodePools
}

// fakeWith returns a fake with one cluster, whose operations all go one way.
func fakeWith(t *testing.T, outcome gcptest.Outcome) *gcptest.Server {
	fake := new(gcptest.Server)
	must(t, fake.Seed(clusterName, ""))
	fake.Plan(gcptest.Match{}, outcome)
	return fake
}

func createPool(t *testing.T, rt http.RoundTripper) (*container.Operation, error) {
	return poolsClient(t, rt).Create(clusterName, &container.CreateNodePoolRequest{NodePool: &container.NodePool{Name: "n"}}).Do()
}

// apiErr asserts the error's type as much calling code does, without errors.As.
func apiErr(t *testing.T, err error) *googleapi.Error {
	t.Helper()
	e, ok := err.(*googleapi.Error) //nolint:errorlint // See above.
	if !ok {
		t.Fatalf("got %T (%v), want a *googleapi.Error", err, err)
	}
	return e
}

func TestDiskInsertMeetsStockout(t *testing.T) {
	stockout := gcptest.Outcome{Duration: 20 * time.Second, Failure: &gcptest.Failure{Code: gcptest.Stockout}}
	virtual(t, "without the transport it looks like a success", func(t *testing.T) {
		fake := fakeWith(t, stockout)
		_, err := computeClient(t, fake).Disks.Insert("p", "us-central1-a", &compute.Disk{Name: "d"}).Do()
		time.Sleep(time.Minute)
		if _, exists := fake.Resource(diskName); err != nil || exists {
			t.Errorf("error %v, disk exists %t; want neither", err, exists)
		}
	})
	virtual(t, "with it the caller gets the reason", func(t *testing.T) {
		svc := computeClient(t, transport.New(fakeWith(t, stockout)))
		_, err := svc.Disks.Insert("p", "us-central1-a", &compute.Disk{Name: "d"}).Fields("name").Do()
		if e := apiErr(t, err); e.Code != http.StatusFailedDependency || e.Errors[0].Reason != gcptest.Stockout {
			t.Errorf("got %d %v", e.Code, e.Errors)
		}
		wantText(t, err.Error(), gcptest.Stockout, diskName)
		op, found := opwatch.FailedOperation(err)
		if !found || op.Target != diskName || op.Errors[0].Code != gcptest.Stockout || op.Token() == "" {
			t.Errorf("recovered %t %+v", found, op)
		}
		wantText(t, string(op.Body), `httpErrorStatusCode`)
	})
}

func TestTeardownMeetsSpentQuota(t *testing.T) {
	teardown := func(t *testing.T, wrap func(*gcptest.Server) http.RoundTripper) (left int, err error) {
		fake := new(gcptest.Server)
		for _, name := range []string{"a", "b"} {
			must(t, fake.Seed("projects/p/zones/us-central1-a/instanceGroupManagers/"+name, ""))
		}
		fake.Inject(gcptest.Match{Action: "instanceGroupManagers.list"}, gcptest.Fault{Kind: gcptest.RateLimit, For: 3 * time.Minute})
		groups := computeClient(t, wrap(fake)).InstanceGroupManagers
		err = groups.List("p", "us-central1-a").Pages(t.Context(), func(page *compute.InstanceGroupManagerList) error {
			for _, group := range page.Items {
				if _, err := groups.Delete("p", "us-central1-a", group.Name).Do(); err != nil {
					return err
				}
			}
			return nil
		})
		return len(fake.Resources()), err
	}
	virtual(t, "without the transport it leaves groups behind", func(t *testing.T) {
		left, err := teardown(t, func(fake *gcptest.Server) http.RoundTripper { return fake })
		if apiErr(t, err).Code != http.StatusForbidden || left != 2 {
			t.Errorf("got %v with %d left", err, left)
		}
	})
	virtual(t, "with it the teardown completes", func(t *testing.T) {
		if left, err := teardown(t, func(fake *gcptest.Server) http.RoundTripper { return transport.New(fake) }); err != nil || left != 0 {
			t.Errorf("got %v with %d left", err, left)
		}
	})
}

func TestPoolIsProvisioningAfterDone(t *testing.T) {
	slow := gcptest.Outcome{Duration: time.Minute, Unready: 5 * time.Minute}
	virtual(t, "without the transport DONE comes too early", func(t *testing.T) {
		fake := fakeWith(t, slow)
		_, err := createPool(t, fake)
		must(t, err)
		time.Sleep(time.Minute)
		if pool, _ := fake.Resource(poolName); !fake.Operations(gcptest.Match{})[0].Done || pool.Status != "PROVISIONING" {
			t.Errorf("the pool is %s", pool.Status)
		}
	})
	virtual(t, "with it the call returns once the pool runs", func(t *testing.T) {
		fake := fakeWith(t, slow)
		op, err := createPool(t, transport.New(fake))
		must(t, err)
		if pool, _ := fake.Resource(poolName); op.Status != "DONE" || pool.Status != "RUNNING" {
			t.Errorf("the operation is %s and the pool %s", op.Status, pool.Status)
		}
	})
	virtual(t, "or with its state if it never does", func(t *testing.T) {
		start := time.Now()
		_, err := createPool(t, transport.New(fakeWith(t, gcptest.Outcome{Unready: gcptest.Forever})))
		if !errors.As(err, new(*opwatch.NotReadyError)) {
			t.Fatalf("got %v", err)
		}
		wantText(t, err.Error(), "PROVISIONING", "nodePools/n")
		wantBetween(t, time.Since(start), 30*time.Minute, 31*time.Minute)
	})
}

func TestUpgradeTimesOutWithOnlyAStatusMessage(t *testing.T) {
	upgrade := func(t *testing.T, wrap func(http.RoundTripper) http.RoundTripper) (*gcptest.Server, *container.Operation, error) {
		fake := fakeWith(t, gcptest.Outcome{
			Duration: 106 * time.Minute, Failure: &gcptest.Failure{MessageOnly: true, Message: "Timed out waiting for nodes to upgrade"},
		})
		must(t, fake.Seed(poolName, ""))
		op, err := poolsClient(t, wrap(fake)).Update(poolName, &container.UpdateNodePoolRequest{NodeVersion: "1.34"}).Do()
		return fake, op, err
	}
	virtual(t, "without the transport it is DONE with no error", func(t *testing.T) {
		fake, op, err := upgrade(t, func(rt http.RoundTripper) http.RoundTripper { return rt })
		must(t, err)
		time.Sleep(106 * time.Minute)
		final := get(t.Context(), fake, op.SelfLink).body
		if wantText(t, final, "DONE"); strings.Contains(final, `"error"`) {
			t.Errorf("the operation has an error: %s", final)
		}
	})
	virtual(t, "with it that is an error", func(t *testing.T) {
		start := time.Now()
		_, _, err := upgrade(t, func(rt http.RoundTripper) http.RoundTripper { return transport.New(rt) })
		wantText(t, apiErr(t, err).Message, "Timed out waiting for nodes to upgrade")
		wantBetween(t, time.Since(start), 106*time.Minute, 107*time.Minute)
	})
}

func TestPoolCreateFailsWithAStackTrace(t *testing.T) {
	failure := gcptest.Outcome{
		Duration: 13 * time.Minute, Failure: &gcptest.Failure{MessageOnly: true, StackTrace: true, Message: "kube-apiserver is unhealthy"},
	}
	virtual(t, "without the transport the call succeeds and the cause is buried", func(t *testing.T) {
		fake := fakeWith(t, failure)
		op, err := createPool(t, fake)
		must(t, err)
		time.Sleep(13 * time.Minute)
		wantText(t, get(t.Context(), fake, op.SelfLink).body, "goroutine")
	})
	virtual(t, "with it the error gives the cause alone", func(t *testing.T) {
		_, err := createPool(t, transport.New(fakeWith(t, failure)))
		if message := apiErr(t, err).Message; !strings.HasSuffix(message, "failed: kube-apiserver is unhealthy") || len(err.Error()) > 300 {
			t.Errorf("got %v", err)
		}
	})
}
