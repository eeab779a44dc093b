//go:build linux

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

func TestTheAccountReachesStderrTheReportAndGitHub(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.refuseOnce(gcptest.Match{Action: "disks.insert"})
	w.cloud.Plan(gcptest.Match{Action: "disks.insert"}, gcptest.Outcome{Failure: &gcptest.Failure{Message: "##[error]a", KeepResource: true}})
	w.env = append(w.env, "GITHUB_ACTIONS=true", "GITHUB_STEP_SUMMARY=summary.md")
	got := w.expect(3, w.wrapped("--verbose", "sh", "-c", `"$0" firewall=ssh insert=data; printf unfinished >&2; exit 3`, puppet))
	contains(t, got.stderr, "held 1 call for", "/disks: 403 in", "left behind by a failed create: "+diskName+" (FAILED)",
		"did not see succeed: projects/demo/global/firewalls/ssh\n", "\n::error title=gcpsettle::operation ")
	equal(t, "a command in the older form", strings.Contains(got.stderr, "##["), false)
	stored := w.report()
	equal(t, "the numbers of quotas, leftovers and slowest", [3]int{len(stored.Quotas), len(stored.LeftBehind), len(stored.Slowest)}, [3]int{1, 2, 2})
	summary, _ := os.ReadFile(filepath.Join(w.dir, "summary.md"))
	contains(t, string(summary), "Exit code 3 after", "<code>"+diskName+"</code>")
}

func TestASummaryThatCannotBeWrittenFailsNoRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.env = append(w.env, "GITHUB_ACTIONS=true", "GITHUB_STEP_SUMMARY=missing/summary.md")
	contains(t, w.expect(0, w.wrapped("true")).stderr, "cannot write the step summary")
}

func TestADashIsStdout(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	got := w.expect(3, w.command(gcpsettle, "run", "--report", "-", "--", "sh", "-c", "echo hello; exit 3"))
	var stored report.Run
	if err := json.Unmarshal([]byte(strings.TrimPrefix(got.stdout, "hello\n")), &stored); err != nil || stored.ExitCode != 3 {
		t.Errorf("got %v and %v", err, got)
	}
	if left, _ := os.ReadDir(w.dir); len(left) > 0 {
		t.Errorf("it made %v", left)
	}
}
