package doctest

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

var link = regexp.MustCompile(`\]\(([^)#:]+)(#[^)]*)?\)`)

func TestSnippetsCompile(t *testing.T) { CompileSnippets(t, "") }

func TestLinksLeadSomewhere(t *testing.T) {
	for path, text := range Pages(t) {
		for _, match := range link.FindAllStringSubmatch(snippet.ReplaceAllString(text, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), match[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
