// Settlevet finds Google Cloud operations that nobody waits for. With -adopt it also
// finds the calls that gcpsettle would change. See docs/settlevet.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/gcpsettle/gcpsettle/settlevet"
)

const (
	exitFailed   = 1
	exitUsage    = 2
	exitFindings = 3
)

const usage = `settlevet finds Google Cloud operations that nobody waits for.

Usage: settlevet [flags] [packages]
       go vet -vettool=$(which settlevet) [flags] [packages]

The default is ./... It exits with 3 if it has findings, and with 1 if it could not
check every package. To silence a finding, put //settlevet:ignore on or above its line.

Flags:
`

func main() {
	if isCalledByVet(os.Args[1:]) {
		runAsVetTool()
	}
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}

// A request is what the command line asks for.
type request struct {
	scope
	json, version bool
	tags          string
	rules         map[string]bool // those that a flag names
	patterns      []string
}

func run(args []string, stdout, stderr io.Writer) int {
	r, err := parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		printUsage(stdout)
		return 0
	case err != nil:
		_, _ = fmt.Fprintf(stderr, "settlevet: %v\nRun settlevet -help for the flags.\n", err)
		return exitUsage
	case r.version:
		_, _ = fmt.Fprintln(stdout, "settlevet", version())
		return 0
	}

	// What was found is worth printing even if some package could not be checked.
	findings, err := vet(r, stderr)
	findings = slices.DeleteFunc(findings, func(f finding) bool { return !r.wants(f.rule) })
	if r.json {
		err = errors.Join(err, printJSON(stdout, findings))
	} else {
		err = errors.Join(err, printText(stdout, findings))
	}
	switch {
	case err != nil:
		_, _ = fmt.Fprintln(stderr, "settlevet:", err)
		return exitFailed
	case len(findings) > 0 && !r.json:
		return exitFindings
	}
	return 0
}

func (r *request) flags() *flag.FlagSet {
	flags := flag.NewFlagSet("settlevet", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	r.register(flags)
	flags.BoolVar(&r.json, "json", false, "print JSON in the form of go vet -json, and exit with 0 despite findings")
	flags.StringVar(&r.tags, "tags", "", "build with this comma-separated `list` of tags")
	flags.BoolVar(&r.version, "version", false, "print the version")
	return flags
}

func parse(args []string) (*request, error) {
	r := &request{rules: map[string]bool{}}
	flags := r.flags()
	for _, rule := range allRules() {
		flags.Bool(rule.Name, false, rule.Doc)
	}
	// Flags may follow packages.
	for len(args) > 0 {
		if err := flags.Parse(args); err != nil {
			return nil, err
		}
		args = flags.Args()
		if len(args) > 0 {
			r.patterns, args = append(r.patterns, args[0]), args[1:]
		}
	}
	for _, rule := range allRules() {
		flags.Visit(func(f *flag.Flag) {
			if f.Name == rule.Name {
				r.rules[f.Name] = f.Value.String() == "true"
			}
		})
	}
	switch {
	case len(r.patterns) == 0:
		r.patterns = []string{"./..."}
	case slices.Equal(r.patterns, []string{"help"}):
		return nil, flag.ErrHelp
	case slices.Equal(r.patterns, []string{"version"}):
		r.version = true
	}
	return r, nil
}

// wants reports whether a rule is on. As in go vet, naming some rules turns off the others.
func (r *request) wants(rule string) bool {
	if on, named := r.rules[rule]; named {
		return on
	}
	for _, on := range r.rules {
		if on {
			return false
		}
	}
	return r.adopt || isDefault(rule)
}

func printUsage(w io.Writer) {
	var text strings.Builder
	text.WriteString(usage)
	flags := new(request).flags()
	flags.SetOutput(&text)
	flags.PrintDefaults()
	text.WriteString("\nRules. -NAME runs only those named, and -NAME=false turns one off.\n")
	for _, rule := range settlevet.Default() {
		fmt.Fprintf(&text, "  %-11s %s\n", rule.Name, rule.Doc)
	}
	text.WriteString("With -adopt:\n")
	for _, rule := range settlevet.Adopt() {
		fmt.Fprintf(&text, "  %-11s %s\n", rule.Name, rule.Doc)
	}
	_, _ = io.WriteString(w, text.String())
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return strings.Trim(info.Main.Version, "()")
	}
	return "devel"
}
