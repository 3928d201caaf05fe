package vfs

import "golang.org/x/sys/windows"

// Space implements rillog.FS.
func (OS) Space(dir string) (free, total int64, ok bool) {
	var available, size uint64
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil || windows.GetDiskFreeSpaceEx(path, &available, &size, nil) != nil {
		return 0, 0, false
	}
	return int64(available), int64(size), true
}
