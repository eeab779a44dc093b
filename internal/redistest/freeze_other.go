//go:build !unix

package redistest

// Freeze skips the test, since it needs Unix signals.
func (s *Server) Freeze() { s.tb.Skip("freezing a server needs Unix signals") }

// Thaw does nothing.
func (s *Server) Thaw() {}
