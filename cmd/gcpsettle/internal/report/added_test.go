package report_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
)

func TestTheFieldsThatVersion1HasGained(t *testing.T) {
	again, success := failed, failed
	again.Name, success.Name, success.Outcome, success.Errors = "operation-2", "operation-3", report.Succeeded, nil
	noted := []report.Noted{{Operation: failed, MadeGood: true}, {Operation: again, MadeGood: true}, {Operation: success}}
	for i := range noted {
		noted[i].Warnings = nil
	}
	run := report.NewRun(report.Command{}, report.Calls{Total: 9, Refused: 1, RefusedPolls: 1, GRPC: 2}, noted, false)
	var got bytes.Buffer
	if err := report.WriteJSON(&got, run); err != nil {
		t.Fatal(err)
	}
	want, err := os.ReadFile("testdata/run-v1-repeats.json")
	if err != nil || got.String() != strings.ReplaceAll(string(want), "\r", "") {
		t.Errorf("the report has changed (%v) to:\n%s", err, &got)
	}
	if text := strings.Join(run.Lines(""), "\n"); !strings.Contains(text, "2 gRPC calls went unchecked") {
		t.Errorf("got:\n%s", text)
	}
}

func TestOnlyTheSameCauseOnTheSameTargetIsARepeat(t *testing.T) {
	first := failed
	first.Errors = []report.Problem{{Code: "INTERNAL", Message: "Try again. (Code: '5f3a')"}}
	for name, tt := range map[string]struct {
		code, message, target, kind string
		lines                       int
	}{
		"another ID":      {"INTERNAL", "Try again. (Code: '77b0')", first.Target, "insert", 1},
		"another code":    {"QUOTA", first.Errors[0].Message, first.Target, "insert", 2},
		"another message": {"INTERNAL", "The image is gone.", first.Target, "insert", 2},
		"another target":  {"INTERNAL", first.Errors[0].Message, first.Target + "2", "insert", 2},
		"another method":  {"INTERNAL", first.Errors[0].Message, first.Target, "delete", 2},
	} {
		second := first
		second.Errors, second.Target, second.Type = []report.Problem{{Code: tt.code, Message: tt.message}}, tt.target, tt.kind
		run := report.NewRun(report.Command{}, report.Calls{}, []report.Noted{{Operation: first}, {Operation: second}}, false)
		if text := strings.Join(run.Lines(""), "\n"); strings.Count(text, " failed") != tt.lines || len(run.Repeats) != 2-tt.lines {
			t.Errorf("%s: got %v and:\n%s", name, run.Repeats, text)
		}
	}
}
