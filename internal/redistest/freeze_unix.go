//go:build unix

package redistest

import "syscall"

// Freeze stops the server without closing its connections, so that commands
// are taken and never answered.
func (s *Server) Freeze() { s.signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(sig syscall.Signal) {
	if err := s.process.Signal(sig); err != nil {
		s.tb.Fatalf("sending %v to the server: %v", sig, err)
	}
}
