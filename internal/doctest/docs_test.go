package doctest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// fragment surrounds a snippet that has no package clause.
const fragment = `package snippet

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"net/url"
	"time"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

var (
	ctx                  context.Context
	hc                   *http.Client
	svc                  *compute.Service
	disk                 *compute.Disk
	project, zone, token string
	err                  error
	save                 func(string)
)

func _() error {
%s
	return nil
}
`

var (
	snippet       = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	packageClause = regexp.MustCompile(`(?m)^package \w+`)
	link          = regexp.MustCompile(`\]\(([^)#:]+)(#[^)]*)?\)`)
	// A fragment need not use all that it is given, or all that it declares.
	harmless = regexp.MustCompile(`^#|^$|fragment\.go.*(declared and not used|imported (as \w+ )?and not used)`)
)

func pages(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../../docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string]string{}
	for _, path := range append(paths, "../../README.md", "../../CONTRIBUTING.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = string(text)
	}
	return texts
}

func TestSnippetsCompile(t *testing.T) {
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	write := func(name, content string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	// An overlay makes each snippet a package of this module, without writing to it.
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	var packages []string
	for path, text := range pages(t) {
		for i, match := range snippet.FindAllStringSubmatch(text, -1) {
			name := fmt.Sprintf("%s%d", strings.TrimSuffix(filepath.Base(path), ".md"), i+1)
			file, source := "whole.go", packageClause.ReplaceAllString(match[1], "package snippet")
			if !packageClause.MatchString(source) {
				file, source = "fragment.go", fmt.Sprintf(fragment, source)
			}
			overlay.Replace[filepath.Join(here, name, file)] = write(name+"-"+file, source)
			packages = append(packages, "./"+name)
		}
	}
	if len(packages) == 0 {
		t.Fatal("found no snippets")
	}
	config, err := json.Marshal(overlay)
	if err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command("go", append([]string{"build", "-gcflags=-e", "-overlay", write("overlay.json", string(config))}, packages...)...).CombinedOutput()
	if err != nil && len(out) == 0 {
		t.Fatal(err)
	}
	for line := range strings.SplitSeq(string(out), "\n") {
		if !harmless.MatchString(line) && !strings.HasPrefix(line, "go: downloading") {
			t.Error(line)
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for path, text := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(snippet.ReplaceAllString(text, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), match[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
