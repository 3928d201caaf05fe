package raft

import (
	"encoding/binary"
	"io"
	"testing"
	"time"

	hraft "github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
)

func TestABadFrameEndsOnlyItsConnection(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.start(1)
		frame := func(data []byte) []byte {
			return append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)
		}
		for name, data := range map[string][]byte{
			"too long":       binary.BigEndian.AppendUint32(nil, maxFrame+1),
			"no checksum":    frame([]byte("GET / HTTP/1.1")),
			"not a request":  frame(encodeChecksummed(new("text"))),
			"unfinished":     frame(encodeChecksummed(&request{}))[:6],
			"giant snapshot": frame(encodeChecksummed(&request{Snapshot: &hraft.InstallSnapshotRequest{Size: maxSnapshot + 1}})),
		} {
			conn, err := c.dial(c.ctx, "client", address(1))
			require.NoError(c, err)
			require.NoError(c, setTimeout(conn, time.Minute))
			_, err = conn.Write(data)
			require.NoError(c, err, name)
			_, err = conn.Read(make([]byte, 1))
			require.ErrorIs(c, err, io.EOF, name)
		}
		c.fill(c.join(1).elected(), "/k", 1)
	})
}

func TestAMalformedRequestIsRefused(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.start(1)
		node := c.nodes[1]
		term := c.join(1).elected()
		entry := func(e *hraft.Log) *request {
			return &request{Append: &hraft.AppendEntriesRequest{RPCHeader: header, Term: 9, Entries: []*hraft.Log{e}}}
		}
		damaged := snapshotRequest(9, 99)
		damaged.snapshot[7]++
		for name, req := range map[string]*request{
			"no entry":          entry(nil),
			"gap":               entry(&hraft.Log{Index: 9}),
			"unknown type":      entry(&hraft.Log{Index: 1, Type: 99}),
			"bad configuration": entry(&hraft.Log{Index: 1, Type: hraft.LogConfiguration, Data: []byte{0xc1}}),
			"damaged snapshot":  damaged,
			"unknown command":   {Command: &command{Op: 99}},
			"leader's command":  {Command: &command{Op: opLead}},
			"reserved key":      {Command: &command{Op: opCommit, Token: token{Serial: 1}, Epoch: 1, Changes: create("/controller", "v")}},
			"negative id":       {Command: &command{Op: opJoin, Member: coordinator.Member{ID: -1}}},
		} {
			req.Cluster, req.To = node.self.Name, node.self.Name
			got, err := node.pool.exchangeOrRetry(c.ctx, address(1), req)
			require.NoError(c, err, name)
			require.ErrorIs(c, got.Outcome.err(), rillog.ErrInvalidRequest, name)
		}
		c.fill(term, "/k", 1)
	})
}

func TestAnEntryFromALaterVersionStopsTheNode(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.start(1)
		m := c.join(1)
		c.nodes[1].currentView().leadership.raft.Apply(encodeChecksummed(&command{Op: 99}), 0)
		require.ErrorIs(c, m.ended(), rillog.ErrNewerFormat)
	})
}

func TestABadConfigIsRefusedAndItsListenerClosed(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		for want, cfg := range map[string]Config{
			"negative":        {ID: -1},
			"ElectionTimeout": {ElectionTimeout: time.Millisecond},
			"SessionTimeout":  {SessionTimeout: time.Second},
			"others can":      {AdvertisedAddr: "0.0.0.0:9093"},
			"HOST:PORT":       {Peers: map[int32]string{1: "node1"}},
			"two peers":       {Peers: map[int32]string{1: "a:1", 2: "a:1"}},
		} {
			l := c.listen(address(1))
			cfg.Listener = l
			_, err := c.openWith(c.ctx, 1, cfg)
			require.ErrorIs(c, err, rillog.ErrInvalidConfig)
			require.ErrorContains(c, err, want)
			<-l.closed
		}
		_, err := c.openWith(c.ctx, 1, Config{ID: 2, Peers: c.peers})
		require.ErrorContains(c, err, "needs a Listener")
		_, err = Open(c.ctx, Config{})
		require.ErrorContains(c, err, "needs a Dir")
	})
}
