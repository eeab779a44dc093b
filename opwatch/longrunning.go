package opwatch

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
	"github.com/gcpsettle/gcpsettle/internal/routes"
)

var longrunning = &dialect{
	name: "longrunning",
	// Many resources have a name and metadata, or a "done". None has only these keys.
	matches: func(doc jsonscan.Object) bool {
		return hasOnly(doc, longrunningKeys) && isWellTyped(doc) && (doc.Raw("done") != nil || namesOperation(doc.Text("name")))
	},
	read:     readLongrunning,
	locate:   locateLongrunning,
	longPoll: waitLongrunning,
}

// vertexPrediction is the operation of predictLongRunning, which is polled by POST.
var vertexPrediction = &dialect{
	name:    "vertex-prediction",
	matches: func(jsonscan.Object) bool { return false },
	read:    readLongrunning,
	locate:  locateLongrunning,
	get: func(op *Operation) query {
		path := op.address.path
		body, _ := json.Marshal(struct {
			Name string `json:"operationName"`
		}{op.Name})
		model := path[:max(strings.LastIndex(path, "/operations/"), 1)]
		return query{method: http.MethodPost, path: model + ":fetchPredictOperation", body: string(body)}
	},
}

// longrunningOf returns the dialect of a google.longrunning operation that the call started.
// The Gemini API has predictLongRunning too, on "models/*", and is polled like any other.
func longrunningOf(doc jsonscan.Object, call *apicall.Description) *dialect {
	model, _, named := strings.Cut(doc.Text("name"), "/operations/")
	predicts := strings.HasSuffix(strings.TrimRight(call.URL.Path, "/"), ":predictLongRunning")
	if predicts && named && call.Service != "generativelanguage" && !fits(model, "models/*") {
		return vertexPrediction
	}
	return longrunning
}

var longrunningKeys = []string{"name", "metadata", "done", "error", "response"}

func hasOnly(doc jsonscan.Object, keys []string) bool {
	for m := range doc.All() {
		if !slices.Contains(keys, string(m.Key)) {
			return false
		}
	}
	return true
}

// isWellTyped rules out a user's own data with the same keys.
func isWellTyped(doc jsonscan.Object) bool {
	done, failure := doc.Raw("done"), doc.Raw("error")
	return (done == nil || string(done) == "true" || string(done) == "false") && (failure == nil || failure[0] == '{')
}

// isMarked reports whether a document has an operation's name and a second sign of being one.
func isMarked(doc jsonscan.Object) bool {
	return namesOperation(doc.Text("name")) && (doc.Raw("done") != nil || doc.Object("metadata").Raw("@type") != nil)
}

// isMaskedName reports whether a field mask has left only a name, in which
// "operations" is the ID of some parent.
func isMaskedName(doc jsonscan.Object, call *apicall.Description) bool {
	name := doc.Text("name")
	return doc.Len() == 1 && call.Masked() &&
		!strings.HasPrefix(name, "operations/") && !strings.HasSuffix(name, "/operations/"+apiurl.Last(name))
}

func namesOperation(name string) bool {
	return strings.HasPrefix(name, "operations/") || strings.HasPrefix(name, "transferOperations/") ||
		strings.Contains(name, "/operations/") || strings.Contains(name, "/warehouseOperations/")
}

func readLongrunning(doc jsonscan.Object, op *Operation) bool {
	metadata := doc.Object("metadata")
	op.Name, op.Detail = doc.Text("name"), cmp.Or(metadata.Text("statusMessage"), metadata.Text("statusDetail"))
	op.Type = cmp.Or(metadata.Text("verb"), metadata.Text("operationType"))
	op.Target = cmp.Or(metadata.Text("target"), doc.Object("response").Text("name"))
	op.Progress, _ = strconv.Atoi(cmp.Or(metadata.Text("progressPercent"), metadata.Text("progressPercentage"),
		metadata.Object("progress").Text("progressPercent"), "0"))
	// Only "done" ends the wait: Firestore sends a response before it.
	op.Done, op.Status = doc.Text("done") == "true", "RUNNING"
	if op.Done {
		op.Status = "DONE"
		readStatus(doc.Raw("error"), op)
		readWarnings(doc, op)
	}
	return op.Name != "" || doc.Raw("done") != nil
}

// polledAtV1 lists the versions whose operations have a getter only in v1.
var polledAtV1 = map[string][]string{
	"cloudasset":           {"v1p4beta1"},
	"cloudresourcemanager": {"v2", "v2beta1"},
	"cloudshell":           {"v1alpha1"},
	"colaboratory":         {"v1beta"},
	"datastore":            {"v1beta1"},
	"firestore":            {"v1beta1", "v1beta2"},
	"metastore":            {"v2", "v2alpha", "v2beta"},
	"remotebuildexecution": {"v2"},
	"videointelligence":    {"v1beta2", "v1p1beta1", "v1p2beta1", "v1p3beta1"},
	"vision":               {"v1p1beta1", "v1p2beta1", "v1p3beta1", "v1p4beta1"},
}

// An apiVersion is one version of a service's API.
type apiVersion struct{ service, version string }

// polledUnder lists the versions whose getter puts a segment before the name.
var polledUnder = map[apiVersion]string{
	{"drive", "v3"}:             "operations/",
	{"pubsublite", "v1"}:        "admin/",
	{"speech", "v1"}:            "operations/",
	{"speech", "v1beta1"}:       "operations/",
	{"speech", "v1p1beta1"}:     "operations/",
	{"streetviewpublish", "v1"}: "photoSequence/",
}

func locateLongrunning(_ jsonscan.Object, op *Operation, call *url.URL) address {
	root, _ := apiurl.Next(op.Name)
	prefix := callPrefix(call, root)
	version := apiurl.Last(prefix)
	if slices.Contains(polledAtV1[op.Service], version) {
		prefix = strings.TrimSuffix(prefix, version) + "v1"
	}
	under := polledUnder[apiVersion{op.Service, version}]
	if under == "" && !strings.Contains(op.Name, "/") {
		under = "operations/"
	}
	return at(prefix, under+strings.TrimPrefix(op.Name, under))
}

// waitForms says how each API with a :wait takes its timeout.
var waitForms = map[string]query{
	"aiplatform":              {method: http.MethodPost, params: "timeout=60s"},
	"ondemandscanning":        {method: http.MethodPost, params: "timeout=60s"},
	"colaboratory":            {method: http.MethodGet, params: "timeout=60s"},
	"checks":                  {method: http.MethodPost, body: `{"timeout":"60s"}`},
	"firebaseappdistribution": {method: http.MethodPost, body: `{"timeout":"60s"}`},
	"run":                     {method: http.MethodPost, body: `{"timeout":"60s"}`},
	"translate":               {method: http.MethodPost, body: `{"timeout":"60s"}`},
	"translation":             {method: http.MethodPost, body: `{"timeout":"60s"}`},
}

func waitLongrunning(op *Operation) (query, bool) {
	q, ok := waitForms[op.Service]
	q.path = op.address.path + ":wait"
	if ok && q.method == http.MethodPost {
		// Vertex AI has a wait for only some of its operations.
		route, _ := routes.Find(op.Service, q.method, q.path)
		ok = route.LongPoll
	}
	return q, ok
}
