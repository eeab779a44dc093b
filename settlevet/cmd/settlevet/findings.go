package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A diagnostic is a finding as go vet -json writes it.
type diagnostic struct {
	Position string `json:"posn"`
	End      string `json:"end,omitempty"`
	Message  string `json:"message"`
}

type finding struct {
	pkg, rule string
	diagnostic
}

var lineAndColumn = regexp.MustCompile(`:(\d+)(?::(\d+))?$`)

func (d diagnostic) place() (file string, line, column int) {
	match := lineAndColumn.FindStringSubmatch(d.Position)
	if match == nil {
		return d.Position, 0, 0
	}
	line, _ = strconv.Atoi(match[1])
	column, _ = strconv.Atoi(match[2]) // a //line directive may give none
	return strings.TrimSuffix(d.Position, match[0]), line, column
}

// sorted orders findings by place. A package is checked both with its tests and without, so it drops repeats.
func sorted(findings []finding) []finding {
	slices.SortFunc(findings, func(a, b finding) int {
		aFile, aLine, aColumn := a.place()
		bFile, bLine, bColumn := b.place()
		return cmp.Or(cmp.Compare(aFile, bFile), aLine-bLine, aColumn-bColumn, cmp.Compare(a.rule, b.rule), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(findings)
}

func printText(w io.Writer, findings []finding) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	for _, f := range findings {
		position := strings.TrimPrefix(f.Position, dir+string(filepath.Separator))
		if _, err := fmt.Fprintf(w, "%s: %s (%s)\n", position, f.Message, f.rule); err != nil {
			return err
		}
	}
	return nil
}

// printJSON prints one object, of packages, their rules and the findings of each.
func printJSON(w io.Writer, findings []finding) error {
	packages := map[string]map[string][]diagnostic{}
	for _, f := range findings {
		if packages[f.pkg] == nil {
			packages[f.pkg] = map[string][]diagnostic{}
		}
		packages[f.pkg][f.rule] = append(packages[f.pkg][f.rule], f.diagnostic)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "\t")
	return encoder.Encode(packages)
}
