package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// runReadme runs the README's first command, with further environment variables.
func runReadme(t *testing.T, env ...string) result {
	t.Helper()
	readme, err := os.ReadFile("README.md")
	if err != nil {
		t.Fatal(err)
	}
	command := regexp.MustCompile("```sh\ngo (.*)\n```").FindSubmatch(readme)
	if command == nil {
		t.Fatal("the README has no go command")
	}
	// The test cache cannot see what another process reads.
	if _, err := os.ReadDir("demo"); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "go", strings.Fields(string(command[1]))...)
	cmd.Env = append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return result{t, cmd.ProcessState.ExitCode(), string(out)}
}

func TestReadmeCommand(t *testing.T) {
	needTofu(t)
	t.Parallel()
	runReadme(t).exits(0).has(
		"2 added, 0 changed, 0 destroyed. Pools in the fake: batch RUNNING, web RUNNING",
		"failed: A PodDisruptionBudget blocked the drain.",
		"0 added, 1 changed, 0 destroyed",
		"2 destroyed. Pools in the fake: none",
	)
}

func TestReadmeCommandSaysWhatToInstall(t *testing.T) {
	t.Parallel()
	var without []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if _, err := exec.LookPath(filepath.Join(dir, "tofu")); err != nil {
			without = append(without, dir)
		}
	}
	env := []string{"GCPSETTLE_TOOLS=", "PATH=" + strings.Join(without, string(filepath.ListSeparator))}
	runReadme(t, env...).exits(1).has("OpenTofu (tofu) is in neither", "install it")
}
