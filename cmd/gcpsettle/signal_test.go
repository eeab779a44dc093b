//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

// A terminalSession is a process that leads its own session, on a real terminal or on pipes.
type terminalSession struct {
	t      *testing.T
	cmd    *exec.Cmd
	keys   io.Writer
	screen *screen
	shown  chan struct{} // closed when all output has come
}

func startSession(t *testing.T, cmd *exec.Cmd, terminal bool) *terminalSession {
	t.Helper()
	s := &terminalSession{t: t, cmd: cmd, screen: new(screen), shown: make(chan struct{})}
	var err error
	if terminal {
		var tty *os.File
		if tty, err = pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 120}); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = tty.Close() })
		s.keys = tty
		go func() {
			_, _ = io.Copy(s.screen, tty) // it ends in an error when the terminal closes
			close(s.shown)
		}()
		return s
	}
	close(s.shown)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = s.screen, s.screen, &syscall.SysProcAttr{Setsid: true}
	if s.keys, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *terminalSession) await(text string) { s.t.Helper(); s.screen.await(s.t, text) }

func (s *terminalSession) press(keys string) {
	s.t.Helper()
	if _, err := io.WriteString(s.keys, keys); err != nil {
		s.t.Fatal(err)
	}
}

// kill signals the process, or with a negative sign its group.
func (s *terminalSession) kill(sign int, sig syscall.Signal) {
	s.t.Helper()
	if err := syscall.Kill(sign*s.cmd.Process.Pid, sig); err != nil {
		s.t.Fatal(err)
	}
}

// end returns "exit status N" or "signal: NAME".
func (s *terminalSession) end() string {
	_ = s.cmd.Wait() // the state says the same
	<-s.shown
	return s.cmd.ProcessState.String()
}

func TestASignalReachesTheChildOnce(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name     string
		terminal bool
		send     func(*terminalSession)
		want     string
	}{
		{"Ctrl-C", true, func(s *terminalSession) { s.press("\x03") }, "interrupt"},
		{"SIGINT to the wrapper on a terminal", true, func(s *terminalSession) { s.kill(1, syscall.SIGINT) }, "interrupt"},
		{"SIGTERM to the wrapper on a terminal", true, func(s *terminalSession) { s.kill(1, syscall.SIGTERM) }, "terminated"},
		{"SIGINT to the wrapper", false, func(s *terminalSession) { s.kill(1, syscall.SIGINT) }, "interrupt"},
		{"SIGHUP to the wrapper", false, func(s *terminalSession) { s.kill(1, syscall.SIGHUP) }, "hangup"},
		{"SIGINT to the group", false, func(s *terminalSession) { s.kill(-1, syscall.SIGINT) }, "interrupt"},
		{"SIGTERM to the group", false, func(s *terminalSession) { s.kill(-1, syscall.SIGTERM) }, "terminated"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			s := startSession(t, w.wrapped(puppet, "catch", "signal", "list", "signal", "exit=4"), tt.terminal)
			s.await("ready")
			tt.send(s)
			s.await("answer 200") // the proxy still serves
			// Signals are passed on in order, so a second one would come before this.
			time.Sleep(time.Second)
			_ = s.cmd.Process.Signal(syscall.SIGUSR1) // after a second one the run is over
			equal(t, "end", s.end(), "exit status 4")
			equal(t, "deliveries", strings.Count(s.screen.String(), "got "+tt.want), 1)
			contains(t, s.screen.String(), "got user defined signal 1")
		})
	}
}

func TestASignalIsPassedOnWhateverBefellTheWitness(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGSTOP} {
		t.Run(sig.String(), func(t *testing.T) {
			t.Parallel()
			s := startSession(t, newWorld(t).wrapped(puppet, "catch", "signal"), false)
			s.await("ready")
			if err := syscall.Kill(s.child("cat"), sig); err != nil {
				t.Fatal(err)
			}
			if sig == syscall.SIGTERM { // only time tells this from a signal to the group
				time.Sleep(6 * time.Second)
			}
			s.kill(1, syscall.SIGTERM)
			s.await("got terminated")
			equal(t, "end", s.end(), "exit status 0")
		})
	}
}

// child returns the ID of the process's child with this name.
func (s *terminalSession) child(name string) int {
	s.t.Helper()
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is well formed
	for _, file := range files {
		stat, _ := os.ReadFile(file) // the process may have ended
		var id, parent int
		var state string
		if _, err := fmt.Sscanf(string(stat), "%d ("+name+") %s %d", &id, &state, &parent); err == nil && parent == s.cmd.Process.Pid {
			return id
		}
	}
	s.t.Fatalf("there is no child called %s", name)
	return 0
}

func TestAsAContainersFirstProcess(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	contained := func(cmd *exec.Cmd) *exec.Cmd {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		return cmd
	}
	if err := contained(w.command("true")).Run(); err != nil {
		t.Skip("this system allows no process namespace: ", err)
	}
	w.expect(128+int(syscall.SIGTERM), contained(w.wrapped("sh", "-c", "kill -TERM $$")))
}

func TestEachCtrlCReachesTheChild(t *testing.T) {
	t.Parallel()
	s := startSession(t, newWorld(t).wrapped(puppet, "catch", "signal", "read", "signal", "terminal", "signal"), true)
	s.await("ready")
	s.press("\x03")
	s.await("got interrupt")
	s.press("yes\n")
	s.await("read yes")
	s.press("\x03")
	s.await("terminal true true true")
	time.Sleep(time.Second)
	_ = s.cmd.Process.Signal(syscall.SIGUSR1) // after a third one the run is over
	equal(t, "end", s.end(), "exit status 0")
	equal(t, "deliveries", strings.Count(s.screen.String(), "got interrupt"), 2)
}

func TestAChildKilledByASignal(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{"TERM": "signal: terminated", "KILL": "signal: killed", "USR1": "exit status 138"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			s := startSession(t, w.wrapped("sh", "-c", "kill -"+name+" $$"), true)
			equal(t, "end", s.end(), want)
			equal(t, "output", s.screen.String(), "")
			command := w.report().Command
			equal(t, "the report's code", command.ExitCode, 128+command.Signal)
			w.expectNoTempFiles()
		})
	}
}

func TestCtrlCEndsARunWithItsReport(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct{ name, last, cue string }{
		{"while the command runs", "read", "answer 200 RUNNING"},
		{"while operations are followed", "exit=0", "following 1 operation"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: gcptest.Forever})
			s := startSession(t, w.wrapped(puppet, "insert=data", tt.last), true)
			s.await(tt.cue)
			s.press("\x03")
			equal(t, "end", s.end(), "signal: interrupt")
			contains(t, s.screen.String(), "is unfinished", "to go on waiting: gcpsettle wait")
			equal(t, "operations", w.outcomes(), "unfinished unseen")
			equal(t, "the report's code", w.report().ExitCode, 130)
			w.expectNoTempFiles()
		})
	}
}

func TestJobControl(t *testing.T) {
	t.Parallel()
	bash, err := exec.LookPath("bash")
	need(t, err == nil, "bash")
	w := newWorld(t)
	s := startSession(t, w.command(bash, "--norc", "--noediting", "-i"), true)
	s.press(gcpsettle + " run --upstream " + w.url + " -- " + puppet + " terminal read list exit=5\n")
	s.await("terminal true true true")
	s.press("\x1a")
	s.await("Stopped")
	s.press("fg; exit\nagain\n")
	equal(t, "end", s.end(), "exit status 5")
	contains(t, s.screen.String(), "read again", "answer 200")
}

func TestAnIgnoredSignalStaysIgnored(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	got := w.expect(0, w.command("sh", "-c", `trap "" HUP; exec "$0" run -- sh -c 'kill -HUP $$; echo alive'`, gcpsettle))
	equal(t, "stdout", got.stdout, "alive\n")
}

func TestKillingTheWrapperKillsTheChild(t *testing.T) {
	t.Parallel()
	cmd := newWorld(t).wrapped(puppet, "catch", "signal")
	cmd.WaitDelay = 20 * time.Second
	s := startSession(t, cmd, false)
	s.await("ready")
	s.kill(1, syscall.SIGKILL)
	start := time.Now()
	equal(t, "end", s.end(), "signal: killed")
	if time.Since(start) >= cmd.WaitDelay {
		t.Error("the child outlived the wrapper, and kept its stdout open")
	}
}

func TestAClosedStderrDoesNotEndTheProxy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.refuseOnce(gcptest.Match{})
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	_ = reader.Close()
	defer func() { _ = writer.Close() }()
	cmd := w.wrapped(puppet, "list")
	cmd.Stderr = writer
	if out, err := cmd.Output(); err != nil || string(out) != "answer 200 \n" {
		t.Errorf("got %q, %v", out, err)
	}
}
