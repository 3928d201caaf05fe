package vfs_test

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestRealAndSimulatedDisksBehaveAlike(t *testing.T) {
	for name, fsys := range map[string]rillog.FS{"real": vfs.OS{}, "simulated": simdisk.New(1)} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "a", "b")
			path := filepath.Join(dir, "file")
			_, err := fsys.Create(path)
			require.ErrorIs(t, err, fs.ErrNotExist)
			require.NoError(t, vfs.MkdirAll(fsys, dir))
			require.ErrorIs(t, fsys.Mkdir(dir), fs.ErrExist)
			require.NoError(t, vfs.WriteFile(fsys, path, []byte("hello")))

			f, err := fsys.Create(path)
			require.NoError(t, err)
			require.NoError(t, f.Truncate(2))
			_, err = f.WriteAt([]byte("!"), 4)
			require.NoError(t, err)
			buf := make([]byte, 9)
			n, err := f.ReadAt(buf, 0)
			require.ErrorIs(t, err, io.EOF)
			require.Equal(t, "he\x00\x00!", string(buf[:n]))
			require.NoError(t, errors.Join(f.Sync(), f.Close()))
			entries, err := fsys.List(dir)
			require.NoError(t, err)
			require.Equal(t, []rillog.DirEntry{{Name: "file", Size: 5}}, entries)

			lock, err := fsys.Lock(path)
			require.NoError(t, err)
			_, err = fsys.Lock(path)
			require.ErrorIs(t, err, rillog.ErrLocked)
			require.NoError(t, lock.Close())

			require.Error(t, fsys.Remove(dir))
			require.NoError(t, errors.Join(fsys.Remove(path), fsys.Remove(dir)))
			require.ErrorIs(t, fsys.Remove(dir), fs.ErrNotExist)
		})
	}
}

// outcomes lists what a file can hold after power is lost.
func outcomes(t *testing.T, prepare func(*simdisk.Disk, rillog.File)) (found []string) {
	seen := map[string]bool{}
	for seed := range uint64(100) {
		disk := simdisk.New(seed)
		f, err := disk.Create("/f")
		require.NoError(t, err)
		_, err = f.WriteAt([]byte("data"), 0)
		require.NoError(t, err)
		prepare(disk, f)
		data, err := vfs.ReadFile(disk.PowerOff(), "/f")
		if err != nil {
			data = []byte("missing")
		}
		if !seen[string(data)] {
			seen[string(data)], found = true, append(found, string(data))
		}
	}
	return found
}

func TestPowerLossKeepsOnlyWhatWasSyncedForCertain(t *testing.T) {
	const zeros = "\x00\x00\x00\x00"
	require.ElementsMatch(t, []string{"missing", "", zeros, "data"}, outcomes(t, func(*simdisk.Disk, rillog.File) {}))
	require.ElementsMatch(t, []string{"missing", "data"}, outcomes(t, func(_ *simdisk.Disk, f rillog.File) { require.NoError(t, f.Sync()) }))
	require.Equal(t, []string{"data"}, outcomes(t, func(d *simdisk.Disk, f rillog.File) { require.NoError(t, errors.Join(f.Sync(), d.SyncDir("/"))) }))
	require.Equal(t, []string{zeros}, outcomes(t, func(d *simdisk.Disk, f rillog.File) {
		d.Intercept(func(simdisk.Op) error { return syscall.EIO })
		require.Error(t, f.Sync())
		d.Intercept(nil)
		require.NoError(t, errors.Join(f.Sync(), d.SyncDir("/")))
	}), "a second sync proves nothing")
}
