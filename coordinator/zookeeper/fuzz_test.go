package zookeeper

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The client allocates whatever size the handshake's reply gives, and sets timers by its timeout.
func FuzzHandshake(f *testing.F) {
	f.Add(append([]byte("\x00\x00\x00\x24\x00\x00\x00\x00\x00\x00\x75\x30session!"), make([]byte, 20)...))
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		conn, _ := net.Pipe()
		defer conn.Close() //nolint:errcheck // a pipe's cannot fail
		l := &connector{ctx: t.Context(), timeout: time.Second}
		passed, _ := io.ReadAll(&socket{Conn: conn, connector: l, in: bufio.NewReader(bytes.NewReader(data)), connectTimeout: time.Hour})
		require.Positive(t, l.timeout)
		if len(passed) > 0 {
			require.True(t, bytes.HasPrefix(data, passed))
			require.GreaterOrEqual(t, len(passed), 4+int(binary.BigEndian.Uint32(data)))
			require.LessOrEqual(t, int64(binary.BigEndian.Uint32(data)), int64(min(256, len(data)-4)))
		}
	})
}
