package broker_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/shutdown"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
)

// holding returns a producer in which so many records linger.
func holding(t *testing.T, conn rillog.Conn, records int, done func(rillog.Position, error)) *producer.Producer {
	t.Helper()
	p := failoverProducer(t, conn, producer.Config{Linger: time.Hour})
	for n := range records {
		require.NoError(t, p.SendAsync(t.Context(), rillog.Record{Topic: "orders", Value: value(n, 10)}, done))
	}
	return p
}

func requireUndelivered(t *testing.T, err error, records int) {
	t.Helper()
	require.ErrorIs(t, err, rillog.ErrUndelivered)
	require.ErrorContains(t, err, fmt.Sprintf(": %d in all", records))
}

func TestCloseDeliversWhatProducersHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		b := open(t, disk, broker.Config{Partitions: 3})
		var acked atomic.Int32
		p := holding(t, b, 20_000, nil)
		holding(t, b, 5, func(_ rillog.Position, err error) {
			acked.Add(1)
			assert.NoError(t, err)
		})
		stopped, stop := context.WithCancel(t.Context())
		stop()
		require.NoError(t, b.Close(stopped))
		assert.EqualValues(t, 5, acked.Load())
		require.NoError(t, p.Close(t.Context()))
		assert.Len(t, read(t, open(t, disk.PowerOff(), broker.Config{}), "orders", ""), 20_005)
	})
}

func TestClosingARemoteConnDeliversWhatItsProducersHold(t *testing.T) {
	b := open(t, simdisk.New(1), broker.Config{Listener: listen(t)})
	for ctx, undelivered := range map[context.Context]bool{t.Context(): false, shutdown.Expired(t.Context()): true} {
		conn, err := remote.Dial(t.Context(), remote.Config{Brokers: []string{b.Addr()}})
		require.NoError(t, err)
		holding(t, conn, 7, nil)
		if err = conn.Close(ctx); undelivered {
			requireUndelivered(t, err, 7)
			err = conn.Close(t.Context())
		}
		require.NoError(t, err)
	}
	assert.Len(t, read(t, b, "orders", ""), 7)
}

func TestCloseStoresEveryAcceptedRecordOfProducersThatGoOnSending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		b := open(t, disk, broker.Config{})
		p := failoverProducer(t, b, producer.Config{BufferMemory: 4096})
		var accepted atomic.Int32
		var senders sync.WaitGroup
		busy := make(chan struct{})
		for range 4 {
			senders.Go(func() {
				for range 100_000 {
					if err := p.SendAsync(t.Context(), rillog.Record{Topic: "orders", Value: value(0, 100)}, nil); err != nil {
						assert.ErrorIs(t, err, rillog.ErrClosed)
						return
					}
					if accepted.Add(1) == 200 {
						close(busy)
					}
				}
				t.Error("Close did not refuse new records")
			})
		}
		<-busy
		require.NoError(t, b.Close(t.Context()))
		senders.Wait()
		assert.Len(t, read(t, open(t, disk, broker.Config{}), "orders", ""), int(accepted.Load()))
	})
}

func TestCloseFromACallbackDeliversTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, closed := simdisk.New(1), make(chan error)
		b := open(t, disk, broker.Config{})
		holding(t, b, 5, nil)
		began := time.Now()
		require.NoError(t, newProducer(t, b).SendAsync(t.Context(), rillog.Record{Topic: "other"}, func(rillog.Position, error) { closed <- b.Close(t.Context()) }))
		require.NoError(t, <-closed)
		assert.Less(t, time.Since(began), time.Second)
		assert.Len(t, read(t, open(t, disk, broker.Config{}), "orders", ""), 5)
	})
}

func TestCloseAbortsAnOpenTransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, cfg := simdisk.New(1), broker.Config{Transactions: broker.Transactions{StatePartitions: 1}}
		b := open(t, disk, cfg)
		p := failoverProducer(t, b, producer.Config{TransactionalID: "x"})
		require.NoError(t, p.Begin(t.Context()))
		send(t, p, "orders", 3, 10)
		after := send(t, newProducer(t, b), "orders", 1, 20)
		require.NoError(t, p.SendAsync(t.Context(), rillog.Record{Topic: "orders"}, nil))
		require.NoError(t, b.Close(t.Context()))
		require.ErrorIs(t, p.Commit(t.Context()), rillog.ErrClosed)

		b = open(t, disk, cfg)
		time.Sleep(time.Second) // of fake time: enough for markers, and less than the transaction's timeout
		assert.Equal(t, after, read(t, b, "orders", ""))
	})
}

func TestCloseCountsFailuresThatNobodyHasHeardOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := open(t, simdisk.New(1), broker.Config{})
		createTopic(t, b, "orders", map[string]string{"cleanup.policy": "compact"}) // which refuses records without a key
		p := newProducer(t, b)
		for _, done := range []func(rillog.Position, error){nil, nil, func(rillog.Position, error) {}} {
			require.NoError(t, p.SendAsync(t.Context(), rillog.Record{Topic: "orders"}, done))
		}
		synctest.Wait()
		holding(t, b, 3, func(rillog.Position, error) {})
		err := b.Close(t.Context())
		requireUndelivered(t, err, 5)
		require.ErrorIs(t, err, rillog.ErrInvalidRecord)
	})
}

func TestCloseWithoutAQuorumGivesUpInTimeAndCountsTheRecords(t *testing.T) {
	for deadline, delivering := range map[time.Duration]time.Duration{0: 30 * time.Second, 10 * time.Second: 8 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			c := brokertest.New(t, brokertest.Config{Backend: brokertest.Raft})
			c.CreateTopic(admin.Topic{Name: "orders", Partitions: 1})
			id := c.Leader("orders", 0)
			b, ctx := c.Broker(id), t.Context()
			send(t, newProducer(t, b), "orders", 1, 10)
			var failedAt time.Time
			p := holding(t, b, 9, func(rillog.Position, error) { failedAt = time.Now() })
			c.Kill(c.Others(id)...)
			if deadline > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, deadline)
				defer cancel()
			}
			began := time.Now()
			requireUndelivered(t, b.Close(ctx), 9)
			assert.Less(t, time.Since(began), delivering+10*time.Second)
			require.NoError(t, p.Close(t.Context()))
			assert.Equal(t, delivering, failedAt.Sub(began))
			c.Stop(id) // which hears the same, and does not fail the test
		})
	}
}

func TestAStopDeliversAndAKillDoesNot(t *testing.T) {
	eachCluster(t, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders", Partitions: 3})
		holding(t, c.Broker(1), 4, nil)
		c.Kill(1)
		c.Restart(1)
		c.Settle()
		holding(t, c.Broker(2), 6, nil)
		c.Stop(2)
		assert.Len(t, read(t, c.Conn(), "orders", ""), 6)
	})
}

func TestABrokerKeepsNoClosedProducer(t *testing.T) {
	p, err := producer.New(open(t, simdisk.New(1), broker.Config{}), producer.Config{})
	require.NoError(t, err)
	require.NoError(t, p.Close(t.Context()))
	closed := weak.Make(p)
	require.Eventually(t, func() bool { runtime.GC(); return closed.Value() == nil }, 10*time.Second, time.Millisecond)
}
