package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	// addedFile matches the lines of the one file that the README's patch adds.
	addedFile = regexp.MustCompile(`(?m)^--- /dev/null\n.*\n@@.*\n((?:\+.*\n)+)`)
	// addedCall matches each place where the patch builds a client.
	addedCall = regexp.MustCompile(`(?m)^\+.* := googleclient\.(New\(.*\))$`)
)

// The patch's own lines become a package of this module, through an overlay. klog is
// not one of our requirements, so the tests in testdata bring its few functions.
func TestThePatchInTheREADMEDoesWhatItSays(t *testing.T) {
	t.Parallel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	read := func(name string) string {
		text, err := os.ReadFile(name)
		check(err)
		return strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	readme := read("README.md")
	added, calls := addedFile.FindStringSubmatch(readme), ""
	for _, match := range addedCall.FindAllStringSubmatch(readme, -1) {
		calls += "\tbuilt(" + match[1] + ")\n"
	}
	if added == nil || calls == "" {
		t.Fatal("the README has no patch")
	}
	source := strings.NewReplacer("\n+", "\n").Replace("\n" + added[1])

	here, err := os.Getwd()
	check(err)
	dir, overlay := t.TempDir(), struct{ Replace map[string]string }{map[string]string{}}
	for name, text := range map[string]string{
		"client.go":      strings.Replace(source, "\t\"k8s.io/klog/v2\"\n", "", 1),
		"client_test.go": strings.Replace(read("testdata/patch.go.txt"), "\t// THE PATCH'S CALLS\n", calls, 1),
	} {
		overlay.Replace[filepath.Join(here, "googleclient", name)] = filepath.Join(dir, name)
		check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	config, err := json.Marshal(overlay)
	check(err)
	check(os.WriteFile(filepath.Join(dir, "overlay.json"), config, 0o600))

	binary := filepath.Join(dir, "patch.exe")
	for _, args := range [][]string{
		{"go", "test", "-c", "-vet=off", "-overlay", filepath.Join(dir, "overlay.json"), "-o", binary, "./googleclient"},
		{binary},
	} {
		if out, err := exec.CommandContext(t.Context(), args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
}
