package transport_test

import (
	"net/http"
	"testing"

	"github.com/gcpsettle/gcpsettle/transport"
)

func TestAUsersOwnDataIsNoOperation(t *testing.T) {
	for place, url := range map[string]string{
		"a to-do server":           "https://todo.example.com/items",
		"one on loopback":          "http://127.0.0.1:1/v1/projects/home/items",
		"one with Google's path":   "https://todo.example.com/v1/groups",
		"one behind API Gateway":   "https://todo-abc.uc.gateway.dev/v1/items",
		"one on Cloud Endpoints":   "https://todo.endpoints.p.cloud.goog/v1/items",
		"an agent on Vertex AI":    "https://us-central1-aiplatform.googleapis.com/reasoningEngines/v1/projects/p/locations/l/reasoningEngines/1/api/items",
		"a host that starts as us": "https://redis.googleapis.com.example.com/items",
	} {
		for _, body := range []string{
			`{"name":"milk","done":false}`,
			`{"done":false}`,
			`{"name":"milk","done":false,"metadata":{"aisle":7}}`,
			`{"done":true,"error":{"message":"the shop was shut"}}`,
			`{"name":"milk","done":true,"error":{"code":404}}`,
			`{"name":"operations/plan the move","done":false}`,
			`{"name":"departments/operations/staff/7"}`,
			`{"name":"knee","status":"booked","selfLink":"https://example.com/operations/knee"}`,
			`{"name":"operation-7","status":"open","operationType":"knee"}`,
		} {
			virtual(t, place, func(t *testing.T) {
				base := play(ok(body))
				if got := post(t.Context(), transport.New(base), url, "{}"); got.body != body || len(base.sent) != 1 {
					t.Errorf("%s: %d requests, and got %s", body, len(base.sent), got.text())
				}
			})
		}
	}
}

func TestAnOperationOnAnotherHostIsStillOne(t *testing.T) {
	const local, novel = "http://127.0.0.1:1", "http://127.0.0.1:1/v1/things"
	failed := ok(`{"done":true,"error":{"code":13}}`)
	gke := func(more string) string {
		return `{"name":"o","selfLink":"https://container.googleapis.com/v1/projects/1/zones/z/operations/o",` + more + `}`
	}
	for name, c := range map[string]struct {
		url, client string
		answers     []reply
	}{
		"by its name":                    {novel, "", []reply{ok(`{"name":"projects/p/operations/o"}`), failed}},
		"by a name at the root":          {novel, "", []reply{ok(`{"name":"operations/projects/p/o"}`), failed}},
		"by a name with a path after it": {novel, "", []reply{ok(`{"name":"projects/p/operations/Export/1","done":false}`), failed}},
		"by a bare name":                 {novel, "", []reply{ok(`{"name":"operation-1","done":false}`), failed}},
		"by its metadata":                {novel, "", []reply{ok(`{"name":"7","done":false,"metadata":{"@type":"type.googleapis.com/M"}}`), failed}},
		"by a route in a project":        {local + "/v1/projects/p/locations/l/instances", "", []reply{ok(`{"name":"7","done":false}`), failed}},
		"by a route with a verb":         {local + "/v1/speech:longrunningrecognize", "", []reply{ok(`{"name":"7"}`), failed}},
		"by a route and a gRPC code":     {local + "/v1/groups", "", []reply{failed}},
		"by a route and Google's client": {local + "/v1/groups", "gdcl/0.199.0", []reply{ok(`{"name":"7","done":false}`), failed}},
		"by its kind":                    {novel, "", []reply{ok(computeOp("RUNNING", "")), ok(computeOp("DONE", `,"error":"boom"`))}},
		"by GKE's link":                  {novel, "", []reply{ok(gke(`"status":2`)), ok(gke(`"status":"DONE","statusMessage":"m"`))}},
		"on a new API of Google's":       {newAPI, "", []reply{ok(`{"name":"7","done":false}`), failed}},
	} {
		virtual(t, name, func(t *testing.T) {
			req := request(t.Context(), http.MethodPost, c.url, "{}")
			req.Header.Set("X-Goog-Api-Client", c.client)
			wantStatus(t, do(transport.New(play(c.answers...)), req), http.StatusFailedDependency)
		})
	}
}
