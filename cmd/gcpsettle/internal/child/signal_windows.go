package child

import (
	"os"
	"syscall"
)

var relayed = []os.Signal{os.Interrupt, syscall.SIGTERM}

// A forwarder has nothing to do: Windows sends each event to every process on the console.
type forwarder struct{}

func newForwarder() *forwarder { return nil }

func (*forwarder) close() {}

func (*forwarder) forward(_ *os.Process, sig os.Signal, _ <-chan os.Signal) []os.Signal {
	return []os.Signal{sig}
}

func (*forwarder) remaining(signals <-chan os.Signal) []os.Signal { return drain(signals) }

// Raise does nothing, since Windows has only exit codes.
func Raise(syscall.Signal) {}
