package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"
)

// The tests run the real command, since go vet must start it again as its tool.
func TestCommand(t *testing.T) {
	command := filepath.Join(t.TempDir(), "settlevet")
	if runtime.GOOS == "windows" {
		command += ".exe"
	}
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", command, ".").CombinedOutput(); err != nil {
		t.Fatalf("building: %v\n%s", err, out)
	}
	dir := unpack(t, "testdata/program.txtar")
	t.Setenv("GOFLAGS", "")
	t.Setenv("GOPROXY", "off")
	t.Setenv("GOWORK", "off")

	const (
		inApp    = "app/app.go:6:2 dropped"
		inLoop   = "app/app.go:11:12 serial"
		inCloud  = "cloud/cloud.go:9:16 dropped"
		inHelper = "helper/helper.go:5:16 dropped"
	)
	for _, test := range []struct {
		name, args string
		code       int
		findings   []string
		message    string
	}{
		{name: "a dependency's findings are left out", args: "./app", code: 3, findings: []string{inApp}},
		{name: "a former dependency is not taken for clean", args: "./cloud", code: 3, findings: []string{inCloud}},
		{name: "no arguments mean every package but vendored ones", code: 3, findings: []string{inApp, inCloud, inHelper}},
		{name: "a package with tests is reported once", args: "./helper ./app", code: 3, findings: []string{inApp, inHelper}},
		{name: "a clean package", args: "./clean"},
		{name: "a file", args: "cloud/cloud.go", code: 3, findings: []string{inCloud}},
		{name: "adopt", args: "-adopt ./app", code: 3, findings: []string{inApp, inLoop}},
		{name: "a flag after a package", args: "./app --adopt", code: 3, findings: []string{inApp, inLoop}},
		{name: "one rule", args: "-serial ./app", code: 3, findings: []string{inLoop}},
		{name: "all but one rule", args: "-adopt -dropped=false ./app", code: 3, findings: []string{inLoop}},
		{name: "test files", args: "-test ./helper", code: 3, findings: []string{
			"helper/external_test.go:5:20 dropped", inHelper, "helper/helper_test.go:5:20 dropped",
		}},
		{name: "generated files", args: "-generated ./app", code: 3, findings: []string{inApp, "app/generated.go:7:20 dropped"}},
		{name: "a package that does not compile", args: "-tags broken ./clean ./cloud", code: 1, findings: []string{inCloud}, message: "undefined: missing"},
		{name: "a dependency that does not compile", args: "-tags broken ./app", code: 1, message: "undefined: missing"},
		{name: "a missing folder", args: "./nowhere", code: 1, message: "nowhere"},
		{name: "a pattern with no packages", args: "./docs/...", code: 1, message: "no packages match ./docs/..."},
		{name: "an unknown flag", args: "-adpot", code: 2, message: "-adpot"},
	} {
		t.Run(test.name, func(t *testing.T) {
			stdout, stderr, code := execute(t, dir, command, strings.Fields(test.args)...)
			if got := places(stdout); code != test.code || !slices.Equal(got, test.findings) {
				t.Errorf("got exit %d and %q, want exit %d and %q", code, got, test.code, test.findings)
			}
			if !strings.Contains(stderr, test.message) || test.message == "" && stderr != "" {
				t.Errorf("standard error is %q, want %q", stderr, test.message)
			}
		})
	}

	t.Run("JSON is one object", func(t *testing.T) {
		stdout, _, code := execute(t, dir, command, "-json")
		var packages map[string]map[string][]diagnostic
		if err := json.Unmarshal([]byte(stdout), &packages); err != nil || code != 0 {
			t.Fatalf("exit %d, %v:\n%s", code, err, stdout)
		}
		got := packages["example.com/program/cloud"]["dropped"]
		if len(packages) != 3 || len(got) != 1 || !strings.HasSuffix(got[0].Position, "cloud.go:9:16") {
			t.Errorf("got %s", stdout)
		}
	})

	t.Run("under go vet", func(t *testing.T) {
		for flags, wantLoop := range map[string]bool{"": false, "-adopt": true} {
			_, stderr, code := execute(t, dir, "go", append([]string{"vet", "-vettool=" + command}, strings.Fields(flags+" ./app")...)...)
			if code == 0 || !strings.Contains(stderr, "app.go:6:2: ") || strings.Contains(stderr, "app.go:11:12: ") != wantLoop || strings.Contains(stderr, "generated.go") {
				t.Errorf("with %q, got exit %d and:\n%s", flags, code, stderr)
			}
		}
	})

	t.Run("version and help", func(t *testing.T) {
		for arg, want := range map[string]string{"-version": "settlevet devel\n", "--version": "settlevet devel\n", "-h": "reconciler", "help": "-adopt"} {
			if stdout, _, code := execute(t, dir, command, arg); code != 0 || !strings.Contains(stdout, want) {
				t.Errorf("%s: got exit %d and %q, want %q", arg, code, stdout, want)
			}
		}
	})
}

func unpack(t *testing.T, path string) string {
	t.Helper()
	archive, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	files, err := txtar.FS(archive)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return dir
}

func execute(t *testing.T, dir, program string, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	var out, messages strings.Builder
	command := exec.Command(program, args...)
	command.Dir, command.Stdout, command.Stderr = dir, &out, &messages
	if err := command.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return out.String(), messages.String(), command.ProcessState.ExitCode()
}

var findingLine = regexp.MustCompile(`^(\S+:\d+:\d+): .+ \((\w+)\)\n$`)

// places shortens each line of output to its place and rule.
func places(output string) []string {
	var all []string
	for line := range strings.Lines(output) {
		all = append(all, filepath.ToSlash(findingLine.ReplaceAllString(line, "$1 $2")))
	}
	return all
}
