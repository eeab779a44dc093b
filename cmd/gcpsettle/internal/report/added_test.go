package report_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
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

func TestTheAccountsFields(t *testing.T) {
	const start = 1767258000000 // 2026-01-01 09:00 UTC
	noted := []report.Noted{
		{Operation: failed, Period: report.Period{Start: start + 1000, End: start + 3500}},
		{Operation: succeeded, Seen: true, Period: report.Period{Start: start + 2000, End: start + 302000, Approximate: true}},
	}
	run := report.NewRun(report.Command{}, report.Calls{Total: 1900, Resent: 3}, noted, false)
	run.Start, run.End = start, start+303000
	run.Quotas = []report.Quota{{
		Kind: report.RateQuota, Name: "ReadRequestsPerMinutePerProjectPerRegion", Service: "compute", Project: "demo", Region: "us-central1",
		Class: "read", Limit: 1500, PeriodSeconds: 60, Calls: 340, WaitSeconds: 41.25, PeakDemand: 1840,
	}}
	run.LeftBehind = []report.Leftover{{
		Service: "compute", Target: failed.Target, Cause: report.CreateFailed, Type: "insert", Operation: failed.Name, Exists: true, State: "FAILED",
	}}
	var got bytes.Buffer
	if err := report.WriteJSON(&got, run); err != nil {
		t.Fatal(err)
	}
	want, err := os.ReadFile("testdata/run-v1-account.json")
	if err != nil || got.String() != strings.ReplaceAll(string(want), "\r", "") {
		t.Errorf("the report has changed (%v) to:\n%s", err, &got)
	}
}

func TestEveryStoredReportOpensWithNothingLost(t *testing.T) {
	files, _ := filepath.Glob("testdata/run-v1*.json")
	if len(files) < 3 {
		t.Fatalf("got %q", files)
	}
	for _, file := range files {
		stored, err := os.ReadFile(file)
		var run report.Run
		var again bytes.Buffer
		if err := errors.Join(err, json.Unmarshal(stored, &run), report.WriteJSON(&again, run)); err != nil {
			t.Fatal(err)
		}
		if again.String() != strings.ReplaceAll(string(stored), "\r", "") {
			t.Errorf("%s came back as:\n%s", file, &again)
		}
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
