package clienttest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	container "cloud.google.com/go/container/apiv1"
	"cloud.google.com/go/container/apiv1/containerpb"
	redis "cloud.google.com/go/redis/apiv1"
	"cloud.google.com/go/redis/apiv1/redispb"
	"google.golang.org/api/option"
	storage "google.golang.org/api/storage/v1"

	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

// A fixedAnswer gives every request one body.
type fixedAnswer struct {
	body     string
	requests int
}

func (f *fixedAnswer) RoundTrip(req *http.Request) (*http.Response, error) {
	f.requests++
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(f.body)), Request: req}, nil
}

// errorWithReason is the part of *apierror.APIError that callers decide by.
type errorWithReason interface {
	error
	Reason() string
	Domain() string
	Metadata() map[string]string
}

func TestAFailureHasItsReasonAndIsSentOnce(t *testing.T) {
	type call func(context.Context, option.ClientOption) error
	var (
		createRedis call = func(ctx context.Context, o option.ClientOption) error {
			client, err := redis.NewCloudRedisRESTClient(ctx, o)
			if err == nil {
				_, err = client.CreateInstance(ctx, &redispb.CreateInstanceRequest{Parent: location})
			}
			return err
		}
		// The client resends this method on some errors.
		deleteCluster call = func(ctx context.Context, o option.ClientOption) error {
			client, err := container.NewClusterManagerRESTClient(ctx, o)
			if err == nil {
				_, err = client.DeleteCluster(ctx, &containerpb.DeleteClusterRequest{Name: location + "/clusters/c"})
			}
			return err
		}
		restoreObjects call = func(ctx context.Context, o option.ClientOption) error {
			service, err := storage.NewService(ctx, o)
			if err == nil {
				_, err = service.Objects.BulkRestore("b", &storage.BulkRestoreObjectsRequest{}).Context(ctx).Do()
			}
			return err
		}
		insertDisk call = func(ctx context.Context, o option.ClientOption) error {
			client, err := compute.NewDisksRESTClient(ctx, o)
			if err == nil {
				_, err = client.Insert(ctx, &computepb.InsertDiskRequest{Project: "p", Zone: "z", DiskResource: &computepb.Disk{}})
			}
			return err
		}
	)
	const (
		status = `"error":{"code":14,"message":"m","details":[{"@type":"type.googleapis.com/google.unlinked.Detail","a":1},` +
			`{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"1s"},` +
			`{"@type":"type.googleapis.com/google.rpc.ErrorInfo","reason":"RATE_LIMIT_EXCEEDED","domain":"d","metadata":{"k":"v"}}]}}`
		limited     = "RATE_LIMIT_EXCEEDED d map[k:v]"
		computeHead = `{"kind":"compute#operation","name":"o","status":"DONE","httpErrorStatusCode":`
	)
	for _, c := range []struct {
		name       string
		call       call
		body       string
		want, text string
	}{
		{"google.longrunning", createRedis, `{"name":"operations/o","done":true,` + status, limited, "retry in 1s"},
		{"GKE", deleteCluster, `{"name":"operation-1","operationType":2,"status":3,` + status, limited, "retry in 1s"},
		{"Cloud Storage", restoreObjects, `{"kind":"storage#operation","done":true,` + status, limited, "retryDelay"},
		{"Compute's quota", insertDisk, computeHead + `403,"error":{"errors":[{"code":"QUOTA_EXCEEDED","errorDetails":[` +
			`{"quotaInfo":{"metricName":"cpus","limit":8,"dimensions":{"region":"r"}}}]}]}}`,
			"QUOTA_EXCEEDED compute.googleapis.com map[limit:8 metricName:cpus region:r]", "Error 403"},
		{"Compute's stockout", insertDisk, computeHead + `503,"error":{"errors":[{"code":"ZONE_RESOURCE_POOL_EXHAUSTED","errorDetails":[` +
			`{"help":{"links":[{"url":"u"}]}},{"localizedMessage":{"locale":"en-US","message":"try zone b"}},` +
			`{"errorInfo":{"reason":"resource_availability","domain":"d","metadatas":{"zonesAvailable":""}}}]}]}}`,
			"resource_availability d map[zonesAvailable:]", "url = u\nerror details: name = LocalizedMessage locale = en-US msg = try zone b"},
	} {
		virtual(t, c.name, func(t *testing.T) {
			base := &fixedAnswer{body: c.body}
			err := c.call(t.Context(), option.WithHTTPClient(&http.Client{Transport: transport.New(base)}))
			apiErr, ok := errors.AsType[errorWithReason](err)
			if !ok {
				t.Fatalf("got %v", err)
			}
			if got := fmt.Sprint(apiErr.Reason(), " ", apiErr.Domain(), " ", apiErr.Metadata()); got != c.want || !strings.Contains(err.Error(), c.text) {
				t.Errorf("got %q, want %q, from %v", got, c.want, err)
			}
			if op, failed := opwatch.FailedOperation(err); !failed || string(op.Body) != c.body || base.requests != 1 {
				t.Errorf("sent %d times, and the operation is %s", base.requests, op.Body)
			}
		})
	}
}
