package operations

import (
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/google"
)

// testsCode reports whether instr reads a code in an operation's error, for a branch.
func testsCode(instr ssa.Instruction) bool {
	from, field := flow.Selection(instr)
	if field != "Code" && field != "HttpErrorStatusCode" || !inOperation(from, map[ssa.Value]bool{}) {
		return false
	}
	return slices.ContainsFunc(flow.Uses(instr.(ssa.Value)), func(use flow.Use) bool { return use.Kind == flow.Tested })
}

// inOperation reports whether v is an operation, or a part of one.
func inOperation(v ssa.Value, seen map[ssa.Value]bool) bool {
	if seen[v] {
		return false
	}
	seen[v] = true
	if name := google.TypeName(v.Type()); google.IsOperation(v.Type()) || name != nil && strings.HasPrefix(name.Name(), "OperationError") {
		return true
	}
	return slices.ContainsFunc(flow.Origins(v), func(origin ssa.Value) bool {
		switch origin := origin.(type) {
		case *ssa.UnOp:
			return inOperation(origin.X, seen)
		case *ssa.IndexAddr:
			return inOperation(origin.X, seen)
		case ssa.Instruction:
			from, _ := flow.Selection(origin)
			return from != nil && inOperation(from, seen)
		}
		return false
	})
}

// TestsCodes reports whether the program branches on the codes in the operation's error,
// beside the start or in a function that gets the operation.
func (p *Package) TestsCodes(s *Start) bool {
	return slices.ContainsFunc(s.Uses, func(use flow.Use) bool {
		switch use.Kind {
		case flow.Tested:
			return google.IsErrorField(use.Field) && p.summarize(use.Instr.Parent()).Has(TestsCodes)
		case flow.Passed:
			return (use.CanFindOperation() || google.IsErrorField(use.Field)) && p.Callee(use.Call()).Has(TestsCodes)
		}
		return false
	})
}
