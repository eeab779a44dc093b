//go:build unix

package child

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var relayed = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}

// spread is the time that a sender gets to reach every process that it means to.
// timeout(1) signals its child first and the group next, and systemd goes one by one.
const spread = 50 * time.Millisecond

// A forwarder gives the child each signal once. The child shares this process's
// group, so that job control and pipelines work, and so a Ctrl-C or a signal to
// the group reaches it directly. Terraform takes a second one as an order to
// abandon its state.
type forwarder struct{ witness *witness }

func newForwarder() *forwarder { return &forwarder{startWitness()} }

func (f *forwarder) close() { f.witness.stop() }

// forward deals with first and any signals close behind it, and returns them.
func (f *forwarder) forward(child *os.Process, first os.Signal, more <-chan os.Signal) []os.Signal {
	time.Sleep(spread)
	watched := f.witness != nil
	toGroup := watched && !f.witness.alive()
	burst := []os.Signal{first}
	if toGroup {
		f.witness.stop()
		f.witness = startWitness()
		// Those that came while there was no witness are taken to be alike.
		time.Sleep(spread)
		burst = append(burst, drain(more)...)
	}
	if !watched {
		toGroup = (first == syscall.SIGINT || first == syscall.SIGQUIT) && inForeground()
	}
	group, err := unix.Getpgid(child.Pid)
	own, _ := unix.Getpgid(0)
	for _, sig := range burst {
		if !toGroup || sig != first || err == nil && group != own {
			_ = child.Signal(sig) // it fails only if the child has ended
		}
	}
	return burst
}

// remaining returns the signals that came as the child ended. A child can end of
// a Ctrl-C before this process hears of it, and that must not count as a second one.
func (f *forwarder) remaining(signals <-chan os.Signal) (late []os.Signal) {
	if f.witness != nil && !f.witness.alive() {
		select {
		case sig := <-signals:
			late = append(late, sig)
		case <-time.After(time.Second):
		}
	}
	return append(late, drain(signals)...)
}

// inForeground reports whether the terminal's keys signal this process's group.
func inForeground() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer func() { _ = tty.Close() }()
	foreground, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err == nil && foreground == own
}

// Raise ends this process by the signal that ended the child, which is how a
// shell knows to leave a loop. It returns if Go cannot die of that signal quietly.
func Raise(sig syscall.Signal) {
	if !slices.Contains([]syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGKILL}, sig) {
		return
	}
	signal.Reset(sig)
	if syscall.Kill(os.Getpid(), sig) == nil {
		time.Sleep(time.Second) // another thread may be the one to take it
	}
}
