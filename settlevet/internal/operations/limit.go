package operations

import (
	"go/types"
	"regexp"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/google"
)

// Limit returns the instruction at which the time limit of a wait begins to run, or
// nil if none can be seen.
func (p *Package) Limit(wait ssa.Instruction) ssa.Instruction {
	if s, ok := wait.(*ssa.Select); ok {
		if timers := timersOf(s); len(timers) > 0 {
			return timers[0]
		}
	}
	call, ok := wait.(ssa.CallInstruction)
	if !ok {
		return nil
	}
	for _, deadline := range Deadlines(call) {
		if !limitsOnePoll(deadline, call) {
			return deadline
		}
	}
	if p.Callee(call).Has(Limits) || takesTimeout(call) {
		return call
	}
	if flow.InLoop(call) {
		return loopLimit(call)
	}
	return nil
}

// limitsOnePoll reports whether a deadline is made anew for each read of an operation.
func limitsOnePoll(deadline *ssa.Call, poll ssa.CallInstruction) bool {
	callee := flow.Callee(poll)
	if callee == nil || !google.Owns(callee.Pkg()) || google.RoleOf(callee) != google.Poll || deadline.Parent() != poll.Parent() {
		return false
	}
	return repeatsWith(deadline, poll)
}

var timeoutName = regexp.MustCompile(`(?i)timeout|deadline|limit`)

// takesTimeout reports whether call has a parameter such as "timeout time.Duration".
func takesTimeout(call ssa.CallInstruction) bool {
	return slices.ContainsFunc(slices.Collect(call.Common().Signature().Params().Variables()), func(v *types.Var) bool {
		return isDuration(v.Type()) && timeoutName.MatchString(v.Name())
	})
}

// loopLimit returns the start of a timer, or a reading of the clock, that is made before
// the loop that polls and is consulted in it. A timer that is made in the loop is a pause.
func loopLimit(poll ssa.Instruction) ssa.Instruction {
	for instr := range flow.Instructions(poll.Parent()) {
		var beginnings []ssa.Instruction
		switch instr := instr.(type) {
		case *ssa.Select:
			beginnings = timersOf(instr)
		case *ssa.If:
			if canLeaveLoop(instr, poll) {
				beginnings = clockReadings(instr.Cond)
			}
		}
		for _, began := range beginnings {
			if flow.Reaches(poll, instr) && flow.Reaches(instr, poll) && !repeatsWith(began, poll) {
				return began
			}
		}
	}
	return nil
}

// repeatsWith reports whether instr runs again between any two runs of poll.
func repeatsWith(instr, poll ssa.Instruction) bool {
	return !flow.ReachesWithout(poll, poll, func(between ssa.Instruction) bool { return between == instr })
}

// timersOf returns the calls that made the timers that s receives from.
func timersOf(s *ssa.Select) []ssa.Instruction {
	var timers []ssa.Instruction
	for _, state := range s.States {
		for _, origin := range flow.Origins(state.Chan) {
			if timer := timerBehind(origin); timer != nil {
				timers = append(timers, timer)
			}
		}
	}
	return timers
}

func timerBehind(channel ssa.Value) ssa.Instruction {
	switch channel := channel.(type) {
	case *ssa.Call:
		if flow.IsCallTo(channel, "time", "After") {
			return channel
		}
		if deadlines := Deadlines(channel); flow.IsCallTo(channel, "context", "Done") && len(deadlines) > 0 {
			return deadlines[0]
		}
	case *ssa.UnOp:
		if field, ok := channel.X.(*ssa.FieldAddr); ok {
			for _, timer := range flow.Origins(field.X) {
				if flow.IsCallTo(timer, "time", "NewTimer") {
					return timer.(*ssa.Call)
				}
			}
		}
	}
	return nil
}

func canLeaveLoop(branch *ssa.If, poll ssa.Instruction) bool {
	return slices.ContainsFunc(branch.Block().Succs, func(next *ssa.BasicBlock) bool {
		return next != poll.Block() && !flow.Reaches(next.Instrs[0], poll)
	})
}

// clockReadings returns the calls of time.Now that a condition is computed from.
func clockReadings(condition ssa.Value) []ssa.Instruction {
	var readings []ssa.Instruction
	values := []ssa.Value{condition}
	for i := 0; i < len(values); i++ {
		if slices.Index(values, values[i]) < i {
			continue
		}
		for _, origin := range flow.Origins(values[i]) {
			switch origin := origin.(type) {
			case *ssa.BinOp:
				values = append(values, origin.X, origin.Y)
			case *ssa.Call:
				if flow.IsCallTo(origin, "time", "Now") {
					readings = append(readings, origin)
				}
				if flow.CalleePackage(origin) == "time" {
					values = append(values, origin.Call.Args...)
				}
			}
		}
	}
	return readings
}
