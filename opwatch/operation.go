package opwatch

import (
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/redact"
)

// An Operation is a long-running operation at one moment, in the same terms for
// every API. A field is empty when the API does not report it.
type Operation struct {
	// Service is the API's short name, such as "compute".
	Service string
	// Name is the operation's name or ID, as the API gives it.
	Name string
	// Type says what the operation does, such as "insert" or "CREATE_NODE_POOL".
	Type string
	// Target is the resource that it acts on, as a path below the API's
	// version, such as "projects/p/zones/z/disks/d".
	Target string
	// Project is a project ID or number.
	Project string
	// Location is a zone, a region or another location.
	Location string

	// Status is the API's word for the operation's state, such as "RUNNING".
	Status string
	// Done says that the operation has ended, well or badly.
	Done bool
	// Progress runs from 0 to 100. Many APIs leave it at 0.
	Progress int
	// Detail is the server's note on what it is doing.
	Detail string
	// TargetState is the target's own state, once its readiness has been checked.
	TargetState string
	// ReadyBy is set while the target is not yet ready, and says when that wait ends.
	ReadyBy time.Time

	// Errors holds the reasons that a finished operation failed.
	Errors []Problem
	// Warnings holds warnings and partial results, which are no failure.
	Warnings []Problem

	// Body is the JSON document as the server sent it. Do not change it.
	Body []byte

	dialect    *dialect
	origin     *origin
	address    address
	sent       *http.Request // the one that Body answers, with any credentials that were added below
	httpStatus int           // what the operation says its failure amounts to
	lost       error         // why it cannot be followed
}

// A Problem is an error or a warning in an operation.
type Problem struct {
	// Code is Google's, such as "ZONE_RESOURCE_POOL_EXHAUSTED". It may be empty.
	Code string
	// Message is Google's, on one line, without any server stack trace.
	Message string
}

// String returns "CODE: message".
func (p Problem) String() string {
	if p.Code == "" || p.Message == "" {
		return p.Code + p.Message
	}
	return p.Code + ": " + p.Message
}

// Err returns a [*FailedError] if the operation has ended in failure, and otherwise nil.
func (op Operation) Err() error {
	if !op.Done || len(op.Errors) == 0 {
		return nil
	}
	return &FailedError{Operation: op}
}

// String names the operation and its target.
func (op Operation) String() string {
	text := "operation " + op.Name
	if op.Name == "" {
		text = "an unnamed operation"
	}
	if what := strings.TrimSpace(op.Type + " " + op.Target); what != "" {
		text += " (" + what + ")"
	}
	return tidy(text)
}

// fail records a reason for failure, unless it repeats one.
func (op *Operation) fail(code, message string) {
	for _, p := range op.Errors {
		if p.Message == message && (p.Code == code || message != "" && code == "") {
			return
		}
	}
	op.Errors = append(op.Errors, Problem{code, message})
}

func (op *Operation) warn(code, message string) {
	op.Warnings = append(op.Warnings, Problem{code, message})
}

// clean makes the server's texts fit for a log line.
func (op *Operation) clean(call, sent *http.Request) {
	op.sent = sent
	if op.Detail != "" {
		op.Detail = tidy(redact.Text(op.Detail, call, sent))
	}
	for _, problems := range [][]Problem{op.Errors, op.Warnings} {
		for i, p := range problems {
			problems[i] = Problem{tidy(redact.Text(p.Code, call, sent)), tidy(redact.Text(p.Message, call, sent))}
		}
	}
}

const maxText = 1000

// serverNoise matches a Go stack trace with its frames, the frames of a Java
// one, and the markup that Resource Manager leaves in its messages.
var serverNoise = regexp.MustCompile(
	`(?m)goroutine \d+ \[.*(\n([ \t]+\S+( \+?0x\w+)?|\S+\(.*\)|created by .*|\S*)$)*|^\S+\(.*\)\n\s+\S+\.go:\d+.*|\n\s+at [\w.$/<>]+\(.*|<eye3 [^>]*>`)

// tidy puts a server's text on one short line.
func tidy(text string) string {
	if strings.ContainsAny(text, "[<\n") {
		text = serverNoise.ReplaceAllString(text, " ")
	}
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r <= ' ' || 0x7f <= r && r <= 0x9f }), " ")
	if len(text) > maxText {
		// The root cause of a long message tends to come last.
		text = strings.ToValidUTF8(text[:maxText*2/3]+" … "+text[len(text)-maxText/3:], "")
	}
	return text
}
