// Package report says how operations ended, as text, as JSON and as an exit code.
// The JSON and the codes are a public interface: fields may be added, and
// nothing else may change without a new Version.
package report

import (
	"context"
	"errors"

	"github.com/gcpsettle/gcpsettle/opwatch"
)

// Version is that of the JSON format.
const Version = 1

// The exit codes that tell of operations. They lie below those that shells and
// other wrappers use, and above those of the common tools.
const (
	ExitFailed     = 121
	ExitUnfinished = 122
)

// An Outcome says how an operation ended.
type Outcome string

// The outcomes.
const (
	Succeeded  Outcome = "succeeded"
	Failed     Outcome = "failed"
	Unfinished Outcome = "unfinished" // still running, or its end could not be learned
)

// An Operation is the last that is known of one.
type Operation struct {
	Outcome  Outcome   `json:"outcome"`
	Service  string    `json:"service"`
	Name     string    `json:"name"`
	Type     string    `json:"type,omitempty"`
	Target   string    `json:"target,omitempty"`
	Project  string    `json:"project,omitempty"`
	Location string    `json:"location,omitempty"`
	Errors   []Problem `json:"errors,omitempty"`
	Warnings []Problem `json:"warnings,omitempty"`
	// Reason says why it is unfinished, and Token resumes the wait for it.
	Reason string `json:"reason,omitempty"`
	Token  string `json:"token,omitempty"`
}

// A Problem is an error or a warning.
type Problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Of judges what an [opwatch.Watcher] returned.
func Of(op opwatch.Operation, err error) Operation {
	o := Operation{
		Outcome: Succeeded, Service: op.Service, Name: op.Name, Type: op.Type, Target: op.Target,
		Project: op.Project, Location: op.Location, Errors: problems(op.Errors), Warnings: problems(op.Warnings),
	}
	if op.Err() != nil {
		o.Outcome = Failed
		return o
	}
	if err == nil {
		return o
	}
	var lead string
	var unknown *opwatch.UnknownError
	var unready *opwatch.NotReadyError
	if errors.As(err, &unknown) {
		err = unknown.Cause
	} else if errors.As(err, &unready) {
		err, lead = unready.Cause, "its target is not known to be ready: "
		if op.TargetState != "" && op.ReadyBy.IsZero() { // no wait will make it ready
			o.Outcome, o.Errors = Failed, []Problem{{"TARGET_NOT_READY", "its target is " + op.TargetState + ": " + err.Error()}}
			return o
		}
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("the wait was interrupted")
	}
	o.Outcome, o.Reason, o.Token = Unfinished, lead+err.Error(), op.Token()
	return o
}

func problems(from []opwatch.Problem) (to []Problem) {
	for _, p := range from {
		to = append(to, Problem(p))
	}
	return to
}

// A Noted operation is one that a command started.
type Noted struct {
	Operation
	// Seen says that the command was given its end.
	Seen bool `json:"seen"`
	// MadeGood says that it failed, and that the same change then succeeded.
	MadeGood bool `json:"madeGood,omitempty"`
	Period
}

// overlooked reports whether it is a failure that stands, and that the command knows nothing of.
func (op Noted) overlooked() bool { return op.Outcome == Failed && !op.Seen && !op.MadeGood }

// Calls counts a command's calls to Google. Each part of a batch is one.
type Calls struct {
	Total int `json:"total"`
	// Resent is how many were sent more than once.
	Resent int `json:"resent"`
	// Refused is how many got a rate refusal as their last answer.
	Refused int `json:"refused"`
	// RefusedPolls is how many of those were polls of an operation.
	RefusedPolls int `json:"refusedPolls,omitempty"`
	// NeverSucceeded is how many different calls were refused, and did not succeed afterwards.
	NeverSucceeded int `json:"neverSucceeded,omitempty"`
	// GRPC is how many gRPC calls went by unchecked: streams, and methods that are
	// not known. They are not in the total.
	GRPC int `json:"grpc,omitempty"`
	// Oversized is how many batches and gRPC messages went by unchecked for their size, or since a batch could not be read.
	Oversized int `json:"oversized,omitempty"`
}

// Command says how a command ended.
type Command struct {
	// ExitCode is 128 plus the signal's number if a signal ended it.
	ExitCode int `json:"exitCode"`
	Signal   int `json:"signal,omitempty"`
}

// Run is the report of gcpsettle run.
type Run struct {
	Version    int      `json:"version"`
	ExitCode   int      `json:"exitCode"`
	Command    Command  `json:"command"`
	Calls      Calls    `json:"calls"`
	Operations []Noted  `json:"operations"`
	Repeats    []Repeat `json:"repeats,omitempty"`
	// Start and End are those of the run.
	Start      Time       `json:"start,omitempty"`
	End        Time       `json:"end,omitempty"`
	Quotas     []Quota    `json:"quotas,omitempty"`
	Slowest    []Slow     `json:"slowest,omitempty"`
	LeftBehind []Leftover `json:"leftBehind,omitempty"`
	Expired    Expired    `json:"expired,omitzero"`
}

// NewRun judges a run. A command's own failure always stands.
func NewRun(command Command, calls Calls, operations []Noted, strict bool) Run {
	var counted []Operation
	for _, op := range operations {
		if strict && op.Outcome != Succeeded || op.overlooked() {
			counted = append(counted, op.Operation)
		}
	}
	r := Run{
		Version: Version, ExitCode: command.ExitCode, Command: command, Calls: calls,
		Operations: operations, Repeats: repeats(operations), Slowest: slowest(operations),
	}
	if operations == nil {
		r.Operations = []Noted{}
	}
	if r.ExitCode == 0 {
		r.ExitCode = exitCode(counted)
		if strict && calls.NeverSucceeded > 0 {
			r.ExitCode = ExitFailed
		}
	}
	return r
}

// Wait is the report of gcpsettle wait.
type Wait struct {
	Version    int         `json:"version"`
	ExitCode   int         `json:"exitCode"`
	Operations []Operation `json:"operations"`
	// NotFound is apart, since a link with no operation behind it has none of the three outcomes.
	NotFound []Missing `json:"notFound,omitempty"`
}

// Missing is a link or name at which there is no operation.
type Missing struct {
	Link   string `json:"link"`
	Reason string `json:"reason"`
}

// NewWait judges a wait.
func NewWait(operations []Operation) Wait {
	return Wait{Version: Version, ExitCode: exitCode(operations), Operations: operations}
}

func exitCode(operations []Operation) (code int) {
	for _, op := range operations {
		switch op.Outcome {
		case Failed:
			return ExitFailed
		case Unfinished:
			code = ExitUnfinished
		}
	}
	return code
}
