package consumer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
)

// next returns the offset of the first record of a poll.
func (w *world) next(c *consumer.Consumer) int64 {
	w.t.Helper()
	records, err := c.Poll(w.ctx)
	require.NoError(w.t, err)
	return records[0].Offset
}

func TestBehaviourARecordThatItsLoopLeftComesAgainByEveryWayOfReading(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitAuto)
		c := w.consumer(cfg)
		assert.Equal(t, []string{"0/0", "0/1"}, w.take(c, 2))
		assert.Equal(t, offsets{tp: 1}, w.positions(c))
		assert.Equal(t, []string{"0/1", "0/2"}, w.take(c, 2))

		assert.Panics(t, func() {
			for rec := range c.CatchUp(w.ctx) {
				if rec.Offset == 3 {
					clear(rec.Value)
					panic("failed")
				}
			}
		})
		for rec, err := range consumer.NewTyped(c, consumer.Bytes, consumer.String).Records(w.ctx) {
			require.NoError(t, err)
			assert.Equal(t, "0/3", rec.Value, "with its bytes as they were stored")
			break
		}
		assert.Equal(t, int64(3), w.next(c))
	})
}

func TestWhatComesBetweenABreakAndTheNextRead(t *testing.T) {
	type step func(w *world, c *consumer.Consumer, tp partition) error
	for name, tc := range map[string]struct {
		between step
		want    int64
	}{
		"automatic commits": {func(*world, *consumer.Consumer, partition) error { time.Sleep(time.Minute); return nil }, 2},
		"Commit":            {func(w *world, c *consumer.Consumer, _ partition) error { return c.Commit(w.ctx) }, 3},
		"CommitOffsets past it": {func(w *world, c *consumer.Consumer, tp partition) error {
			return c.CommitOffsets(w.ctx, offsets{tp: 3})
		}, 3},
		"CommitOffsets before it": {func(w *world, c *consumer.Consumer, tp partition) error {
			return c.CommitOffsets(w.ctx, offsets{tp: 2})
		}, 2},
		"a seek": {func(w *world, c *consumer.Consumer, tp partition) error {
			return c.Seek(w.ctx, tp, consumer.AtOffset(7))
		}, 7},
		"a read while it is paused": {func(w *world, c *consumer.Consumer, tp partition) error {
			require.NoError(w.t, c.Pause(tp))
			assert.Empty(w.t, w.catchUp(c))
			time.Sleep(time.Minute)
			return c.Resume(tp)
		}, 2},
		"leaving the group": {func(*world, *consumer.Consumer, partition) error { time.Sleep(10 * time.Minute); return nil }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T, w *world) {
				cfg, tp := w.grouped(consumer.CommitAuto)
				c := w.consumer(cfg)
				w.take(c, 3)
				require.NoError(t, tc.between(w, c, tp))
				assert.LessOrEqual(t, w.committed(cfg.Group, tp.Topic), tc.want)
				assert.Equal(t, tc.want, w.next(c))
			})
		})
	}
}

func TestARecordThatItsLoopLeftComesAgainAfterARebalance(t *testing.T) {
	for _, assignor := range []consumer.Assignor{consumer.Range, consumer.CooperativeSticky} {
		t.Run(string(assignor), func(t *testing.T) {
			simulated(t, func(t *testing.T, w *world) {
				topic := w.topic(2)
				w.fill(topic, 0, 3)
				cfg := brisk(assignor, topic)
				a := w.consumer(cfg)
				w.take(a, 2)
				b := w.follow(w.consumer(cfg))
				w.shares([]int{1}, b)
				rest := w.catchUp(a)
				time.Sleep(time.Second)
				assert.Equal(t, []string{"0/1", "0/2"}, append(rest, b.seen()...))
			})
		})
	}
}

func TestARecordComesAgainOnlyWithAutomaticCommits(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		manual, tp := w.grouped(consumer.CommitManual)
		before, _ := w.grouped(consumer.CommitBefore)
		for name, tc := range map[string]struct {
			cfg  consumer.Config
			want int64
		}{
			"manual": {manual, 3}, "before": {before, 3}, "no group": {consumer.Config{Topics: manual.Topics}, 3},
			"chosen partitions": {consumer.Config{Partitions: []partition{tp}, Group: "chosen"}, 2},
		} {
			c := w.consumer(tc.cfg)
			w.take(c, 3)
			assert.Equal(t, tc.want, w.next(c), name)
		}
	})
}

func TestARecordThatCameWithAnErrorDoesNotComeAgain(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		w.send(topic, 0, "bad", "worse", "1", "2")
		c := w.consumer(consumer.Config{Topics: []string{topic}, Group: "g"})
		typed := consumer.NewTyped(c, consumer.Bytes, consumer.JSON[int])
		for _, err := range typed.Records(w.ctx) {
			require.ErrorIs(t, err, rillog.ErrInvalidRecord)
			break
		}
		var seen []int64
		for rec, err := range typed.Records(w.ctx) {
			if seen = append(seen, rec.Offset); err == nil {
				break
			}
		}
		assert.Equal(t, []int64{1, 2}, seen)
		assert.Equal(t, int64(2), w.next(c), "but a sound one after it does")
	})
}

func TestAPollThatAnInterceptorCutsShortLosesNothing(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, _ := w.grouped(consumer.CommitAuto)
		failed := false
		cfg.Interceptors = []consumer.Interceptor{{OnRead: func(rec *consumer.Record) bool {
			if rec.Offset == 4 && !failed {
				failed = true
				panic("failed")
			}
			return true
		}}}
		c := w.consumer(cfg)
		assert.Panics(t, func() { _, _ = c.Poll(w.ctx) })
		assert.Len(t, w.catchUp(c), 10)
	})
}
