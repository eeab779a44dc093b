package settlevet

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/google"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/operations"
)

const optionPackage = "google.golang.org/api/option"

// A constructor is a call that makes one of Google's clients.
type constructor struct {
	call *ssa.Call
	options
}

// options holds what makes the options of a call.
type options struct {
	makers   []*ssa.Call
	complete bool // the call has no others
}

func (c *checker) constructors() []constructor {
	var found []constructor
	for _, fn := range c.Functions {
		for call := range flow.Calls(fn) {
			callee := flow.Callee(call)
			if callee != nil && call.Value() != nil && google.Owns(callee.Pkg()) && isConstructor(callee.Signature()) {
				found = append(found, constructor{call.Value(), optionsOf(call.Value())})
			}
		}
	}
	return found
}

func isConstructor(sig *types.Signature) bool {
	if !sig.Variadic() || sig.Results().Len() == 0 || google.TypeName(sig.Results().At(0).Type()) == nil {
		return false
	}
	last, ok := sig.Params().At(sig.Params().Len() - 1).Type().(*types.Slice)
	return ok && flow.IsNamed(last.Elem(), optionPackage, "ClientOption")
}

// result returns the type of the client.
func (c constructor) result() types.Type { return c.call.Call.Signature().Results().At(0).Type() }

// optionsOf returns the variadic arguments of call.
func optionsOf(call *ssa.Call) options {
	elements, complete := flow.Elements(call.Call.Args[len(call.Call.Args)-1])
	o := options{complete: complete}
	for _, element := range elements {
		maker, ok := element.(*ssa.Call)
		if ok {
			o.makers = append(o.makers, maker)
		}
		// The program's own function may return any option.
		if !ok || flow.CalleePackage(maker) != optionPackage && flow.CalleePackage(maker) != operations.Transport {
			o.complete = false
		}
	}
	return o
}

// option returns the call that makes one of the named options, or nil.
func (o options) option(path string, names ...string) *ssa.Call {
	i := slices.IndexFunc(o.makers, func(maker *ssa.Call) bool { return flow.IsCallTo(maker, path, names...) })
	if i < 0 {
		return nil
	}
	return o.makers[i]
}
