// Package flow says where a value comes from and what becomes of it, within one
// declared function and the function literals in it.
package flow

import (
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/google"
)

// A Kind is a way to use a value.
type Kind int

// The kinds of use.
const (
	Selected   Kind = iota // a field of an operation is read
	Logged                 // it goes to a log, or into an error's text
	TestedZero             // it is compared with nil, 0 or ""
	Tested                 // it is compared with anything else, or is a condition, a map's key or the subject of a type assertion
	Received               // it is a channel, and is received from
	Passed                 // it is an argument or the receiver of a call
	Stored                 // it is put where other functions may find it
	Returned
)

// A Use is one thing that is done with a value, or with something made from it.
type Use struct {
	Kind  Kind
	Instr ssa.Instruction
	Part
}

// A Part is something that was made from a value.
type Part struct {
	Value ssa.Value
	// Field names the field of an operation that Value came from. It is empty for the whole.
	Field string
	// Collected says that it went through a slice, a map or a channel.
	Collected bool
}

// CanFindOperation reports whether p is a whole operation, or enough to find one again.
func (p Part) CanFindOperation() bool {
	return !google.IsErrorField(p.Field) && !strings.HasPrefix(p.Field, "Target") && p.Field != "Warnings"
}

// Call returns the call that the value was passed to, or nil.
func (u Use) Call() ssa.CallInstruction {
	if u.Kind != Passed {
		return nil
	}
	return u.Instr.(ssa.CallInstruction)
}

// Uses returns the uses of the values, and of all that is made from them. The
// results of a call, apart from its error, count as made from its arguments.
func Uses(values ...ssa.Value) []Use {
	t := tracer{seen: map[Part]bool{}}
	for _, v := range values {
		t.follow(v, Part{})
	}
	return t.uses
}

type tracer struct {
	seen map[Part]bool
	uses []Use
}

func (t *tracer) add(kind Kind, instr ssa.Instruction, p Part) {
	t.uses = append(t.uses, Use{kind, instr, p})
}

// follow traces v, which was made from p.
func (t *tracer) follow(v ssa.Value, p Part) {
	p.Value = v
	if google.IsOperation(v.Type()) {
		p.Field = ""
	}
	if t.seen[p] || v.Referrers() == nil {
		return
	}
	t.seen[p] = true
	for _, instr := range *v.Referrers() {
		t.step(instr, p)
	}
}

func (t *tracer) step(instr ssa.Instruction, p Part) {
	if from, field := Selection(instr); from == p.Value && isField(instr) {
		if google.IsOperation(from.Type()) {
			p.Field = field
			t.add(Selected, instr, p)
		}
		t.follow(instr.(ssa.Value), p)
		return
	}
	switch instr := instr.(type) {
	case ssa.CallInstruction:
		t.call(instr, p)
	case *ssa.Store:
		if instr.Val == p.Value {
			t.store(instr, p)
		}
	case *ssa.MapUpdate:
		if instr.Map != p.Value {
			t.collect(instr, instr.Map, p)
		}
	case *ssa.Send:
		if instr.X == p.Value {
			t.collect(instr, instr.Chan, p)
		}
	case *ssa.Select:
		t.selectStatement(instr, p)
	case *ssa.MakeClosure:
		t.follow(instr, p)
		t.follow(instr.Fn.(*ssa.Function).FreeVars[slices.Index(instr.Bindings, p.Value)], p)
	case *ssa.BinOp:
		t.binary(instr, p)
	case *ssa.Return, *ssa.Panic:
		t.add(Returned, instr, p)
	case *ssa.If:
		t.add(Tested, instr, p)
	case *ssa.TypeAssert:
		t.add(Tested, instr, p)
		t.follow(instr, p)
	case *ssa.Lookup:
		if instr.Index == p.Value {
			t.add(Tested, instr, p)
		}
		t.follow(instr, p)
	case *ssa.UnOp:
		if instr.Op == token.ARROW {
			t.add(Received, instr, p)
		}
		t.follow(instr, p)
	case ssa.Value:
		t.follow(instr, p)
	}
}

// isField reports whether a selection is a field or a getter of Google's, and so does nothing else.
func isField(selection ssa.Instruction) bool {
	call, ok := selection.(*ssa.Call)
	return !ok || google.Owns(Callee(call).Pkg())
}

func (t *tracer) call(call ssa.CallInstruction, p Part) {
	_, builtin := call.Common().Value.(*ssa.Builtin)
	switch {
	case isBuiltin(call, "append"):
		p.Collected = true
		t.add(Stored, call, p)
	case isBuiltin(call, "copy"):
		t.add(Stored, call, p)
	case builtin:
		return
	case !slices.Contains(Arguments(call), p.Value):
		// It is a function literal that is called, and its body is traced already.
	case ignores(call, p.Value):
		return
	case isLog(call):
		t.add(Logged, call, p)
		return
	case !isFormat(call):
		t.add(Passed, call, p)
	}
	if literal := Function(call.Common().Value); literal != nil && literal.Parent() != nil {
		if i := slices.Index(call.Common().Args, p.Value); i >= 0 {
			t.follow(literal.Params[i], p)
		}
	}
	for _, result := range Results(call) {
		t.follow(result, p)
	}
}

func (t *tracer) binary(op *ssa.BinOp, p Part) {
	switch {
	case op.Op.Precedence() != token.EQL.Precedence(): // not a comparison
		t.follow(op, p)
	case IsZero(op.X) || IsZero(op.Y):
		t.add(TestedZero, op, p)
	default:
		t.add(Tested, op, p)
	}
}

func (t *tracer) selectStatement(s *ssa.Select, p Part) {
	for _, state := range s.States {
		switch {
		case state.Send == p.Value:
			t.collect(s, state.Chan, p)
		case state.Send == nil && state.Chan == p.Value:
			t.add(Received, s, p)
			for _, referrer := range *s.Referrers() {
				// The first two results say which case ran, and whether its channel was open.
				if received, ok := referrer.(*ssa.Extract); ok && received.Index >= 2 {
					t.follow(received, p)
				}
			}
		}
	}
}

func (t *tracer) store(store *ssa.Store, p Part) {
	switch address := store.Addr.(type) {
	case *ssa.Alloc, *ssa.FreeVar:
		t.storeVariable(store, p)
	case *ssa.IndexAddr:
		if array, ok := address.X.(*ssa.Alloc); ok {
			t.follow(array, p) // variadic arguments, or a literal
		} else {
			t.collect(store, address.X, p)
		}
	case *ssa.FieldAddr:
		t.storeField(store, address, p)
	default:
		t.add(Stored, store, p)
	}
}

func (t *tracer) storeVariable(store *ssa.Store, p Part) {
	for _, alias := range aliases(store.Addr) {
		p.Value = alias
		for _, instr := range *alias.Referrers() {
			switch instr := instr.(type) {
			case *ssa.Store:
				if instr.Val == alias {
					t.add(Stored, instr, p)
				}
			case *ssa.UnOp:
				if canSee(instr, store) {
					t.follow(instr, p)
				}
			default:
				t.step(instr, p)
			}
		}
	}
}

func (t *tracer) storeField(store *ssa.Store, field *ssa.FieldAddr, p Part) {
	if local := LocalStruct(field); local != nil {
		t.follow(local, p)
		return
	}
	t.add(Stored, store, p)
	for instr := range Instructions(Outermost(store)) {
		if other, ok := instr.(*ssa.FieldAddr); ok && other.Field == field.Field && other.X.Type() == field.X.Type() {
			t.follow(other, p)
		}
	}
}

// LocalStruct returns the struct that has the field, if this function made it.
func LocalStruct(field *ssa.FieldAddr) *ssa.Alloc {
	if outer, ok := field.X.(*ssa.FieldAddr); ok {
		return LocalStruct(outer)
	}
	local, _ := field.X.(*ssa.Alloc)
	return local
}

// collect traces a value that instr puts in a slice, a map or a channel.
func (t *tracer) collect(instr ssa.Instruction, container ssa.Value, p Part) {
	p.Collected = true
	for _, origin := range Origins(container) {
		// A map that is made here may be only the fields of a log entry.
		if _, ok := origin.(*ssa.MakeMap); !ok {
			t.add(Stored, instr, p)
		}
		t.follow(origin, p)
	}
}
