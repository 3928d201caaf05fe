package admin_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/internal/wire"
)

// meddler stands between a client and a broker. Its hook may change a response, or lose it.
type meddler struct {
	rillog.Dialer
	hook func(kmsg.Response) error
	open int
}

type meddledLink struct {
	rillog.Link
	*meddler
}

func (m *meddler) Dial(ctx context.Context, node rillog.Node, clientID string) (rillog.Link, error) {
	link, err := m.Dialer.Dial(ctx, node, clientID)
	if err != nil {
		return nil, err
	}
	m.open++
	return &meddledLink{link, m}, nil
}

func (l *meddledLink) Send(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
	reply, err := l.Link.Send(ctx, req)
	return func(ctx context.Context) (kmsg.Response, error) {
		resp, err := reply(ctx)
		if err == nil {
			err = l.hook(resp)
		}
		return resp, err
	}, err
}

func (l *meddledLink) Close() error {
	l.open--
	return l.Link.Close()
}

// meddled runs test in fake time, and checks that its calls leave no link open.
func meddled(t *testing.T, hook func(kmsg.Response) error, test func(t *testing.T, b *broker.Broker, client *admin.Client)) {
	synctest.Test(t, func(t *testing.T) {
		b, err := broker.Open(t.Context(), broker.Config{Dir: "data", FS: simdisk.New(1)})
		require.NoError(t, err)
		defer func() { assert.NoError(t, b.Close(t.Context())) }()
		m := &meddler{Dialer: b.Dialer(), hook: hook}
		test(t, b, admin.New(wire.NewConn(m)))
		assert.Zero(t, m.open)
	})
}

func TestAChangeWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	attempts := 0
	meddled(t, func(resp kmsg.Response) error {
		if resp.Key() != kmsg.CreateTopics.Int16() {
			return nil
		}
		attempts++
		return errors.New("connection reset")
	}, func(t *testing.T, _ *broker.Broker, client *admin.Client) {
		require.ErrorIs(t, client.CreateTopic(t.Context(), admin.Topic{Name: "t"}), rillog.ErrOutcomeUnknown)
		assert.Equal(t, 1, attempts)
		require.NoError(t, errorOf(client.DescribeTopic(t.Context(), "t")))
	})
}

func TestOffsetsAreAskedForAgainAfterAChangeOfLeader(t *testing.T) {
	refusals := []int16{errcode.Of(rillog.ErrNotLeader), errcode.Of(rillog.ErrUnknownTopicOrPartition)}
	meddled(t, func(resp kmsg.Response) error {
		if listed, ok := resp.(*kmsg.ListOffsetsResponse); ok && len(refusals) > 0 {
			listed.Topics[0].Partitions[0].ErrorCode, refusals = refusals[0], refusals[1:]
		}
		return nil
	}, func(t *testing.T, _ *broker.Broker, client *admin.Client) {
		require.NoError(t, client.CreateTopic(t.Context(), admin.Topic{Name: "t"}))
		ends, err := client.EndOffsets(t.Context(), "t")
		require.NoError(t, err)
		assert.Equal(t, offsets("t", 0), ends)
		assert.Empty(t, refusals)
	})
}

func TestAGroupIsDescribedWhileAPartitionHasNoLeader(t *testing.T) {
	meddled(t, func(resp kmsg.Response) error {
		if m, ok := resp.(*kmsg.MetadataResponse); ok && len(m.Topics) == 1 {
			m.Topics[0].Partitions[0].Leader = -1
		}
		return nil
	}, func(t *testing.T, _ *broker.Broker, client *admin.Client) {
		require.NoError(t, client.CreateTopic(t.Context(), admin.Topic{Name: "t", Partitions: 2}))
		require.NoError(t, client.ResetOffsets(t.Context(), "g", offsets("t", 0, 0)))
		info, err := client.DescribeGroup(t.Context(), "g")
		require.NoError(t, err)
		assert.Equal(t, []admin.GroupPartition{{Topic: "t", End: -1, Lag: -1}, {Topic: "t", Partition: 1}}, info.Partitions)
		require.ErrorIs(t, errorOf(client.EndOffsets(t.Context(), "t")), rillog.ErrTimeout)
	})
}

func TestAReplyWithoutTheAnswerIsAnError(t *testing.T) {
	meddled(t, func(resp kmsg.Response) error {
		if created, ok := resp.(*kmsg.CreateTopicsResponse); ok {
			created.Topics = nil
		}
		return nil
	}, func(t *testing.T, _ *broker.Broker, client *admin.Client) {
		require.ErrorContains(t, client.CreateTopic(t.Context(), admin.Topic{Name: "t"}), "does not match the request")
	})
}

func TestCallsFailOnceTheirContextOrTheirConnHasEnded(t *testing.T) {
	meddled(t, func(kmsg.Response) error { return nil }, func(t *testing.T, b *broker.Broker, client *admin.Client) {
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, errorOf(client.ListTopics(cancelled)), context.Canceled)
		require.NoError(t, b.Close(t.Context()))
		require.ErrorIs(t, errorOf(client.ListTopics(t.Context())), rillog.ErrClosed)
		require.ErrorIs(t, errorOf(admin.New(nil).ListTopics(t.Context())), rillog.ErrInvalidConfig)
	})
}
