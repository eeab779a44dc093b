package waitarg

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
)

// reportStart is how gcpsettle begins a report. On stdout, the command's own output comes before it.
var reportStart = regexp.MustCompile(`\{\n  "version": \d+,\n  "exitCode"`)

var objectStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*["}]`)

// A saved report is what the reports of run and of wait have to say about operations.
type saved struct {
	Version    int
	Operations []struct {
		report.Operation
		MadeGood bool
	}
	NotFound []report.Missing
}

func holdsReport(text string) bool {
	return objectStart.MatchString(text) || reportStart.MatchString(text)
}

// readReports reads one report, or several in a row.
func (r *reader) readReports(source, text string) error {
	text = strings.TrimRight(text, "`\n") // It may come from a fenced block of Markdown.
	reports, err := decode(text)
	if at := reportStart.FindStringIndex(text); len(reports) == 0 && at != nil && at[0] > 0 {
		r.readPreamble(source, text[:at[0]])
		reports, err = decode(text[at[0]:])
	}
	if err != nil {
		return err
	}
	for _, one := range reports {
		if err := r.readReport(source, one); err != nil {
			return err
		}
	}
	return nil
}

// readPreamble reads what precedes a report, if it is a list of operations.
func (r *reader) readPreamble(source, text string) {
	before := len(r.Items)
	if err := r.readList(text); err != nil {
		r.Items = r.Items[:before]
		r.Notes = append(r.Notes, source+": the text before the report is passed over, as the command's own output")
	}
}

// decode returns the reports up to the end of the text, or up to the error.
func decode(text string) (reports []saved, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	for {
		var one saved
		var syntax *json.SyntaxError
		switch err := decoder.Decode(&one); {
		case errors.Is(err, io.EOF):
			return reports, nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return reports, errors.New("the report is cut short; check that all of it was saved")
		case errors.As(err, &syntax):
			return reports, fmt.Errorf("the report is not valid JSON: %w", err)
		case one.Version > report.Version:
			return reports, fmt.Errorf("the report has version %d; upgrade gcpsettle to read it", one.Version)
		case err != nil || one.Version < 1 || one.Operations == nil:
			return reports, errors.New("this JSON is not a report of run or wait; to follow an operation, give its selfLink or name")
		}
		reports = append(reports, one)
	}
}

// readReport takes what is unfinished, and keeps the failures, which a wait must not turn into a success.
func (r *reader) readReport(source string, one saved) error {
	counts := map[report.Outcome]int{}
	for i, op := range one.Operations {
		var item Item
		var err error
		switch {
		case op.Outcome == report.Succeeded, op.Outcome == report.Failed && op.MadeGood:
			counts[report.Succeeded]++
			continue
		case op.Outcome == report.Unfinished && op.Token != "":
			item.Operation, err = r.watcher.ParseToken(op.Token)
		case op.Outcome == report.Unfinished, op.Outcome == report.Failed:
			item.Recorded = &op.Operation
		default:
			err = errors.New("its outcome is not succeeded, failed or unfinished")
		}
		if err != nil {
			return fmt.Errorf("operation %d: %w", i+1, err)
		}
		counts[op.Outcome]++
		if err := r.add(item); err != nil {
			return err
		}
	}
	r.Missing = append(r.Missing, one.NotFound...)
	unfinished := "nothing"
	if n := counts[report.Unfinished]; n > 0 {
		unfinished = report.Count(n, "operation")
	}
	r.Notes = append(r.Notes, fmt.Sprintf("%s has %s unfinished; %d had failed, and %d had succeeded or been made good",
		source, unfinished, counts[report.Failed], counts[report.Succeeded]))
	return nil
}
