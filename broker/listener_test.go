package broker_test

import (
	"context"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/broker/security"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func dial(t *testing.T, b *broker.Broker) *remote.Conn {
	conn, err := remote.Dial(t.Context(), remote.Config{Brokers: []string{b.Addr()}})
	require.NoError(t, err)
	closeAtEnd(t, conn)
	return conn
}

func TestClientsInAndOutOfProcessShareOneLog(t *testing.T) {
	listener := listen(t)
	b := open(t, simdisk.New(1), broker.Config{Listener: listener})
	assert.Equal(t, listener.Addr().String(), b.Addr())
	conn := dial(t, b)
	assert.Equal(t, send(t, newProducer(t, conn), "inward", 5, 100<<10), read(t, b, "inward", ""))
	assert.Equal(t, send(t, newProducer(t, b), "outward", 5, 100<<10), read(t, conn, "outward", "billing"))

	// A fetch that is parked does not hold up Close.
	c := newConsumer(t, conn, consumer.Config{Topics: []string{"inward"}})
	_, err := c.Poll(t.Context())
	require.NoError(t, err)
	polled := make(chan error)
	go func() { polled <- nextError(t.Context(), c) }()
	require.NoError(t, b.Close(t.Context()))
	require.ErrorIs(t, listener.Close(), net.ErrClosed)
	require.NoError(t, conn.Close(t.Context()))
	require.ErrorIs(t, <-polled, rillog.ErrClosed)
}

// addressed reports an address other than the one that it is bound to.
type addressed struct {
	net.Listener
	addr net.Addr
}

func (a addressed) Addr() net.Addr { return a.addr }

func TestTheAdvertisedAddressDefaultsToTheListeners(t *testing.T) {
	machine, err := os.Hostname()
	require.NoError(t, err)
	wildcard, loopback := &net.TCPAddr{IP: net.IPv6zero, Port: 9092}, &net.TCPAddr{IP: net.IPv6loopback, Port: 9092}
	for _, c := range []struct {
		bound       net.Addr
		given, want string
	}{
		{wildcard, "", machine + ":9092"},
		{wildcard, ":19092", machine + ":19092"},
		{wildcard, "broker.invalid:0", "broker.invalid:9092"},
		{loopback, "", "[::1]:9092"},
		{&net.UnixAddr{Name: "socket"}, "broker.invalid:1", "broker.invalid:1"},
	} {
		b := open(t, simdisk.New(1), broker.Config{Listener: addressed{listen(t), c.bound}, AdvertisedAddr: c.given,
			Security: security.Config{AllowUnauthenticated: true}})
		assert.Equal(t, c.want, b.Addr())
		settings, err := b.Controller().BrokerSettings(t.Context(), b.ID())
		require.NoError(t, err)
		described := map[string]string{}
		for _, s := range settings {
			described[s.Name] = s.Value
		}
		assert.Equal(t, "PLAINTEXT://"+c.want, described["advertised.listeners"])
	}
	assert.Empty(t, open(t, simdisk.New(1), broker.Config{AdvertisedAddr: "broker.invalid:1"}).Addr())
}

func TestAnOversizeFrameEndsOnlyItsConnection(t *testing.T) {
	b := open(t, simdisk.New(1), broker.Config{Listener: listen(t), Limits: broker.Limits{RequestBytes: 1 << 16}})
	p := newProducer(t, dial(t, b))
	send(t, p, "orders", 1, 10)

	raw, err := net.Dial("tcp", b.Addr())
	require.NoError(t, err)
	_, err = raw.Write([]byte{0, 1, 0, 1})
	require.NoError(t, err)
	_, err = raw.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
	require.NoError(t, raw.Close())
	send(t, p, "orders", 1, 10)
}

// FuzzHandlersSurviveAnyRequest calls them in process, where nothing recovers a panic.
func FuzzHandlersSurviveAnyRequest(f *testing.F) {
	for _, key := range []kmsg.Key{
		kmsg.Metadata, kmsg.FindCoordinator, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.SyncGroup, kmsg.OffsetFetch, kmsg.OffsetDelete,
		kmsg.DescribeGroups, kmsg.ListGroups, kmsg.DeleteGroups, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.InitProducerID,
		kmsg.DescribeConfigs, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs, kmsg.DescribeLogDirs, kmsg.OffsetForLeaderEpoch,
	} {
		f.Add(key.Int16(), uint8(0), key.Request().AppendTo(nil))
	}
	for _, req := range []kmsg.Request{
		&kmsg.ProduceRequest{Version: 7, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, 70)}}}}},
		&kmsg.FetchRequest{Version: 13, Topics: []kmsg.FetchRequestTopic{{Partitions: make([]kmsg.FetchRequestTopicPartition, 2)}}},
		&kmsg.ListOffsetsRequest{Version: 1, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: "t", Partitions: make([]kmsg.ListOffsetsRequestTopicPartition, 1)}}},
		&kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: "t", Partitions: make([]kmsg.DeleteRecordsRequestTopicPartition, 1)}}},
		&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "u", NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1}}}}}},
		&kmsg.JoinGroupRequest{Group: "g", SessionTimeoutMillis: 10_000, ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}}},
		&kmsg.OffsetCommitRequest{Version: 2, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "t", Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)}}},
	} {
		f.Add(req.Key(), uint8(req.GetVersion()), req.AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, key int16, version uint8, body []byte) {
		req := kmsg.RequestForKey(key)
		if req == nil {
			return
		}
		if req.SetVersion(int16(version)); req.ReadFrom(body) != nil {
			return
		}
		synctest.Test(t, func(t *testing.T) {
			b := open(t, simdisk.New(1), broker.Config{Groups: broker.Groups{OffsetsPartitions: 1}})
			p := newProducer(t, b)
			send(t, p, "t", 2, 10)
			read(t, b, "t", "g")
			dialer := b.Dialer()
			link, err := dialer.Dial(t.Context(), dialer.Seeds()[0], "fuzz")
			require.NoError(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if reply, err := link.Send(ctx, req); err == nil {
				if resp, err := reply(ctx); err == nil && resp != nil {
					require.NoError(t, req.ResponseKind().ReadFrom(resp.AppendTo(nil)))
				}
			}
			send(t, p, "still-serving", 1, 10)
		})
	})
}
