// Package redistest runs a real Redis or Valkey server for a test.
package redistest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

const serverReady = "Ready to accept connections"

// A Server is a server process that belongs to one test. It keeps nothing on
// disk. Its methods must be called from the test's goroutine.
type Server struct {
	// Addr is the server's address on loopback. It survives a restart.
	Addr string

	tb      testing.TB
	program string
	dir     string                          // made before the cleanup that kills the server, so removed after it
	args    func(dir, port string) []string // those that come first
	ready   string                          // what it logs once it listens
	process *os.Process
	exited  chan struct{}
}

// Start starts a server on a free loopback port, with any extra arguments, and
// ends it with the test. If there is no server on PATH it skips the test, or
// fails it if the environment variable CI is set.
func Start(tb testing.TB, args ...string) *Server {
	tb.Helper()
	return start(tb, serverReady, func(_, port string) []string { return append([]string{"--port", port}, args...) })
}

// StartSentinel is like [Start] for a Sentinel that watches primary under name.
func StartSentinel(tb testing.TB, name string, primary *Server) *Server {
	tb.Helper()
	return start(tb, "+monitor", func(dir, port string) []string {
		monitor := fmt.Sprintf("sentinel monitor %s %s 1\n", name, strings.Replace(primary.Addr, ":", " ", 1))
		return []string{writeFile(tb, dir, "sentinel.conf", []byte(monitor)), "--sentinel", "--port", port}
	})
}

func writeFile(tb testing.TB, dir, name string, data []byte) string {
	tb.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

func start(tb testing.TB, ready string, args func(dir, port string) []string) *Server {
	tb.Helper()
	s := &Server{tb: tb, program: findProgram(tb), args: args, ready: ready, dir: tb.TempDir()}
	tb.Cleanup(s.Kill)
	var err error
	for range 5 { // another process may take the port first
		s.Addr = net.JoinHostPort("127.0.0.1", FreePort(tb))
		if err = s.run(); err == nil {
			return s
		}
	}
	tb.Fatalf("starting %s: %v", s.program, err)
	return nil
}

func findProgram(tb testing.TB) string {
	tb.Helper()
	for _, name := range []string{"redis-server", "valkey-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const missing = "this test needs redis-server or valkey-server on PATH"
	if os.Getenv("CI") != "" {
		tb.Fatal(missing)
	}
	tb.Skip(missing)
	return ""
}

// FreePort returns a loopback port that was free a moment ago.
func FreePort(tb testing.TB) string {
	tb.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		err = l.Close()
	}
	if err != nil {
		tb.Fatalf("finding a free port: %v", err)
	}
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}

// run starts the process and waits until it says that it is listening.
func (s *Server) run() error {
	host, port, err := net.SplitHostPort(s.Addr)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(s.dir, "")
	if err != nil {
		return err
	}
	log := filepath.Join(dir, "log")
	args := []string{"--bind", host, "--dir", dir, "--logfile", log, "--save", "", "--appendonly", "no"}
	cmd := exec.Command(s.program, append(s.args(dir, port), args...)...)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the log says more than the exit status
		close(exited)
	}()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); {
		text, _ := os.ReadFile(log) // it may not exist yet
		if strings.Contains(string(text), s.ready) {
			return nil
		}
		select {
		case <-exited:
			text, _ = os.ReadFile(log) // it may never have been made
			return fmt.Errorf("the server exited: %s", text)
		case <-time.After(10 * time.Millisecond):
		}
	}
	s.Kill()
	return errors.New("the server was not ready within 30 s")
}

// Kill ends the server at once. What it held is lost.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill() // it may have exited already
		<-s.exited
		s.process = nil
	}
}

// Restart starts an empty server at the same address.
func (s *Server) Restart() {
	s.tb.Helper()
	s.Kill()
	if err := s.run(); err != nil {
		s.tb.Fatalf("restarting %s: %v", s.program, err)
	}
}
