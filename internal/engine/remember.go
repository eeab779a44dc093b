package engine

import (
	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/recent"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// maxRemembered is how much of an answer is read for the names of what it made.
const maxRemembered = 1 << 20

// remember tells the memory of recent changes what a call has come to. Google has
// accepted the call, and the answer is the one for its caller.
func (c *Call) remember(answer *apicall.Answer) {
	memory := &c.engine.recent
	switch {
	case c.Route.Read:
		if !memory.Awaits(c.URL.Path) {
			return
		}
		if op, ok := opwatch.Parse(document(answer)); ok {
			memory.Polled(outcomeFor(&op))
		}
	case !memory.Concerns(&c.Description):
	case c.trace != nil && c.trace.result.Operation != nil:
		memory.Note(&c.Description, outcomeFor(c.trace.result.Operation))
	default:
		memory.Note(&c.Description, recent.Outcome{Body: document(answer)})
	}
}

func outcomeFor(op *opwatch.Operation) recent.Outcome {
	return recent.Outcome{Body: op.Body, Operation: op.Name, Target: op.Target, Running: !op.Done, Failed: op.Err() != nil}
}

// document returns the JSON object that an answer starts with, and leaves it for the caller.
func document(answer *apicall.Answer) []byte {
	if !answer.OK() || !answer.Response.MayBeDocument() || !answer.Response.MayBeJSON() {
		return nil
	}
	body := answer.Response.Peek()
	body.FillObject(maxRemembered)
	return body.Bytes()
}
