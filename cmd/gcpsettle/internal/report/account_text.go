package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// What keeps the account to a few lines. The JSON has everything.
const (
	maxQuotaLines = 5
	maxSlowLines  = 3
	maxNames      = 10
	// A shorter wait for a quota, or a quicker operation, is not worth a line.
	notableWait     = time.Second
	notableDuration = 10 * time.Second
)

func (r Run) quotaLines() (lines []string) {
	for _, q := range r.Quotas {
		if q.WaitSeconds >= notableWait.Seconds() || r.Calls.Refused > 0 && q.Kind == RateQuota {
			lines = append(lines, q.line())
		}
	}
	if more := len(lines) - maxQuotaLines; more > 0 {
		lines = append(lines[:maxQuotaLines], "and "+Count(more, "other quota")+"; --report FILE lists them all")
	}
	return lines
}

func (q Quota) line() string {
	line := fmt.Sprintf("%s (%s) held %s for %s", q.Title(), q.Place(), Count(q.Calls, "call"), Seconds(q.WaitSeconds))
	var figures []string
	if q.Limit > 0 {
		figures = append(figures, "its limit is "+q.LimitText())
	} else if q.Kind != FixedRate {
		figures = append(figures, "Google gave no limit")
	}
	if q.PeakDemand > 0 {
		figures = append(figures, "peak demand was "+q.PeakText())
	}
	if figures != nil {
		line += ": " + strings.Join(figures, ", and ")
	}
	if q.PeakDemand > 0 && q.PeakDemand < q.Limit {
		line += ", so something else may be spending it"
	}
	return line
}

// Title names the quota, or says what is known of it.
func (q Quota) Title() string {
	switch {
	case q.Name != "":
		return "quota " + q.Name
	case q.Kind == FixedRate:
		return "--rate"
	case q.Kind == OperationQuota:
		return "an unnamed quota on running operations"
	}
	return "an unnamed quota"
}

// Place says whose calls it has held, as in "compute writes, my-project, us-central1".
func (q Quota) Place() string {
	place := q.Service
	if q.Class != "" {
		place += " " + q.Class + "s"
	}
	if q.Project != "" {
		place += ", " + q.Project
	}
	return place + ", " + q.Region
}

// LimitText returns the limit with its period, or "" if Google gave none.
func (q Quota) LimitText() string { return per(q.Limit, q.PeriodSeconds) }

// PeakText returns the peak demand with its period, or "" if it is not known.
func (q Quota) PeakText() string { return per(q.PeakDemand, cmp.Or(q.PeriodSeconds, 60)) }

func per(n int, seconds float64) string {
	switch unit := map[float64]string{1: "second", 60: "minute", 3600: "hour"}[seconds]; {
	case n == 0:
		return ""
	case seconds == 0:
		return fmt.Sprint(n)
	case unit != "":
		return fmt.Sprintf("%d per %s", n, unit)
	}
	return fmt.Sprintf("%d per %g seconds", n, seconds)
}

// Seconds writes a length of time no more finely than a person wants it.
func Seconds(seconds float64) string {
	length := time.Duration(seconds * float64(time.Second))
	if length < 10*time.Second {
		return length.Round(time.Second / 10).String()
	}
	return length.Round(time.Second).String()
}

func (r Run) slowLines() (lines []string) {
	for _, op := range r.Slowest[:min(len(r.Slowest), maxSlowLines)] {
		if op.Seconds >= notableDuration.Seconds() {
			lines = append(lines, fmt.Sprintf("slow: %s took %s, from %s to %s UTC",
				op.Title(), op.Took(), op.Start.UTC().Format(time.TimeOnly), op.End.UTC().Format(time.TimeOnly)))
		}
	}
	return lines
}

// Title says what the operation did.
func (op Slow) Title() string { return strings.TrimSpace(op.Type + " " + cmp.Or(op.Target, op.Name)) }

// Took says how long the operation ran.
func (op Slow) Took() string {
	if op.Approximate {
		return "up to " + Seconds(op.Seconds)
	}
	return Seconds(op.Seconds)
}

// Why says how the resource came to be left.
func (l Leftover) Why() string {
	return map[Cause]string{
		CreateFailed:     "a failed create",
		DeleteFailed:     "a failed delete",
		SucceededUnseen:  "a change that the command did not see succeed",
		ChangeUnfinished: "an unfinished change",
	}[l.Cause]
}

// LeftBehindLines returns a line for each cause, with the first few names.
func (r Run) LeftBehindLines() (lines []string) {
	var leads []string
	names := map[string][]string{}
	for _, l := range r.LeftBehind {
		lead, name := "left behind by "+l.Why(), l.Target
		if !l.Exists {
			lead = "may be " + lead
		}
		if l.State != "" {
			name += " (" + l.State + ")"
		}
		if names[lead] == nil {
			leads = append(leads, lead)
		}
		names[lead] = append(names[lead], name)
	}
	for _, lead := range leads {
		all := names[lead]
		line := lead + ": " + strings.Join(all[:min(len(all), maxNames)], ", ")
		if more := len(all) - maxNames; more > 0 {
			line += fmt.Sprintf(", and %d more; --report FILE lists them all", more)
		}
		lines = append(lines, line)
	}
	return lines
}
