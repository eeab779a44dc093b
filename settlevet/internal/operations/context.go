package operations

import (
	"go/constant"
	"go/types"
	"slices"
	"strings"
	"time"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/google"
)

// Transport is the import path of gcpsettle's options.
const Transport = "github.com/gcpsettle/gcpsettle/transport"

// Deadlines returns the calls in the same function, such as context.WithTimeout, that give call a deadline.
func Deadlines(call ssa.CallInstruction) []*ssa.Call {
	return slices.DeleteFunc(contextLayers(call), func(layer *ssa.Call) bool {
		name := flow.CalleeName(layer)
		return !strings.Contains(name, "Timeout") && !strings.Contains(name, "Deadline")
	})
}

// Length returns the longest constant duration among the arguments of call, or 0.
func Length(call ssa.CallInstruction) time.Duration {
	var longest time.Duration
	for _, argument := range call.Common().Args {
		if c, ok := argument.(*ssa.Const); ok && isDuration(c.Type()) && c.Value.Kind() == constant.Int {
			longest = max(longest, time.Duration(c.Int64()))
		}
	}
	return longest
}

// HasOption reports whether call has one of gcpsettle's named options: on its context,
// or because the package gives it to a client.
func (p *Package) HasOption(call ssa.CallInstruction, names ...string) bool {
	layers := contextLayers(call)
	for _, option := range p.options {
		if !slices.Contains(names, flow.CalleeName(option)) {
			continue
		}
		// The first call that gets the option says what it is for.
		uses := flow.Uses(option)
		i := slices.IndexFunc(uses, func(use flow.Use) bool { return use.Kind == flow.Passed })
		if i < 0 || flow.CalleeName(uses[i].Call()) != "WithCallOptions" || slices.Contains(layers, uses[i].Call().Value()) {
			return true
		}
	}
	return false
}

// contextLayers returns the calls that made the context of call, and its parents.
func contextLayers(call ssa.CallInstruction) []*ssa.Call {
	var layers []*ssa.Call
	pending := contexts(call)
	for len(pending) > 0 {
		ctx := pending[0]
		pending = pending[1:]
		for _, origin := range flow.Origins(ctx) {
			layer, ok := origin.(*ssa.Call)
			if !ok || slices.Contains(layers, layer) || flow.IsCallTo(layer, "context", "WithoutCancel") {
				continue
			}
			layers = append(layers, layer)
			pending = append(pending, contextArguments(layer)...)
		}
	}
	return layers
}

// contexts returns the context that call is given. A request of google.golang.org/api
// gets it earlier, from its Context method.
func contexts(call ssa.CallInstruction) []ssa.Value {
	found := contextArguments(call)
	var requests []ssa.Value
	if arguments := flow.Arguments(call); len(arguments) > 0 {
		requests = flow.Origins(arguments[0])
	}
	for i := 0; i < len(requests); i++ {
		request := requests[i]
		if !google.IsBuilder(request.Type()) || request.Referrers() == nil || slices.Index(requests, request) < i {
			continue
		}
		for _, referrer := range *request.Referrers() {
			if setter, ok := referrer.(*ssa.Call); ok {
				found = append(found, contextArguments(setter)...)
			}
		}
		if maker, ok := request.(*ssa.Call); ok && len(maker.Call.Args) > 0 {
			requests = append(requests, flow.Origins(maker.Call.Args[0])...)
		}
	}
	return found
}

func contextArguments(call ssa.CallInstruction) []ssa.Value {
	return slices.DeleteFunc(slices.Clone(flow.Arguments(call)), func(v ssa.Value) bool {
		return !flow.IsNamed(v.Type(), "context", "Context")
	})
}

func isDuration(t types.Type) bool { return flow.IsNamed(t, "time", "Duration") }
