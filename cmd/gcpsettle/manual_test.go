//go:build linux

package main

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/scenario"
	"github.com/gcpsettle/gcpsettle/internal/redistest"
)

func manual(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheFirstExampleRunsFromAnInstalledBinary(t *testing.T) {
	t.Parallel()
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```.*?```text\n(.*?)```").FindStringSubmatch(manual(t, "command.md"))
	install, example, _ := strings.Cut(blocks[1], "\n")
	equal(t, "the first line", install, "go install github.com/gcpsettle/gcpsettle/cmd/gcpsettle@latest")

	bin := t.TempDir()
	goCommand(t, []string{"GOBIN=" + bin}, "install", "-buildvcs=false", ".")
	w := newWorld(t)
	w.env = append(w.env, "PATH="+bin+":"+os.Getenv("PATH"))
	// The usual port may be taken on the machine that runs the test.
	port := redistest.FreePort(t)
	contains(t, example, "127.0.0.1:"+strconv.Itoa(defaultFakePort))
	example = strings.NewReplacer("gcpsettle fake", "gcpsettle fake --port "+port, strconv.Itoa(defaultFakePort), port).Replace(example)

	got := w.expect(report.ExitFailed, w.command("sh", "-c", "trap 'kill $!' EXIT\n"+example))
	contains(t, got.stderr, strings.Split(strings.Join(strings.Fields(blocks[2]), " "), "…")...)
}

func TestTheManualNamesEveryFlagAndScenario(t *testing.T) {
	t.Parallel()
	text := manual(t, "command.md") + manual(t, "deploying.md")
	for _, cmd := range newRoot(nil).Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { contains(t, text, "`--"+flag.Name) })
	}
	for _, s := range scenario.All() {
		contains(t, text, "| `"+s.Name+"` |")
	}
}
