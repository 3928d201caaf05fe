package vfs

import (
	"cmp"
	"syscall"
)

// blockSize is the unit of the counts. Bsize is only the best size for a write, which on virtiofs is far larger.
func blockSize(s *syscall.Statfs_t) int64 { return cmp.Or(wide(s.Frsize), wide(s.Bsize)) }
