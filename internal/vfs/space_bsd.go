//go:build darwin || freebsd

package vfs

import "syscall"

// blockSize is the unit of the counts.
func blockSize(s *syscall.Statfs_t) int64 { return wide(s.Bsize) }
