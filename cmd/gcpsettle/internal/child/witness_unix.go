//go:build unix

package child

import (
	"io"
	"os/exec"
)

// A witness is a process in our group that any signal kills. Go does not say who
// sent a signal or to whom, but if the witness died of it, it went to the group.
type witness struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out io.Reader
}

// startWitness returns nil on a system with no shell.
func startWitness() *witness {
	w := &witness{cmd: exec.Command("/bin/sh", "-c", "ulimit -c 0; exec cat")}
	w.cmd.Env = []string{} // the shell's own PATH finds cat
	var err error
	if w.in, err = w.cmd.StdinPipe(); err != nil {
		return nil
	}
	if w.out, err = w.cmd.StdoutPipe(); err != nil || w.cmd.Start() != nil {
		return nil
	}
	if !w.alive() {
		w.stop()
		return nil
	}
	return w
}

// alive asks for an echo. A process with a fatal signal pending cannot give one,
// so the answer does not depend on how busy the machine is.
func (w *witness) alive() bool {
	line := []byte{'\n'}
	if _, err := w.in.Write(line); err != nil {
		return false
	}
	_, err := io.ReadFull(w.out, line)
	return err == nil
}

func (w *witness) stop() {
	if w != nil {
		_ = w.cmd.Process.Kill()
		_ = w.cmd.Wait() // it reports the kill
	}
}
