package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// vet has go vet run this program on each package. The rules need facts about every
// dependency, and go vet caches those, where the usual driver would parse and type-check
// all of Compute's client on every run. It returns what it found even beside an error.
func vet(r *request, stderr io.Writer) ([]finding, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	targets := r.patterns
	if r.tags != "" {
		targets = append([]string{"-tags=" + r.tags}, targets...)
	}

	list := exec.Command("go", append([]string{"list", "-e", "-find"}, targets...)...)
	list.Stderr = stderr
	listed, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("listing packages: %w", err)
	}
	packages := strings.Fields(string(listed))
	if len(packages) == 0 {
		return nil, fmt.Errorf("no packages match %s", strings.Join(r.patterns, " "))
	}

	// Every rule runs, so that another choice of rules finds the same entries in the cache.
	args := []string{
		"vet", "-vettool=" + self, "-json", "-adopt", "-" + dependenciesFlag,
		fmt.Sprint("-test=", r.tests), fmt.Sprint("-generated=", r.generated),
	}
	output := &vetOutput{messages: stderr}
	command := exec.Command("go", append(args, targets...)...)
	command.Stdout, command.Stderr = output, output
	if err := command.Run(); err != nil {
		output.err = errors.Join(output.err, errors.New("not every package was checked, because of the errors above"))
	}
	findings := slices.DeleteFunc(output.findings, func(f finding) bool {
		return !slices.Contains(packages, f.pkg) && !slices.Contains(packages, strings.TrimSuffix(f.pkg, "_test"))
	})
	return sorted(findings), output.err
}

// A vetOutput reads what go vet -json prints: an indented JSON object for each package, among
// messages such as a compiler's errors. Before Go 1.26, both come on the standard error.
type vetOutput struct {
	messages io.Writer
	findings []finding
	err      error

	unread, object []byte
	heading        []byte // "# package", which is worth printing only before a message
}

func (o *vetOutput) Write(p []byte) (int, error) {
	o.unread = append(o.unread, p...)
	for {
		end := bytes.IndexByte(o.unread, '\n') + 1
		if end == 0 {
			return len(p), nil
		}
		o.readLine(o.unread[:end:end])
		o.unread = o.unread[end:]
	}
}

func (o *vetOutput) readLine(line []byte) {
	switch {
	case o.object != nil || line[0] == '{':
		o.heading = nil
		o.object = append(o.object, line...)
		if line[0] == '}' || string(line) == "{}\n" {
			o.err = errors.Join(o.err, o.readObject())
			o.object = nil
		}
	case line[0] == '#':
		o.heading = line
	default:
		_, _ = o.messages.Write(append(o.heading, line...))
		o.heading = nil
	}
}

func (o *vetOutput) readObject() error {
	var packages map[string]map[string]json.RawMessage
	if err := json.Unmarshal(o.object, &packages); err != nil {
		return fmt.Errorf("reading the output of go vet: %w", err)
	}
	for id, rules := range packages {
		pkg, _, _ := strings.Cut(id, " ") // as in "p [p.test]"
		for rule, result := range rules {
			var diagnostics []diagnostic
			if json.Unmarshal(result, &diagnostics) != nil {
				return fmt.Errorf("rule %s failed on %s: %s", rule, pkg, result)
			}
			for _, d := range diagnostics {
				o.findings = append(o.findings, finding{pkg, rule, d})
			}
		}
	}
	return nil
}
