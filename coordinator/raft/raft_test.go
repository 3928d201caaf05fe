package raft_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/raft"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/producer"
)

func TestABrokerKeepsItsTopicsOnALoneVoterAndPrintsNothing(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	output, err := os.Create(filepath.Join(dir, "output"))
	require.NoError(t, err)
	stdout, stderr := os.Stdout, os.Stderr
	os.Stdout, os.Stderr = output, output
	defer func() { os.Stdout, os.Stderr = stdout, stderr }()
	open := func() *broker.Broker {
		coord, err := raft.Open(ctx, raft.Config{Dir: filepath.Join(dir, "raft")})
		require.NoError(t, err)
		b, err := broker.Open(ctx, broker.Config{Dir: filepath.Join(dir, "data"), Coordinator: coord})
		require.NoError(t, err)
		return b
	}

	b := open()
	require.NoError(t, b.Controller().CreateTopic(ctx, controller.Topic{Name: "orders", Partitions: 3}))
	p, err := producer.New(b, producer.Config{})
	require.NoError(t, err)
	_, err = p.Send(ctx, rillog.Record{Topic: "orders", Value: []byte("placed")})
	require.NoError(t, err)
	require.NoError(t, p.Close(ctx))
	require.NoError(t, b.Close(ctx))

	b = open()
	require.ErrorIs(t, b.Controller().CreateTopic(ctx, controller.Topic{Name: "orders"}), rillog.ErrTopicExists)
	c, err := consumer.New(b, consumer.Config{Topics: []string{"orders"}})
	require.NoError(t, err)
	var values []string
	for rec, err := range c.CatchUp(ctx) {
		require.NoError(t, err)
		values = append(values, string(rec.Value))
	}
	require.Equal(t, []string{"placed"}, values)
	require.NoError(t, c.Close(ctx))
	require.NoError(t, b.Close(ctx))

	require.NoError(t, output.Close())
	printed, err := os.ReadFile(output.Name())
	require.NoError(t, err)
	require.Empty(t, string(printed))
}

func TestThreeNodesFormAClusterOverTCP(t *testing.T) {
	peers, listeners := map[int32]string{}, map[int32]net.Listener{}
	for id := range int32(3) {
		l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		peers[id], listeners[id] = l.Addr().String(), l
	}
	var last *raft.Coordinator
	for id := int32(2); id >= 0; id-- {
		node, err := raft.Open(t.Context(), raft.Config{Dir: t.TempDir(), ID: id, Peers: peers, Listener: listeners[id]})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, node.Close(context.WithoutCancel(t.Context()))) })
		if last == nil {
			last = node
		}
	}
	session, term := elect(t, last)
	require.NoError(t, term.Commit(t.Context(), []coordinator.Change{{Key: "/k", Value: []byte("v")}}))
	require.NoError(t, session.Close(t.Context()))
}

func TestADamagedVoteFileIsRefusedWithoutAPanic(t *testing.T) {
	page := os.Getpagesize()
	for name, harm := range map[string]func([]byte) []byte{
		"garbage":       func(b []byte) []byte { return slices.Repeat([]byte{0xa5}, len(b)) },
		"garbage pages": func(b []byte) []byte { return append(b[:2*page], slices.Repeat([]byte{0xa5}, len(b)-2*page)...) },
		"cut short":     func(b []byte) []byte { return b[:2*page] },
		"empty":         func([]byte) []byte { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			cfg := raft.Config{Dir: t.TempDir()}
			node, err := raft.Open(t.Context(), cfg)
			require.NoError(t, err)
			require.NoError(t, node.Close(t.Context()))
			path := filepath.Join(cfg.Dir, "vote.db")
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, harm(data), 0o600))
			_, err = raft.Open(t.Context(), cfg)
			require.ErrorIs(t, err, rillog.ErrCorrupt)
		})
	}
}

func TestAnotherBackendsDirectoryIsRefused(t *testing.T) {
	dir := t.TempDir()
	other, err := watch.Open(t.Context(), watch.Config{Dir: dir})
	require.NoError(t, err)
	elect(t, other)
	require.NoError(t, other.Close(t.Context()))
	_, err = raft.Open(t.Context(), raft.Config{Dir: dir})
	require.ErrorIs(t, err, rillog.ErrInvalidConfig)
}

func elect(tb testing.TB, node coordinator.Coordinator) (session coordinator.Session, term coordinator.Term) {
	session, err := node.Join(tb.Context(), coordinator.Member{ID: 1, Directory: "data"})
	require.NoError(tb, err)
	for u, err := range session.Updates(tb.Context()) {
		require.NoError(tb, err)
		if term = u.Elected; term != nil {
			break
		}
	}
	return session, term
}

// BenchmarkLoneVoter measures the time from Open until a member is controller.
func BenchmarkLoneVoter(b *testing.B) {
	run := func(b *testing.B, dir func() string) {
		for b.Loop() {
			node, err := raft.Open(b.Context(), raft.Config{Dir: dir()})
			require.NoError(b, err)
			elect(b, node)
			b.StopTimer()
			require.NoError(b, node.Close(b.Context()))
			b.StartTimer()
		}
	}
	b.Run("new", func(b *testing.B) { run(b, b.TempDir) })
	b.Run("again", func(b *testing.B) {
		dir := b.TempDir()
		run(b, func() string { return dir })
	})
}
