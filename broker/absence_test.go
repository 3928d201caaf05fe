package broker_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/stream"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
)

// relay copies topic in to topic out, exactly once, until stop.
func relay(t *testing.T, conn rillog.Conn) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	cfg := stream.Config{Group: "relay", Topics: []string{"in"}, Guarantee: stream.ExactlyOnce}
	cfg.Producer.TransactionalID = "relay"
	sink := stream.To("out", producer.Bytes, producer.Bytes)
	var running sync.WaitGroup
	running.Go(func() {
		assert.NoError(t, stream.Run(ctx, conn, cfg, consumer.Bytes, consumer.Bytes,
			func(_ context.Context, in consumer.TypedRecord[[]byte, []byte], out *stream.Output) error {
				sink.Emit(out, nil, in.Value)
				return nil
			}))
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func TestAnExactlyOnceStreamRepeatsNothingAfterItsIDsHaveExpired(t *testing.T) {
	const month = 30 * 24 * time.Hour
	for name, stopped := range map[string]bool{"stopped": true, "idle": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := simdisk.New(1)
				start := func(ahead time.Duration) *broker.Broker {
					now := func() time.Time { return time.Now().Add(ahead) }
					cfg := broker.Config{Dir: dir, FS: disk, Clock: now, Groups: broker.Groups{OffsetsPartitions: 1}}
					cfg.Transactions = broker.Transactions{StatePartitions: 1, IDExpiry: 5 * time.Minute, IDExpiryCheckInterval: time.Minute}
					b, err := broker.Open(t.Context(), cfg)
					require.NoError(t, err)
					closeAtEnd(t, b)
					return b
				}
				feed := func(b *broker.Broker, value string) {
					_, err := newProducer(t, b).Send(t.Context(), rillog.Record{Topic: "in", Value: []byte(value)})
					require.NoError(t, err)
					time.Sleep(time.Minute)
				}
				b := start(0)
				kept := map[string]string{"retention.ms": "-1"}
				createTopic(t, b, "in", kept)
				createTopic(t, b, "out", kept)
				stop := relay(t, b)
				feed(b, "before")
				if stopped {
					stop()
					require.NoError(t, b.Close(t.Context()))
					b = start(month)
				}
				time.Sleep(15 * time.Minute)
				ids, err := admin.New(b).ListTransactions(t.Context(), 0)
				require.NoError(t, err)
				require.Empty(t, ids)
				if stopped {
					producers, err := admin.New(b).DescribeProducers(t.Context(), admin.TopicPartition{Topic: "out"})
					require.NoError(t, err)
					require.Empty(t, producers)
					stop = relay(t, b)
				}
				feed(b, "after")
				stop()
				require.ElementsMatch(t, []string{"before", "after"}, slices.Collect(maps.Values(read(t, b, "out", ""))))
			})
		})
	}
}

func TestAConsumerOfOneGroupTooManyIsToldTheRemedy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		b := open(t, disk, broker.Config{})
		sent := send(t, newProducer(t, b), "t", 1, 1)
		for _, group := range []string{"a", "b", "c"} {
			require.Equal(t, sent, read(t, b, "t", group))
		}
		require.NoError(t, b.Close(t.Context()))

		b = open(t, disk, broker.Config{Groups: broker.Groups{MaxCount: 2}})
		for _, group := range []string{"a", "b", "c"} { // a group counts once its partition is loaded
			require.Empty(t, read(t, b, "t", group))
		}
		_, err := newConsumer(t, b, consumer.Config{Topics: []string{"t"}, Group: "d"}).Poll(t.Context())
		require.ErrorContains(t, err, "delete unused groups or raise group.max.count")

		require.NoError(t, admin.New(b).DeleteGroup(t.Context(), "a"))
		require.NoError(t, admin.New(b).DeleteGroup(t.Context(), "b"))
		require.Equal(t, sent, read(t, b, "t", "e"))
	})
}
