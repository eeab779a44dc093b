package child

import "syscall"

// attributes makes SIGKILL, which cannot be passed on, end the child too.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
