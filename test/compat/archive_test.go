package compat_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// tarOf holds names and contents, and nothing of the machine: no owner, no time.
// Files that only hold space are given zeros for their random bytes, so that they compress.
func tarOf(t *testing.T, dir string) []byte {
	var out bytes.Buffer
	w, files := tar.NewWriter(&out), os.DirFS(dir)
	require.NoError(t, fs.WalkDir(files, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if d.IsDir() {
			return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o700})
		}
		data, err := fs.ReadFile(files, name)
		require.NoError(t, err)
		if d.Name() == "reserve" || d.Name() == "journal.spare" {
			clear(data)
		}
		require.NoError(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(data))}))
		_, err = w.Write(data)
		return err
	}))
	require.NoError(t, w.Close())
	return out.Bytes()
}

func pack(t *testing.T, dir, archive string) {
	plain := tarOf(t, dir)
	require.False(t, bytes.Contains(plain, []byte(dir)), "a file names the directory that it is in")
	var out bytes.Buffer
	w, err := gzip.NewWriterLevel(&out, gzip.BestCompression)
	require.NoError(t, err)
	_, err = w.Write(plain)
	require.NoError(t, errors.Join(err, w.Close()))
	require.NoError(t, os.MkdirAll(filepath.Dir(archive), 0o755))
	require.NoError(t, os.WriteFile(archive, out.Bytes(), 0o644))
}

func unpack(t *testing.T, archive string) (dir string) {
	packed, err := os.ReadFile(archive)
	require.NoError(t, err)
	plain, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	dir = t.TempDir()
	for r := tar.NewReader(plain); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		require.NoError(t, err)
		require.True(t, filepath.IsLocal(h.Name), h.Name)
		path := filepath.Join(dir, h.Name)
		if h.Typeflag == tar.TypeDir {
			require.NoError(t, os.MkdirAll(path, 0o700))
			continue
		}
		data := make([]byte, h.Size)
		_, err = io.ReadFull(r, data)
		require.NoError(t, errors.Join(err, os.WriteFile(path, data, 0o600)))
	}
}
