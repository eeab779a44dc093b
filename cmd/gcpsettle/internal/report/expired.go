package report

import "fmt"

// Outcomes counts operations by how they ended.
type Outcomes struct {
	Succeeded  int `json:"succeeded,omitempty"`
	Failed     int `json:"failed,omitempty"`
	Unfinished int `json:"unfinished,omitempty"`
}

// Add counts one more.
func (o *Outcomes) Add(outcome Outcome) {
	switch outcome {
	case Succeeded:
		o.Succeeded++
	case Failed:
		o.Failed++
	case Unfinished:
		o.Unfinished++
	}
}

// Expired counts the operations of a server that are too old to be listed.
type Expired struct {
	Outcomes
	// Overlooked is how many of the failures were neither seen nor made good.
	Overlooked int `json:"overlooked,omitempty"`
}

// Add counts an operation that is no longer listed.
func (e *Expired) Add(op Noted) {
	e.Outcomes.Add(op.Outcome)
	if op.overlooked() {
		e.Overlooked++
	}
}

func (e Expired) line() string {
	return fmt.Sprintf("of the operations that are too old to list, %d failed (%d unseen) and %d did not finish", e.Failed, e.Overlooked, e.Unfinished)
}

// SetExpired makes the operations that are no longer listed count toward the exit code, as if they were.
func (r *Run) SetExpired(e Expired, strict bool) {
	r.Expired = e
	switch {
	case r.Command.ExitCode != 0:
	case e.Overlooked > 0, strict && e.Failed > 0:
		r.ExitCode = ExitFailed
	case strict && e.Unfinished > 0 && r.ExitCode == 0:
		r.ExitCode = ExitUnfinished
	}
}
