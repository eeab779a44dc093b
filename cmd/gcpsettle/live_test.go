//go:build linux

package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

// The child waits, as kOps would, until the failure has been named, and then makes the disk again.
func TestAFailureIsNamedWhileTheCommandRuns(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		args []string
		code int
		want string
	}{
		"a disk that fails once":        {[]string{puppet}, 0, "but the same change then succeeded"},
		"strictly":                      {[]string{"--strict", puppet}, 121, "but the same change then succeeded"},
		"a firewall that stays missing": {[]string{puppet, "firewall=ssh"}, 121, "firewalls/ssh) failed, and the command never saw it"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.planStockout()
			w.cloud.Plan(gcptest.Match{Action: "firewalls.insert"}, gcptest.Outcome{Failure: &gcptest.Failure{}})
			cmd, stderr := w.wrapped(append(tt.args, "insert=data", "read", "insert=data")...), new(screen)
			cmd.Stderr = stderr
			stdin, err := cmd.StdinPipe()
			if err != nil {
				t.Fatal(err)
			}
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			stderr.await(t, diskName+") failed: "+gcptest.Stockout)
			w.cloud.Plan(gcptest.Match{Action: "disks.insert"}, gcptest.Outcome{Duration: time.Millisecond})
			_, _ = io.WriteString(stdin, "\n")
			_ = cmd.Wait()
			equal(t, "exit code", cmd.ProcessState.ExitCode(), tt.code)
			contains(t, stderr.String(), tt.want)
			operations := w.report().Operations
			equal(t, "made good", operations[len(operations)-2].MadeGood, true)
		})
	}
}

func TestFollowZeroSendsNoPollWhileTheCommandRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.expect(0, w.wrapped("--follow", "0", "sh", "-c", `"$0" insert=data && sleep 4`, puppet))
	equal(t, "requests", len(w.cloud.Requests(gcptest.Match{})), 1)
}

func TestMaxDelayReachesTheCalls(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.cloud.Inject(gcptest.Match{}, gcptest.Fault{Kind: gcptest.RateLimit})
	start := time.Now()
	got := w.expect(0, w.wrapped("--max-delay", "200ms", puppet, "list"))
	contains(t, got.stdout+got.stderr, "answer 403", "--max-delay sets")
	equal(t, "it ended well before the default", time.Since(start) < 50*time.Second, true)
}

func TestACommandsOwnWordsAreLeftAlone(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"echo exec POD -- ls":          "exec POD -- ls\n",
		"--strict echo exec POD -- ls": "exec POD -- ls\n",
		"--strict=true -- echo true":   "true\n",
		"--strict true":                "",
		"--strict -- true -- ls":       "",
	} {
		w := newWorld(t)
		equal(t, args, w.expect(0, w.wrapped(strings.Fields(args)...)).stdout, want)
	}
}
