package main

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASettingsFileMayFillItsLimitButNotPassIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "server.properties")
	read := func(size int) error {
		require.NoError(t, os.WriteFile(path, bytes.Repeat([]byte("#"), size), 0o600))
		_, err := readLines(path, "")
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

func TestHTTPHeadersMayFillTheirLimitButNotPassIt(t *testing.T) {
	t.Parallel()
	server := start(t, nil, "serve", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
	addr := server.stderr.await(t, `console at http://(\S+)/\n`)
	server.stderr.await(t, "listening on")
	for size, want := range map[int]string{36 << 10: "200", 36<<10 + 1: "431"} {
		const head, tail = "GET /healthz HTTP/1.1\r\nHost: localhost\r\nPadding: ", "\r\n\r\n"
		conn, err := net.Dial("tcp", addr)
		require.NoError(t, err)
		_, err = io.WriteString(conn, head+strings.Repeat("x", size-len(head+tail))+tail)
		require.NoError(t, err)
		status, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(t, err)
		require.Contains(t, status, want)
		require.NoError(t, conn.Close())
	}
}
