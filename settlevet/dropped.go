package settlevet

import (
	"slices"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/google"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/operations"
)

// Dropped reports a call that starts an operation, if the operation is discarded or
// only logged. One that is waited for, returned, stored or passed on is not reported,
// nor is one whose name is.
var Dropped = rule("dropped", "report operations that nobody waits for", checkDropped)

func checkDropped(c *checker) {
	for _, start := range c.Starts {
		if google.OperationResult(start.Call.Common().Signature()) == nil || start.IsKept(flow.Passed, flow.Stored, flow.Returned) || testsStatus(start) {
			continue
		}
		fate := "nobody waits for"
		if start.IsKept(flow.Logged) {
			fate = "is only logged"
		}
		c.report(start.Call, "starts an operation that %s, so it can fail unseen: wait for it and check its error", fate)
	}
}

// testsStatus reports whether the program asks if the operation has already ended, as some do at once.
func testsStatus(start *operations.Start) bool {
	return slices.ContainsFunc(start.Uses, func(use flow.Use) bool {
		return use.Kind == flow.Tested && google.IsStatusField(use.Field)
	})
}
