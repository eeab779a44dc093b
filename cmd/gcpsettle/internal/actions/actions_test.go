package actions_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/actions"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
)

// publish returns the annotations, and what was added to a summary that the command had begun.
func publish(t *testing.T, run report.Run) (annotations, summary string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "summary.md")
	if err := os.WriteFile(file, []byte("earlier"), 0o600); err != nil {
		t.Fatal(err)
	}
	env := map[string]string{"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": file}
	var log strings.Builder
	if err := actions.Publish(run, func(name string) string { return env[name] }, &log); err != nil {
		t.Fatal(err)
	}
	all, err := os.ReadFile(file)
	summary, kept := strings.CutPrefix(string(all), "earlier\n\n")
	if err != nil || !kept {
		t.Fatalf("got %v and %q", err, all)
	}
	return log.String(), summary
}

// runWith has the text in every place that Google or a resource's name can fill.
func runWith(text string, operations int) report.Run {
	var noted []report.Noted
	var left []report.Leftover
	for i := range operations {
		target := fmt.Sprint(i, text)
		noted = append(noted, report.Noted{Period: report.Period{Start: 1, End: 60_000}, Operation: report.Operation{
			Outcome: report.Failed, Name: text, Type: text, Target: target, Errors: []report.Problem{{Code: text, Message: text}},
		}})
		left = append(left, report.Leftover{Target: target, Cause: report.CreateFailed, Exists: true, State: text})
	}
	run := report.NewRun(report.Command{}, report.Calls{}, noted, false)
	run.LeftBehind, run.Quotas = left, []report.Quota{{Name: text, Service: text, Project: text, Region: text, WaitSeconds: 5}}
	return run
}

func TestNamesAndMessagesStayText(t *testing.T) {
	var (
		annotation = regexp.MustCompile(`^::(error|warning) title=gcpsettle::([^%\r]|%25)*$`)
		ownLine    = regexp.MustCompile(`^(|#{3,4} [\w ]+|Exit code [\w :,.]+|</?table>|<tr>(<th>[\w ()]+</th>)+</tr>|<tr>(<td>(<code>[^<>\r]+</code>)?</td>)+</tr>)$`)
		invisible  = strings.NewReplacer("\u200b", "", "\u00ad", "", "\ufe0f", "")
	)
	for _, text := range []string{
		"a\n::add-mask::b", "a\r::stop-commands::b", "a%0A::error::b", "##[error]b", "###[[group]", "#\u200b#\u00ad\ufe0f[error]b",
		"</code></table>\n\n# b", "<img src=x> [b](c) `d` | @e", "\xff",
	} {
		run := runWith(text, 1)
		annotations, summary := publish(t, run)
		var stderr, stored bytes.Buffer
		notice.NewPrinter(&stderr).Print(run.Lines("")...)
		var back report.Run
		if err := report.WriteJSON(&stored, run); err != nil || json.Unmarshal(stored.Bytes(), &back) != nil {
			t.Fatalf("%q: got %v and %s", text, err, &stored)
		}
		if got := back.Operations[0].Errors[0].Message; got != strings.ToValidUTF8(text, "\ufffd") {
			t.Errorf("%q is stored as %q", text, got)
		}
		for _, output := range []string{annotations, stderr.String(), stored.String()} {
			if strings.Contains(invisible.Replace(output), "##[") || strings.Contains(output, "\r") {
				t.Errorf("%q starts a command in:\n%s", text, output)
			}
		}
		for pattern, output := range map[*regexp.Regexp]string{annotation: annotations, ownLine: summary, regexp.MustCompile(`^gcpsettle: `): stderr.String()} {
			for line := range strings.SplitSeq(strings.TrimSuffix(output, "\n"), "\n") {
				if !pattern.MatchString(line) {
					t.Errorf("%q makes the line %q", text, line)
				}
			}
		}
		if strings.Count(annotations, "\n") != 2 || strings.Count(summary, "<tr><td>") != 4 {
			t.Errorf("%q: got:\n%s\n%s", text, annotations, summary)
		}
	}
}

func TestOnlyAFailureThatStandsIsAnError(t *testing.T) {
	op := func(name string, outcome report.Outcome) report.Operation {
		return report.Operation{Name: name, Outcome: outcome}
	}
	annotations, _ := publish(t, report.NewRun(report.Command{}, report.Calls{Refused: 2, NeverSucceeded: 1}, []report.Noted{
		{Operation: op("a", report.Failed), MadeGood: true}, {Operation: op("b", report.Succeeded)},
		{Operation: op("c", report.Unfinished)}, {Operation: op("d", report.Failed), Seen: true},
	}, false))
	want := `::error title=gcpsettle::1 refused call never succeeded
::warning title=gcpsettle::operation c is unfinished: 
::error title=gcpsettle::operation d failed: 
::warning title=gcpsettle::operation a failed, but the same change then succeeded: 
`
	if annotations != want {
		t.Errorf("got:\n%s", annotations)
	}
}

func TestAHugeRunStaysWithinGitHubsLimits(t *testing.T) {
	annotations, summary := publish(t, runWith(strings.Repeat("'", 3000), 300))
	if strings.Count(annotations, "\n") != 50 || !strings.Contains(annotations, "and 252 more") {
		t.Errorf("got %d annotations", strings.Count(annotations, "\n"))
	}
	if len(summary) > 1<<19 || !strings.Contains(summary, " more. `--report FILE`") {
		t.Errorf("the summary has %d bytes", len(summary))
	}
}

func TestElsewhereNothingIsWritten(t *testing.T) {
	env := map[string]string{"GITHUB_STEP_SUMMARY": filepath.Join(t.TempDir(), "summary.md")}
	var log strings.Builder
	err := actions.Publish(runWith("a", 1), func(name string) string { return env[name] }, &log)
	if _, missing := os.Stat(env["GITHUB_STEP_SUMMARY"]); err != nil || missing == nil || log.Len() > 0 {
		t.Errorf("got %v, %v and %q", err, missing, &log)
	}
}
