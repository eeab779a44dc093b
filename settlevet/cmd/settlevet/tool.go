package main

import (
	"encoding/json"
	"flag"
	"go/ast"
	"log"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/gcpsettle/gcpsettle/settlevet"
)

// A scope says what to report. Its flags work both directly and under go vet.
type scope struct{ adopt, tests, generated bool }

func (s *scope) register(flags *flag.FlagSet) {
	flags.BoolVar(&s.adopt, "adopt", false, "also report what gcpsettle would change")
	flags.BoolVar(&s.tests, "test", false, "also report in test files")
	flags.BoolVar(&s.generated, "generated", false, "also report in generated files")
}

func (s *scope) covers(pass *analysis.Pass, d analysis.Diagnostic) bool {
	if !s.tests && strings.HasSuffix(pass.Fset.File(d.Pos).Name(), "_test.go") {
		return false
	}
	return s.generated || !slices.ContainsFunc(pass.Files, func(file *ast.File) bool {
		return file.FileStart <= d.Pos && d.Pos <= file.FileEnd && isGenerated(file)
	})
}

// isGenerated reports whether a program wrote the file. Go hands over a file that uses cgo
// in a rewritten form, which says so of itself.
func isGenerated(file *ast.File) bool {
	return ast.IsGenerated(file) && !strings.Contains(file.Comments[0].Text(), "by cmd/cgo")
}

func allRules() []*analysis.Analyzer { return append(settlevet.Default(), settlevet.Adopt()...) }

func isDefault(rule string) bool {
	return slices.ContainsFunc(settlevet.Default(), func(a *analysis.Analyzer) bool { return a.Name == rule })
}

// isCalledByVet reports whether the arguments are those that go vet gives its tool.
func isCalledByVet(args []string) bool {
	if len(args) == 0 {
		return false
	}
	return args[0] == "-V=full" || args[0] == "-flags" || strings.HasSuffix(args[len(args)-1], "vet.cfg")
}

// dependenciesFlag makes the tool report on a package even if go vet wants only its facts.
// Go 1.26 caches both kinds of run under one key, so a package that was once a dependency
// would seem clean ever after.
const dependenciesFlag = "dependencies"

// runAsVetTool checks one package for go vet, and exits.
func runAsVetTool() {
	var s scope
	s.register(flag.CommandLine)
	flag.Bool(dependenciesFlag, false, "also report in dependencies")
	if slices.Contains(os.Args, "-"+dependenciesFlag) {
		if err := askForFindings(os.Args[len(os.Args)-1]); err != nil {
			log.Fatal(err)
		}
	}

	var rules []*analysis.Analyzer
	for _, rule := range allRules() {
		scoped := *rule
		scoped.Run = func(pass *analysis.Pass) (any, error) {
			if !s.adopt && !isDefault(rule.Name) && !isNamed(rule.Name) {
				return nil, nil
			}
			filtered := *pass
			filtered.Report = func(d analysis.Diagnostic) {
				if s.covers(pass, d) {
					pass.Report(d)
				}
			}
			return rule.Run(&filtered)
		}
		rules = append(rules, &scoped)
	}
	unitchecker.Main(rules...)
}

// isNamed reports whether the command line has a rule's flag. A rule that it turns off does not run at all.
func isNamed(rule string) bool {
	named := false
	flag.Visit(func(f *flag.Flag) { named = named || f.Name == rule })
	return named
}

// askForFindings edits the temporary file in which go vet describes a package.
func askForFindings(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var config unitchecker.Config
	if err := json.Unmarshal(text, &config); err != nil {
		return err
	}
	config.VetxOnly = false
	text, err = json.Marshal(config)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}
