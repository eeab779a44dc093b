package settlevet

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/google"
)

// report makes a finding at a call. The message begins with the name of what it calls.
func (c *checker) report(call ssa.CallInstruction, format string, args ...any) {
	syntax := c.Syntax(call)
	if syntax == nil || c.isSilenced(syntax) {
		return
	}
	c.pass.Report(analysis.Diagnostic{
		Pos:     syntax.Pos(),
		End:     syntax.End(),
		Message: c.describe(syntax) + " " + fmt.Sprintf(format, args...),
	})
}

// describe names a call as a reader would: Disks.Insert for svc.Disks.Insert(…).Context(ctx).Do().
func (c *checker) describe(call *ast.CallExpr) string {
	method, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr)
	if !ok {
		if _, isLiteral := ast.Unparen(call.Fun).(*ast.FuncLit); isLiteral {
			return "this function"
		}
		return types.ExprString(call.Fun)
	}
	receiver := ast.Unparen(method.X)
	if inner, ok := receiver.(*ast.CallExpr); ok {
		if google.IsBuilder(c.pass.TypesInfo.TypeOf(inner)) {
			return c.describe(inner)
		}
		receiver = inner.Fun
		// In disks.New(…).Delete, it is the package that tells what is deleted.
		if selector, ok := receiver.(*ast.SelectorExpr); ok && selector.Sel.Name == "New" {
			receiver = selector.X
		}
	}
	if google.IsBuilder(c.pass.TypesInfo.TypeOf(method.X)) {
		return types.ExprString(receiver) + ".Do" // a request that was made earlier
	}
	if selector, ok := receiver.(*ast.SelectorExpr); ok {
		receiver = selector.Sel
	}
	return types.ExprString(receiver) + "." + method.Sel.Name
}

// where gives the place of an instruction, for a message.
func (c *checker) where(instr ssa.Instruction) string {
	position := c.pass.Fset.Position(instr.Pos())
	return fmt.Sprintf("%s:%d", filepath.Base(position.Filename), position.Line)
}

var ignoreComment = regexp.MustCompile(`^/[/*]\s*settlevet:\s*ignore\b`)

func (c *checker) isSilenced(call *ast.CallExpr) bool {
	file := c.fileOf(call.Pos())
	first, last := c.line(call.Pos()), c.line(call.End())
	for _, group := range file.Comments {
		for _, comment := range group.List {
			if !ignoreComment.MatchString(comment.Text) {
				continue
			}
			line := c.line(comment.Pos())
			if line == first || line == last || c.line(group.End()) == first-1 && !c.followsCode(file, comment) {
				return true
			}
		}
	}
	return false
}

// followsCode reports whether a comment ends a line of code, and so belongs to that line.
func (c *checker) followsCode(file *ast.File, comment *ast.Comment) bool {
	line := c.line(comment.Pos())
	for node := range ast.Preorder(file) {
		if node.Pos() < comment.Pos() && (c.line(node.Pos()) == line || c.line(node.End()) == line) {
			return true
		}
	}
	return false
}

// line returns the line of pos in its own file, whatever a //line directive says.
func (c *checker) line(pos token.Pos) int { return c.pass.Fset.PositionFor(pos, false).Line }

func (c *checker) fileOf(pos token.Pos) *ast.File {
	for _, file := range c.pass.Files {
		if file.FileStart <= pos && pos <= file.FileEnd {
			return file
		}
	}
	panic("settlevet: a position is outside its package")
}
