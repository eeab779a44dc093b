package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/waitarg"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// An ending is how the wait for one item ended.
type ending struct {
	operation report.Operation
	missing   *report.Missing // if there is no such operation
}

// endingOf judges what a watcher returned. The watcher has already allowed a few
// seconds for a new operation to become visible.
func endingOf(item waitarg.Item, op opwatch.Operation, err error) ending {
	outcome := report.Of(op, err)
	if outcome.Outcome != report.Unfinished || op.Body != nil || errors.Is(err, context.Canceled) {
		return ending{operation: outcome}
	}
	var unknown *opwatch.UnknownError
	status := 0
	if errors.As(err, &unknown) {
		status = unknown.PollStatus
	}
	switch {
	case item.Link == "": // A token shows that its operation once existed.
		if status == http.StatusNotFound {
			outcome.Reason += "; Google forgets old operations, so check its target"
		}
	case unknown == nil, status == http.StatusNotFound, status == http.StatusBadRequest:
		advice := "; check that it is whole and not so old that Google has forgotten it"
		if item.Guessed {
			advice += ", and give --api if it is another API's"
		}
		return ending{missing: &report.Missing{Link: item.Link, Reason: outcome.Reason + advice}}
	}
	return ending{operation: outcome}
}

func newWaitResult(endings []ending, missing []report.Missing) report.Wait {
	operations := []report.Operation{}
	for _, end := range endings {
		if end.missing != nil {
			missing = append(missing, *end.missing)
		} else {
			operations = append(operations, end.operation)
		}
	}
	result := report.NewWait(operations)
	result.NotFound = missing
	// It is a mistake in the arguments, and a script that waits again at 122 would never stop.
	if len(missing) > 0 && result.ExitCode != report.ExitFailed {
		result.ExitCode = exitTrouble
	}
	return result
}

func printWait(stdout io.Writer, flags waitFlags, r report.Wait) error {
	if flags.json {
		return report.WriteJSON(stdout, r)
	}
	resume := "gcpsettle wait"
	if flags.endpoint != "" {
		resume += " --endpoint " + flags.endpoint
	}
	if flags.noAuth {
		resume += " --no-auth"
	}
	lines := r.Lines(resume)
	for _, missing := range r.NotFound {
		lines = append(lines, "there is no operation at "+missing.Link+" ("+missing.Reason+")")
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(stdout, notice.OneLine(line)); err != nil {
			return err
		}
	}
	return nil
}
