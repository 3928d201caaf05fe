package zkserver

import "syscall"

// ChildAttributes ends a child with the test binary, even one that panics.
func ChildAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
