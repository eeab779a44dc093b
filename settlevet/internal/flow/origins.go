package flow

import (
	"go/token"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// Origins returns the values that v may be a copy of, within its declared function.
// A result of a call is given as the call.
func Origins(v ssa.Value) []ssa.Value {
	var origins []ssa.Value
	seen := map[ssa.Value]bool{}
	var visit func(ssa.Value)
	visit = func(v ssa.Value) {
		if seen[v] {
			return
		}
		seen[v] = true
		sources := copiedFrom(v)
		if len(sources) == 0 {
			origins = append(origins, v)
		}
		for _, source := range sources {
			visit(source)
		}
	}
	visit(v)
	return origins
}

func copiedFrom(v ssa.Value) []ssa.Value {
	switch v := v.(type) {
	case *ssa.Phi:
		return v.Edges
	case *ssa.Extract:
		return []ssa.Value{v.Tuple}
	case *ssa.ChangeType:
		return []ssa.Value{v.X}
	case *ssa.ChangeInterface:
		return []ssa.Value{v.X}
	case *ssa.MakeInterface:
		return []ssa.Value{v.X}
	case *ssa.UnOp:
		if v.Op != token.MUL {
			return nil
		}
		var stored []ssa.Value
		for _, alias := range aliases(v.X) {
			for _, referrer := range *alias.Referrers() {
				if store, ok := referrer.(*ssa.Store); ok && store.Addr == alias && canSee(v, store) {
					stored = append(stored, store.Val)
				}
			}
		}
		return stored
	}
	return nil
}

// canSee reports whether the value of a store may still be in its variable at instr.
func canSee(instr ssa.Instruction, store *ssa.Store) bool {
	_, captured := store.Addr.(*ssa.FreeVar)
	if captured || instr.Parent() != store.Parent() {
		return true
	}
	return ReachesWithout(store, instr, func(between ssa.Instruction) bool {
		other, ok := between.(*ssa.Store)
		return ok && other.Addr == store.Addr
	})
}

// aliases returns the address of a local variable as each function that shares it
// has it. It returns nil for any other address.
func aliases(address ssa.Value) []ssa.Value {
	switch address := address.(type) {
	case *ssa.Alloc:
		return withCaptures(address)
	case *ssa.FreeVar:
		literal := address.Parent()
		if literal.Parent() == nil {
			return nil // the receiver of a method value
		}
		for instr := range Instructions(literal.Parent()) {
			if closure, ok := instr.(*ssa.MakeClosure); ok && closure.Fn == literal {
				return aliases(closure.Bindings[slices.Index(literal.FreeVars, address)])
			}
		}
	}
	return nil
}

func withCaptures(address ssa.Value) []ssa.Value {
	all := []ssa.Value{address}
	for _, referrer := range *address.Referrers() {
		closure, ok := referrer.(*ssa.MakeClosure)
		if !ok {
			continue
		}
		// A method value is a closure too, but has no source.
		if literal := closure.Fn.(*ssa.Function); literal.Parent() != nil {
			all = append(all, withCaptures(literal.FreeVars[slices.Index(closure.Bindings, address)])...)
		}
	}
	return all
}

// Function returns the one function that v stands for, or nil.
func Function(v ssa.Value) *ssa.Function {
	origins := slices.DeleteFunc(Origins(v), IsZero)
	if len(origins) != 1 {
		return nil
	}
	if closure, ok := origins[0].(*ssa.MakeClosure); ok {
		return closure.Fn.(*ssa.Function)
	}
	fn, _ := origins[0].(*ssa.Function)
	return fn
}

// Elements returns the origins of the elements of a slice, such as the last argument
// of a variadic call. It also reports whether those are all that the slice can have.
func Elements(slice ssa.Value) (elements []ssa.Value, complete bool) {
	complete = true
	seen := map[ssa.Value]bool{}
	var visit func(ssa.Value)
	visit = func(v ssa.Value) {
		for _, origin := range Origins(v) {
			if seen[origin] {
				continue
			}
			seen[origin] = true
			switch origin := origin.(type) {
			case *ssa.Const:
			case *ssa.Slice:
				visit(origin.X)
			case *ssa.Alloc, *ssa.MakeSlice:
				elements = append(elements, storedElements(origin)...)
			case *ssa.Call:
				if !isBuiltin(origin, "append") {
					complete = false
					continue
				}
				visit(origin.Call.Args[0])
				visit(origin.Call.Args[1])
			default:
				complete = false
			}
		}
	}
	visit(slice)
	return elements, complete
}

func storedElements(array ssa.Value) []ssa.Value {
	var elements []ssa.Value
	for _, referrer := range *array.Referrers() {
		if element, ok := referrer.(*ssa.IndexAddr); ok {
			for _, stored := range StoredAt(element) {
				elements = append(elements, Origins(stored)...)
			}
		}
	}
	return elements
}

// StoredAt returns the values that are stored through the address of a field or an element.
func StoredAt(address ssa.Value) []ssa.Value {
	var values []ssa.Value
	for _, referrer := range *address.Referrers() {
		if store, ok := referrer.(*ssa.Store); ok && store.Addr == address {
			values = append(values, store.Val)
		}
	}
	return values
}

func isBuiltin(call ssa.CallInstruction, name string) bool {
	builtin, ok := call.Common().Value.(*ssa.Builtin)
	return ok && builtin.Name() == name
}

// IsZero reports whether v is the constant nil, 0 or "".
func IsZero(v ssa.Value) bool {
	c, ok := v.(*ssa.Const)
	return ok && (c.Value == nil || c.Value.ExactString() == "0" || c.Value.ExactString() == `""`)
}
