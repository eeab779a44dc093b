package settlevet

import (
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/operations"
)

// isAbandoned reports whether a wait runs in a goroutine that only puts its outcome in the
// variables and channels of a function that does not wait for it.
func isAbandoned(wait ssa.Instruction, start *operations.Start) bool {
	parent := start.Call.Parent()
	statement, ok := flow.Goroutine(wait, parent).(*ssa.Go)
	if !ok || statement == wait || statement.Parent() != parent || parent.Parent() != nil {
		return false
	}
	call, ok := wait.(ssa.CallInstruction)
	if !ok {
		return false
	}
	outcomes := flow.Errors(call)
	if len(outcomes) == 0 || len(flow.Uses(outcomes...)) == 0 && !slices.ContainsFunc(flow.Arguments(call), isChannel) {
		return false // a discarded error is reported at the wait
	}
	for instr := range flow.Instructions(parent) {
		if instr.Parent() == parent && flow.Reaches(statement, instr) && synchronizes(instr) {
			return false
		}
	}
	for _, argument := range flow.Arguments(call) {
		if !isChannel(argument) {
			continue
		}
		for _, origin := range flow.Origins(argument) {
			if _, local := origin.(*ssa.MakeChan); !local {
				return false
			}
			outcomes = append(outcomes, origin)
		}
	}
	// What the parent reads without waiting for the goroutine is not its outcome.
	return !slices.ContainsFunc(flow.Uses(outcomes...), func(use flow.Use) bool {
		if use.Instr == wait || use.Kind == flow.Received {
			return false
		}
		return use.Instr.Parent() != parent || !flow.IsError(use.Value.Type()) && !use.Collected
	})
}

func isChannel(v ssa.Value) bool { return flow.IsChannel(v.Type()) }

// synchronizes reports whether instr can wait for another goroutine.
func synchronizes(instr ssa.Instruction) bool {
	switch instr := instr.(type) {
	case *ssa.Select:
		return true
	case *ssa.UnOp:
		return flow.IsChannel(instr.X.Type())
	case ssa.CallInstruction:
		return flow.CalleeName(instr) == "Wait" || flow.CalleePackage(instr) == "sync" || slices.ContainsFunc(flow.Arguments(instr), isChannel)
	}
	return false
}
