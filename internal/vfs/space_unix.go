//go:build linux || darwin || freebsd

package vfs

import "syscall"

// Space implements rillog.FS.
func (OS) Space(dir string) (free, total int64, ok bool) {
	var s syscall.Statfs_t
	if syscall.Statfs(dir, &s) != nil || s.Blocks == 0 {
		return 0, 0, false
	}
	block := blockSize(&s)
	return max(0, wide(s.Bavail)) * block, wide(s.Blocks) * block, true
}

// wide hides that the fields' types differ between systems.
func wide[N int32 | uint32 | int64 | uint64](n N) int64 { return int64(n) }
