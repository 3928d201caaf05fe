package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"syscall"
)

const chunkBytes = 1 << 20

// fileStore is the machine itself: appends to a growing file, each with fdatasync.
type fileStore struct {
	file *os.File
	size int
}

func openFile(s spec) (store, error) {
	f, err := os.OpenFile(filepath.Join(s.Dir, "values"), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	return &fileStore{file: f, size: s.Size}, err
}

func (f *fileStore) send(_ context.Context, value []byte) error {
	if _, err := f.file.Write(value); err != nil {
		return err
	}
	return syscall.Fdatasync(int(f.file.Fd()))
}

// sendAll has nothing to do between writes but copy, and does even that while the
// chunk before is on its way to the disk.
func (f *fileStore) sendAll(ctx context.Context, next source) error {
	written := make(chan error, 1)
	written <- nil
	chunk, spare := make([]byte, 0, chunkBytes+f.size), make([]byte, 0, chunkBytes+f.size)
	for more := true; more; {
		value := next()
		chunk, more = append(chunk, value...), value != nil
		if more && len(chunk) < chunkBytes {
			continue
		}
		if err := <-written; err != nil {
			return err
		}
		full := chunk[:min(len(chunk), chunkBytes)]
		if !more {
			full = chunk
		}
		chunk, spare = append(spare[:0], chunk[len(full):]...), chunk
		go func() { written <- f.send(ctx, full) }()
	}
	return <-written
}

func (f *fileStore) read(_ context.Context, visit func([]byte) bool) error {
	r := bufio.NewReaderSize(io.NewSectionReader(f.file, 0, math.MaxInt64), chunkBytes)
	for value := make([]byte, f.size); ; {
		if _, err := io.ReadFull(r, value); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || !visit(value) {
			return err
		}
	}
}

func (f *fileStore) close(context.Context) error { return f.file.Close() }
