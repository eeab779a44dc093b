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

// A Server is a server process that belongs to one test. It keeps nothing on
// disk. Its methods must be called from the test's goroutine.
type Server struct {
	// Addr is the server's address on loopback. It survives a restart.
	Addr string

	tb      testing.TB
	program string
	args    []string
	process *os.Process
	exited  chan struct{}
}

// Start starts a server on a free loopback port, with any extra arguments, and
// ends it with the test. If there is no server on PATH it skips the test, or
// fails it if the environment variable CI is set.
func Start(tb testing.TB, args ...string) *Server {
	tb.Helper()
	s := &Server{tb: tb, program: findProgram(tb), args: args}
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
	dir := s.tb.TempDir()
	log := filepath.Join(dir, "log")
	args := []string{"--bind", host, "--port", port, "--dir", dir, "--logfile", log, "--save", "", "--appendonly", "no"}
	cmd := exec.Command(s.program, append(args, s.args...)...)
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
		if strings.Contains(string(text), "Ready to accept connections") {
			return nil
		}
		select {
		case <-exited:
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
