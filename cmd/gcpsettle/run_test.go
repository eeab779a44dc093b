//go:build linux

package main

import (
	"go/build"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/internal/redistest"
)

func TestRunExitCodes(t *testing.T) {
	t.Parallel()
	good, bad, endless := gcptest.Outcome{}, gcptest.Outcome{Failure: &gcptest.Failure{Code: gcptest.Stockout}}, gcptest.Outcome{Duration: gcptest.Forever}
	for _, tt := range []struct {
		name, flags, steps       string
		plan                     gcptest.Outcome
		code                     int
		outcomes, stdout, stderr string
	}{
		{name: "nothing to say", steps: "list insert=data poll", plan: good, outcomes: "succeeded seen"},
		{name: "the command's own code", steps: "exit=7", code: 7},
		{name: "a success left running", steps: "insert=data", plan: good, outcomes: "succeeded unseen", stderr: "1 operation that the command did not wait for succeeded"},
		{name: "a failure unseen", steps: "insert=data", plan: bad, code: 121, outcomes: "failed unseen", stderr: gcptest.Stockout},
		{name: "the command's code comes first", steps: "insert=data exit=3", plan: bad, code: 3, outcomes: "failed unseen", stderr: gcptest.Stockout},
		{name: "a failure seen", steps: "insert=data poll", plan: bad, outcomes: "failed seen", stdout: "answer 200 DONE", stderr: gcptest.Stockout},
		{name: "a failure seen, strictly", flags: "--strict", steps: "insert=data poll", plan: bad, code: 121, outcomes: "failed seen", stderr: gcptest.Stockout},
		{name: "unfinished", flags: "--follow 1s", steps: "insert=data", plan: endless, outcomes: "unfinished unseen", stderr: " gcpsettle1."},
		{name: "unfinished, strictly", flags: "--follow 0 --strict", steps: "insert=data", plan: endless, code: 122, outcomes: "unfinished unseen", stderr: "is unfinished"},
		{name: "held", flags: "--hold", steps: "insert=data", plan: good, outcomes: "succeeded seen", stdout: "answer 200 DONE"},
		{name: "a held failure", flags: "--hold", steps: "insert=data", plan: bad, outcomes: "failed seen", stdout: "answer 424", stderr: gcptest.Stockout},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.cloud.Plan(gcptest.Match{}, tt.plan)
			got := w.expect(tt.code, w.wrapped(slices.Concat(strings.Fields(tt.flags), []string{"--", puppet}, strings.Fields(tt.steps))...))
			equal(t, "operations", w.outcomes(), tt.outcomes)
			equal(t, "the report's exit code", w.report().ExitCode, tt.code)
			contains(t, got.stdout, tt.stdout)
			contains(t, got.stderr, tt.stderr)
			if tt.stderr == "" {
				equal(t, "stderr", got.stderr, "")
			}
			w.expectNoTempFiles()
		})
	}
}

func (w *world) expectNoTempFiles() {
	w.t.Helper()
	if left, err := os.ReadDir(w.tmp); err != nil || len(left) > 0 {
		w.t.Errorf("temporary files are left: %v (%v)", left, err)
	}
}

func TestMistakesGiveOneLine(t *testing.T) {
	t.Parallel()
	closed := closedAddress(t)
	for _, tt := range []struct {
		args, want string
		code       int
	}{
		{"", "choose run, serve, wait or fake", 125},
		{"rnu", `unknown command "rnu"`, 125},
		{"run", "name a command", 125},
		{"run --", "name a command", 125},
		{"run --nope -- touch ran", "unknown flag: --nope", 125},
		{"run --endpoint http://127.0.0.1:1 -- touch ran", "write --upstream URL", 125},
		{"run --endpoint=http://u:" + testToken + "@127.0.0.1:1 touch ran", "write --upstream URL", 125},
		{"run --verbose true -- touch ran", "'--verbose -- COMMAND'", 125},
		{"run --rate 20 -- touch ran", "as in 20/s", 125},
		{"run --rate 0/s -- touch ran", "as in 20/s", 125},
		{"run --rate NaN/s -- touch ran", "as in 20/s", 125},
		{"run --follow -1s -- touch ran", "give a duration", 125},
		{"run --follow 10 -- touch ran", "10s for seconds, or 10m", 125},
		{"run --rate 1,500/min -- touch ran", "1500/min or 1.500/min", 125},
		{"run --max-delay 0 -- touch ran", "above zero", 125},
		{"run --strict true -- touch ran", "'--strict -- COMMAND'", 125},
		{"run --strict true touch ran", "would be run as the command", 125},
		{"run --hold False --follow 0 -- touch ran", "'--hold=false -- COMMAND'", 125},
		{"--strict run touch ran", "unknown flag: --strict", 125},
		{"completion bsh", "choose bash,", 125},
		{"run --redis redis://:1#" + testToken + "@" + closed + " -- touch ran", "redis://HOST:PORT", 125},
		{"run --report --strict -- touch ran", "--report needs a value", 125},
		{"run --report -- touch ran", "--report needs a value", 125},
		{"run --upstream= -- touch ran", "--upstream is empty", 125},
		{"run --upstream 127.0.0.1:1 -- touch ran", "http or https URL", 125},
		{"run --upstream http://u:" + testToken + "@127.0.0.1:1 -- touch ran", "no user", 125},
		{"run --redis ftp://u:" + testToken + "@" + closed + " -- touch ran", "redis://HOST:PORT", 125},
		{"run --report missing/report.json -- touch ran", "cannot write the report", 125},
		{"run --report /dev/full -- true", "cannot write the report", 125},
		{"run -- no-such-program", "no-such-program: command not found", 127},
		{"run -- ./plain.txt", "permission denied", 126},
		{"wait", "name an operation", 125},
		{"wait nonsense", "argument 1: this is neither", 125},
		{"wait --timeout 0 x", "above zero", 125},
		{"wait --endpoint= x", "http or https URL", 125},
		{"fake --scenario nope", "choose from healthy,", 125},
		{"fake stockout", "--scenario stockout", 125},
		{"fake --port 70000", "--port", 125},
	} {
		t.Run(tt.args, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.write("plain.txt", "")
			got := w.expect(tt.code, w.command(append([]string{gcpsettle}, strings.Fields(tt.args)...)...))
			contains(t, got.stderr, "gcpsettle: ", tt.want)
			equal(t, "lines", strings.Count(got.stderr, "\n"), 1)
			equal(t, "stdout", got.stdout, "")
			if _, err := os.Stat(filepath.Join(w.dir, "ran")); err == nil {
				t.Error("the command ran")
			}
			w.expectNoTempFiles()
		})
	}
}

func TestHelpVersionAndCompletion(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for args, want := range map[string]string{
		"--help":                        "Examples:",
		"run --help":                    "gcpsettle run -- kops delete cluster --yes",
		"wait --help":                   "Examples:",
		"fake --help":                   "stockout",
		"--version":                     "gcpsettle " + version() + "\n",
		"completion bash":               "__start_gcpsettle",
		"__complete fake --scenario st": "stockout",
	} {
		contains(t, w.expect(0, w.command(append([]string{gcpsettle}, strings.Fields(args)...)...)).stdout, want)
	}
}

func TestArgumentsAndStreamsPassThrough(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cmd := w.wrapped("sh", "-c", `cat; cat <&3; echo "$@" >&2`, "sh", "--strict", "--", "a b")
	cmd.Stdin = strings.NewReader("in\x00put")
	extra, err := os.Open(w.write("extra", " and more"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = extra.Close() }()
	cmd.ExtraFiles = []*os.File{extra}
	equal(t, "result", w.expect(0, cmd), result{0, "in\x00put and more", "--strict -- a b\n"})
}

func TestAScriptNeedsNoInterpreterLine(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// Another test's fork could hold a file that this process wrote, and make it busy.
	w.expect(0, w.command("sh", "-c", `echo 'echo "$1"; exit 3' >script && chmod +x script`))
	equal(t, "result", w.expect(3, w.wrapped("./script", "a b")), result{3, "a b\n", ""})
}

func TestAReportOnStdoutFollowsTheOutput(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	got := w.expect(0, w.command("sh", "-c", `"$0" run --report /dev/stdout -- echo hello >out && cat out`, gcpsettle))
	contains(t, got.stdout, "hello\n{\n")
}

func TestAServerThatIsDownIsNamed(t *testing.T) {
	t.Parallel()
	closed := "http://" + closedAddress(t)
	for name, args := range map[string][]string{
		"run":  {gcpsettle, "run", "--upstream", closed, puppet, "list"},
		"wait": {gcpsettle, "wait", "--no-auth", "--endpoint", closed, strings.TrimSuffix(disksURL, "disks") + "operations/x"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startSession(t, newWorld(t).command(args...), false)
			s.await("connection refused")
			s.kill(1, syscall.SIGTERM)
			equal(t, "end", s.end(), "signal: terminated")
			equal(t, "notices", strings.Count(s.screen.String(), "gcpsettle: still resending a call to compute"), 1)
		})
	}
}

func TestAnExemptionForGoogleDoesNotBypassTheProxy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.env = append(w.env, "NO_PROXY=.googleapis.com,127.0.0.1", "no_proxy=127.0.0.1,compute.googleapis.com")
	equal(t, "exemptions", w.expect(0, w.wrapped("sh", "-c", `echo "$NO_PROXY $no_proxy"`)).stdout, "127.0.0.1 127.0.0.1\n")
}

func TestAQueueIsAnnouncedOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.refuseOnce(gcptest.Match{})
	got := w.expect(0, w.wrapped(puppet, "list"))
	equal(t, "stdout", got.stdout, "answer 200 \n")
	equal(t, "announcements", strings.Count(got.stderr, "1 call waiting for the quota compute/demo/us-central1/read"), 1)
	contains(t, got.stderr, "to be tried again within")
}

func TestRunsShareARateThroughRedis(t *testing.T) {
	t.Parallel()
	store := redistest.Start(t)
	w := newWorld(t)
	var runs sync.WaitGroup
	for range 3 {
		cmd := w.wrapped("--rate", "120/m", "--redis", "redis://"+store.Addr, puppet, "list", "list", "list")
		runs.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	runs.Wait()
	sent := w.cloud.Requests(gcptest.Match{})
	if len(sent) != 9 {
		t.Fatalf("got %d requests, want 9", len(sent))
	}
	// Shared, the eight gaps take 4 s. Each run alone would need 1 s.
	if span := sent[8].Time.Sub(sent[0].Time); span < 3*time.Second {
		t.Errorf("nine requests at two a second took %v", span)
	}
}

func TestADroppedGRPCCreateFailsTheRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.url = w.fake("--scenario", "failed-cluster").String()
	contains(t, w.expect(report.ExitFailed, w.wrapped(puppet, "cluster=main")).stderr, "clusters/main", "never saw it")
	equal(t, "operations", w.outcomes(), "failed unseen")
}

func TestStrictFailsARunWhoseRefusedCallNeverSucceeded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.cloud.Inject(gcptest.Match{}, gcptest.Fault{Kind: gcptest.RateLimit})
	w.expect(0, w.wrapped("--max-delay", "10ms", puppet, "list"))
	contains(t, w.expect(report.ExitFailed, w.wrapped("--strict", "--max-delay", "10ms", puppet, "list")).stderr, "never succeeded")
}

func TestARunInsideARun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.planStockout()
	contains(t, w.expect(report.ExitFailed, w.wrapped(gcpsettle, "run", "--", puppet, "insert=data")).stderr, "never saw it")
	equal(t, "the outer run's operations", w.outcomes(), "failed seen")
	equal(t, "creates", len(w.cloud.Operations(gcptest.Match{})), 1)
}

func TestCaveats(t *testing.T) {
	t.Parallel()
	script := newWorld(t).write("script", "#!/bin/sh\n")
	ofThisGo := "Go ignores the CA variables"
	if slices.Contains(build.Default.ReleaseTags, "go1.27") {
		ofThisGo = ""
	}
	for _, tt := range []struct{ goos, path, proxy, want string }{
		{"darwin", puppet, "", ofThisGo},
		{"windows", puppet, "", ofThisGo},
		{"linux", puppet, "", ""},
		{"darwin", script, "", ""},
		{"linux", "/opt/gcloud", "proxy.example", "proxy/address"},
		{"linux", "/opt/gcloud", "", ""},
	} {
		got := caveat(tt.goos, tt.path, func(name string) string { return map[string]string{"CLOUDSDK_PROXY_ADDRESS": tt.proxy}[name] })
		if !strings.Contains(got, tt.want) || tt.want == "" && got != "" {
			t.Errorf("%s on %s: got %q, want %q", tt.path, tt.goos, got, tt.want)
		}
	}
}
