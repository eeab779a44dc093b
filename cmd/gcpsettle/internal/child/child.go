// Package child runs a command so that its streams, terminal and signals behave
// as they would with no process in between.
package child

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

// An Exit says how a command ended.
type Exit struct {
	// Code is 128 plus the signal's number if a signal ended it, as in a shell.
	Code   int
	Signal syscall.Signal
	// Stopping says that the user wants the whole run to end: this process was told
	// to terminate, or the command failed after an interrupt.
	Stopping bool
}

// Catch keeps signals from ending this process, and returns the channel on which
// they arrive instead. One that is ignored, as under nohup, stays so for a child too.
func Catch() <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, sig := range relayed {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	// A write to a closed stderr must not take the proxy from under the child.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signals
}

// Stops reports whether a signal asks a process to end.
func Stops(sig os.Signal) bool {
	return sig == os.Interrupt || sig == syscall.SIGQUIT || terminates(sig)
}

func terminates(sig os.Signal) bool { return sig == syscall.SIGTERM || sig == syscall.SIGHUP }

// Command returns the command that a shell would run for args.
func Command(args []string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // the user's own PATH names this directory
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = attributes()
	return cmd
}

// Run runs cmd to its end, and passes on each signal that did not reach it too.
// The error says why it could not be started.
func Run(cmd *exec.Cmd, signals <-chan os.Signal) (Exit, error) {
	// Linux ties the signal for a parent's death to the thread that forked.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	forwarder := newForwarder()
	defer forwarder.close()
	err := cmd.Start()
	if errors.Is(err, syscall.ENOEXEC) { // a shell takes such a file for a script
		script := Command(append([]string{"/bin/sh", "--", cmd.Path}, cmd.Args[1:]...))
		script.Env = cmd.Env
		cmd = script
		err = cmd.Start()
	}
	if err != nil {
		return Exit{}, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	var interrupted, terminated bool
	note := func(sig os.Signal) {
		interrupted, terminated = interrupted || Stops(sig), terminated || terminates(sig)
	}
	for {
		select {
		case sig := <-signals:
			for _, handled := range forwarder.forward(cmd.Process, sig, signals) {
				note(handled)
			}
		case err := <-ended:
			if cmd.ProcessState == nil {
				return Exit{}, err
			}
			for _, late := range forwarder.remaining(signals) {
				note(late)
			}
			exit := Exit{Code: cmd.ProcessState.ExitCode()}
			if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				exit.Code, exit.Signal = 128+int(status.Signal()), status.Signal()
			}
			exit.Stopping = terminated || interrupted && exit.Code != 0 || exit.Signal == syscall.SIGINT
			return exit, nil
		}
	}
}

// drain takes the signals that have already arrived.
func drain(signals <-chan os.Signal) (taken []os.Signal) {
	for len(signals) > 0 {
		taken = append(taken, <-signals)
	}
	return taken
}
