package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

func TestListingHoldsAllThatACallerCanName(t *testing.T) {
	const source = `package p

const Limit, hidden = 3, 4

var Default *Client

type base struct{ Promoted int }

func (base) Close() error { return nil }

type Kind int

type Client struct {
	*base
	Kind
	Name   string "json:\"name\""
	secret string
}

func (*Client) Do(names ...string) {}
func (*Client) do()                {}

type Old = base

type Option interface {
	Apply(*Client)
	sealed()
}

func New[T any](T) *Client { return nil }
`
	const want = `type Client struct
	field Client.Promoted int
	field Client.Kind Kind (embedded)
	field Client.Name string ` + "`json:\"name\"`" + `
	method (Client) Close() error
	method (*Client) Do(names ...string)
var Default *Client
type Kind int
const Limit untyped int = 3
func New[T any](T) *Client
type Old = base struct
	field Old.Promoted int
	method (Old) Close() error
type Option interface, with unexported methods
	method (Option) Apply(*Client)`

	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", source, 0)
	if err != nil {
		t.Fatal(err)
	}
	pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(list(pkg), "\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
