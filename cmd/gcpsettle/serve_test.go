//go:build linux

package main

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/internal/redistest"
)

// A server is a gcpsettle serve that is ready.
type server struct {
	w      *world
	cmd    *exec.Cmd
	stderr *screen
	file   string
	env    []string
	proxy  *url.URL
}

func (w *world) startServer(file string, flags ...string) *server {
	w.t.Helper()
	s := &server{w: w, stderr: new(screen), file: filepath.Join(w.dir, file)}
	s.cmd = w.command(append([]string{gcpsettle, "serve", "--upstream", w.url, "--env-file", file}, flags...)...)
	s.cmd.Stderr = s.stderr
	if err := s.cmd.Start(); err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { _ = s.cmd.Wait() })
	s.stderr.await(w.t, "serving on 127.0.0.1:")
	s.env = strings.Fields(string(must(os.ReadFile(s.file))(w.t)))
	s.proxy = must(url.Parse(strings.TrimPrefix(s.env[0], "HTTPS_PROXY=")))(w.t)
	return s
}

// client returns a command that has the server's variables, and is in another folder.
func (s *server) client(args ...string) *exec.Cmd {
	cmd := s.w.command(args...)
	cmd.Env, cmd.Dir = slices.Concat(cmd.Env, s.env), s.w.tmp
	return cmd
}

func (s *server) signal(sig os.Signal) {
	s.w.t.Helper()
	if err := s.cmd.Process.Signal(sig); err != nil {
		s.w.t.Fatal(err)
	}
}

// stop sends SIGTERM, and returns the exit code.
func (s *server) stop() int {
	s.signal(syscall.SIGTERM)
	_ = s.cmd.Wait()
	return s.cmd.ProcessState.ExitCode()
}

func get(t *testing.T, via *url.URL, address string) (int, string) {
	t.Helper()
	resp, err := (&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(via), DisableKeepAlives: true}}).Get(address)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	return resp.StatusCode, string(must(io.ReadAll(resp.Body))(t))
}

func TestServeCoversCommandsThatAreNotWrapped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.planStockout()
	w.refuseOnce(gcptest.Match{Action: "disks.insert"})
	s := w.startServer("proxy.env", "--report", "report.json")
	equal(t, "the file's mode", must(os.Stat(s.file))(t).Mode(), 0o600)
	contains(t, strings.Join(s.env, " "), "GCPSETTLE_PID="+strconv.Itoa(s.cmd.Process.Pid))

	contains(t, w.expect(0, s.client(puppet, "list")).stdout, "answer 200")
	s.signal(syscall.SIGHUP)
	w.expect(0, s.client(puppet, "insert=data"))
	s.stderr.await(t, gcptest.Stockout)
	w.expect(0, w.command(gcpsettle, "health", "--env-file", s.file))
	_, metrics := get(t, nil, s.proxy.String()+"/metrics")
	contains(t, metrics, "gcpsettle_proxy_calls_total 2", `gcpsettle_proxy_operations_ended_total{outcome="failed"} 1`, "gcpsettle_request_resends_total{")

	w.expect(0, s.client(puppet, "firewall=last"))
	equal(t, "the exit code", s.stop(), report.ExitFailed)
	equal(t, "operations", w.outcomes(), "failed unseen, succeeded unseen")
	contains(t, s.stderr.String(), "never saw it", "resent 1 call")
	password, _ := s.proxy.User.Password()
	if text := s.stderr.String() + metrics; strings.Contains(text, password) || strings.Contains(text, testToken) {
		t.Errorf("a secret is in %s", text)
	}
	equal(t, "the files that are left", len(must(filepath.Glob(filepath.Join(w.dir, "*proxy.env*")))(t)), 0)
	w.expect(1, w.command(gcpsettle, "health", "--env-file", s.file))
}

func TestServeRefusesARequestWithoutThePassword(t *testing.T) {
	t.Parallel()
	w, port := newWorld(t), redistest.FreePort(t)
	s := w.startServer("proxy.env", "--metrics-port", port)
	open := "http://127.0.0.1:" + port
	for _, user := range []*url.Userinfo{nil, url.UserPassword("gcpsettle", "guess")} {
		stranger := &url.URL{Scheme: "http", Host: s.proxy.Host, User: user}
		status, _ := get(t, stranger, w.url)
		equal(t, "as a proxy", status, http.StatusProxyAuthRequired)
		status, _ = get(t, nil, stranger.String()+"/metrics")
		equal(t, "for its metrics", status, http.StatusUnauthorized)
	}
	status, _ := get(t, nil, open+"/healthz")
	equal(t, "the health check on --metrics-port", status, http.StatusOK)
	get(t, must(url.Parse(open))(t), w.url+"/compute/v1/projects/demo/global/networks")
	equal(t, "requests that got through", len(w.cloud.Requests(gcptest.Match{})), 0)
	for _, port := range []string{port, s.proxy.Port()} {
		if conn, err := net.Dial("tcp", "127.0.0.2:"+port); err == nil {
			_ = conn.Close()
			t.Errorf("port %s is open on more than 127.0.0.1", port)
		}
	}
	equal(t, "the exit code", s.stop(), 0)
}

func TestServeTakesOnlyAFileThatIsItsOwn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := func(args ...string) *exec.Cmd { return w.command(append([]string{gcpsettle, "serve"}, args...)...) }
	own := w.write(".env", "DATABASE=production\n")
	contains(t, w.expect(exitTrouble, serve("--env-file", ".env")).stderr, "was not written by gcpsettle")
	equal(t, "the user's file", string(must(os.ReadFile(own))(t)), "DATABASE=production\n")
	for args, want := range map[string]string{
		"": "name a file", "--env-file=": "is empty", "--env-file .": "name a new file", "--env-file missing/e": "no such file",
		"--env-file e -- tofu apply": "use run", "--env-file e --strict true": "no value",
	} {
		contains(t, w.expect(exitTrouble, serve(strings.Fields(args)...)).stderr, want)
	}

	w.write("proxy.env", "") // as mktemp leaves it
	first := w.startServer("proxy.env")
	contains(t, w.expect(exitTrouble, serve("--env-file", "proxy.env")).stderr, "still running")
	w.expect(0, first.client(puppet, "list"))

	first.signal(syscall.SIGKILL)
	_ = first.cmd.Wait()
	w.expect(1, w.command(gcpsettle, "health", "--env-file", first.file))
	contains(t, w.expect(exitTrouble, first.client(gcpsettle, "serve", "--env-file", first.file)).stderr, "has stopped")
	second := w.startServer("proxy.env", "--port", first.proxy.Port())
	w.expect(1, first.client(puppet, "list"))
	w.expect(0, second.client(puppet, "list"))
	equal(t, "requests", len(w.cloud.Requests(gcptest.Match{})), 2)
}

func TestASecondSignalCutsTheFollowingShort(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: time.Hour})
	s := w.startServer("proxy.env", "--report", "report.json")
	w.expect(0, s.client(puppet, "insert=data"))
	s.signal(syscall.SIGTERM)
	s.stderr.await(t, "following 1 operation")
	s.stop()
	equal(t, "operations", w.outcomes(), "unfinished unseen")
	contains(t, s.stderr.String(), "to go on waiting")
}
