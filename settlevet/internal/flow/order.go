package flow

import (
	"iter"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// Instructions yields the instructions of fn and of the function literals in it.
func Instructions(fn *ssa.Function) iter.Seq[ssa.Instruction] {
	return func(yield func(ssa.Instruction) bool) {
		for _, f := range WithLiterals(fn) {
			for _, block := range f.Blocks {
				for _, instr := range block.Instrs {
					if !yield(instr) {
						return
					}
				}
			}
		}
	}
}

// Calls yields the calls in fn and in the function literals in it.
func Calls(fn *ssa.Function) iter.Seq[ssa.CallInstruction] {
	return func(yield func(ssa.CallInstruction) bool) {
		for instr := range Instructions(fn) {
			if call, ok := instr.(ssa.CallInstruction); ok && !yield(call) {
				return
			}
		}
	}
}

// WithLiterals returns fn and the function literals in it, at any depth.
func WithLiterals(fn *ssa.Function) []*ssa.Function {
	all := []*ssa.Function{fn}
	for _, literal := range fn.AnonFuncs {
		all = append(all, WithLiterals(literal)...)
	}
	return all
}

// Outermost returns the declared function that holds instr.
func Outermost(instr ssa.Instruction) *ssa.Function {
	fn := instr.Parent()
	for fn.Parent() != nil {
		fn = fn.Parent()
	}
	return fn
}

// Reaches reports whether to can run after from, in the same function.
func Reaches(from, to ssa.Instruction) bool {
	return ReachesWithout(from, to, func(ssa.Instruction) bool { return false })
}

// ReachesWithout is [Reaches] by a path on which no instruction is a barrier.
func ReachesWithout(from, to ssa.Instruction, barrier func(ssa.Instruction) bool) bool {
	seen := map[*ssa.BasicBlock]bool{}
	var search func(block *ssa.BasicBlock, first int) bool
	search = func(block *ssa.BasicBlock, first int) bool {
		for _, instr := range block.Instrs[first:] {
			if instr == to {
				return true
			}
			if barrier(instr) {
				return false
			}
		}
		for _, next := range block.Succs {
			if !seen[next] {
				seen[next] = true
				if search(next, 0) {
					return true
				}
			}
		}
		return false
	}
	return search(from.Block(), slices.Index(from.Block().Instrs, from)+1)
}

// InLoop reports whether instr can run twice in one call of its function.
func InLoop(instr ssa.Instruction) bool { return Reaches(instr, instr) }

// Goroutine returns the instruction that moves instr to another goroutine than that
// of fn: a go statement, or a call such as errgroup's Go. It returns nil if there is none.
func Goroutine(instr ssa.Instruction, fn *ssa.Function) ssa.CallInstruction {
	if statement, ok := instr.(*ssa.Go); ok {
		return statement
	}
	for literal := instr.Parent(); literal.Parent() != nil; literal = literal.Parent() {
		if slices.Contains(WithLiterals(literal), fn) {
			break
		}
		for call := range Calls(literal.Parent()) {
			_, isGo := call.(*ssa.Go)
			if !isGo && CalleeName(call) != "Go" {
				continue
			}
			operands := append([]ssa.Value{call.Common().Value}, call.Common().Args...)
			if slices.ContainsFunc(operands, func(v ssa.Value) bool { return Function(v) == literal }) {
				return call
			}
		}
	}
	return nil
}
