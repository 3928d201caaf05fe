package raft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	hraft "github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
)

func TestSizesAreTakenAtTheirLimitsAndRefusedJustPast(t *testing.T) {
	for limit, try := range map[int]func(n int) error{
		4 << 10: func(n int) error {
			return checkMember(coordinator.Member{Host: "h", Directory: "d", Rack: strings.Repeat("r", n-2)})
		},
		1 << 30: func(n int) error { return checkSnapshotSize(int64(n)) },
		16 << 20: func(n int) error {
			_, err := readFrame[request](bytes.NewReader(binary.BigEndian.AppendUint32(nil, uint32(n))))
			if errors.Is(err, rillog.ErrCorrupt) {
				return nil // it went on to read what is not there
			}
			return err
		},
	} {
		require.NoError(t, try(limit))
		require.ErrorContains(t, try(limit+1), fmt.Sprint(limit))
	}
}

func TestALeaderSaysWhyASnapshotCannotBeSent(t *testing.T) {
	err := new(transport).InstallSnapshot("", "", &hraft.InstallSnapshotRequest{Size: 1<<30 + 1}, nil, strings.NewReader(""))
	require.ErrorContains(t, err, "the limit is 1073741824")
}

func TestConnectionsPastTheLimitWaitForOneToEnd(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.start(1)
		began := time.Now()
		var conns []net.Conn
		for i := range 1025 {
			if i == 1024 {
				require.Zero(c, time.Since(began))
				first := conns[0]
				time.AfterFunc(time.Second, func() { _ = first.Close() })
			}
			conn, err := c.dial(c.ctx, "client", address(1)) // which returns once it is accepted
			require.NoError(c, err)
			conns = append(conns, conn)
		}
		require.Equal(c, time.Second, time.Since(began))
		for _, conn := range conns[1:] {
			require.NoError(c, conn.Close())
		}
	})
}
