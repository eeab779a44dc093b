package report

import (
	"slices"
	"strings"
	"unicode"
)

// A Failure is equal for the operations that failed for one cause on one target.
type Failure struct{ service, kind, target, cause string }

// Failure returns what a failed operation has in common with its repeats.
func (o Operation) Failure() Failure {
	var cause []string
	for _, p := range o.Errors {
		// A word with a digit may be a time or an ID, which is new on each attempt.
		words := slices.DeleteFunc(strings.Fields(p.Message), func(word string) bool { return strings.ContainsFunc(word, unicode.IsDigit) })
		cause = append(append(cause, p.Code), words...)
	}
	target := o.Project + " " + o.Location + " " + o.Target
	if o.Target == "" {
		target = o.Name // nothing shows that it has the target of another
	}
	return Failure{o.Service, o.Type, target, strings.Join(cause, " ")}
}

// A Repeat is a failure that happened more than once.
type Repeat struct {
	Service string `json:"service"`
	Type    string `json:"type,omitempty"`
	Target  string `json:"target"`
	// Errors are those of the first.
	Errors []Problem `json:"errors"`
	// Operations holds the name of each.
	Operations []string `json:"operations"`
}

func repeats(operations []Noted) (all []Repeat) {
	at := map[Failure]int{}
	for _, op := range operations {
		if op.Outcome != Failed {
			continue
		}
		failure := op.Failure()
		i, ok := at[failure]
		if !ok {
			i, at[failure] = len(all), len(all)
			all = append(all, Repeat{Service: op.Service, Type: op.Type, Target: op.Target, Errors: op.Errors})
		}
		all[i].Operations = append(all[i].Operations, op.Name)
	}
	return slices.DeleteFunc(all, func(r Repeat) bool { return len(r.Operations) == 1 })
}
