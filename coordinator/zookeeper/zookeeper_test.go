package zookeeper_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator/zookeeper"
)

// The tests that need a real server are in test/interop/zookeeper.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// silent listens on loopback, and says nothing.
func silent(t *testing.T) []string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var serving sync.WaitGroup
	t.Cleanup(func() { _ = l.Close(); serving.Wait() })
	serving.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			serving.Go(func() {
				_, _ = io.Copy(io.Discard, conn)
				_ = conn.Close()
			})
		}
	})
	return []string{l.Addr().String()}
}

func TestBadConfigIsRefusedByName(t *testing.T) {
	servers := silent(t)
	for want, cfg := range map[string]zookeeper.Config{
		"no ZooKeeper server":  {},
		`"" is not HOST:PORT`:  {Servers: []string{""}},
		`:x" is not HOST:PORT`: {Servers: []string{servers[0], "127.0.0.1:x"}},
		`chroot "a"`:           {Servers: servers, Chroot: "a"},
		`chroot "/a/"`:         {Servers: servers, Chroot: "/a/"},
		"needs both":           {Servers: servers, Password: "secret"},
		"without a colon":      {Servers: servers, User: "a:b", Password: "secret"},
		"timeout -1s":          {Servers: servers, SessionTimeout: -time.Second},
	} {
		_, err := zookeeper.Open(t.Context(), cfg)
		require.ErrorIs(t, err, rillog.ErrInvalidConfig, want)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestOpenNamesAServerThatIsNotZooKeeper(t *testing.T) {
	noTimeout := append(binary.BigEndian.AppendUint32(nil, 36), make([]byte, 36)...)
	noTimeout[19] = 1 // the session's id
	for name, c := range map[string]struct {
		reply []byte
		want  string
	}{
		"silent":     {nil, "no ZooKeeper server has answered"},
		"web server": {[]byte("HTTP/1.1 400 Bad Request\r\n\r\n"), "does not speak ZooKeeper's protocol"},
		"no timeout": {noTimeout, "does not speak ZooKeeper's protocol"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cfg := zookeeper.WithServer(zookeeper.Config{Servers: []string{"127.0.0.1:1"}}, func(conn net.Conn) {
					_, _ = conn.Read(make([]byte, 256))
					if c.reply != nil {
						_, _ = conn.Write(c.reply)
					}
					_, _ = io.Copy(io.Discard, conn)
				})
				_, err := zookeeper.Open(t.Context(), cfg)
				require.ErrorIs(t, err, rillog.ErrNetwork)
				assert.ErrorContains(t, err, c.want)
			})
		})
	}
}

func TestOpenEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := zookeeper.Open(ctx, zookeeper.Config{Servers: silent(t)})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestAPrintedConfigHidesItsPassword(t *testing.T) {
	cfg := zookeeper.Config{User: "me", Password: "hunter2"}
	encoded, err := json.Marshal(cfg)
	require.NoError(t, err)
	printed := fmt.Sprintf("%v %+v %#v %s", cfg, cfg, cfg, encoded)
	require.Contains(t, printed, "me")
	require.NotContains(t, printed, "hunter2")
}
