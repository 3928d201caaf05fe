package partition

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition/topicconfig"
)

func TestAFollowerKeepsWhatIsAboveItsOwnWatermark(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b)
		acked := r.a.write("x")
		r.b.fetch(r.a, 1)
		r.b.ask(r.a, 1)
		require.NoError(t, r.a.Await(t.Context(), acked))
		r.b.powerCycle()
		require.Zero(t, r.b.Offsets().HighWatermark)
		r.elect(r.b)
		require.Equal(t, Offsets{0, 1, 1}, r.b.Offsets())
	})
}

func TestLogsAgreeAfterLeadersChangeFasterThanTheyAreCut(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b)
		r.a.write("both")
		r.b.catchUp(r.a)
		r.a.write("a1")
		r.a.write("a2")
		r.elect(r.b, r.a)
		r.b.write("b1")
		r.elect(r.a, r.b)
		r.a.write("a3")
		r.elect(r.b, r.a) // no writes
		r.elect(r.b, r.a)
		r.b.write("b2", "b3")
		r.elect(r.a, r.b)

		s, _ := r.b.ask(r.a, 1)
		require.Equal(t, ActionTruncate, s.Action)
		require.EqualValues(t, 1, r.a.Offsets().HighWatermark, "a log that diverges makes no progress")
		r.b.catchUp(r.a)
		require.Equal(t, []string{"0:both", "1:a1", "2:a2", "3:a3"}, r.b.keys())
	})
}

func TestMessagesOfAnotherEpochAreRefused(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b)
		r.a.write("x")
		late, _ := r.b.ask(r.a, 1)
		oldFeed := r.b.session
		r.elect(r.a, r.b)
		require.ErrorIs(t, r.b.Apply(t.Context(), 1, late), rillog.ErrFencedLeaderEpoch)
		require.Empty(t, r.b.keys())

		for epoch, want := range map[int32]error{1: rillog.ErrFencedLeaderEpoch, 3: rillog.ErrUnknownLeaderEpoch} {
			oldFeed.Position = Position{LeaderEpoch: epoch, LastEpoch: 1, Synced: 1, End: 1}
			r.a.UpdateFollower(oldFeed, time.Now())
			s, _ := r.a.ReadForFollower(t.Context(), oldFeed, ReadLimits{})
			require.ErrorIs(t, s.Err, want)
			require.Zero(t, r.a.Offsets().HighWatermark)
		}
	})
}

func TestANewLeaderGivesNoEndOffsetBelowTheOldOnes(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		end := func(n *node) (int64, error) {
			found, err := n.Lookup(t.Context(), LookupRequest{Timestamp: kafka.LookupEnd, LeaderEpoch: AnyEpoch})
			return found.Offset, err
		}
		r.elect(r.a, r.b)
		r.a.write("x")
		r.b.fetch(r.a, 1)
		r.b.ask(r.a, 1)
		r.elect(r.b, r.a)
		_, err := end(r.b)
		require.ErrorIs(t, err, rillog.ErrOffsetNotAvailable)
		require.ErrorIs(t, r.b.readErr(), rillog.ErrOffsetNotAvailable)
		_, err = r.b.Delete(t.Context(), -1)
		require.ErrorIs(t, err, rillog.ErrOffsetNotAvailable)

		r.a.catchUp(r.b)
		r.b.write("y")
		r.elect(r.b, r.a) // a leader that stays on has nobody to be behind
		offset, err := end(r.b)
		require.NoError(t, err)
		require.EqualValues(t, 1, offset)
	})
}

func TestAWaiterEndsWithItsEpochThoughItsOffsetIsCommitted(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b)
		mine, result := r.a.write("mine"), make(chan error)
		go func() { result <- r.a.Await(t.Context(), mine) }()
		synctest.Wait()
		r.elect(r.b)
		require.ErrorIs(t, <-result, rillog.ErrOutcomeUnknown)
		r.b.write("theirs")
		r.a.catchUp(r.b)
		r.elect(r.a)
		require.ErrorIs(t, r.a.Await(t.Context(), mine), rillog.ErrOutcomeUnknown)
	})
}

func TestAFollowerCopiesWhileTheLeaderSyncsAndBothSyncsCount(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b)
		r.a.write("first")
		r.b.catchUp(r.a)
		release := r.a.stallSyncs()
		a, err := r.a.append(r.a.encode(batch.NoProducer(), 0, "x"))
		require.NoError(t, err)
		r.a.host.store.StartSync()
		r.b.catchUp(r.a)
		require.Equal(t, Offsets{0, 1, 2}, r.a.Offsets())
		release()
		require.NoError(t, r.a.Await(t.Context(), a))
		r.b.powerCycle()
		require.Len(t, r.b.keys(), 2)
	})
}

func TestTheWatermarkOutlastsPowerLossAndStandsStillBelowTheMinimum(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.role.MinISR = 2
		r.elect(r.a, r.b)
		r.a.write("x")
		r.b.catchUp(r.a)
		r.a.write("uncommitted")
		time.Sleep(time.Minute)
		r.a.powerCycle()
		r.b.powerCycle()
		r.elect(r.a)
		require.Equal(t, Offsets{0, 1, 2}, r.a.Offsets())
		require.Equal(t, Offsets{0, 1, 1}, r.b.Offsets())
		_, err := r.a.append(r.a.encode(batch.NoProducer(), 0, "x"))
		require.ErrorIs(t, err, rillog.ErrNotEnoughReplicas)
	})
}

func TestAFollowerChecksIntegrityButNotPolicy(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a)
		r.a.wantAt(0, 7, 0, 0)
		r.a.wantAt(2, 7, 0, 2)
		var err error
		r.role.Config, err = topicconfig.Parse(map[string]string{"max.message.bytes": "1"})
		require.NoError(t, err)
		r.elect(r.a)
		s, _ := r.b.ask(r.a, 1)
		for _, at := range []int{7, 12, len(s.Data) - 1} { // the offset, the epoch and a record
			bad := s
			bad.Data = slices.Clone(s.Data)
			bad.Data[at] ^= 1
			require.Error(t, r.b.Apply(t.Context(), r.b.Role().LeaderEpoch, bad))
		}
		r.b.catchUp(r.a)
		require.Equal(t, r.a.keys(), r.b.keys())
	})
}

func TestRetriesAreKnownAfterAFailoverAndForgottenWithACut(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b)
		sent := func(sequence int32) batch.Batch {
			return r.a.encode(batch.Producer{ID: 7, Sequence: sequence}, time.Now().UnixMilli(), "a", "b")
		}
		r.a.writeBatch(sent(0))
		r.b.catchUp(r.a)
		time.Sleep(time.Minute)
		r.a.writeBatch(sent(2))
		time.Sleep(time.Minute) // a checkpoint stores a summary that the cut will void
		r.elect(r.b)
		r.b.wantAt(0, 7, 0, 0)
		r.b.write("other")

		r.a.catchUp(r.b)
		_, summarized := r.a.log.Summary()
		require.EqualValues(t, 2, summarized, "the cut needed no replay of the whole log")
		r.elect(r.a)
		r.a.wantAt(0, 7, 0, 0)
		r.a.wantAt(3, 7, 0, 2)
	})
}

func TestAnOpenTransactionIsRebuiltWhenItsMarkerIsCut(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b)
		from := batch.Producer{ID: 7}
		b := r.a.encode(from, time.Now().UnixMilli(), "x")
		b.SetTransactional()
		guard, err := r.a.Guard(from.ID, from.Epoch)
		require.NoError(t, err)
		_, err = r.a.Append(t.Context(), AppendRequest{Batch: b, LeaderEpoch: AnyEpoch, Guard: guard})
		require.NoError(t, errors.Join(err, r.a.log.Sync(t.Context())))
		r.b.catchUp(r.a)
		ending := MarkerRequest{LeaderEpoch: AnyEpoch}
		ending.ProducerID = 7
		_, err = r.a.End(t.Context(), ending)
		require.NoError(t, err)

		r.elect(r.b)
		r.b.write("plain")
		r.a.catchUp(r.b)
		for _, n := range []*node{r.a, r.b} {
			require.Zero(t, n.LastStableOffset())
			require.Empty(t, n.producers.aborted)
		}
	})
}

func TestANewReplicaStartsInsideABatchAndKnowsDeletedProducers(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a)
		r.a.wantAt(0, 7, 0, 0)
		r.a.write("p", "q", "r")
		_, err := r.a.Delete(t.Context(), 3)
		require.NoError(t, err)

		r.b.fetch(r.a, 1)
		r.c.catchUp(r.a)
		require.Equal(t, []string{"3:q", "4:r"}, r.c.keys())
		r.c.powerCycle()
		r.elect(r.c)
		r.c.wantAt(0, 7, 0, 0)
		r.c.wantAt(5, 7, 0, 2)

		r.elect(r.b) // uncleanly, right after it was emptied
		require.Equal(t, Offsets{2, 2, 2}, r.b.Offsets())
		r.b.write("new")
		r.c.catchUp(r.b)
		require.Equal(t, []string{"2:new"}, r.c.keys())
	})
}

func TestDeletingRecordsWaitsForTheReplicasInSync(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		r.elect(r.a, r.b)
		r.a.write("x", "y")
		r.b.catchUp(r.a)
		done := make(chan error, 1)
		go func() {
			_, err := r.a.Delete(t.Context(), -1)
			done <- err
		}()
		synctest.Wait()
		require.Empty(t, done)
		r.b.catchUp(r.a)
		require.NoError(t, <-done)
		require.Equal(t, Offsets{2, 2, 2}, r.b.Offsets())
	})
}

func compacting() map[string]string {
	return map[string]string{"cleanup.policy": "compact", "max.compaction.lag.ms": "1", "delete.retention.ms": "1000"}
}

// compactFully runs the passes that it takes for a tombstone to go.
func (n *node) compactFully() {
	for range 2 {
		time.Sleep(2 * time.Second)
		require.NoError(n.t, n.Compact(n.t.Context(), CleanupPass{Now: time.Now().UnixMilli()}))
	}
}

func (n *node) erase(key string) {
	var b batch.Builder
	batch.Add(&b, time.Now().UnixMilli(), []byte(key), nil, nil)
	encoded, err := b.Finish(batch.NoProducer(), batch.None, nil)
	require.NoError(n.t, err)
	n.writeBatch(encoded)
}

func TestAFollowerContinuesInsideAGapThatCompactionLeft(t *testing.T) {
	withTrio(t, compacting(), func(t *testing.T, r *trio) {
		r.elect(r.a)
		r.a.write("k")
		r.b.catchUp(r.a)
		r.a.write("k")
		r.a.write("k")
		r.a.compactFully()
		r.b.catchUp(r.a)
		require.Equal(t, []string{"0:k", "2:k"}, r.b.keys())
	})
}

func TestAReplicaThatMissedADroppedTombstoneCopiesAfresh(t *testing.T) {
	withTrio(t, compacting(), func(t *testing.T, r *trio) {
		r.elect(r.a)
		r.a.write("k")
		r.a.write("other")
		r.c.catchUp(r.a)
		r.elect(r.a)
		r.a.erase("k")
		r.a.compactFully()
		require.Equal(t, []string{"1:other"}, r.a.keys())

		// The bound passes to a replica that never saw the tombstone, and outlasts its restart.
		r.b.catchUp(r.a)
		r.b.powerCycle()
		r.elect(r.b)
		r.c.catchUp(r.b)
		require.Equal(t, []string{"1:other"}, r.c.keys())
	})
}

func TestADamagedLeaderHasNoFollowerGiveUpItsRecords(t *testing.T) {
	withTrio(t, compacting(), func(t *testing.T, r *trio) {
		r.elect(r.a)
		r.a.write("k")
		r.a.write("other")
		r.c.catchUp(r.a)
		r.elect(r.a)
		r.a.erase("k")
		r.a.compactFully()
		require.NoError(t, r.a.log.MarkDamaged(t.Context()))
		s, _ := r.c.ask(r.a, 1<<20)
		require.Equal(t, ActionRefuse, s.Action)
	})
}

func TestAFollowerThatCatchesUpWhileItIsBarredJoinsThoughNothingMoreIsWritten(t *testing.T) {
	withTrio(t, nil, func(t *testing.T, r *trio) {
		wanted, leader := false, r.a.Replica
		leader.host.hooks.ScheduleReview = func(rillog.TopicPartition, bool) { wanted = true }
		review := func() (proposal *Proposal) {
			if now := time.Now(); wanted {
				proposal, wanted = leader.ReviewISR(ISRReview{Now: now, MaxLag: 10 * time.Second, Followers: map[int32]FetchTimes{2: {LastFetch: now}}})
			}
			return proposal
		}
		r.elect(r.a)
		r.b.catchUp(r.a)
		r.a.write("x")
		require.Nil(t, review())
		time.Sleep(2 * time.Second) // too long to hold the watermark for
		require.Nil(t, review())
		r.b.catchUp(r.a)
		require.Nil(t, review())
		time.Sleep(10 * time.Second)
		require.NotNil(t, review())
	})
}

func TestTombstonesWaitForAFollowerThatIsCopying(t *testing.T) {
	withTrio(t, compacting(), func(t *testing.T, r *trio) {
		r.elect(r.a)
		r.a.write("k")
		r.a.erase("k")
		r.b.fetch(r.a, 1)
		r.a.compactFully()
		require.Equal(t, []string{"1:k"}, r.a.keys())
		r.b.catchUp(r.a)
		r.a.compactFully()
		r.b.compactFully()
		require.Empty(t, r.a.keys())
		require.Empty(t, r.b.keys())
	})
}
