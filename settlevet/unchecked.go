package settlevet

import (
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/google"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/operations"
)

// Unchecked reports a wait whose operation's error is never looked at. The wait may
// discard its error, read only the operation's status, or run in a goroutine whose
// result nothing collects.
var Unchecked = rule("unchecked", "report waits that ignore an operation's failure", checkUnchecked)

func checkUnchecked(c *checker) {
	for _, fn := range c.Functions {
		for call := range flow.Calls(fn) {
			callee := c.Callee(call)
			switch {
			case !callee.Has(operations.Polls):
			case callee.Has(operations.ReadsError) && discardsFailure(call):
				c.report(call, "waits for an operation, but its error is discarded, so a failure passes for success")
			case !callee.Has(operations.ReadsError) && c.readsOnlyStatus(call):
				c.report(call, "waits for an operation whose Error is never read, so a failure passes for success")
			}
		}
	}
	for _, start := range c.Starts {
		if len(start.Waits) > 0 && !slices.ContainsFunc(start.Waits, func(wait ssa.Instruction) bool { return !isAbandoned(wait, start) }) {
			c.report(start.Call, "starts an operation whose wait (%s) is in a goroutine that nothing hears from, so it can fail unseen", c.where(start.Waits[0]))
		}
	}
}

// discardsFailure reports whether call is given an operation, and its only way to tell of a failure is unused.
func discardsFailure(call ssa.CallInstruction) bool {
	arguments := flow.Arguments(call)
	i := slices.IndexFunc(arguments, func(v ssa.Value) bool { return google.IsOperation(v.Type()) })
	// After Poll, a later Wait still gives the failure.
	if i < 0 || slices.ContainsFunc(arguments, isChannel) || flow.CalleeName(call) == "Poll" {
		return false
	}
	if !flow.Returns(call.Common().Signature(), flow.IsError) || len(flow.Uses(flow.Errors(call)...)) > 0 {
		return false
	}
	// A wait may return the operation, or update the one that it was given.
	uses := flow.Uses(append(flow.Results(call), flow.Origins(arguments[i])...)...)
	return !slices.ContainsFunc(uses, func(use flow.Use) bool { return google.IsErrorField(use.Field) })
}

// readsOnlyStatus reports whether call reads an operation in order to wait, and nothing reads its error.
func (c *checker) readsOnlyStatus(call ssa.CallInstruction) bool {
	if google.OperationResult(call.Common().Signature()) == nil {
		return false
	}
	read := c.readingOf(flow.Results(call), map[*ssa.Function]bool{})
	if read.failure || c.isReadAgain(call) {
		return false
	}
	if c.Callee(call).Has(operations.Blocks) || read.status && operations.Repeats(call) {
		return true
	}
	// A helper that says whether an operation is done may leave the error to another.
	return read.status && !slices.ContainsFunc(c.Functions, func(fn *ssa.Function) bool {
		return c.Function(fn).Has(operations.ReadsError)
	})
}

// isReadAgain reports whether a later read may look at the error, before the next change starts.
func (c *checker) isReadAgain(poll ssa.CallInstruction) bool {
	isChange := func(instr ssa.Instruction) bool {
		call, ok := instr.(ssa.CallInstruction)
		return ok && c.Callee(call).Has(operations.Changes)
	}
	for later := range flow.Calls(flow.Outermost(poll)) {
		callee := c.Callee(later)
		if !callee.Has(operations.Polls) || later.Parent() == poll.Parent() && !flow.ReachesWithout(poll, later, isChange) {
			continue
		}
		if callee.Has(operations.ReadsError) || c.readingOf(flow.Results(later), map[*ssa.Function]bool{}).failure {
			return true
		}
	}
	return false
}

// A reading is what is done with an operation that was read.
type reading struct {
	status  bool // its status is tested or returned
	failure bool // its error is read, or it goes where that may be
}

func (c *checker) readingOf(values []ssa.Value, seen map[*ssa.Function]bool) reading {
	var read reading
	for _, use := range flow.Uses(values...) {
		switch {
		case google.IsStatusField(use.Field):
			read.status = read.status || use.Kind == flow.Tested || use.Kind == flow.Returned
		case google.IsErrorField(use.Field):
			read.failure = true
		case use.Field != "" || flow.IsBool(use.Value.Type()):
		case use.Kind == flow.Stored || use.Kind == flow.Returned:
			read.failure = true
		case use.Kind == flow.Passed:
			inner := c.readingBy(use, seen)
			read = reading{read.status || inner.status, read.failure || inner.failure}
		}
	}
	return read
}

// readingBy returns what a function does with the operation that is passed to it.
func (c *checker) readingBy(use flow.Use, seen map[*ssa.Function]bool) reading {
	bodies := c.Bodies(use.Call())
	if len(bodies) != 1 || len(bodies[0].Params) != len(flow.Arguments(use.Call())) {
		return reading{failure: true}
	}
	if seen[bodies[0]] {
		return reading{}
	}
	seen[bodies[0]] = true
	return c.readingOf([]ssa.Value{bodies[0].Params[slices.Index(flow.Arguments(use.Call()), use.Value)]}, seen)
}
