package settlevet

import (
	"iter"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/google"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/operations"
)

// Deadline reports a call whose deadline is meant for one request: it is shorter than
// the wait's, or is the Timeout of an http.Client. It would have to cover the operation.
var Deadline = rule("deadline", "report deadlines that would cut a wait short under gcpsettle", checkDeadline)

func checkDeadline(c *checker) {
	starts := c.wouldBlock("HandBackAfter")
	for _, start := range starts {
		for _, deadline := range operations.Deadlines(start.Call) {
			if !c.coversWait(deadline, start) {
				c.report(start.Call, "has a deadline (%s) that is not meant for its wait. Under gcpsettle it must cover the whole operation: lengthen it, or use transport.HandBackAfter", c.where(deadline))
				break
			}
		}
	}
	for _, client := range c.constructors() {
		c.checkClientTimeout(client, starts)
	}
}

// coversWait reports whether the wait has the same deadline as the call, or one that is no longer.
func (c *checker) coversWait(deadline *ssa.Call, start *operations.Start) bool {
	for _, wait := range start.Waits {
		call, ok := wait.(ssa.CallInstruction)
		if ok && slices.Contains(operations.Deadlines(call), deadline) {
			return true
		}
		limit, ok := c.Limit(wait).(ssa.CallInstruction)
		if !ok {
			continue
		}
		length := operations.Length(limit)
		if limit == deadline || 0 < length && length <= operations.Length(deadline) {
			return true
		}
	}
	return false
}

// checkClientTimeout reports the calls of a client whose http.Client has a Timeout. If
// they are all in other packages, it reports the option.
func (c *checker) checkClientTimeout(client constructor, starts []*operations.Start) {
	option := client.option(optionPackage, "WithHTTPClient")
	if option == nil || !google.HasOperations(client.result()) || c.HasOption(option, "HandBackAfter", "NoWait", "ResendOnly", "NonBlocking") {
		return
	}
	timeout := timeoutOf(option.Call.Args[0])
	if timeout == nil {
		return
	}
	const cure = "Under gcpsettle that must cover a whole operation: lengthen it, or give transport.HandBackAfter a shorter time"
	found := false
	for _, start := range c.Starts {
		operation := google.OperationResult(start.Call.Common().Signature())
		if operation == nil || !google.SameAPI(operation, client.result()) {
			continue
		}
		found = true
		if slices.Contains(starts, start) {
			c.report(start.Call, "may use an http.Client that has a Timeout (%s). %s", c.where(timeout), cure)
		}
	}
	if !found {
		c.report(option, "gives an http.Client that has a Timeout (%s). %s", c.where(timeout), cure)
	}
}

// timeoutOf returns the instruction that sets the Timeout of an http.Client, in the
// function that has the client or in a helper that returns it. It returns nil if none does.
func timeoutOf(client ssa.Value) ssa.Instruction {
	for _, origin := range flow.Origins(client) {
		if origin.Parent() == nil {
			continue
		}
		for field := range timeoutFields(origin.Parent()) {
			if slices.Contains(flow.Origins(field.X), origin) {
				return field
			}
		}
		if call, ok := origin.(*ssa.Call); ok && call.Call.StaticCallee() != nil {
			for field := range timeoutFields(call.Call.StaticCallee()) {
				return field
			}
		}
	}
	return nil
}

// timeoutFields yields the places where fn gives an http.Client a Timeout.
func timeoutFields(fn *ssa.Function) iter.Seq[*ssa.FieldAddr] {
	return func(yield func(*ssa.FieldAddr) bool) {
		for instr := range flow.Instructions(fn) {
			field, ok := instr.(*ssa.FieldAddr)
			if !ok || !flow.IsNamed(field.X.Type(), "net/http", "Client") {
				continue
			}
			_, name := flow.Selection(field)
			set := slices.DeleteFunc(flow.StoredAt(field), flow.IsZero)
			if name == "Timeout" && len(set) > 0 && !yield(field) {
				return
			}
		}
	}
}
