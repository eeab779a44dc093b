package operations

import (
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
)

// A Start is a call that returns while its operation runs. It gives the operation,
// or the program's own stand-in for it, such as its name or a channel.
type Start struct {
	Call   ssa.CallInstruction
	Callee Summary
	// Uses holds all that is done with what the call gave.
	Uses []flow.Use
	// Waits holds the calls that poll the operation, and the receives from its channel.
	Waits []ssa.Instruction
}

func (p *Package) startsIn(fn *ssa.Function) []*Start {
	var starts []*Start
	for call := range flow.Calls(fn) {
		callee := p.Callee(call)
		if !callee.Has(LeavesRunning) || p.Syntax(call) == nil {
			continue
		}
		start := &Start{Call: call, Callee: callee, Uses: flow.Uses(flow.Results(call)...)}
		for _, use := range start.Uses {
			if p.isWait(use) && !slices.Contains(start.Waits, use.Instr) {
				start.Waits = append(start.Waits, use.Instr)
			}
		}
		start.Waits = append(start.Waits, start.receivesFromGoroutines()...)
		starts = append(starts, start)
	}
	return starts
}

func (p *Package) isWait(use flow.Use) bool {
	if use.Kind == flow.Received {
		return !use.Collected // a channel that carries operations says nothing of their end
	}
	// A call that returns a function only prepares the wait.
	return use.Kind == flow.Passed && use.CanFindOperation() && p.Callee(use.Call()).Has(Polls) &&
		!flow.Returns(use.Call().Common().Signature(), flow.IsFunction)
}

// receivesFromGoroutines returns the receives from the channels of the goroutines that wait.
func (s *Start) receivesFromGoroutines() []ssa.Instruction {
	var channels []ssa.Value
	for _, wait := range s.Waits {
		call, ok := wait.(ssa.CallInstruction)
		if !ok || flow.Goroutine(wait, s.Call.Parent()) == nil {
			continue
		}
		channels = append(channels, flow.Arguments(call)...)
		for _, use := range flow.Uses(flow.Errors(call)...) {
			if send, ok := use.Instr.(*ssa.Send); ok {
				channels = append(channels, send.Chan)
			}
		}
	}
	var receives []ssa.Instruction
	for _, channel := range channels {
		if !flow.IsChannel(channel.Type()) {
			continue
		}
		for _, use := range flow.Uses(flow.Origins(channel)...) {
			if use.Kind == flow.Received && use.Instr.Parent() == s.Call.Parent() {
				receives = append(receives, use.Instr)
			}
		}
	}
	return receives
}

// IsKept reports whether the operation, or enough to find it again, has a use of one of those kinds.
func (s *Start) IsKept(kinds ...flow.Kind) bool {
	return s.Callee.Has(Keeps) || slices.ContainsFunc(s.Uses, func(use flow.Use) bool {
		return slices.Contains(kinds, use.Kind) && use.CanFindOperation()
	})
}

// BlockingWaits returns the waits that are on the goroutine of the call.
func (s *Start) BlockingWaits() []ssa.Instruction {
	return slices.DeleteFunc(slices.Clone(s.Waits), func(wait ssa.Instruction) bool {
		return flow.Goroutine(wait, s.Call.Parent()) != nil
	})
}

// outlives reports whether fn returns without waiting, and gives its caller the means to.
func (s *Start) outlives(fn *ssa.Function) bool {
	if flow.Goroutine(s.Call, fn) != nil || len(s.BlockingWaits()) > 0 {
		return false
	}
	if len(s.Waits) > 0 && flow.Returns(fn.Signature, flow.IsChannel) {
		return true
	}
	return slices.ContainsFunc(s.Uses, func(use flow.Use) bool {
		return use.Kind == flow.Returned && use.Instr.Parent() == fn && use.CanFindOperation()
	})
}
