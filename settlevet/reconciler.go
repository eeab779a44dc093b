package settlevet

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/operations"
)

// Reconciler reports a call that starts an operation on a controller's worker. If the
// start is in another package, it reports the call that leads there.
var Reconciler = rule("reconciler", "report calls that would hold a controller's worker under gcpsettle", checkReconciler)

func checkReconciler(c *checker) {
	var reached []*ssa.Function
	for _, fn := range c.Functions {
		if object, ok := fn.Object().(*types.Func); ok && isReconciler(object) {
			reached = append(reached, fn)
		}
	}
	for i := 0; i < len(reached); i++ {
		fn := reached[i]
		for call := range flow.Calls(fn) {
			if !c.Callee(call).Has(operations.Changes) || flow.Goroutine(call, fn) != nil || c.HasOption(call, "NonBlocking") {
				continue
			}
			bodies := c.Bodies(call)
			for _, body := range bodies {
				// A function literal is searched with the function that holds it.
				if body.Parent() == nil && !slices.Contains(reached, body) {
					reached = append(reached, body)
				}
			}
			// Another package's reconciler has findings of its own.
			if callee := flow.Callee(call); len(bodies) == 0 && (callee == nil || !isReconciler(callee)) {
				c.report(call, "starts an operation in a reconciler. Under gcpsettle it would hold the worker until that ends: use transport.NonBlocking, and read %scontrollers.md", manual)
			}
		}
	}
}

// isReconciler reports whether fn is named Reconcile, or has a type from a package such
// as controller-runtime's reconcile or Crossplane's reconciler/managed in its results.
func isReconciler(fn *types.Func) bool {
	return strings.HasPrefix(strings.ToLower(fn.Name()), "reconcile") || flow.Returns(fn.Signature(), func(t types.Type) bool {
		named, ok := types.Unalias(t).(*types.Named)
		return ok && named.Obj().Pkg() != nil && strings.Contains(named.Obj().Pkg().Path(), "/pkg/reconcile")
	})
}
