package settlevet_test

import (
	"path"
	"strings"
	"testing"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/analysistest"

	"github.com/gcpsettle/gcpsettle/settlevet"
)

// Each rule has the folder of its name in testdata/src. A line there with no "want" must stay quiet.
// They share one run, since loading the standard library takes most of the time.
func TestRules(t *testing.T) {
	rules := map[string]*analysis.Analyzer{}
	var patterns []string
	for _, rule := range append(settlevet.Default(), settlevet.Adopt()...) {
		rules[rule.Name] = rule
		patterns = append(patterns, path.Join(rule.Name, "..."))
	}
	folder := func(pkg string) string { return strings.Split(pkg, "/")[0] }
	byFolder := &analysis.Analyzer{
		Name:     "byfolder",
		Doc:      "run the rule that the package's folder names",
		Requires: settlevet.Dropped.Requires,
		Run:      func(pass *analysis.Pass) (any, error) { return rules[folder(pass.Pkg.Path())].Run(pass) },
	}

	findings := map[string]int{}
	for _, result := range analysistest.Run(t, analysistest.TestData(), byFolder, patterns...) {
		findings[folder(result.Action.Package.PkgPath)] += len(result.Action.Diagnostics)
	}
	for name := range rules {
		if findings[name] == 0 {
			t.Errorf("%s has no case that it reports", name)
		}
	}
}
