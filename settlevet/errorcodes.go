package settlevet

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/operations"
)

// ErrorCodes reports a call whose program branches on the error codes of the finished
// operation. A failure would come from the call itself, and never get that far.
var ErrorCodes = rule("errorcodes", "report tests of an operation's error codes that gcpsettle would bypass", checkErrorCodes)

func checkErrorCodes(c *checker) {
	for _, start := range c.Starts {
		// Under NoWait too, an operation that has already failed is an error of the call.
		if c.HasOption(start.Call, "KeepFailedOperations", "ResendOnly") {
			continue
		}
		if c.TestsCodes(start) || classifiesOnlyWaitError(start) {
			c.report(start.Call, "starts an operation whose error codes are tested after its wait. Under gcpsettle the call itself would fail first: use transport.KeepFailedOperations, or give its error to opwatch.FailedOperation")
		}
	}
}

// classifiesOnlyWaitError reports whether the error of a wait gets a test that the call's own does not.
func classifiesOnlyWaitError(start *operations.Start) bool {
	ofCall := classifiers(start.Call)
	for _, wait := range start.Waits {
		call, ok := wait.(ssa.CallInstruction)
		if ok && slices.ContainsFunc(classifiers(call), func(test string) bool { return !slices.Contains(ofCall, test) }) {
			return true
		}
	}
	return false
}

// classifiers names the tests of what kind of error call has returned, such as status.Code or IsNotFound.
func classifiers(call ssa.CallInstruction) []string {
	var tests []string
	for _, use := range flow.Uses(flow.Errors(call)...) {
		if assertion, ok := use.Instr.(*ssa.TypeAssert); ok {
			tests = append(tests, types.TypeString(assertion.AssertedType, nil))
		}
		test := use.Call()
		if test == nil || !flow.IsError(use.Value.Type()) {
			continue
		}
		// These two ask whether the wait ran out of time, and not how the operation ended.
		name := flow.CalleeName(test)
		if name != "Is" && name != "Interrupted" && (name == "Code" || flow.Returns(test.Common().Signature(), flow.IsBool)) {
			tests = append(tests, name)
		}
	}
	return tests
}
