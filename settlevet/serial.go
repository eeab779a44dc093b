package settlevet

import (
	"go/ast"
	"slices"

	"golang.org/x/tools/go/ast/astutil"
	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
)

// Serial reports operations that a loop starts and that are waited for afterwards.
// They run side by side now, and would run one after another if each call blocked.
var Serial = rule("serial", "report loops whose operations would run one after another under gcpsettle", checkSerial)

func checkSerial(c *checker) {
	for _, start := range c.wouldBlock() {
		loop := c.loopAround(start.Call)
		if loop == nil || flow.Goroutine(start.Call, start.Call.Parent()) != nil {
			continue
		}
		waitsEachTime := slices.ContainsFunc(start.BlockingWaits(), func(wait ssa.Instruction) bool {
			return loop.Pos() <= wait.Pos() && wait.Pos() < loop.End()
		})
		// A loop that keeps only its last operation is a retry.
		keepsEach := slices.ContainsFunc(start.Uses, func(use flow.Use) bool {
			return use.Collected && use.CanFindOperation()
		})
		waitsInGoroutine := len(start.BlockingWaits()) < len(start.Waits)
		if !waitsEachTime && (keepsEach || waitsInGoroutine) {
			c.report(start.Call, "starts operations in a loop that does not wait for each. Under gcpsettle they would run one after another: make the calls in goroutines, or use transport.NoWait")
		}
	}
}

// loopAround returns the innermost loop that holds call, within its function.
func (c *checker) loopAround(call ssa.CallInstruction) ast.Node {
	syntax := c.Syntax(call)
	path, _ := astutil.PathEnclosingInterval(c.fileOf(syntax.Pos()), syntax.Pos(), syntax.End())
	for _, node := range path {
		switch node.(type) {
		case *ast.ForStmt, *ast.RangeStmt:
			return node
		case *ast.FuncLit:
			return nil
		}
	}
	return nil
}
