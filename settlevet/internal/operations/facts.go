package operations

import (
	"go/types"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
)

// importFacts takes the summaries of other packages, and returns the names of their functions.
func (p *Package) importFacts() map[string]bool {
	names := map[string]bool{}
	for _, fact := range p.pass.AllObjectFacts() {
		fn := fact.Object.(*types.Func)
		names[fn.Name()] = true
		p.imported[fn] = *fact.Fact.(*Summary)
		p.addMethod(fn)
	}
	return names
}

// exportFacts summarizes each function. An interface's method gets a summary too,
// since an importer may not see the unexported type that implements it.
func (p *Package) exportFacts() {
	var functions []*types.Func
	for _, fn := range p.Functions {
		if object, ok := fn.Object().(*types.Func); ok {
			functions = append(functions, object)
		}
		// The rules run side by side, and so must find every summary made.
		for _, f := range flow.WithLiterals(fn) {
			p.summarize(f)
		}
	}
	scope := p.pass.Pkg.Scope()
	for _, name := range scope.Names() {
		if iface, ok := scope.Lookup(name).Type().Underlying().(*types.Interface); ok {
			for method := range iface.ExplicitMethods() {
				functions = append(functions, method.Origin())
			}
		}
	}
	for _, fn := range functions {
		if summary := p.declared(fn); summary != 0 && fn.Pkg() == p.pass.Pkg && fn.Exported() {
			p.pass.ExportObjectFact(fn, &summary)
		}
	}
}

// declared returns what is known of a function that is not Google's. For an interface's
// method, that is all that its known implementations do.
func (p *Package) declared(fn *types.Func) Summary {
	summary := p.imported[fn]
	for _, implementation := range p.implementations(fn) {
		summary |= p.imported[implementation]
		if body := p.body(implementation); body != nil {
			summary |= p.summarize(body)
		}
	}
	return summary
}

// Function returns the summary of a function literal, a method value or a declared function.
func (p *Package) Function(fn *ssa.Function) Summary {
	if object, ok := fn.Object().(*types.Func); ok {
		return p.named(object.Origin(), fn.Signature)
	}
	return p.summarize(fn)
}

func (p *Package) addMethod(fn *types.Func) {
	if fn.Signature().Recv() != nil && !isAbstract(fn) {
		p.methods[fn.Name()] = append(p.methods[fn.Name()], fn)
	}
}

// implementations returns the known methods behind an interface's method, or else fn itself.
func (p *Package) implementations(fn *types.Func) []*types.Func {
	if !isAbstract(fn) {
		return []*types.Func{fn}
	}
	// Any type may be an io.Closer or an error, so those tell nothing of the one in hand.
	if fn.Pkg() == nil || isStandard(fn.Pkg()) {
		return nil
	}
	iface := fn.Signature().Recv().Type().Underlying().(*types.Interface)
	var found []*types.Func
	for _, method := range p.methods[fn.Name()] {
		receiver := method.Signature().Recv().Type()
		if types.Implements(receiver, iface) || types.Implements(types.NewPointer(receiver), iface) {
			found = append(found, method)
		}
	}
	return found
}

func isAbstract(fn *types.Func) bool {
	receiver := fn.Signature().Recv()
	return receiver != nil && types.IsInterface(receiver.Type())
}

func isStandard(pkg *types.Package) bool {
	switch pkg.Path() {
	case "io", "io/fs", "fmt", "context", "net", "net/http", "sort", "flag":
		return true
	}
	return false
}
