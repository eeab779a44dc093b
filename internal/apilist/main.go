// Apilist prints the exported API of a package, one name to a line, for scripts/api.
package main

import (
	"bytes"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: apilist IMPORT-PATH")
	}
	pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", openExportData).Import(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("# The exported API of %s. To update it, run: scripts/api record\n\n%s\n", pkg.Path(), strings.Join(list(pkg), "\n"))
}

func openExportData(path string) (io.ReadCloser, error) {
	cmd := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path)
	cmd.Stderr = os.Stderr
	file, err := cmd.Output()
	if err != nil {
		return nil, err
	}
	return os.Open(string(bytes.TrimSpace(file)))
}

// A listing is the lines that describe one package.
type listing struct {
	pkg   *types.Package
	lines []string
}

func list(pkg *types.Package) []string {
	l := listing{pkg: pkg}
	for _, name := range slices.DeleteFunc(pkg.Scope().Names(), func(name string) bool { return !token.IsExported(name) }) {
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			l.add("const", name, l.text(object.Type()), "=", object.Val().ExactString())
		case *types.Var:
			l.add("var", name, l.text(object.Type()))
		case *types.Func:
			l.add("func", name+l.signature(object))
		case *types.TypeName:
			l.addType(object)
		}
	}
	return l.lines
}

func (l *listing) add(words ...string) { l.lines = append(l.lines, strings.Join(words, " ")) }

func (l *listing) text(t types.Type) string {
	return types.TypeString(t, func(pkg *types.Package) string {
		if pkg == l.pkg {
			return ""
		}
		return pkg.Name()
	})
}

func (l *listing) signature(f types.Object) string {
	return strings.TrimPrefix(l.text(f.Type()), "func")
}

// addType lists an alias's fields and methods too, since it may name an internal type.
func (l *listing) addType(object *types.TypeName) {
	name, t := object.Name(), types.Unalias(object.Type())
	declared := l.text(t)
	if object.IsAlias() {
		declared = name + " = " + declared
	}
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		l.add("type", declared, "struct")
		l.addFields(name, underlying)
	case *types.Interface:
		kind := "interface"
		for method := range underlying.Methods() {
			if !method.Exported() {
				kind = "interface, with unexported methods"
			}
		}
		l.add("type", declared, kind)
	default:
		l.add("type", declared, l.text(underlying))
	}
	l.addMethods(name, t)
}

func (l *listing) addFields(owner string, s *types.Struct) {
	for i := range s.NumFields() {
		field := s.Field(i)
		if inner, ok := pointee(field.Type()).Underlying().(*types.Struct); ok && field.Embedded() && !field.Exported() {
			l.addFields(owner, inner)
		}
		if !field.Exported() {
			continue
		}
		words := []string{"\tfield", owner + "." + field.Name(), l.text(field.Type())}
		if field.Embedded() {
			words = append(words, "(embedded)")
		}
		if tag := s.Tag(i); tag != "" {
			words = append(words, "`"+tag+"`")
		}
		l.add(words...)
	}
}

func pointee(t types.Type) types.Type {
	if pointer, ok := t.(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

func (l *listing) addMethods(owner string, t types.Type) {
	ofValue := types.NewMethodSet(t)
	all := ofValue
	if !types.IsInterface(t) {
		all = types.NewMethodSet(types.NewPointer(t))
	}
	for selection := range all.Methods() {
		method, receiver := selection.Obj(), owner
		if !method.Exported() {
			continue
		}
		if ofValue.Lookup(method.Pkg(), method.Name()) == nil {
			receiver = "*" + owner
		}
		l.add("\tmethod", "("+receiver+")", method.Name()+l.signature(method))
	}
}
