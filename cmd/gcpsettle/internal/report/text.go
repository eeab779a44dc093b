package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gcpsettle/gcpsettle/opwatch"
)

// What keeps the text short. The JSON has everything.
const (
	maxOperations = 20
	maxProblems   = 3
)

// Lines returns what there is to say about a run, which may be nothing. The
// resume command is printed before the token of an unfinished operation.
func (r Run) Lines(resume string) (lines []string) {
	if n := r.Calls.Resent; n > 0 {
		lines = append(lines, "resent "+Count(n, "call"))
	}
	if n := r.Calls.Refused; n > 0 {
		lines = append(lines, "the command got a quota refusal for "+Count(n, "call")+", so its results may be incomplete")
	}
	var notable []Noted
	followed := 0
	for _, op := range r.Operations {
		if op.Outcome != Succeeded || !op.Seen && len(op.Warnings) > 0 {
			notable = append(notable, op)
		} else if !op.Seen {
			followed++
		}
	}
	if followed > 0 {
		lines = append(lines, Count(followed, "operation")+" that the command did not wait for succeeded")
	}
	slices.SortStableFunc(notable, func(a, b Noted) int { return b.urgency() - a.urgency() })
	for _, op := range notable[:min(len(notable), maxOperations)] {
		var remark string
		if op.Outcome == Failed && !op.Seen {
			remark = ", and the command never saw it"
		}
		lines = append(lines, op.lines(remark, resume)...)
	}
	if more := len(notable) - maxOperations; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more; --report FILE lists them all", more))
	}
	return lines
}

// urgency puts first what nothing but this report tells the user.
func (op Noted) urgency() int {
	switch {
	case op.Outcome == Failed && !op.Seen:
		return 3
	case op.Outcome == Unfinished:
		return 2
	case op.Outcome == Failed:
		return 1
	}
	return 0
}

// Lines says how each operation ended.
func (w Wait) Lines(resume string) (lines []string) {
	for _, op := range w.Operations {
		lines = append(lines, op.lines("", resume)...)
	}
	return lines
}

func (o Operation) lines(remark, resume string) []string {
	name := opwatch.Operation{Name: o.Name, Type: o.Type, Target: o.Target}.String()
	var lines []string
	switch o.Outcome {
	case Failed:
		lines = append(lines, name+" failed"+remark+": "+list(o.Errors))
	case Unfinished:
		lines = append(lines, name+" is unfinished: "+o.Reason)
	default:
		lines = append(lines, name+" succeeded")
	}
	if len(o.Warnings) > 0 {
		lines = append(lines, "  warning: "+list(o.Warnings))
	}
	if o.Token != "" {
		lines = append(lines, "  to go on waiting: "+resume+" "+o.Token)
	}
	return lines
}

func list(problems []Problem) string {
	var texts []string
	for _, p := range problems[:min(len(problems), maxProblems)] {
		texts = append(texts, opwatch.Problem(p).String())
	}
	if more := len(problems) - maxProblems; more > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(texts, "; ")
}

// Count returns "1 call" or "2 calls".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
