package consumer_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/test/conntest"
)

// grouped returns the configuration of a new group on a topic of one partition and ten records.
func (w *world) grouped(mode consumer.CommitMode) (consumer.Config, partition) {
	topic := w.topic(1)
	w.fill(topic, 0, 10)
	return consumer.Config{Topics: []string{topic}, Group: conntest.Name(), Commit: mode}, partition{Topic: topic}
}

func TestBehaviourCloseCommitsOnlyFinishedRecords(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitAuto)
		cfg.MaxPollRecords = 1
		poll := func(c *consumer.Consumer) {
			_, err := c.Poll(w.ctx)
			require.NoError(t, err)
		}
		for _, step := range []struct {
			name string
			read func(c *consumer.Consumer)
			want int64
		}{
			{"the record broken on is unfinished", func(c *consumer.Consumer) { w.take(c, 3) }, 2},
			{"the next read gets it again", func(c *consumer.Consumer) { w.take(c, 1); w.take(c, 2) }, 3},
			{"Commit finishes it", func(c *consumer.Consumer) { w.take(c, 1); require.NoError(t, c.Commit(w.ctx)) }, 4},
			{"a poll finishes the one before", func(c *consumer.Consumer) { poll(c); poll(c) }, 5},
			{"a cancelled poll does not", func(c *consumer.Consumer) {
				poll(c)
				ctx, cancel := context.WithCancel(w.ctx)
				cancel()
				_, err := c.Poll(ctx)
				require.ErrorIs(t, err, context.Canceled)
			}, 5},
			{"Close in a body leaves its record", func(c *consumer.Consumer) {
				for rec := range c.Records(w.ctx) {
					if rec.Offset == 7 {
						require.NoError(t, c.Close(w.ctx))
					}
				}
			}, 7},
			{"a loop that ends finishes all", func(c *consumer.Consumer) { assert.Len(t, w.catchUp(c), 3) }, 10},
		} {
			c := w.consumer(cfg)
			step.read(c)
			require.NoError(t, c.Close(w.ctx))
			require.Equal(t, step.want, w.committed(cfg.Group, tp.Topic), step.name)
		}

		cfg.Group = conntest.Name()
		assert.Len(t, w.catchUp(w.consumer(cfg)), 10, "another group has its own offsets")
	})
}

func TestAutomaticCommitsStopBeforeTheRecordInHand(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitAuto)
		cfg.AutoCommitInterval = 2 * time.Second
		for rec, err := range w.consumer(cfg).CatchUp(w.ctx) {
			require.NoError(t, err)
			if rec.Offset == 4 {
				time.Sleep(1999 * time.Millisecond)
				assert.Equal(t, int64(-1), w.committed(cfg.Group, tp.Topic))
				time.Sleep(2 * time.Millisecond)
				assert.Equal(t, int64(4), w.committed(cfg.Group, tp.Topic))
			}
		}
		time.Sleep(2 * time.Second)
		assert.Equal(t, int64(10), w.committed(cfg.Group, tp.Topic))
	})
}

func TestBehaviourALatestStartIsCommittedSoThatARestartSkipsNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitAuto)
		cfg.Start = consumer.Latest()
		c := w.consumer(cfg)
		assert.Empty(t, w.catchUp(c))
		require.NoError(t, c.Close(w.ctx))
		w.send(tp.Topic, 0, "between")
		assert.Equal(t, []string{"between"}, w.catchUp(w.consumer(cfg)))
	})
}

func TestBehaviourManualCommits(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitManual)
		c := w.consumer(cfg)
		for rec, err := range c.CatchUp(w.ctx) {
			require.NoError(t, err)
			if rec.Offset == 2 {
				require.NoError(t, c.Commit(w.ctx))
			}
		}
		assert.Equal(t, int64(3), w.committed(cfg.Group, tp.Topic))

		require.NoError(t, c.CommitOffsets(w.ctx, offsets{tp: 8}))
		require.ErrorIs(t, c.CommitOffsets(w.ctx, offsets{tp: 9, {Topic: tp.Topic, Partition: 1}: 0}), rillog.ErrRebalanced)
		require.ErrorIs(t, c.CommitOffsets(w.ctx, offsets{tp: -1}), rillog.ErrOffsetOutOfRange)
		require.NoError(t, c.Close(w.ctx))
		assert.Equal(t, []string{"0/8", "0/9"}, w.catchUp(w.consumer(cfg)))
	})
}

func TestBehaviourCommitInOnRevokeLeavesAnUnfinishedRecord(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitManual)
		var c *consumer.Consumer
		cfg.OnRevoke = func(ctx context.Context, _ []partition) error { return c.Commit(ctx) }
		c = w.consumer(cfg)
		w.take(c, 4)
		require.NoError(t, c.Close(w.ctx))
		assert.Equal(t, int64(3), w.committed(cfg.Group, tp.Topic))
	})
}

func TestBehaviourCommitBeforeStoresOffsetsAheadOfProcessing(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitBefore)
		cfg.MaxPollRecords = 3
		c := w.consumer(cfg)
		for rec, err := range c.Records(w.ctx) {
			require.NoError(t, err)
			require.NoError(t, c.Commit(w.ctx))
			stored := w.committed(cfg.Group, tp.Topic)
			require.Greater(t, stored, rec.Offset)
			require.LessOrEqual(t, stored, rec.Offset+3)
			if rec.Offset == 3 {
				break
			}
		}
		require.ErrorIs(t, c.CommitOffsets(w.ctx, offsets{tp: 0}), rillog.ErrInvalidConfig)
		require.NoError(t, c.Close(w.ctx))

		records, err := w.consumer(cfg).Poll(w.ctx)
		require.NoError(t, err)
		assert.Equal(t, int64(4), records[0].Offset, "Close gave back what was never handed over")
		assert.Equal(t, records[len(records)-1].Offset+1, w.committed(cfg.Group, tp.Topic))
	})
}

func TestCommitBeforeHandsOverNothingThatItCouldNotCommit(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, _ := w.grouped(consumer.CommitBefore)
		cfg.MaxPollRecords = 2
		conn := newTap(w.conn)
		c := w.consumerOn(conn, cfg)
		w.take(c, 1)
		conn.cut.Store(true)
		ctx, cancel := context.WithTimeout(w.ctx, 10*time.Second)
		defer cancel()
		got, err := drain(c.Records(ctx))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []string{"0/1"}, got)
		conn.cut.Store(false)
		assert.Len(t, w.catchUp(c), 8)
	})
}

func TestBehaviourApplicationKeepsItsOwnOffsets(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitManual)
		var mu sync.Mutex
		stored := offsets{tp: 6}
		var c *consumer.Consumer
		cfg.OnAssign = func(ctx context.Context, partitions []partition) error {
			mu.Lock()
			defer mu.Unlock()
			return c.Seek(ctx, partitions[0], consumer.AtOffset(stored[partitions[0]]))
		}
		cfg.OnRevoke = func(ctx context.Context, _ []partition) (err error) {
			mu.Lock()
			defer mu.Unlock()
			stored, err = c.Positions(ctx)
			return err
		}
		c = w.consumer(cfg)
		assert.Equal(t, []string{"0/6", "0/7"}, w.take(c, 2))
		require.NoError(t, c.Close(w.ctx))
		c = w.consumer(cfg)
		assert.Equal(t, []string{"0/8", "0/9"}, w.catchUp(c))
		assert.Equal(t, int64(-1), w.committed(cfg.Group, tp.Topic))
	})
}

func TestBehaviourChosenPartitionsKeepOffsetsInAGroupWithoutJoining(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		member, tp := w.grouped(consumer.CommitAuto)
		cfg := consumer.Config{Partitions: []partition{tp}, Group: member.Group}
		c := w.consumer(cfg)
		w.take(c, 9)
		require.NoError(t, c.Close(w.ctx))
		c = w.consumer(cfg)
		assert.Equal(t, []string{"0/8", "0/9"}, w.catchUp(c))

		w.positions(w.consumer(member))
		assert.ErrorIs(t, c.Commit(w.ctx), rillog.ErrGroupNotEmpty)
	})
}

func TestACommitThatIsRetriedLeavesOutRecordsHandedOverSince(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitManual)
		cfg.MaxPollRecords = 3
		conn, readOn := newTap(w.conn), make(chan struct{})
		var attempts atomic.Int32
		conn.before = func(req kmsg.Request) error {
			if req.Key() == kmsg.OffsetCommit.Int16() && attempts.Add(1) == 1 {
				<-readOn
				return rillog.ErrNetwork
			}
			return nil
		}
		c := w.consumerOn(conn, cfg)
		_, err := c.Poll(w.ctx)
		require.NoError(t, err)
		done := make(chan error)
		go func() { done <- c.Commit(w.ctx) }()
		synctest.Wait()
		_, err = c.Poll(w.ctx)
		require.NoError(t, err)
		close(readOn)
		require.NoError(t, <-done)
		assert.Equal(t, int64(3), w.committed(cfg.Group, tp.Topic))
	})
}

func TestAnIdleReaderOfChosenPartitionsKeepsItsOffsetsFromExpiring(t *testing.T) {
	groups := broker.Groups{OffsetsPartitions: 1, OffsetsRetention: 10 * time.Minute, OffsetsRetentionCheckInterval: time.Minute}
	simulatedWith(t, groups, func(t *testing.T, w *world) {
		member, tp := w.grouped(consumer.CommitAuto)
		c := w.consumer(consumer.Config{Partitions: []partition{tp}, Group: member.Group})
		assert.Len(t, w.catchUp(c), 10)
		time.Sleep(15 * time.Minute)
		require.NoError(t, c.Close(w.ctx))
		assert.Empty(t, w.catchUp(w.consumer(member)))
	})
}

func TestAnAutomaticCommitThatCannotSucceedEndsTheRead(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		member, tp := w.grouped(consumer.CommitAuto)
		w.positions(w.consumer(member))
		outsider := w.consumer(consumer.Config{Partitions: []partition{tp}, Group: member.Group})
		assert.ErrorIs(t, w.follow(outsider).wait(), rillog.ErrGroupNotEmpty)
	})
}
