//go:build !linux

package zkserver

import "syscall"

// ChildAttributes can tie a child to its parent only on Linux.
func ChildAttributes() *syscall.SysProcAttr { return nil }
