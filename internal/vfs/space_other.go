//go:build !linux && !darwin && !freebsd && !windows

package vfs

// Space is not known on this system.
func (OS) Space(string) (free, total int64, ok bool) { return 0, 0, false }
