package report_test

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
)

var (
	failed = report.Operation{
		Outcome: report.Failed, Service: "compute", Name: "operation-1", Type: "insert",
		Target: "projects/demo/zones/us-central1-a/disks/data", Project: "demo", Location: "us-central1-a",
		Errors:   []report.Problem{{Code: "ZONE_RESOURCE_POOL_EXHAUSTED", Message: "The zone does not have enough resources."}},
		Warnings: []report.Problem{{Code: "DEPRECATED_RESOURCE_USED", Message: "The image is deprecated."}},
	}
	unfinished = report.Operation{Outcome: report.Unfinished, Service: "container", Name: "operation-2", Reason: "time ran out after 3s", Token: "gcpsettle1.e30"}
	succeeded  = report.Operation{Outcome: report.Succeeded, Service: "sqladmin", Name: "operation-3"}
)

// The fixtures are released formats. Never edit one to make this pass.
func TestVersion1IsUnchanged(t *testing.T) {
	var run, wait, empty bytes.Buffer
	noted := []report.Noted{{Operation: failed}, {Operation: unfinished}, {Operation: succeeded, Seen: true}}
	for _, err := range []error{
		report.WriteJSON(&run, report.NewRun(report.Command{ExitCode: 143, Signal: 15}, report.Calls{Total: 9, Resent: 2, Refused: 1}, noted, false)),
		report.WriteJSON(&wait, report.NewWait([]report.Operation{unfinished, succeeded})),
		report.WriteJSON(&empty, report.NewRun(report.Command{}, report.Calls{}, nil, false)),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for file, got := range map[string]string{"run-v1.json": run.String(), "wait-v1.json": wait.String()} {
		want, err := os.ReadFile("testdata/" + file)
		if err != nil {
			t.Fatal(err)
		}
		if got != strings.ReplaceAll(string(want), "\r", "") {
			t.Errorf("%s has changed to:\n%s", file, got)
		}
	}
	if !strings.Contains(empty.String(), `"operations": []`) {
		t.Errorf("no operations should be an empty list:\n%s", &empty)
	}
}

func TestALongReportLeadsWithWhatWasUnseen(t *testing.T) {
	noted := slices.Repeat([]report.Noted{{Operation: failed, Seen: true}}, 100)
	for i := range noted {
		noted[i].Target += strconv.Itoa(i)
	}
	lines := report.NewRun(report.Command{}, report.Calls{}, append(noted, report.Noted{Operation: failed}), false).Lines("")
	if !strings.Contains(lines[0], "never saw it") || !strings.HasPrefix(lines[len(lines)-1], "and 81 more") {
		t.Errorf("got:\n%s", strings.Join(lines, "\n"))
	}
}

func TestARefusalThatReachedTheCommandIsTold(t *testing.T) {
	lines := report.NewRun(report.Command{}, report.Calls{Total: 1, Refused: 1}, nil, false).Lines("")
	if len(lines) != 1 || !strings.Contains(lines[0], "quota refusal for 1 call,") {
		t.Errorf("got %q", lines)
	}
}
