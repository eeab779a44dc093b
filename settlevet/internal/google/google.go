// Package google recognises the operations and clients of Google's Go libraries by
// the shape of their types, so that it needs no list of services.
package google

import (
	"go/types"
	"regexp"
	"slices"
	"strings"
)

var roots = []string{"google.golang.org/api/", "cloud.google.com/go/", "google.golang.org/genproto/"}

// Owns reports whether pkg is part of Google's client libraries.
func Owns(pkg *types.Package) bool {
	return pkg != nil && slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(pkg.Path(), root) })
}

// TypeName returns the name that declares t, or what t points to, if Google's
// libraries do. Otherwise it returns nil.
func TypeName(t types.Type) *types.TypeName {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if named, ok := types.Unalias(t).(*types.Named); ok && Owns(named.Obj().Pkg()) {
		return named.Obj()
	}
	return nil
}

// IsOperation reports whether t is an operation of either kind.
func IsOperation(t types.Type) bool { return IsMessage(t) || IsHandle(t) }

// IsMessage reports whether t is an operation as plain data, which the program
// must poll by itself. google.longrunning has Done, and the older APIs have Status.
func IsMessage(t types.Type) bool {
	return isOperationWith(t, "Name", "Done", "Metadata", "Response") ||
		isOperationWith(t, "Name", "Done", "Result") ||
		isOperationWith(t, "Name", "Status", "OperationType")
}

// IsHandle reports whether t is an operation that has a Wait method, as in cloud.google.com/go.
func IsHandle(t types.Type) bool { return isOperationWith(t, "Name", "Done", "Poll", "Wait") }

func isOperationWith(t types.Type, members ...string) bool {
	name := TypeName(t)
	if name == nil || !strings.HasSuffix(name.Name(), "Operation") {
		return false
	}
	for _, member := range members {
		if found, _, _ := types.LookupFieldOrMethod(name.Type(), true, nil, member); found == nil {
			return false
		}
	}
	return true
}

// OperationResult returns the type of the operation that sig returns, or nil.
func OperationResult(sig *types.Signature) types.Type {
	for result := range sig.Results().Variables() {
		if IsOperation(result.Type()) {
			return result.Type()
		}
	}
	return nil
}

// IsBuilder reports whether t is a request of google.golang.org/api, which Do sends.
func IsBuilder(t types.Type) bool {
	name := TypeName(t)
	return name != nil && strings.HasSuffix(name.Name(), "Call")
}

// A Role is what a method of Google's does to an operation.
type Role int

// The roles.
const (
	None  Role = iota
	Start      // starts one
	Poll       // reads one, and returns at once
	Wait       // reads one, and blocks
)

var (
	waitName = regexp.MustCompile(`Wait$|Operations?Wait|WaitOperation`)
	pollName = regexp.MustCompile(`Get$|Operations?(Get|Patch|Create)|(Get|Fetch)\w*Operation`)
)

// RoleOf returns the role of a function of Google's.
func RoleOf(fn *types.Func) Role {
	sig := fn.Signature()
	receiver := sig.Recv()
	if receiver == nil {
		return None
	}
	// Compute's handle gets Poll from an unexported interface.
	if fn.Name() == "Poll" {
		return Poll
	}
	if IsHandle(receiver.Type()) && strings.HasPrefix(fn.Name(), "Wait") {
		return Wait
	}
	// A method that cannot fail sends nothing: it makes a handle from a name, or is a getter.
	if OperationResult(sig) == nil || sig.Results().Len() < 2 {
		return None
	}
	name := fn.Name()
	if IsBuilder(receiver.Type()) {
		name = strings.TrimSuffix(TypeName(receiver.Type()).Name(), "Call")
	}
	switch {
	case waitName.MatchString(name):
		return Wait
	case pollName.MatchString(name):
		return Poll
	}
	return Start
}

// IsErrorField reports whether that field of an operation tells of its failure.
// GKE has often put the cause only in StatusMessage or its conditions.
func IsErrorField(name string) bool {
	return strings.Contains(name, "Error") || strings.HasSuffix(name, "Conditions") || name == "Result" || name == "StatusMessage"
}

// IsStatusField reports whether that field of an operation tells whether it has ended.
func IsStatusField(name string) bool { return name == "Status" || name == "Done" }

// HasOperations reports whether a client of type t can start an operation.
func HasOperations(t types.Type) bool {
	for method := range types.NewMethodSet(t).Methods() {
		if RoleOf(method.Obj().(*types.Func)) == Start {
			return true
		}
	}
	// The methods of google.golang.org/api are on other types of the client's package.
	scope := TypeName(t).Pkg().Scope()
	return slices.ContainsFunc(scope.Names(), func(name string) bool { return IsMessage(scope.Lookup(name).Type()) })
}

// SameAPI reports whether an operation's type is in the package of a client's type, or below it.
func SameAPI(operation, client types.Type) bool {
	return strings.HasPrefix(TypeName(operation).Pkg().Path()+"/", TypeName(client).Pkg().Path()+"/")
}
