package partition

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/log"
)

// writeAs appends one record of producer 7, and returns its offset.
func (n *node) writeAs(epoch int16, sequence int32, key string) int64 {
	n.t.Helper()
	return n.writeBatch(n.encode(batch.Producer{ID: 7, Epoch: epoch, Sequence: sequence}, time.Now().UnixMilli(), key)).First
}

// level has both followers copy the leader, until all three know that everything is committed.
func (r *trio) level() {
	for range 3 {
		r.b.fetch(r.a, 1<<20)
		r.c.fetch(r.a, 1<<20)
	}
	require.Equal(r.t, r.a.Offsets().End, r.a.Offsets().HighWatermark)
}

// cutLeader has the second replica lead, so that the first loses what only it holds.
func (r *trio) cutLeader() {
	r.elect(r.b)
	r.a.catchUp(r.b)
}

func TestCompactionKeepsTheBatchThatACutLeavesAsAProducersLast(t *testing.T) {
	for _, lost := range []struct {
		batches int32
		epoch   int16
	}{{1, 0}, {rememberedBatches, 0}, {1, 1}} {
		t.Run(fmt.Sprintf("%+v", lost), func(t *testing.T) {
			withTrio(t, map[string]string{"cleanup.policy": "compact", "segment.ms": "1000", "min.cleanable.dirty.ratio": "0"}, func(t *testing.T, r *trio) {
				r.elect(r.a, r.b, r.c)
				r.a.writeAs(0, 0, "kept")
				r.a.writeAs(0, 1, "k")
				r.a.writeAs(0, 2, "k")
				r.a.write("k")
				r.level()
				time.Sleep(2 * time.Second)
				for i := range lost.batches {
					r.a.writeAs(lost.epoch, i+3*int32(1-lost.epoch), "lost")
				}
				r.a.compactFully()
				require.Equal(t, []string{"0:kept", "3:k", "4:lost"}, r.a.keys()[:3])

				r.cutLeader()
				r.elect(r.a)
				require.EqualValues(t, 2, r.a.writeAs(0, 2, "k"), "a retry is known")
				require.EqualValues(t, 4, r.a.writeAs(0, 3, "next"))
			})
		})
	}
}

func TestAProducerWhoseRecordsWereDeletedOutlivesACutAndAPowerCut(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b, r.c)
		r.a.writeAs(0, 0, "deleted")
		r.a.write("kept")
		r.level()
		r.a.write("lost")
		require.NoError(t, r.a.log.DeleteBefore(t.Context(), 1))
		require.NoError(t, r.b.log.DeleteBefore(t.Context(), 1))

		r.cutLeader()
		r.a.powerCycle()
		r.elect(r.a)
		require.EqualValues(t, 0, r.a.writeAs(0, 0, "deleted"), "a retry is known")
		require.Equal(t, []string{"1:kept"}, r.a.keys())
	})
}

func TestAProducerWhoseRecordsWereDeletedGoesOnAfterAllItsBatchesInFlightAreCut(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b, r.c)
		r.a.writeAs(0, 0, "deleted")
		r.a.write("kept")
		r.level()
		for i := range int32(rememberedBatches) {
			r.a.writeAs(0, 1+i, "lost")
		}
		require.NoError(t, r.a.log.DeleteBefore(t.Context(), 1))
		require.NoError(t, r.b.log.DeleteBefore(t.Context(), 1))

		r.cutLeader()
		r.a.powerCycle()
		r.elect(r.a)
		require.EqualValues(t, 2, r.a.writeAs(0, 1, "sent again"))
	})
}

func TestAProducerWhoseRecordsWereDeletedGoesOnAfterItsNewEpochIsCut(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b, r.c)
		r.a.writeAs(0, 0, "deleted")
		r.a.write("kept")
		r.level()
		r.a.writeAs(1, 0, "lost")
		require.NoError(t, r.a.log.DeleteBefore(t.Context(), 1))
		require.NoError(t, r.b.log.DeleteBefore(t.Context(), 1))

		r.cutLeader()
		require.Contains(t, r.b.producers.byID, int64(7))
		require.NotContains(t, r.a.producers.byID, int64(7), "the new epoch had replaced the old")
		r.elect(r.a)
		for range 2 {
			require.EqualValues(t, 2, r.a.writeAs(1, 0, "sent again"))
		}
	})
}

func TestRetentionMayOvertakeTheReplayOfProducers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, nil)
		for range 4 {
			f.putPlain(strings.Repeat("k", 600<<10)) // one to a read
		}
		f.wantAt(4, 7, 0, 0)
		f.log.SetHooks(log.Hooks{})
		f.restart(true)
		f.log.SetHooks(log.Hooks{})
		gate := make(chan struct{})
		f.disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Read {
				<-gate
			}
			return nil
		})
		var both sync.WaitGroup
		var replayErr, deleteErr error
		both.Go(func() { replayErr = f.loadProducers(t.Context()) })
		synctest.Wait()
		both.Go(func() { deleteErr = f.log.DeleteBefore(t.Context(), 3) })
		synctest.Wait()
		close(gate)
		both.Wait()

		require.NoError(t, deleteErr)
		require.NoError(t, replayErr)
		f.wantAt(4, 7, 0, 0)
	})
}

func TestACutIsRefusedOnceTheLogHasMovedFromWhereItWasJudged(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b, r.c)
		r.a.write("shared")
		r.level()
		r.a.write("lost")
		r.elect(r.b)
		r.b.write("acknowledged")
		order, _ := r.a.ask(r.b, 1<<20)
		require.Equal(t, ActionTruncate, order.Action)
		judged := r.a.session.Position

		require.NoError(t, r.a.Truncate(t.Context(), judged, order))
		r.a.catchUp(r.b)
		require.ErrorIs(t, r.a.Truncate(t.Context(), judged, order), rillog.ErrFencedLeaderEpoch)
		require.Equal(t, []string{"0:shared", "1:acknowledged"}, r.a.keys())
	})
}
