package flow

import (
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// Callee returns the declared function or interface method that call names. It
// returns nil for a function value or a builtin.
func Callee(call ssa.CallInstruction) *types.Func {
	common := call.Common()
	if common.IsInvoke() {
		return common.Method.Origin()
	}
	if fn := common.StaticCallee(); fn != nil {
		if object, ok := fn.Object().(*types.Func); ok {
			return object.Origin()
		}
	}
	return nil
}

// CalleeName returns the bare name of the function that call names, or "".
func CalleeName(call ssa.CallInstruction) string {
	if fn := Callee(call); fn != nil {
		return fn.Name()
	}
	return ""
}

// CalleePackage returns the import path of the function that call names, or "".
func CalleePackage(call ssa.CallInstruction) string {
	if fn := Callee(call); fn != nil && fn.Pkg() != nil {
		return fn.Pkg().Path()
	}
	return ""
}

// IsCallTo reports whether v is a call to one of the named functions or methods of a package.
func IsCallTo(v ssa.Value, path string, names ...string) bool {
	call, ok := v.(*ssa.Call)
	return ok && CalleePackage(call) == path && slices.Contains(names, CalleeName(call))
}

// Arguments returns the arguments of call, after its receiver if it has one.
func Arguments(call ssa.CallInstruction) []ssa.Value {
	common := call.Common()
	if common.IsInvoke() {
		return append([]ssa.Value{common.Value}, common.Args...)
	}
	return common.Args
}

// Results returns the results of call that the program takes, without its error.
func Results(call ssa.CallInstruction) []ssa.Value {
	return slices.DeleteFunc(allResults(call), func(v ssa.Value) bool { return IsError(v.Type()) })
}

// Errors returns the errors among the results of call that the program takes.
func Errors(call ssa.CallInstruction) []ssa.Value {
	return slices.DeleteFunc(allResults(call), func(v ssa.Value) bool { return !IsError(v.Type()) })
}

func allResults(call ssa.CallInstruction) []ssa.Value {
	value := call.Value()
	if value == nil {
		return nil
	}
	if _, ok := value.Type().(*types.Tuple); !ok {
		return []ssa.Value{value}
	}
	var results []ssa.Value
	for _, referrer := range *value.Referrers() {
		if result, ok := referrer.(*ssa.Extract); ok {
			results = append(results, result)
		}
	}
	return results
}

// Returns reports whether sig has a result whose type passes the test.
func Returns(sig *types.Signature, test func(types.Type) bool) bool {
	return slices.ContainsFunc(slices.Collect(sig.Results().Variables()), func(v *types.Var) bool { return test(v.Type()) })
}

// IsError reports whether t is the type error.
func IsError(t types.Type) bool { return types.Identical(t, types.Universe.Lookup("error").Type()) }

// IsBool reports whether t is the type bool.
func IsBool(t types.Type) bool { return types.Identical(t, types.Typ[types.Bool]) }

// IsChannel reports whether t is a channel type.
func IsChannel(t types.Type) bool {
	_, ok := t.Underlying().(*types.Chan)
	return ok
}

// IsFunction reports whether t is a function type.
func IsFunction(t types.Type) bool {
	_, ok := t.Underlying().(*types.Signature)
	return ok
}

// IsNamed reports whether t is the named type of a package, or a pointer to it.
func IsNamed(t types.Type, path, name string) bool {
	named, ok := types.Unalias(deref(t)).(*types.Named)
	return ok && named.Obj().Name() == name && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == path
}

func deref(t types.Type) types.Type {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

// Selection returns the struct and the field that instr selects. A method that takes
// nothing counts as a field, without any Get in its name, as protocol buffers write it.
func Selection(instr ssa.Instruction) (from ssa.Value, field string) {
	index := 0
	switch instr := instr.(type) {
	case *ssa.Field:
		from, index = instr.X, instr.Field
	case *ssa.FieldAddr:
		from, index = instr.X, instr.Field
	case *ssa.Call:
		fn := Callee(instr)
		if fn == nil || fn.Signature().Recv() == nil || len(Arguments(instr)) != 1 {
			return nil, ""
		}
		return Arguments(instr)[0], strings.TrimPrefix(fn.Name(), "Get")
	default:
		return nil, ""
	}
	fields, ok := deref(from.Type()).Underlying().(*types.Struct)
	if !ok {
		return from, "" // a type parameter
	}
	return from, fields.Field(index).Name()
}

// ignores reports whether call runs a function of this package that does nothing with that argument.
func ignores(call ssa.CallInstruction, argument ssa.Value) bool {
	fn := call.Common().StaticCallee()
	if fn != nil && fn.Origin() != nil {
		fn = fn.Origin()
	}
	if fn == nil || fn.Blocks == nil {
		return false
	}
	for i, given := range call.Common().Args {
		if given == argument && len(*fn.Params[i].Referrers()) > 0 {
			return false
		}
	}
	return true
}

var (
	logPackage  = regexp.MustCompile(`^((s|k|g|hc|tf|zero)?log(r|rus|s|ger|ging)?|zap|testing)$`)
	logFunction = regexp.MustCompile(`(?i)^(log|print|info|debug|warn|warning|error|trace|fatal|panic|say)(f|ln|s|w|context|depth)?$`)
)

// isLog reports whether call writes its arguments to a log or into an error's text.
func isLog(call ssa.CallInstruction) bool {
	fn := Callee(call)
	if fn == nil || fn.Pkg() == nil {
		return false
	}
	// Fprint can as well save a name in a file.
	if fn.Pkg().Path() == "fmt" && strings.HasPrefix(fn.Name(), "Fprint") {
		return slices.ContainsFunc(Origins(call.Common().Args[0]), isOutput)
	}
	if fn.Pkg().Name() == "errors" && (fn.Name() == "New" || strings.HasPrefix(fn.Name(), "Wrap")) {
		return true
	}
	return logPackage.MatchString(fn.Pkg().Name()) || logFunction.MatchString(fn.Name())
}

// isOutput reports whether v is os.Stdout, os.Stderr or a writer that the caller gave.
func isOutput(v ssa.Value) bool {
	if load, ok := v.(*ssa.UnOp); ok {
		global, ok := load.X.(*ssa.Global)
		return ok && global.Pkg.Pkg.Path() == "os"
	}
	return IsNamed(v.Type(), "io", "Writer")
}

// isFormat reports whether call only makes other text of its arguments.
func isFormat(call ssa.CallInstruction) bool {
	name := CalleeName(call)
	switch CalleePackage(call) {
	case "strings", "strconv", "path":
		return call.Common().Signature().Recv() == nil
	case "fmt":
		return strings.HasPrefix(name, "Sprint")
	case "encoding/json":
		return strings.HasPrefix(name, "Marshal")
	}
	return false
}
