// Package errno recognizes the operating system's errors. On Windows, names such
// as syscall.ENOSPC compile but match nothing that the system returns.
package errno

import (
	"errors"
	"slices"
	"syscall"
)

// Full reports that there is no space or quota left.
func Full(err error) bool { return is(err, syscall.ENOSPC, syscall.EDQUOT) }

// OutOfFiles reports that there is no file descriptor left.
func OutOfFiles(err error) bool { return is(err, syscall.EMFILE, syscall.ENFILE) }

// BadSector reports that the device failed to read or write.
func BadSector(err error) bool { return is(err, syscall.EIO) }

// Refused reports that nothing listens at an address.
func Refused(err error) bool { return is(err, syscall.ECONNREFUSED) }

// BrokenPipe reports that a pipe's reader has gone.
func BrokenPipe(err error) bool { return is(err, syscall.EPIPE) }

// is takes the Unix codes everywhere, since the simulated disk and network give those.
func is(err error, codes ...syscall.Errno) bool {
	return slices.ContainsFunc(codes, func(code syscall.Errno) bool { return errors.Is(err, code) || isNative(err, code) })
}
