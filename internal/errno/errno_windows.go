package errno

import (
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/windows"
)

var native = map[syscall.Errno][]syscall.Errno{
	syscall.ENOSPC:       {windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL},
	syscall.EDQUOT:       {windows.ERROR_DISK_QUOTA_EXCEEDED},
	syscall.EMFILE:       {windows.ERROR_TOO_MANY_OPEN_FILES, windows.WSAEMFILE},
	syscall.EIO:          {windows.ERROR_CRC, windows.ERROR_READ_FAULT, windows.ERROR_IO_DEVICE, windows.ERROR_DEVICE_HARDWARE_ERROR},
	syscall.ECONNREFUSED: {windows.WSAECONNREFUSED, windows.ERROR_CONNECTION_REFUSED},
	syscall.EPIPE:        {windows.ERROR_BROKEN_PIPE, windows.ERROR_NO_DATA},
}

// isNative reports whether err is what Windows says in the place of code.
func isNative(err error, code syscall.Errno) bool {
	return slices.ContainsFunc(native[code], func(twin syscall.Errno) bool { return errors.Is(err, twin) })
}
