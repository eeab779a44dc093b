// Package operations finds the calls that start an operation, and the waits for each.
// It is the analysis that all of settlevet's rules share.
package operations

import (
	"go/ast"
	"go/token"
	"go/types"
	"reflect"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/google"
)

// Analyzer gives a [*Package]. It has facts, so it runs on every dependency too. That
// is why it does not require buildssa: it builds SSA only for the few packages that
// can reach Google, and never for Google's own, which are huge.
var Analyzer = &analysis.Analyzer{
	Name:       "settlevetoperations",
	Doc:        "find the calls that start a Google Cloud operation, and the waits for each",
	Run:        run,
	ResultType: reflect.TypeFor[*Package](),
	FactTypes:  []analysis.Fact{new(Summary)},
}

// A Package is what is known of the operations in one package.
type Package struct {
	// Functions holds the declared functions, and the one that initialises variables.
	Functions []*ssa.Function
	// Starts holds the calls that leave an operation running.
	Starts []*Start

	pass      *analysis.Pass
	ssa       *ssa.Package
	syntax    map[token.Pos]*ast.CallExpr // by the position that SSA gives a call
	methods   map[string][]*types.Func    // those that may be behind an interface, by name
	options   []*ssa.Call                 // the calls to gcpsettle
	imported  map[*types.Func]Summary
	summaries map[*ssa.Function]Summary
}

// Of returns the result of [Analyzer] to an analyzer that requires it.
func Of(pass *analysis.Pass) *Package { return pass.ResultOf[Analyzer].(*Package) }

func run(pass *analysis.Pass) (any, error) {
	p := &Package{
		pass:      pass,
		syntax:    map[token.Pos]*ast.CallExpr{},
		methods:   map[string][]*types.Func{},
		imported:  map[*types.Func]Summary{},
		summaries: map[*ssa.Function]Summary{},
	}
	if google.Owns(pass.Pkg) {
		return p, nil
	}
	summarized := p.importFacts()
	if !mayReachGoogle(pass, summarized) {
		return p, nil
	}
	p.build()
	p.exportFacts()
	for _, fn := range p.Functions {
		p.Starts = append(p.Starts, p.startsIn(fn)...)
		for call := range flow.Calls(fn) {
			if flow.CalleePackage(call) == Transport && call.Value() != nil {
				p.options = append(p.options, call.Value())
			}
		}
	}
	return p, nil
}

// mayReachGoogle reports whether the package names anything of Google's, a function
// that returns an operation, or a function with the name of one that has a summary.
func mayReachGoogle(pass *analysis.Pass, summarized map[string]bool) bool {
	for _, object := range pass.TypesInfo.Uses {
		if google.Owns(object.Pkg()) || object.Pkg() != nil && object.Pkg().Path() == Transport {
			return true
		}
		if sig, ok := object.Type().Underlying().(*types.Signature); ok && (summarized[object.Name()] || google.OperationResult(sig) != nil) {
			return true
		}
	}
	return false
}

func (p *Package) build() {
	program := ssa.NewProgram(p.pass.Fset, 0)
	for _, imported := range p.pass.Pkg.Imports() {
		program.CreatePackage(imported, nil, nil, true)
	}
	p.ssa = program.CreatePackage(p.pass.Pkg, p.pass.Files, p.pass.TypesInfo, false)
	p.ssa.Build()

	p.Functions = []*ssa.Function{p.ssa.Func("init")}
	for _, file := range p.pass.Files {
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.CallExpr:
				p.syntax[node.Lparen] = node
			case *ast.FuncDecl:
				object := p.pass.TypesInfo.Defs[node.Name].(*types.Func)
				if fn := program.FuncValue(object); fn != nil {
					p.Functions = append(p.Functions, fn)
					p.addMethod(object)
				}
			}
		}
	}
}

// Syntax returns the source of a call. It is nil for one that the compiler makes up.
func (p *Package) Syntax(call ssa.CallInstruction) *ast.CallExpr {
	return p.syntax[call.Common().Pos()]
}

// Bodies returns the functions of this package that call may run.
func (p *Package) Bodies(call ssa.CallInstruction) []*ssa.Function {
	callee := flow.Callee(call)
	if callee == nil {
		if fn := flow.Function(call.Common().Value); fn != nil {
			return []*ssa.Function{fn}
		}
		return nil
	}
	var bodies []*ssa.Function
	for _, fn := range p.implementations(callee) {
		if body := p.body(fn); body != nil {
			bodies = append(bodies, body)
		}
	}
	return bodies
}

func (p *Package) body(fn *types.Func) *ssa.Function {
	if fn.Pkg() != p.pass.Pkg || isAbstract(fn) {
		return nil
	}
	return p.ssa.Prog.FuncValue(fn)
}
