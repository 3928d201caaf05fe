//go:build !windows

package errno

import "syscall"

func isNative(error, syscall.Errno) bool { return false }
