package throttle

import (
	"fmt"
	"net/http"
	"time"
)

const (
	computeAPI = "https://compute.googleapis.com/compute/v1/"
	gkeAPI     = "https://container.googleapis.com/v1/"
	sqlAPI     = "https://sqladmin.googleapis.com/v1/"
	secretsAPI = "https://secretmanager.googleapis.com/v1/"
	vertexAPI  = "https://us-central1-aiplatform.googleapis.com/v1/"
	geminiAPI  = "https://generativelanguage.googleapis.com/v1beta/"

	zone     = "projects/demo/zones/us-central1-a"
	location = "projects/demo/locations/us-central1"
	disk     = zone + "/disks/data"
	cluster  = location + "/clusters/main"
	database = "projects/demo/instances/main"
)

// A call is a request to make.
type call struct {
	method, url, body       string
	headerName, headerValue string
	tenant                  string        // the quota project that the base adds
	timeout                 time.Duration // none if zero
}

func get(url string) call { return call{method: http.MethodGet, url: url} }

func post(url, body string) call { return call{method: http.MethodPost, url: url, body: body} }

func patch(url string) call { return call{method: http.MethodPatch, url: url, body: "{}"} }

func (c call) within(timeout time.Duration) call {
	c.timeout = timeout
	return c
}

func (c call) with(name, value string) call {
	c.headerName, c.headerValue = name, value
	return c
}

func (c call) as(user string) call { return c.with("Authorization", "Bearer "+user) }

func (c call) forTenant(quotaProject string) call {
	c.tenant = quotaProject
	return c
}

// inTurn makes a series that goes through the given calls again and again.
func inTurn(calls ...call) func(int) call {
	return func(i int) call { return calls[i%len(calls)] }
}

// inserts makes a series of new resources in a Compute or Cloud SQL collection.
func inserts(collection string) func(int) call {
	return func(i int) call { return post(collection, fmt.Sprintf(`{"name":"r%d"}`, i)) }
}

var (
	getDisk = get(computeAPI + disk)

	insertDisk     = inserts(computeAPI + zone + "/disks")
	insertAddress  = inserts(computeAPI + "projects/demo/regions/us-central1/addresses")
	insertDatabase = inserts(sqlAPI + "projects/demo/instances")
)

func generate(model string) call {
	return post(vertexAPI+location+"/publishers/google/models/"+model+":generateContent", "{}")
}

func labelCluster(name string) call { return post(gkeAPI+name+":setResourceLabels", "{}") }

func getSecret(i int) call { return get(fmt.Sprintf("%sprojects/demo/secrets/s%d", secretsAPI, i)) }
