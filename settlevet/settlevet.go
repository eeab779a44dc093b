// Package settlevet has analyzers that find Google Cloud operations that nobody waits
// for, and the calls that would behave differently under gcpsettle.
//
// They know the clients in google.golang.org/api and cloud.google.com/go by their types,
// and see through a program's own wrappers and interfaces. The command in cmd/settlevet
// runs them, and package golangci makes them a plugin of golangci-lint.
//
// To silence a finding, put this at the end of the call's first or last line, or on a
// line of its own above the call:
//
//	//settlevet:ignore and the reason
package settlevet

import (
	"golang.org/x/tools/go/analysis"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/operations"
)

const manual = "https://github.com/gcpsettle/gcpsettle/blob/main/docs/"

// Default returns the analyzers that find faults in any program.
func Default() []*analysis.Analyzer {
	return []*analysis.Analyzer{Dropped, Unchecked}
}

// Adopt returns the further analyzers, which find what gcpsettle would change in a
// program, and the ways of adding it that do nothing.
func Adopt() []*analysis.Analyzer {
	return []*analysis.Analyzer{Serial, Deadline, LateLimit, ErrorCodes, RecordsID, Reconciler, Wiring}
}

// rule makes an analyzer of a check.
func rule(name, doc string, check func(*checker)) *analysis.Analyzer {
	return &analysis.Analyzer{
		Name:     name,
		Doc:      doc,
		URL:      manual + "settlevet.md",
		Requires: []*analysis.Analyzer{operations.Analyzer},
		Run: func(pass *analysis.Pass) (any, error) {
			check(&checker{pass, operations.Of(pass)})
			return nil, nil
		},
	}
}

// A checker is one rule at work on one package.
type checker struct {
	pass *analysis.Pass
	*operations.Package
}

// wouldBlock returns the starts that would wait for their operation under gcpsettle, and
// that have none of the options that cure the rule's finding.
func (c *checker) wouldBlock(cures ...string) []*operations.Start {
	cures = append(cures, "NoWait", "ResendOnly", "NonBlocking")
	var starts []*operations.Start
	for _, start := range c.Starts {
		if !c.HasOption(start.Call, cures...) {
			starts = append(starts, start)
		}
	}
	return starts
}
