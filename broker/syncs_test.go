package broker_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

const syncTime = 10 * time.Millisecond

// syncsInARow counts the syncs that work waits for, one after another, by the simulated time that it takes.
func syncsInARow(t *testing.T, c *brokertest.Cluster, work func()) int {
	t.Helper()
	synctest.Wait()
	for _, id := range c.IDs() {
		c.InterceptDisk(id, func(op, _ string) error {
			if op == "sync" || op == "syncdir" {
				time.Sleep(syncTime)
			}
			return nil
		})
		defer c.HealDisk(id)
	}
	began := time.Now()
	work()
	n := int((time.Since(began) + syncTime - 1) / syncTime)
	t.Logf("syncs in a row: %d", n)
	return n
}

func producerOn(t *testing.T, c *brokertest.Cluster, cfg producer.Config) *producer.Producer {
	t.Helper()
	p, err := producer.New(c.Conn(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = p.Close(context.Background()) })
	return p
}

func recordFor(partition int32) rillog.Record {
	return rillog.Record{Topic: "wide", Route: rillog.ToPartition(partition), Value: []byte("v")}
}

// firstWrites are the ways to send one record to each of n partitions.
var firstWrites = map[string]func(t *testing.T, c *brokertest.Cluster, n int32){
	"one request": func(t *testing.T, c *brokertest.Cluster, n int32) {
		p := producerOn(t, c, producer.Config{Linger: time.Hour})
		for i := range n {
			require.NoError(t, p.SendAsync(t.Context(), recordFor(i), nil))
		}
		require.NoError(t, p.Flush(t.Context()))
	},
	"a goroutine each": func(t *testing.T, c *brokertest.Cluster, n int32) {
		p := producerOn(t, c, producer.Config{})
		var senders sync.WaitGroup
		for i := range n {
			senders.Go(func() {
				// The first goes in a request of its own, though the producer's id may take a sync.
				time.Sleep(time.Duration(min(i, 1)) * (syncTime + time.Millisecond))
				_, err := p.Send(t.Context(), recordFor(i))
				assert.NoError(t, err)
			})
		}
		senders.Wait()
	},
}

var loneBroker = brokertest.Config{Brokers: 1, Backend: brokertest.Embedded}

func TestFirstWritesToManyPartitionsWaitForFewSyncs(t *testing.T) {
	for name, settings := range map[string]map[string]string{"synced": nil, "opted out": {"flush.ms": "60000"}} {
		for shape, write := range firstWrites {
			t.Run(name+"/"+shape, func(t *testing.T) {
				brokertest.Run(t, loneBroker, func(t *testing.T, c *brokertest.Cluster) {
					c.CreateTopic(admin.Topic{Name: "wide", Partitions: 200, Settings: settings})
					each := func() { write(t, c, 200) }
					require.LessOrEqual(t, syncsInARow(t, c, each), 40, "new")
					c.Restart(1)
					c.Settle()
					require.LessOrEqual(t, syncsInARow(t, c, each), 8, "after a restart")
					c.PowerOff(1)
					require.NoError(t, c.Start(1))
					c.Settle()
					require.LessOrEqual(t, syncsInARow(t, c, each), 8, "after a power cut")
				})
			})
		}
	}
}

func TestFirstWritesToTenTimesThePartitionsWaitForFewSyncs(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second")
	}
	brokertest.Run(t, loneBroker, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "wide", Partitions: 2000})
		each := func() { firstWrites["one request"](t, c, 2000) }
		require.LessOrEqual(t, syncsInARow(t, c, each), 40, "new")
		c.Restart(1)
		c.Settle()
		require.LessOrEqual(t, syncsInARow(t, c, each), 20, "after a restart")
	})
}

func TestFirstWritesOnAClusterWaitForFewSyncs(t *testing.T) {
	for shape, write := range firstWrites {
		t.Run(shape, func(t *testing.T) {
			brokertest.Run(t, brokertest.Config{}, func(t *testing.T, c *brokertest.Cluster) {
				c.CreateTopic(admin.Topic{Name: "wide", Partitions: 200})
				each := func() { write(t, c, 200) }
				require.LessOrEqual(t, syncsInARow(t, c, each), 40, "new")
				c.Kill(1)
				c.Settle()
				require.LessOrEqual(t, syncsInARow(t, c, each), 8, "after a change of leader")
				require.NoError(t, c.Start(1))
				c.Settle()
				c.Restart(c.IDs()...)
				c.Settle()
				require.LessOrEqual(t, syncsInARow(t, c, each), 12, "after a restart of every broker")
			})
		})
	}
}

func TestATransactionWaitsForTwoSyncs(t *testing.T) {
	brokertest.Run(t, loneBroker, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "wide", Partitions: 2})
		p := producerOn(t, c, producer.Config{TransactionalID: "id"})
		transact := func() {
			require.NoError(t, p.Transact(t.Context(), func(ctx context.Context) error {
				require.NoError(t, p.SendAsync(ctx, recordFor(0), nil))
				synctest.Wait() // the first must not leave by itself
				return p.SendAsync(ctx, recordFor(1), nil)
			}))
		}
		transact()
		const transactions = 100
		require.Equal(t, 2*transactions, syncsInARow(t, c, func() {
			for range transactions {
				transact()
			}
		}))
	})
}

func TestAJobReachesItsHandlerAfterOneSync(t *testing.T) {
	brokertest.Run(t, loneBroker, func(t *testing.T, c *brokertest.Cluster) {
		ctx, stop := context.WithCancel(t.Context())
		q, err := queue.Open[int](ctx, c.Conn(), "mail", queue.Config{})
		require.NoError(t, err)
		defer func() { require.NoError(t, q.Close(t.Context())) }()
		var working sync.WaitGroup
		defer working.Wait()
		defer stop()
		handled := make(chan struct{}, 1)
		working.Go(func() {
			assert.NoError(t, q.Work(ctx, queue.WorkConfig{}, func(context.Context, queue.Job[int]) error {
				handled <- struct{}{}
				return nil
			}))
		})
		enqueue := func() {
			_, err := q.Enqueue(ctx, 1)
			require.NoError(t, err)
			<-handled
		}
		enqueue()
		for range 20 {
			time.Sleep(time.Second) // until the last job's outcome is stored
			require.Equal(t, 1, syncsInARow(t, c, enqueue))
		}
	})
}

func TestATransactionsRecordsGoWithTheNextSendOrSoonAfter(t *testing.T) {
	brokertest.Run(t, loneBroker, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "wide", Partitions: 2})
		p, ctx := producerOn(t, c, producer.Config{TransactionalID: "id"}), t.Context()
		stored := make(chan error, 1)
		sendAsync := func() {
			require.NoError(t, p.Begin(ctx))
			require.NoError(t, p.SendAsync(ctx, recordFor(0), func(_ rillog.Position, err error) { stored <- err }))
		}
		send := func() {
			sendAsync()
			synctest.Wait()
			_, err := p.Send(ctx, recordFor(1))
			require.NoError(t, err)
			require.NoError(t, <-stored)
			require.NoError(t, p.Commit(ctx))
		}
		send()
		require.Equal(t, 2, syncsInARow(t, c, send))

		began := time.Now()
		sendAsync()
		require.NoError(t, <-stored)
		require.LessOrEqual(t, time.Since(began), 5*time.Millisecond)
	})
}
