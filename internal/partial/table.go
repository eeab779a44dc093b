package partial

import (
	_ "embed"
	"strings"
	"sync"
)

//go:generate go run -C ../routes/gen ./partial

//go:embed table.txt
var generated string

// unpublished has the places that the discovery documents do not show, in the same
// form. Most are from the APIs' protos. The last few are common names in the part
// of an operation where no API has put them yet.
const unpublished = `
metadata.batchCreateInstancesMetadata.instanceStatuses.*.error failure alloydb
metadata.batchRecognizeMetadata.transcriptionMetadata.*.error failure speech
metadata.batchStats.failedRequestCount count generativelanguage
metadata.error failure translate
metadata.errorDetail failure gkemulticloud
metadata.failedCharacters count translate
metadata.failedCount count storage
metadata.failedPages count translate
metadata.job.counters.failedObjectCount count storagebatchoperations
metadata.job.errorSummaries.[] failure storagebatchoperations
metadata.operationMetadata.counters.objectsFailed count parallelstore
metadata.operationMetadata.counters.objectsFailedCount count lustre
metadata.operationMetadata.errorSummaries.[] failure lustre
metadata.operationMetadata.errorSummary.[] failure parallelstore
metadata.status.failureCount count visionai
metadata.uploadStats.failedValidationCount count contactcenterinsights
response.failedCharacters count translate
response.failedPages count translate
response.failedRagFilesCount count aiplatform
response.partiesFailedToDowntier count financialservices
response.partiesFailedToRemove count financialservices
response.results.*.error failure speech
metadata.errorSamples.[] failure
response.failedCount count
response.failureCount count
response.partialFailures.[] failure
`

// The steps of a path that are not keys.
const (
	eachElement = "[]"
	eachValue   = "*"
)

// A kind says what is found at a place.
type kind string

const (
	count   kind = "count"   // a number of failures
	status  kind = "status"  // a google.rpc.Status, which may say that all went well
	failure kind = "failure" // anything that is there only when something failed
)

// A node is one step of a path. It is a place if it has a kind.
type node struct {
	key      string
	kind     kind
	children map[string]*node
}

var places = sync.OnceValue(func() *node {
	root := new(node)
	for line := range strings.Lines(generated + unpublished) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] != "#" {
			root.add(fields[0], kind(fields[1]))
		}
	}
	return root
})

func (n *node) add(path string, k kind) {
	for key := range strings.SplitSeq(path, ".") {
		if n.children == nil {
			n.children = map[string]*node{}
		}
		if n.children[key] == nil {
			n.children[key] = &node{key: key}
		}
		n = n.children[key]
	}
	n.kind = k
}
