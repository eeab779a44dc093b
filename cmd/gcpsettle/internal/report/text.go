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
	if n := r.Calls.Refused - r.Calls.RefusedPolls; n > 0 {
		lines = append(lines, "the command got a quota refusal for "+Count(n, "call")+
			", so its results may be incomplete; --max-delay sets how long a call may wait")
	}
	if n := r.Calls.RefusedPolls; n > 0 {
		lines = append(lines, "the command got a quota refusal for "+Count(n, "poll"))
	}
	if n := r.Calls.NeverSucceeded; n > 0 {
		lines = append(lines, neverSucceeded(n))
	}
	if n := r.Calls.GRPC; n > 0 {
		lines = append(lines, Count(n, "gRPC call")+" went unchecked, since streams and unknown methods are not throttled, resent or followed")
	}
	if n := r.Calls.Oversized; n > 0 {
		lines = append(lines, Count(n, "call")+" went unchecked, since a batch or gRPC message that is too large or unreadable is not throttled, resent or followed")
	}
	lines = slices.Concat(lines, r.quotaLines(), r.slowLines())
	notable, followed := group(r.Operations)
	if followed > 0 {
		lines = append(lines, Count(followed, "operation")+" that the command did not wait for succeeded")
	}
	for _, ops := range notable[:min(len(notable), maxOperations)] {
		lines = append(lines, ops.lines(resume)...)
	}
	if more := len(notable) - maxOperations; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more; --report FILE lists them all", more))
	}
	if r.Expired.Failed+r.Expired.Unfinished > 0 {
		lines = append(lines, r.Expired.line())
	}
	return append(lines, r.LeftBehindLines()...)
}

// A Finding is a line about something that has not succeeded.
type Finding struct {
	Text string
	// Stands says that it is known to have failed, and was not made good.
	Stands bool
}

// Findings returns every one, the most urgent first. Repeats of a failure share one.
func (r Run) Findings() (all []Finding) {
	if n := r.Calls.NeverSucceeded; n > 0 {
		all = append(all, Finding{neverSucceeded(n), true})
	}
	if r.Expired.Failed+r.Expired.Unfinished > 0 {
		all = append(all, Finding{r.Expired.line(), r.Expired.Overlooked > 0})
	}
	notable, _ := group(r.Operations)
	for _, ops := range notable {
		if op := ops.last; op.Outcome != Succeeded {
			all = append(all, Finding{strings.TrimPrefix(ops.lines("")[0], "warning: "), op.Outcome == Failed && !op.MadeGood})
		}
	}
	return all
}

func neverSucceeded(calls int) string { return Count(calls, "refused call") + " never succeeded" }

// alike stands for the operations that share a line.
type alike struct {
	last  *Noted
	count int
}

// group returns the operations that deserve a line, the most urgent first, and counts the other ones that were followed.
func group(operations []Noted) (notable []alike, followed int) {
	type key struct {
		Failure
		urgency int
	}
	at := map[key]int{}
	for i := range operations {
		switch op := &operations[i]; {
		case op.Outcome == Failed:
			k := key{op.Failure(), op.urgency()}
			if _, ok := at[k]; !ok {
				at[k], notable = len(notable), append(notable, alike{})
			}
			notable[at[k]] = alike{op, notable[at[k]].count + 1}
		case op.Outcome == Unfinished, !op.Seen && len(op.Warnings) > 0:
			notable = append(notable, alike{op, 1})
		case !op.Seen:
			followed++
		}
	}
	slices.SortStableFunc(notable, func(a, b alike) int { return b.last.urgency() - a.last.urgency() })
	return notable, followed
}

func (ops alike) lines(resume string) []string {
	var remark string
	switch {
	case ops.last.MadeGood:
		remark = ", but the same change then succeeded"
	case ops.last.overlooked():
		remark = ", and the command never saw it"
	}
	lines := ops.last.lines(times(ops.count)+remark, resume)
	if ops.last.MadeGood {
		lines[0] = "warning: " + lines[0]
	}
	return lines
}

// FailureLine tells of a failure that has happened count times, of which this is the last.
func (o Operation) FailureLine(count int) string { return o.lines(times(count), "")[0] }

func times(count int) string {
	if count == 1 {
		return ""
	}
	return fmt.Sprintf(" (%d times in all)", count)
}

// urgency puts first what nothing but this report tells the user.
func (op Noted) urgency() int {
	switch {
	case op.overlooked():
		return 4
	case op.Outcome == Unfinished:
		return 3
	case op.MadeGood:
		return 1
	case op.Outcome == Failed:
		return 2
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
