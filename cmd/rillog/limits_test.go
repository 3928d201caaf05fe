package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASettingsFileMayFillItsLimitButNotPassIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "server.properties")
	read := func(size int) error {
		require.NoError(t, os.WriteFile(path, bytes.Repeat([]byte("#"), size), 0o600))
		_, err := readText(path)
		return err
	}
	require.NoError(t, read(1<<20))
	require.ErrorContains(t, read(1<<20+1), "larger than 1048576 bytes")
}

func TestAPlanMayFillItsLimitButNotPassIt(t *testing.T) {
	// NULs are the first thing refused after the size, which spares parsing so much.
	data := make([]byte, 64<<20+1)
	require.ErrorContains(t, new(planFile).decode(bytes.NewReader(data[1:])), "NUL bytes")
	require.ErrorContains(t, new(planFile).decode(bytes.NewReader(data)), "larger than 67108864 bytes")
}
