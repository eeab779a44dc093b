package operations

import (
	"go/ast"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/google"
)

// A Summary is the set of things that a function does with operations, itself or
// through its calls. It is the fact that crosses packages.
type Summary uint

// What a function can do.
const (
	Changes       Summary = 1 << iota // starts one on its caller's goroutine
	LeavesRunning                     // returns one that still runs, or its name, or a channel for its end
	Keeps                             // also stores that one, or passes it on
	Polls                             // reads one, or waits for one
	Blocks                            // waits for one
	Limits                            // puts a time limit on its wait
	ReadsError                        // looks at one's error
	TestsCodes                        // branches on the codes in one's error
)

// AFact marks Summary as a fact.
func (*Summary) AFact() {}

// Has reports whether s has any of the given members.
func (s Summary) Has(members Summary) bool { return s&members != 0 }

// Callee returns the summary of what call runs.
func (p *Package) Callee(call ssa.CallInstruction) Summary {
	common := call.Common()
	var summary Summary
	if callee := flow.Callee(call); callee != nil {
		summary = p.named(callee, common.Signature())
	} else if fn := flow.Function(common.Value); fn != nil {
		summary = p.Function(fn)
	} else if syntax := p.Syntax(call); syntax != nil {
		summary = guess(lastName(syntax.Fun), common.Signature())
	}

	// A helper such as retry does whatever the function that it is given does.
	for _, argument := range common.Args {
		if maker, ok := argument.(*ssa.Call); ok && flow.IsFunction(maker.Type()) {
			summary |= p.Callee(maker) & (Polls | ReadsError | TestsCodes)
		}
		fn := flow.Function(argument)
		if fn == nil {
			continue
		}
		given := p.Function(fn)
		if google.OperationResult(fn.Signature) != nil && !summary.Has(Polls) {
			summary = summary&Keeps | given
		} else {
			summary |= given & (Polls | ReadsError | TestsCodes)
		}
	}
	return summary
}

// named returns the summary of a declared function, which is called with the signature sig.
func (p *Package) named(fn *types.Func, sig *types.Signature) Summary {
	if !google.Owns(fn.Pkg()) {
		summary := p.declared(fn)
		if summary == 0 && isAbstract(fn) {
			return guess(fn.Name(), sig)
		}
		return summary
	}
	switch google.RoleOf(fn) {
	case google.Start:
		return Changes | LeavesRunning
	case google.Poll:
		return Polls | handleReadsError(sig)
	case google.Wait:
		return Polls | Blocks | handleReadsError(sig)
	}
	return 0
}

// handleReadsError tells a handle's Poll or Wait, which returns a failure as its error, from a plain read.
func handleReadsError(sig *types.Signature) Summary {
	if google.OperationResult(sig) == nil {
		return ReadsError
	}
	return 0
}

var (
	readVerb = regexp.MustCompile(`(?i)^(get|read|fetch|find|lookup|load|describe|check|refresh|resume)`)
	waitVerb = regexp.MustCompile(`^(a?wait|poll|block)|Await|Wait|Poll|Block[^a-z]`)
)

// guess summarizes a function whose body is out of sight, by its name and signature.
func guess(name string, sig *types.Signature) Summary {
	returnsOperation := google.OperationResult(sig) != nil
	takesOperation := slices.ContainsFunc(slices.Collect(sig.Params().Variables()), func(v *types.Var) bool {
		return google.IsOperation(v.Type())
	})
	switch {
	case waitVerb.MatchString(name) && (returnsOperation || takesOperation || strings.Contains(name, "Op")):
		return Polls | Blocks | ReadsError
	case !returnsOperation || !flow.Returns(sig, flow.IsError):
		return 0
	case takesOperation || readVerb.MatchString(name):
		return Polls
	}
	return Changes | LeavesRunning
}

func lastName(expr ast.Expr) string {
	switch expr := ast.Unparen(expr).(type) {
	case *ast.Ident:
		return expr.Name
	case *ast.SelectorExpr:
		return expr.Sel.Name
	case *ast.CallExpr:
		return lastName(expr.Fun)
	case *ast.IndexExpr:
		return lastName(expr.X)
	}
	return ""
}

// Repeats reports whether a poll is in a loop, or in a function literal, such as a helper calls until it is true.
func Repeats(poll ssa.CallInstruction) bool {
	return flow.InLoop(poll) || poll.Parent().Parent() != nil
}

// summarize returns the summary of a function of this package. A recursive call adds nothing.
func (p *Package) summarize(fn *ssa.Function) Summary {
	summary, known := p.summaries[fn]
	if known || fn.Blocks == nil {
		return summary
	}
	p.summaries[fn] = 0

	for instr := range flow.Instructions(fn) {
		if from, field := flow.Selection(instr); from != nil && google.IsOperation(from.Type()) && google.IsErrorField(field) {
			summary |= ReadsError
		}
		if testsCode(instr) {
			summary |= TestsCodes
		}
		call, ok := instr.(ssa.CallInstruction)
		if !ok {
			continue
		}
		callee := p.Callee(call)
		summary |= callee & (ReadsError | TestsCodes)
		if callee.Has(Changes|Polls) && flow.Goroutine(call, fn) == nil {
			summary |= callee & (Changes | Polls | Blocks)
			if callee.Has(Polls) && Repeats(call) {
				summary |= Blocks
			}
			if callee.Has(Polls) && p.Limit(call) != nil {
				summary |= Limits
			}
		}
	}
	for _, start := range p.startsIn(fn) {
		if start.outlives(fn) {
			summary |= LeavesRunning
			if start.IsKept(flow.Passed, flow.Stored) {
				summary |= Keeps
			}
		}
	}
	p.summaries[fn] = summary
	return summary
}
