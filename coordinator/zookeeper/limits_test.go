package zookeeper

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

func TestACommitMayFillItsLimitButNotPassIt(t *testing.T) {
	s := &session{ensemble: &ensemble{Config: Config{Chroot: "/chroot"}}, counterPath: "/counter"}
	fits := 1023<<10 - 2*opBytes - len("/counter") - len("/chroot/key")
	for over, want := range []error{nil, coordinator.ErrTooLarge} {
		_, err := s.encode([]znode.Op{{Kind: znode.Set, Path: "/key", Data: make([]byte, fits+over)}})
		require.ErrorIs(t, err, want)
	}
}

// serveNothing grants a session, and says of every path that it does not exist. Its first reply has this size.
func serveNothing(conn net.Conn, size int) {
	const header, noNode = 16, -101
	be, zeros := binary.BigEndian, make([]byte, 1<<20)
	for handshakeRead := false; ; handshakeRead = true {
		request := make([]byte, 256)
		if _, err := conn.Read(request); err != nil {
			return
		}
		if !handshakeRead {
			_, _ = conn.Write(append([]byte("\x00\x00\x00\x24\x00\x00\x00\x00\x00\x00\x75\x30session!"), zeros[:20]...))
			continue
		}
		reply, _ := binary.Append(nil, be, struct {
			Size, ID uint32
			Zxid     int64
			Code     int32
		}{uint32(size), be.Uint32(request[4:]), 1, noNode})
		_, err := conn.Write(reply[:4+min(size, header)])
		for left := size - header; left > 0 && err == nil; left -= len(zeros) {
			_, err = conn.Write(zeros[:min(left, len(zeros))])
		}
		size = header
	}
}

func TestAReplyOutsideItsLimitsBreaksTheConnectionAndIsLogged(t *testing.T) {
	for size, taken := range map[int]bool{15: false, 16: true, 64 << 20: true, 64<<20 + 1: false} {
		synctest.Test(t, func(t *testing.T) {
			var connections atomic.Int64
			cfg := WithServer(Config{Servers: []string{"127.0.0.1:1"}}, func(conn net.Conn) {
				if connections.Add(1) == 1 {
					serveNothing(conn, size)
				} else {
					serveNothing(conn, 16)
				}
			})
			var logged bytes.Buffer
			cfg.Logger = slog.New(slog.NewTextHandler(&logged, nil))
			_, err := Members(t.Context(), cfg)
			require.NoError(t, err)
			require.Equal(t, taken, connections.Load() == 1, size)
			require.Equal(t, !taken, strings.Contains(logged.String(), fmt.Sprintf("a reply of %d bytes", size)), logged.String())
		})
	}
}
