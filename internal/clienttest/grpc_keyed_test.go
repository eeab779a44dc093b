package clienttest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"cloud.google.com/go/redis/cluster/apiv1/clusterpb"
)

func newRedisCluster(id string) *clusterpb.CreateClusterRequest {
	return &clusterpb.CreateClusterRequest{Parent: region, ClusterId: id, Cluster: &clusterpb.Cluster{}}
}

// redisClusters serves the creates of Memorystore for Redis Cluster, which take a
// request_id. The fake deduplicates only Compute's changes, so each cluster is a disk there.
func redisClusters(cloud http.RoundTripper) http.RoundTripper {
	const zone = "https://compute.googleapis.com/compute/v1/projects/p/zones/us-central1-a"
	return backendFunc(func(req *http.Request) (*http.Response, error) {
		target, body := zone+"/operations/"+path.Base(req.URL.Path), ""
		if query := req.URL.Query(); req.Method == http.MethodPost {
			target = zone + "/disks?" + url.Values{"requestId": query["requestId"]}.Encode()
			body = fmt.Sprintf(`{"name":%q}`, query.Get("clusterId"))
		}
		disks, err := http.NewRequestWithContext(req.Context(), req.Method, target, strings.NewReader(body))
		if err != nil {
			return nil, err
		}
		disks.Header = req.Header
		resp, err := cloud.RoundTrip(disks)
		if err != nil || resp.StatusCode != http.StatusOK {
			return resp, err
		}
		data, err := io.ReadAll(resp.Body)
		if err != nil {
			return resp, nil // Its reader meets the same error.
		}
		return asLongrunning(data)
	})
}

func asLongrunning(computeOperation []byte) (*http.Response, error) {
	var op struct {
		Name, Status, TargetLink string
		Error                    struct{ Errors []struct{ Message string } }
	}
	if err := json.Unmarshal(computeOperation, &op); err != nil {
		return nil, err
	}
	const types = typesPrefix + "google.cloud.redis.cluster.v1."
	cluster, end := region+"/clusters/"+path.Base(op.TargetLink), ""
	if len(op.Error.Errors) > 0 {
		end = fmt.Sprintf(`,"done":true,"error":{"code":14,"message":%q}`, op.Error.Errors[0].Message)
	} else if op.Status == "DONE" {
		end = fmt.Sprintf(`,"done":true,"response":{"@type":"%sCluster","name":%q}`, types, cluster)
	}
	return jsonResponse(http.StatusOK, fmt.Sprintf(`{"name":"%s/operations/%s","metadata":{"@type":"%sOperationMetadata","target":%q}%s}`,
		region, op.Name, types, cluster, end))
}
