package broker_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/archive"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
)

func clusterID(identityFile []byte) string {
	return regexp.MustCompile(`cluster\.id=.+`).FindString(string(identityFile))
}

// takeFromInbox writes each number to "inbox" and then to "in", and then deletes it from "inbox", as a queue takes its jobs.
func takeFromInbox(ctx context.Context, t *testing.T, conn rillog.Conn, p *producer.Producer, sent *atomic.Int64) {
	client := admin.New(conn)
	for n := int64(0); ; n++ {
		for _, topic := range []string{"inbox", "in"} {
			if _, err := p.Send(ctx, rillog.Record{Topic: topic, Value: []byte(strconv.FormatInt(n, 10))}); err != nil {
				assert.Error(t, ctx.Err(), "a send failed: %v", err)
				return
			}
		}
		sent.Add(1)
		_, _ = client.DeleteRecords(ctx, "inbox", 0, n+1) // the next one makes up for a failure
	}
}

func TestAClustersBackupIsOneInstantOfAllItsPartitions(t *testing.T) {
	small := func(_ int32, cfg *broker.Config) {
		cfg.Groups.OffsetsPartitions, cfg.Transactions.StatePartitions = 1, 1
	}
	brokertest.Each(t, brokertest.Config{Latency: time.Millisecond, Configure: small}, func(t *testing.T, c *brokertest.Cluster) {
		for topic, replicas := range map[string][]int32{"inbox": {2, 3, 1}, "in": {3, 1, 2}, "left": {1, 2, 3}, "right": {2, 1, 3}} {
			c.CreateTopic(admin.Topic{Name: topic, Assignment: [][]int32{replicas}, Settings: map[string]string{"segment.bytes": "1024"}})
		}
		var (
			sent, committed atomic.Int64
			load            sync.WaitGroup
		)
		ctx, stop := context.WithCancel(t.Context())
		defer load.Wait()
		defer stop()
		plain, err := producer.New(c.Conn(), producer.Config{})
		require.NoError(t, err)
		closeAtEnd(t, plain)
		txns, err := producer.New(c.Conn(), producer.Config{TransactionalID: "copier", TransactionTimeout: 20 * time.Second})
		require.NoError(t, err)
		closeAtEnd(t, txns)
		reader := newConsumer(t, c.Conn(), consumer.Config{Topics: []string{"in"}, Group: "copier", Commit: consumer.CommitManual})
		load.Go(func() { takeFromInbox(ctx, t, c.Conn(), plain, &sent) })
		load.Go(func() { copyInTransactions(ctx, txns, reader, &committed) })
		c.Await("transactions to commit", func() bool { return committed.Load() > 2 })

		type backup struct {
			archive         slowWriter
			sent, committed int64
		}
		backups := make([]backup, 8)
		for i := range backups {
			// Requests from broker 1 reach one of the leaders long after the others.
			c.Heal()
			c.Delay(1, int32(2+i%2), 60*time.Millisecond)
			if time.Sleep(time.Duration(7*i) * time.Millisecond); i == len(backups)-1 {
				c.Kill(2)
			}
			backups[i].sent, backups[i].committed = sent.Load(), committed.Load()
			require.NoError(t, c.Broker(1).Backup(t.Context(), &backups[i].archive))
		}
		stop()
		load.Wait()
		require.Greater(t, committed.Load(), backups[0].committed)

		// Those may all fall between transactions, so one more is taken inside one.
		holder, err := producer.New(c.Conn(), producer.Config{TransactionalID: "holder", TransactionTimeout: 20 * time.Second})
		require.NoError(t, err)
		closeAtEnd(t, holder)
		require.NoError(t, holder.Begin(t.Context()))
		_, err = holder.Send(t.Context(), rillog.Record{Topic: "left", Value: []byte("-1")})
		require.NoError(t, err)
		backups = append(backups, backup{sent: sent.Load(), committed: committed.Load()})
		require.NoError(t, c.Broker(1).Backup(t.Context(), &backups[len(backups)-1].archive))
		require.NoError(t, holder.Abort(t.Context()))

		undecided, ids := 0, map[string]bool{clusterID(c.ReadFile(1, dir+"/broker.properties")): true}
		for i := range backups {
			disk := restored(t, backups[i].archive.Bytes())
			r := open(t, disk, broker.Config{})
			identity, err := vfs.ReadFile(disk, dir+"/broker.properties")
			require.NoError(t, err)
			ids[clusterID(identity)] = true
			offsets := func(topic string) (start, stable, end int64) {
				p, err := r.Partition(topic, 0)
				require.NoError(t, err)
				return p.Offsets().Start, p.LastStableOffset(), p.Offsets().End
			}
			if _, stable, end := offsets("left"); stable < end {
				undecided++
			}
			time.Sleep(time.Minute) // for the open transaction to time out
			in, left := inOrder(read(t, r, "in", "")), inOrder(read(t, r, "left", ""))
			require.Equal(t, upTo(int64(len(in))), in)
			require.GreaterOrEqual(t, int64(len(in)), backups[i].sent)
			start, _, end := offsets("inbox")
			require.LessOrEqual(t, start, int64(len(in)), "the inbox has lost what was not taken")
			require.Contains(t, []int64{end - 1, end}, int64(len(in)), "the two logs are of different instants")

			require.GreaterOrEqual(t, int64(len(left)), backups[i].committed)
			require.Equal(t, left, inOrder(read(t, r, "right", "")), "a transaction is torn")
			require.LessOrEqual(t, len(left), len(in))
			require.Equal(t, in[:len(left)], left)
			group, err := admin.New(r).DescribeGroup(t.Context(), "copier")
			require.NoError(t, err)
			require.EqualValues(t, len(left), group.Partitions[0].Committed)
			send(t, newProducer(t, r), "left", 1, 1)
			require.NoError(t, r.Close(t.Context()))
		}
		require.NotZero(t, undecided, "no backup met an open transaction")
		require.Len(t, ids, len(backups)+1, "each restore is a cluster of its own")
	})
}

func TestAClustersBackupHasItsSettingsAndTheOffsetsInItsCoordinator(t *testing.T) {
	inTree := func(_ int32, cfg *broker.Config) { cfg.Groups.OffsetsInCoordinator = true }
	brokertest.Each(t, brokertest.Config{Configure: inTree}, func(t *testing.T, c *brokertest.Cluster) {
		var empty, backup bytes.Buffer
		require.NoError(t, archive.Fetch(t.Context(), c.Conn(), &empty, nil))
		send(t, newProducer(t, open(t, restored(t, empty.Bytes()), broker.Config{})), "new", 1, 1)

		c.CreateTopic(admin.Topic{Name: "orders", Partitions: 4, Settings: map[string]string{"retention.ms": "123456789"}})
		c.CreateTopic(admin.Topic{Name: "unwritten"})
		p := newProducer(t, c.Conn())
		sent := send(t, p, "orders", 8, 10)
		require.Equal(t, sent, read(t, c.Conn(), "orders", "g"))
		unread := send(t, p, "orders", 3, 10)
		require.NoError(t, archive.Fetch(t.Context(), c.Conn(), &backup, nil))

		var cfg broker.Config
		inTree(1, &cfg)
		r := open(t, restored(t, backup.Bytes()), cfg)
		require.Equal(t, unread, read(t, r, "orders", "g"))
		require.Empty(t, read(t, r, "unwritten", ""))
		settings, err := admin.New(r).TopicSettings(t.Context(), "orders")
		require.NoError(t, err)
		require.Contains(t, fmt.Sprint(settings), "123456789")
		send(t, newProducer(t, r), "orders", 4, 10)
		require.Len(t, read(t, r, "orders", ""), 8+3+4, "a new producer is not taken for an old one")

		disk := simdisk.New(1)
		require.ErrorIs(t, broker.Dir{Path: dir, FS: disk}.Restore(t.Context(), bytes.NewReader(backup.Bytes()[:backup.Len()-1])), rillog.ErrCorrupt)
		require.Equal(t, []string{dir + "/lock"}, disk.Files())
	})
}

// pausedWriter waits at its first write.
type pausedWriter struct {
	bytes.Buffer
	pause func()
}

func (w *pausedWriter) Write(p []byte) (int, error) {
	w.pause()
	return w.Buffer.Write(p)
}

func TestAClustersBackupWaitsForASlowReaderAndRefusesASecond(t *testing.T) {
	brokertest.Run(t, brokertest.Config{}, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders", Partitions: 3})
		p := newProducer(t, c.Conn())
		sent := send(t, p, "orders", 6, 300<<10)
		backup := &pausedWriter{pause: sync.OnceFunc(func() {
			send(t, p, "orders", 3, 1)
			require.ErrorIs(t, c.Broker(2).Backup(t.Context(), io.Discard), rillog.ErrPolicyViolation)
			time.Sleep(5 * time.Minute)
		})}
		require.NoError(t, c.Broker(1).Backup(t.Context(), backup))
		require.Equal(t, sent, read(t, open(t, restored(t, backup.Bytes()), broker.Config{}), "orders", ""))
	})
}

func TestAClustersBackupThatCannotBeWholeFailsAndLetsWritesGoOn(t *testing.T) {
	brokertest.Run(t, brokertest.Config{}, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "near", Assignment: [][]int32{{2}}})
		c.CreateTopic(admin.Topic{Name: "far", Assignment: [][]int32{{3}}})
		p := newProducer(t, c.Conn())
		send(t, p, "near", 1, 1)

		// Broker 2 holds its writes back, and is never told to go on.
		link, err := c.Conn().Dialer().Dial(t.Context(), rillog.Node{ID: 2, Addr: c.Addr(2)}, "test")
		require.NoError(t, err)
		part, began := archive.NewPart(link), time.Now()
		_, err = part.Hold(t.Context())
		require.NoError(t, err)
		send(t, p, "near", 1, 1)
		require.Equal(t, archive.HoldTimeout, time.Since(began))
		require.ErrorIs(t, part.Release(t.Context()), rillog.ErrTimeout)
		part.Close(t.Context())

		c.Kill(3)
		err = c.Broker(1).Backup(t.Context(), io.Discard)
		require.ErrorIs(t, err, rillog.ErrLeaderNotAvailable)
		require.ErrorContains(t, err, "far-0")
		c.Restart(3)
		require.NoError(t, c.Broker(1).Backup(t.Context(), io.Discard))
	})
}

func TestAClustersBackupIsNeverThatOfADeposedLeaderOrController(t *testing.T) {
	brokertest.Each(t, brokertest.Config{Configure: fewInternalPartitions}, func(t *testing.T, c *brokertest.Cluster) {
		ctx, deposed := t.Context(), c.Controller()
		others := c.Others(deposed)
		c.CreateTopic(admin.Topic{Name: "orders", Assignment: [][]int32{{deposed, others[0], others[1]}}})

		// An aborted transaction whose first record is deleted must stay aborted.
		txns, err := producer.New(c.Conn(), producer.Config{TransactionalID: "t"})
		require.NoError(t, err)
		closeAtEnd(t, txns)
		require.NoError(t, txns.Begin(ctx))
		for range 2 {
			_, err = txns.Send(ctx, rillog.Record{Topic: "orders", Value: []byte("aborted")})
			require.NoError(t, err)
		}
		require.NoError(t, txns.Abort(ctx))
		_, err = admin.New(c.Conn()).DeleteRecords(ctx, "orders", 0, 1)
		require.NoError(t, err)

		c.Isolate(deposed)
		require.NotEqual(t, deposed, c.Leader("orders", 0))
		sent := send(t, newProducer(t, c.Broker(others[0])), "orders", 3, 10)
		require.Error(t, c.Broker(deposed).Backup(ctx, io.Discard))
		var backup bytes.Buffer
		require.NoError(t, c.Broker(others[1]).Backup(ctx, &backup))
		require.Equal(t, sent, read(t, open(t, restored(t, backup.Bytes()), broker.Config{}), "orders", ""))
	})
}
