package settlevet

import (
	"regexp"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/operations"
)

// RecordsID reports a call that is followed by the saving of an ID, and only then by
// its wait. If the call blocked and then failed, the ID would never be saved.
var RecordsID = rule("recordsid", "report IDs that would be recorded too late under gcpsettle", checkRecordsID)

var (
	savingFunction = regexp.MustCompile(`^(?i:save|store|persist|checkpoint|put)($|[A-Z])|^(?i:set|record|write)\w*(ID|Id|State)$`)
	idField        = regexp.MustCompile(`(^id|ID|Id)$`)
)

func checkRecordsID(c *checker) {
	for _, start := range c.wouldBlock() {
		if record := recordBeforeWait(start); record != nil {
			c.report(start.Call, "is followed by a record of its change (%s), and then by its wait. Under gcpsettle a failure would skip the record and orphan the resource: start with transport.ResendOnly, and read %sadopting.md#code-that-records-state", c.where(record), manual)
		}
	}
}

func recordBeforeWait(start *operations.Start) ssa.Instruction {
	waits := start.BlockingWaits()
	isWait := func(instr ssa.Instruction) bool { return slices.Contains(waits, instr) }
	isStart := func(instr ssa.Instruction) bool { return instr == start.Call }
	for instr := range flow.Instructions(start.Call.Parent()) {
		if !isRecord(instr, start) || isWait(instr) || !flow.ReachesWithout(start.Call, instr, isWait) {
			continue
		}
		if slices.ContainsFunc(waits, func(wait ssa.Instruction) bool { return flow.ReachesWithout(instr, wait, isStart) }) {
			return instr
		}
	}
	return nil
}

// isRecord reports whether instr saves an ID, or something of the operation, beyond this function.
func isRecord(instr ssa.Instruction, start *operations.Start) bool {
	switch instr := instr.(type) {
	case *ssa.Call:
		// The Terraform plugin framework saves with resp.State.Set.
		if arguments := flow.Arguments(instr); flow.CalleeName(instr) == "Set" && len(arguments) > 0 {
			receiver, ok := arguments[0].(*ssa.FieldAddr)
			if ok {
				_, field := flow.Selection(receiver)
				return field == "State"
			}
		}
		return savingFunction.MatchString(flow.CalleeName(instr))
	case *ssa.Store:
		address, ok := instr.Addr.(*ssa.FieldAddr)
		if !ok || flow.LocalStruct(address) != nil {
			return false
		}
		_, field := flow.Selection(address)
		return idField.MatchString(field) || slices.ContainsFunc(start.Uses, func(use flow.Use) bool {
			return use.Instr == instr && use.Field != ""
		})
	}
	return false
}
