package statelog

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

func inBubble(t *testing.T, test func(*testing.T, fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t)) })
}

func TestOnlyALeaderServes(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		require.ErrorIs(t, f.put("k", "v")(), rillog.ErrNotCoordinator)
		f.lead(0)
		require.NoError(t, f.put("k", "v")())
		require.Equal(t, []int32{0}, f.Partitions())
		f.resign(1)
		require.ErrorIs(t, f.put("k", "w")(), rillog.ErrNotCoordinator)
		require.Empty(t, f.Partitions())
	})
}

func TestAWriteIsNeitherSeenNorAnsweredBeforeItCommits(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		f.lead(0)
		release, answered := make(chan struct{}), make(chan error, 1)
		f.p.set(&f.p.onAwait, blockUntil(release))
		put := f.put("k", "v")
		go func() { answered <- put() }()
		synctest.Wait()
		require.Empty(t, answered)
		f.wantValue("k", "")

		close(release)
		require.NoError(t, <-answered)
		f.wantValue("k", "v")
	})
}

func TestConcurrentWritesShareACommitAndKeepTheirOrder(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		f.lead(0)
		release := make(chan struct{})
		f.p.set(&f.p.onAwait, blockUntil(release))
		var puts []func() error
		for i := range 100 {
			puts = append(puts, f.put("k", fmt.Sprint(i)))
			synctest.Wait()
		}
		close(release)
		for _, put := range puts {
			require.NoError(t, put())
		}
		require.Equal(t, 2, f.p.awaits, "the first write, then the rest together")
		f.wantValue("k", "99")
	})
}

func TestLoadReadsPastAStaleHighWatermarkAndWaitsForIt(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		f.lead(0)
		require.NoError(t, f.put("k", "old")())
		require.NoError(t, f.put("k", "acknowledged")())
		f.resign(1)
		synctest.Wait()

		caughtUp := make(chan struct{})
		f.p.highWatermark = 1
		f.p.set(&f.p.onAwait, blockUntil(caughtUp))
		f.lead(2)
		_, err := f.get("k")
		require.ErrorIs(t, err, rillog.ErrCoordinatorLoading)
		require.ErrorIs(t, f.put("k", "early")(), rillog.ErrCoordinatorLoading)

		close(caughtUp)
		synctest.Wait()
		f.wantValue("k", "acknowledged")
	})
}

func TestAQuickLossAndGainOfLeadershipEndsLoaded(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		f.lead(0)
		require.NoError(t, f.put("k", "v")())
		for epoch := int32(1); epoch < 100; epoch += 2 {
			f.resign(epoch)
			f.lead(epoch + 1)
		}
		f.wantValue("k", "v")

		f.resign(99)
		f.lead(98)
		f.wantValue("k", "v")
		require.NoError(t, f.put("k", "w")())
		require.EqualValues(t, 100, f.p.batches[1].LeaderEpoch(), "late news of older epochs is ignored")
	})
}

func TestALoadWaitsForTheLastEpochsWrite(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		f.lead(0)
		release := make(chan struct{})
		f.p.set(&f.p.onAppend, func(context.Context) error { <-release; return nil })
		put := f.put("k", "late")
		synctest.Wait()
		f.lead(1)
		require.ErrorIs(t, put(), rillog.ErrNotCoordinator)
		_, err := f.get("k")
		require.ErrorIs(t, err, rillog.ErrCoordinatorLoading)

		close(release)
		synctest.Wait()
		f.wantValue("k", "late")
	})
}

func TestARefusedWriteChangesNothingAndLaterOnesWork(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		f.lead(0)
		require.NoError(t, f.put("k", "before")())
		f.p.set(&f.p.onAppend, failWith(rillog.ErrDiskFull))
		require.ErrorIs(t, f.put("k", "refused")(), rillog.ErrDiskFull)
		f.wantValue("k", "before")

		f.p.set(&f.p.onAppend, nil)
		require.NoError(t, f.put("k", "after")())
		f.wantValue("k", "after")
	})
}

func TestAnUnknownOutcomeIsSettledByLoadingAgain(t *testing.T) {
	for name, fault := range map[string]func(context.Context) error{
		"failed":  failWith(rillog.ErrStorage),
		"stalled": blockUntil(nil),
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f fixture) {
				f.lead(0)
				unanswered := f.park()
				f.p.set(&f.p.onAwait, func(ctx context.Context) error {
					f.p.set(&f.p.onAwait, nil)
					return fault(ctx)
				})
				require.ErrorIs(t, f.put("k", "written")(), rillog.ErrNotCoordinator)
				_, err := unanswered(t.Context())
				require.ErrorIs(t, err, rillog.ErrNotCoordinator)
				f.wantValue("k", "written")
			})
		})
	}
}

func TestAFailedLoadIsTriedAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		f.p.set(&f.p.onFetch, failWith(rillog.ErrStorage))
		f.lead(0)
		_, err := f.get("k")
		require.ErrorIs(t, err, rillog.ErrCoordinatorLoading)
		f.p.set(&f.p.onFetch, nil)
		time.Sleep(loadBackoff.Max)
		require.NoError(t, f.put("k", "v")())
	})
}

func TestADamagedLogIsNotServed(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		f.lead(0)
		require.NoError(t, f.put("k", "v")())
		f.p.batches[0][batch.HeaderSize+4] ^= 1
		f.lead(1)
		_, err := f.get("k")
		require.ErrorIs(t, err, rillog.ErrCoordinatorLoading)
	})
}

func TestUnloadAndCloseAnswerParkedCalls(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		f.lead(0)
		unanswered := f.park()
		synctest.Wait()
		f.resign(1)
		_, err := unanswered(t.Context())
		require.ErrorIs(t, err, rillog.ErrNotCoordinator)

		f.lead(2)
		unanswered = f.park()
		require.NoError(t, f.Close(t.Context()))
		_, err = unanswered(t.Context())
		require.ErrorIs(t, err, rillog.ErrNotCoordinator)
		f.lead(3)
		require.Empty(t, f.Partitions())
	})
}

func TestAMachineIsWokenAtItsDeadlineAndOnlyItsFirstAnswerCounts(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		f.lead(0)
		alarm := time.Now().Add(time.Minute)
		rang, err := Call(t.Context(), f.Runtime, 0, func(m *table, reply func(time.Time, error)) {
			m.alarm, m.ring = alarm, func() {
				reply(time.Now(), nil)
				reply(time.Time{}, rillog.ErrTimeout)
			}
		})(t.Context())
		require.NoError(t, err)
		require.Equal(t, alarm, rang)
	})
}

func TestWritesPastTheQueuesBoundAreRefused(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		f.lead(0)
		release := make(chan struct{})
		f.p.set(&f.p.onAwait, blockUntil(release))
		first := f.put("first", "v")
		synctest.Wait()
		large, extra := f.put("large", strings.Repeat("x", maxQueuedBytes)), f.put("extra", "v")
		synctest.Wait()
		close(release)
		require.NoError(t, first())
		require.NoError(t, large())
		require.ErrorIs(t, extra(), rillog.ErrCoordinatorNotAvailable)
		f.wantValue("extra", "")
	})
}
