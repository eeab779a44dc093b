//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/authority"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/proxy"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/trust"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

const (
	testToken = "secret-test-token"
	diskName  = "projects/demo/zones/us-central1-a/disks/data"
	disksURL  = "https://compute.googleapis.com/compute/v1/projects/demo/zones/us-central1-a/disks"
	patience  = 5 * time.Minute // for a real process on a busy machine
)

// The test binary plays these programs when it is started under their names.
var gcpsettle, puppet string

func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "gcpsettle":
		main()
		return
	case "puppet":
		playPuppet(os.Args[1:])
		return
	}
	// Under nohup or in the background, every child would inherit these as ignored.
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	// The tests mostly wait, so by default more of them run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	self, err := os.Executable()
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "gcpsettle-test-")
	if err != nil {
		log.Fatal(err)
	}
	gcpsettle, puppet = filepath.Join(dir, "gcpsettle"), filepath.Join(dir, "puppet")
	for _, link := range []string{gcpsettle, puppet} {
		if err := os.Symlink(self, link); err != nil {
			log.Fatal(err)
		}
	}
	code := m.Run()
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// A world is a fake cloud, and an environment from which nothing else can be reached.
type world struct {
	t        *testing.T
	cloud    *gcptest.Server
	url      string // of the cloud
	deadEnd  string // a proxy and metadata server that refuses everything
	dir, tmp string
	env      []string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{t: t, cloud: new(gcptest.Server), dir: t.TempDir(), tmp: t.TempDir()}
	cloud := httptest.NewServer(w.cloud)
	t.Cleanup(cloud.Close)
	deadEnd := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(deadEnd.Close)
	w.url, w.deadEnd = cloud.URL, deadEnd.URL
	metadata := deadEnd.Listener.Addr().String()
	w.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + w.dir, "TMPDIR=" + w.tmp, "GORACE=atexit_sleep_ms=0",
		"HTTPS_PROXY=" + w.deadEnd, "https_proxy=" + w.deadEnd, "HTTP_PROXY=" + w.deadEnd, "http_proxy=" + w.deadEnd,
		"NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1",
		"GCE_METADATA_HOST=" + metadata, "GCE_METADATA_IP=" + metadata, "GCE_METADATA_ROOT=" + metadata,
	}
	return w
}

func (w *world) write(name, content string) string {
	w.t.Helper()
	path := filepath.Join(w.dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		w.t.Fatal(err)
	}
	return path
}

func (w *world) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	w.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = w.dir, w.env, 5*time.Second
	return cmd
}

// wrapped returns gcpsettle run with these flags and this command, aimed at the cloud.
func (w *world) wrapped(args ...string) *exec.Cmd {
	return w.command(append([]string{gcpsettle, "run", "--upstream", w.url, "--report", "report.json"}, args...)...)
}

// bare returns a command whose calls reach the cloud through a proxy that only forwards.
func (w *world) bare(args ...string) *exec.Cmd {
	w.t.Helper()
	getenv := func(name string) string { return map[string]string{"HTTPS_PROXY": w.deadEnd}[name] }
	ca, err := authority.New()
	if err != nil {
		w.t.Fatal(err)
	}
	bundles, err := trust.Write("", ca.PEM(), getenv)
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(bundles.Remove)
	upstream, err := serverURL("upstream", w.url)
	if err != nil {
		w.t.Fatal(err)
	}
	network := proxy.NewNetwork(getenv, nil, upstream)
	server, err := proxy.Start(proxy.Config{Issue: ca.Issue, Calls: network, Network: network, Warn: func(string) {}})
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(server.Close)
	cmd := w.command(args...)
	cmd.Env = append(append(append([]string{}, w.env...), bundles.Env...), server.Env(getenv)...)
	return cmd
}

// A result is how a process ended.
type result struct {
	code           int // -1 after a signal
	stdout, stderr string
}

func (r result) String() string {
	return fmt.Sprintf("exit %d\nstdout: %s\nstderr: %s", r.code, r.stdout, r.stderr)
}

// expect runs cmd, and fails unless it exits with code.
func (w *world) expect(code int, cmd *exec.Cmd) result {
	w.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		w.t.Fatal(err)
	}
	got := result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
	if got.code != code {
		w.t.Fatalf("%v: want exit %d, got %v", cmd.Args[1:], code, got)
	}
	if strings.Contains(got.stderr, testToken) {
		w.t.Errorf("the token is on stderr: %s", got.stderr)
	}
	return got
}

func (w *world) report() (r report.Run) {
	w.t.Helper()
	data, err := os.ReadFile(filepath.Join(w.dir, "report.json"))
	if err != nil {
		w.t.Fatal(err)
	}
	if err := json.Unmarshal(data, &r); err != nil || bytes.Contains(data, []byte(testToken)) {
		w.t.Fatalf("the report is malformed or holds the token (%v): %s", err, data)
	}
	return r
}

// outcomes returns the report's operations in the form "failed unseen, succeeded seen".
func (w *world) outcomes() string {
	w.t.Helper()
	var texts []string
	for _, op := range w.report().Operations {
		texts = append(texts, string(op.Outcome)+map[bool]string{true: " seen", false: " unseen"}[op.Seen])
	}
	return strings.Join(texts, ", ")
}

func (w *world) planStockout() {
	w.cloud.Plan(gcptest.Match{Action: "disks.insert"}, gcptest.Outcome{Failure: &gcptest.Failure{Code: gcptest.Stockout}})
}

// refuseOnce gives the first matching request Compute's quota 403, two seconds
// before the end of the server's minute, so that the wait is short.
func (w *world) refuseOnce(m gcptest.Match) {
	date := time.Now().UTC().Truncate(time.Minute).Add(58 * time.Second).Format(http.TimeFormat)
	w.cloud.Inject(m, gcptest.Fault{Kind: gcptest.RateLimit, Times: 1, Header: http.Header{"Date": {date}}})
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// closedAddress returns an address that refuses connections, and that no other test can take.
func closedAddress(t *testing.T) string {
	t.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Close(socket) })
	if err := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	bound, err := syscall.Getsockname(socket)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}

// need skips a test whose tool is missing, except in CI.
func need(t *testing.T, found bool, what string) {
	t.Helper()
	if !found && os.Getenv("CI") != "" {
		t.Fatal("this test needs " + what)
	} else if !found {
		t.Skip("this test needs " + what)
	}
}

// A screen collects a running process's output.
type screen struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *screen) await(t *testing.T, want string) {
	t.Helper()
	for start := time.Now(); !strings.Contains(s.String(), want); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("%q never appeared in:\n%s", want, s)
		}
	}
}
