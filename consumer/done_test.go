package consumer_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/producer"
)

// collect reads to the end, and marks nothing done.
func (w *world) collect(c *consumer.Consumer) (records []consumer.Record) {
	w.t.Helper()
	for rec, err := range c.CatchUp(w.ctx) {
		require.NoError(w.t, err)
		records = append(records, rec)
	}
	return records
}

func done(records ...consumer.Record) {
	for _, rec := range records {
		rec.Done()
	}
}

// commitNow returns the offset that the group has after a Commit.
func (w *world) commitNow(c *consumer.Consumer, cfg consumer.Config) int64 {
	w.t.Helper()
	require.NoError(w.t, c.Commit(w.ctx))
	return w.committed(cfg.Group, cfg.Topics[0])
}

// logged is a log that a test can read.
type logged struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logged) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logged) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func logInto(cfg *consumer.Config) *logged {
	l := new(logged)
	cfg.Logger = slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return l
}

func TestBehaviourOnlyThePrefixThatIsDoneIsCommitted(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitDone)
		c := w.consumer(cfg)
		records := w.collect(c)
		assert.Equal(t, int64(0), w.commitNow(c, cfg))
		done(records[3], records[0], records[1], records[1], records[9])
		assert.Equal(t, int64(2), w.commitNow(c, cfg))
		require.ErrorIs(t, c.CommitOffsets(w.ctx, offsets{tp: 9}), rillog.ErrInvalidConfig)
		records[2].Done()
		require.NoError(t, c.Close(w.ctx))
		done(records...)
		assert.Equal(t, int64(4), w.committed(cfg.Group, tp.Topic))

		c = w.consumer(cfg)
		polled, err := c.Poll(w.ctx)
		require.NoError(t, err)
		done(polled...)
		require.NoError(t, c.Close(w.ctx))
		assert.Equal(t, polled[len(polled)-1].Offset+1, w.committed(cfg.Group, tp.Topic), "a poll's records need no further read")
	})
}

func TestRecordsAreDoneFromManyGoroutines(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		w.fill(topic, 0, 2000)
		cfg := consumer.Config{Topics: []string{topic}, Group: "g", Commit: consumer.CommitDone, MaxUnfinished: 16}
		var workers sync.WaitGroup
		for rec, err := range w.consumer(cfg).CatchUp(w.ctx) {
			require.NoError(t, err)
			workers.Go(func() {
				time.Sleep(time.Duration(rec.Offset%7) * time.Millisecond)
				rec.Done()
			})
		}
		workers.Wait()
		time.Sleep(6 * time.Second)
		assert.Equal(t, int64(2000), w.committed(cfg.Group, topic))
	})
}

func TestOffsetsWithoutARecordToFinishHoldNoCommitBack(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		p := w.newProducer(producer.Config{TransactionalID: "t"})
		for _, value := range []string{"a", "aborted", "dropped", "b"} { // each is followed by a marker
			require.NoError(t, p.Begin(w.ctx))
			_, err := p.Send(w.ctx, rillog.Record{Topic: topic, Value: []byte(value)})
			require.NoError(t, err)
			end := p.Commit
			if value == "aborted" {
				end = p.Abort
			}
			require.NoError(t, end(w.ctx))
		}
		time.Sleep(time.Second) // for the last marker
		cfg := consumer.Config{Topics: []string{topic}, Group: "g", Commit: consumer.CommitDone}
		cfg.Interceptors = []consumer.Interceptor{{OnRead: func(rec *consumer.Record) bool {
			*rec = consumer.Record{Record: rec.Record}
			return string(rec.Value) != "dropped"
		}}}
		c := w.consumer(cfg)
		records := w.collect(c)
		require.Len(t, records, 2)
		records[0].Done()
		assert.Equal(t, int64(6), w.commitNow(c, cfg))
		records[1].Done()
		assert.Equal(t, int64(8), w.commitNow(c, cfg))
	})
}

func TestOneRecordThatIsNotDoneIsLoggedAndStopsOnlyTheCommits(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitDone)
		cfg.MaxUnfinished = 2
		log := logInto(&cfg)
		c := w.consumer(cfg)
		var stuck consumer.Record
		for rec, err := range c.CatchUp(w.ctx) {
			if require.NoError(t, err); rec.Offset == 3 {
				stuck = rec
			} else {
				rec.Done()
			}
		}
		time.Sleep(29 * time.Second)
		assert.Empty(t, log.String())
		time.Sleep(32 * time.Second)
		assert.Regexp(t, "holds back.* topic="+tp.Topic+" partition=0 offset=3", log.String())
		assert.Equal(t, int64(3), w.committed(cfg.Group, tp.Topic))
		stuck.Done()
		assert.Equal(t, int64(10), w.commitNow(c, cfg))
	})
}

func TestReadingWaitsAtMaxUnfinished(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, _ := w.grouped(consumer.CommitDone)
		cfg.MaxUnfinished = 4
		log := logInto(&cfg)
		c := w.consumer(cfg)
		first, err := c.Poll(w.ctx)
		require.NoError(t, err)
		require.Len(t, first, 4)
		began := time.Now()
		time.AfterFunc(2*time.Minute, first[2].Done)
		second, err := c.Poll(w.ctx)
		require.NoError(t, err)
		assert.Len(t, second, 1)
		assert.Equal(t, 2*time.Minute, time.Since(began))
		assert.Contains(t, log.String(), "reading has stopped at MaxUnfinished")
	})
}

func TestASeekCommitsPastNoRecordThatIsNotDone(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitDone)
		cfg.MaxUnfinished = 10
		c := w.consumer(cfg)
		old := w.collect(c)
		require.NoError(t, c.Seek(w.ctx, tp, consumer.AtOffset(5)))
		again := w.collect(c)
		require.Len(t, again, 5, "the records that come again left room")
		done(old[1:]...)
		assert.Equal(t, int64(0), w.commitNow(c, cfg))
		old[0].Done()
		assert.Equal(t, int64(5), w.commitNow(c, cfg), "an earlier copy does not finish a record")

		done(again[0])
		require.NoError(t, c.Seek(w.ctx, tp, consumer.Latest()))
		assert.Equal(t, int64(6), w.commitNow(c, cfg))
		done(again...)
		assert.Equal(t, int64(10), w.commitNow(c, cfg))
	})
}

func TestARecordThatItsLoopLeftComesAgainUnlessItIsDone(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, _ := w.grouped(consumer.CommitDone)
		c := w.consumer(cfg)
		breakOn := func() (rec consumer.Record) {
			for rec = range c.Records(w.ctx) {
				break
			}
			return rec
		}
		stale, fresh := breakOn(), breakOn()
		assert.Equal(t, int64(0), fresh.Offset)
		stale.Done()
		assert.Equal(t, int64(0), w.commitNow(c, cfg))
		fresh.Done()
		assert.Equal(t, int64(1), w.commitNow(c, cfg))
		assert.Equal(t, int64(1), breakOn().Offset)
	})
}

func TestARevocationWaitsForRecordsToBeDoneButNotForEver(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitDone)
		first := cfg
		log := logInto(&first)
		var records []consumer.Record
		first.OnRevoke = func(context.Context, []partition) error {
			records[6].Done()
			return nil
		}
		a := w.consumer(first)
		records = w.collect(a)
		time.AfterFunc(20*time.Second, func() { done(records[:6]...) })
		began := time.Now()
		b := w.consumer(cfg)
		w.positions(b)
		assert.InDelta(t, 30, time.Since(began).Seconds(), 2)
		assert.Equal(t, int64(7), w.committed(cfg.Group, tp.Topic))
		assert.Contains(t, log.String(), "gives up a partition")

		done(records...)
		rest := append(w.collect(a), w.collect(b)...)
		require.Len(t, rest, 3)
		time.Sleep(6 * time.Second)
		assert.Equal(t, int64(7), w.committed(cfg.Group, tp.Topic), "records from before the rebalance finish nothing")

		time.AfterFunc(3*time.Second, func() { done(rest...) })
		began = time.Now()
		w.positions(w.consumer(cfg))
		assert.InDelta(t, 3, time.Since(began).Seconds(), 1)
		assert.Equal(t, int64(10), w.committed(cfg.Group, tp.Topic))
	})
}

func TestCloseEndsARevocationsWaitForRecords(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitDone)
		a := w.consumer(cfg)
		done(w.collect(a)[:2]...)
		w.follow(w.consumer(cfg))
		time.Sleep(3 * time.Second)
		began := time.Now()
		require.NoError(t, a.Close(w.ctx))
		assert.Less(t, time.Since(began), time.Second)
		assert.Equal(t, int64(2), w.committed(cfg.Group, tp.Topic))
	})
}
