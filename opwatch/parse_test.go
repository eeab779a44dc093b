package opwatch_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gcpsettle/gcpsettle/opwatch"
)

func gkeOp(more string) string {
	return `{"name":"o","selfLink":"https://container.googleapis.com/v1/projects/1/zones/z/operations/o",` + more + `}`
}

func TestWhatAnOperationSays(t *testing.T) {
	const compute = `{"kind":"compute#operation","name":"o","status":"DONE",`
	for _, c := range []struct{ name, body, want string }{
		{"Compute's warnings", compute + `"progress":100,"warnings":[{"code":"W","message":"m"}]}`, "DONE 100% [] [W: m]"},
		{"Compute's status as a number", `{"kind":"compute#operation","status":2104194}`, "DONE 0% [] []"},
		{"a partial bulk insert", compute + `"instancesBulkInsertOperationMetadata":{"perLocationStatus":{"zones/z":{"createdVmCount":2,"failedToCreateVmCount":3}}}}`,
			"DONE 0% [] [PARTIAL_RESULT: zones/z: 2 VMs were created and 3 were not]"},
		{"metadata that missed a zone", compute + `"setCommonInstanceMetadataOperationMetadata":{"perLocationOperations":{"a":{},"b":{"error":{"message":"m"}}}}}`,
			"DONE 0% [] [PARTIAL_RESULT: b: m]"},
		{"an error with nothing in it", compute + `"error":{"errors":[{}]}}`, "DONE 0% [] [] failed"},
		{"Deployment Manager", `{"kind":"deploymentmanager#operation","status":"DONE","error":{"errors":[{"code":"C"}]}}`, "DONE 0% [C] [] failed"},
		{"Cloud SQL's warning", `{"kind":"sql#operation","status":2,"apiWarning":{"code":"W"}}`, "RUNNING 0% [] [W]"},
		{"GKE while aborting", gkeOp(`"status":4,"statusMessage":"m"`), "ABORTING 0% [] []"},
		{"GKE's progress", gkeOp(`"status":2,"progress":{"metrics":[{"name":"NODES_TOTAL","intValue":"4"},{"name":"NODES_DONE","intValue":"1"}]}`), "RUNNING 25% [] []"},
		{"GKE's detail alone", gkeOp(`"status":"DONE","detail":"m"`), "DONE 0% [] []"},
		{"GKE's conditions alone", gkeOp(`"status":"DONE","nodepoolConditions":[{"code":"GCE_STOCKOUT","message":"m"}]`), "DONE 0% [GCE_STOCKOUT: m] [] failed"},
		{"GKE's advice", gkeOp(`"status":"DONE","clusterConditions":[{"code":"CA_EXPIRING","message":"m"}]`), "DONE 0% [] [CA_EXPIRING: m]"},
		{"GKE's one failure in three places", gkeOp(`"status":"DONE","statusMessage":"m","error":{"code":8,"message":"m"},` +
			`"clusterConditions":[{"code":"GCE_STOCKOUT","message":"m"}]`), "DONE 0% [RESOURCE_EXHAUSTED: m GCE_STOCKOUT] [] failed"},
		{"a response without done", `{"name":"operations/o","response":{}}`, "RUNNING 0% [] []"},
		{"an error without done", `{"name":"operations/o","error":{"code":13}}`, "RUNNING 0% [] []"},
		{"done with no name", `{"done":true}`, "DONE 0% [] []"},
		{"a null error", `{"done":true,"error":null}`, "DONE 0% [] []"},
		{"partial failures", `{"done":true,"metadata":{"progressPercent":100,"partialFailures":[{"code":5,"message":"m"}],"failureCount":"2"}}`,
			"DONE 100% [] [PARTIAL_RESULT: m PARTIAL_RESULT: 2 items failed]"},
		{"Cloud Storage", `{"kind":"storage#operation","done":true,"error":{"code":7,"message":"m"}}`, "DONE 0% [PERMISSION_DENIED: m] [] failed"},
		{"Cloud DNS", `{"kind":"dns#operation","id":"1","status":"done"}`, "done 0% [] []"},
	} {
		t.Run(c.name, func(t *testing.T) {
			op, ok := opwatch.Parse([]byte(c.body))
			got := fmt.Sprintf("%s %d%% %v %v", op.Status, op.Progress, op.Errors, op.Warnings)
			if op.Err() != nil {
				got += " failed"
			}
			if !ok || got != c.want || op.Done != strings.EqualFold(op.Status, "done") {
				t.Errorf("got %q (done %t), want %q", got, op.Done, c.want)
			}
		})
	}
}

func TestMessagesAreFitForOneLine(t *testing.T) {
	for name, c := range map[string]struct{ message, want string }{
		"a Go trace":              {`bad\ngoroutine 7 [running]:\nruntime/debug.Stack(0x0)\n\tstack.go:24 +0xa7\ncreated by main\n\tm.go:1\ngoogle3/clo`, "bad"},
		"a flattened trace":       {`bad goroutine 7 [running]: runtime/debug.Stack(0x0) stack.go:24`, "bad"},
		"a cause after the trace": {`bad\ngoroutine 7 [running]:\nf(0x0)\n\tf.go:1\nNo more IPs`, "bad No more IPs"},
		"an indented cause":       {`bad\ngoroutine 7 [running]:\nf(0x0)\n\tf.go:1\n\t(2) No more IPs`, "bad (2) No more IPs"},
		"frames alone":            {`bad\nf(0x0)\n\tf.go:1 +0x1\ng(0x0)\n\tg.go:2`, "bad"},
		"a Java trace":            {`bad\n\tat com.google.A.b(A.java:1)\n\tat com.google.C.<init>(C.java:2)`, "bad"},
		"markup":                  {`<eye3 title='/X'/> it exists`, "it exists"},
		"terminal controls":       {`a\u001b[2Jb\r\nc`, "a [2Jb c"},
		"an API key":              {`Consumer 'api_key:abc123' has been suspended`, "Consumer 'api_key:REDACTED' has been suspended"},
	} {
		op, _ := opwatch.Parse([]byte(gkeOp(`"status":"DONE","statusMessage":"` + c.message + `"`)))
		if got := op.Errors[0].Message; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAFailuresTextIsShort(t *testing.T) {
	item := `{"code":"C","message":"start ` + strings.Repeat("é", 5000) + ` end"}`
	op, _ := opwatch.Parse([]byte(`{"kind":"compute#operation","status":"DONE","error":{"errors":[` + strings.Repeat(item+",", 99) + item + `]}}`))
	if text := op.Err().Error(); len(text) > 6000 || !strings.HasSuffix(text, "end; and 95 more") || len(op.Errors) != 100 {
		t.Errorf("%d errors in %d bytes: …%s", len(op.Errors), len(text), text[len(text)-40:])
	}
}
