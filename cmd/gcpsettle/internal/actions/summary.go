package actions

import (
	"cmp"
	"fmt"
	"html"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
)

// A table ends at either of these, since GitHub drops a summary of over 1 MiB.
const (
	maxRows       = 100
	maxTableBytes = 100 << 10
)

// summary returns Markdown. It begins with a blank line, since the command may have written some too.
func summary(run report.Run, findings []report.Finding) string {
	var b strings.Builder
	fmt.Fprintf(&b, "\n\n### gcpsettle\n\nExit code %d after %s: %s, of which %d resent and %d refused, and %s.\n",
		run.ExitCode, report.Seconds(float64(run.End-run.Start)/1000), report.Count(run.Calls.Total, "call"),
		run.Calls.Resent, run.Calls.Refused, report.Count(len(run.Operations), "operation"))
	table(&b, "Failed or unfinished", []string{"What happened"}, findings, func(f report.Finding) []string { return []string{f.Text} })
	table(&b, "May be left behind", []string{"Resource", "Left by", "State"}, run.LeftBehind, func(l report.Leftover) []string {
		state := "not read"
		if l.Exists {
			state = cmp.Or(l.State, "exists")
		}
		return []string{l.Target, l.Why(), state}
	})
	table(&b, "Quotas that held calls", []string{"Quota", "Where", "Limit", "Peak demand", "Calls", "Wall time"}, run.Quotas, func(q report.Quota) []string {
		return []string{cmp.Or(q.Name, q.Title()), q.Place(), q.LimitText(), q.PeakText(), fmt.Sprint(q.Calls), report.Seconds(q.WaitSeconds)}
	})
	table(&b, "Slowest operations", []string{"Operation", "Took", "Start (UTC)", "End (UTC)"}, run.Slowest, func(op report.Slow) []string {
		return []string{op.Title(), op.Took(), op.Start.UTC().Format(time.DateTime), op.End.UTC().Format(time.DateTime)}
	})
	return b.String()
}

// table writes HTML, inside which Markdown means nothing until a blank line. Each cell
// is code, in which GitHub makes no link, mention or emoji.
func table[T any](b *strings.Builder, title string, heads []string, rows []T, cells func(T) []string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(b, "\n#### %s\n\n<table>\n<tr><th>%s</th></tr>\n", title, strings.Join(heads, "</th><th>"))
	written := 0
	for start := b.Len(); written < min(len(rows), maxRows) && b.Len()-start < maxTableBytes; written++ {
		b.WriteString("<tr>")
		for _, text := range cells(rows[written]) {
			if text != "" {
				text = "<code>" + html.EscapeString(notice.OneLine(clip(text))) + "</code>"
			}
			b.WriteString("<td>" + text + "</td>")
		}
		b.WriteString("</tr>\n")
	}
	b.WriteString("</table>\n")
	if more := len(rows) - written; more > 0 {
		fmt.Fprintf(b, "\nAnd %d more. `--report FILE` lists them all.\n", more)
	}
}
