// Package actions tells GitHub Actions how a run went, in annotations and a step summary.
// Names and messages come from Google and from whoever named a resource, so they stay text.
package actions

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
)

// maxAnnotations is as many as GitHub keeps for a job.
const maxAnnotations = 50

// Publish does nothing outside GitHub Actions. There it writes annotations to log, which the
// runner must be reading at the start of a line, and adds to the step's summary.
func Publish(run report.Run, getenv func(string) string, log io.Writer) error {
	if getenv("GITHUB_ACTIONS") != "true" {
		return nil
	}
	findings := run.Findings()
	annotate(log, findings, run.LeftBehindLines())
	name := getenv("GITHUB_STEP_SUMMARY")
	if name == "" {
		return nil
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err == nil {
		_, err = file.WriteString(summary(run, findings))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("cannot write the step summary: %w", err)
	}
	return nil
}

func annotate(log io.Writer, findings []report.Finding, leftBehind []string) {
	write := func(level, text string) {
		// The runner decodes %0A and the like.
		text = strings.ReplaceAll(notice.OneLine(clip(text)), "%", "%25")
		_, _ = fmt.Fprintf(log, "::%s title=gcpsettle::%s\n", level, text) // there is nowhere else to complain
	}
	for _, line := range leftBehind {
		write("warning", line)
	}
	room := maxAnnotations - len(leftBehind) - 1
	for _, f := range findings[:min(len(findings), room)] {
		if f.Stands {
			write("error", f.Text)
		} else {
			write("warning", f.Text)
		}
	}
	if more := len(findings) - room; more > 0 {
		write("warning", fmt.Sprintf("and %d more; --report FILE lists them all", more))
	}
}

// maxText bounds an annotation, and a cell of the summary.
const maxText = 2000

func clip(text string) string {
	if len(text) > maxText {
		text = text[:maxText] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
