package log

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// dependents writes pairs of records, the second after a barrier of the first, in rising leader epochs, and seldom syncs.
type dependents struct {
	cfg Config // of the second log
	// acked counts the records of each log that were synced.
	acked map[string]int
}

func (d *dependents) run(t *testing.T, s *Store, rng *rand.Rand) error {
	t.Helper()
	ctx := context.Background()
	first, err := s.Log(ctx, "first", Config{})
	if err != nil {
		return err
	}
	second, err := s.Log(ctx, "second", d.cfg)
	for i := 0; i < 24 && err == nil; i++ {
		tag, epoch := fmt.Sprint(i), int32(i/3)
		if _, _, err = first.Write(ctx, encode(t, tag), epoch); err == nil {
			_, _, err = second.WriteAfter(ctx, encode(t, value(tag, []int{10, 300, 300, 300, 1000}[rng.IntN(5)])), epoch, first.Barrier())
		}
		if err != nil {
			break
		}
		switch rng.IntN(8) {
		case 0:
			s.StartSync()
		case 1:
			if err = second.Sync(ctx); err == nil {
				d.acked["first"], d.acked["second"] = i+1, i+1
			}
		}
	}
	return err
}

func (d *dependents) check(t *testing.T, disk *simdisk.Disk, when string) {
	t.Helper()
	s, err := tryOpen(disk, small)
	require.NoError(t, err, when)
	defer abandon(s)
	found := map[string]int{}
	for name, cfg := range map[string]Config{"first": {}, "second": d.cfg} {
		l, err := s.Log(t.Context(), name, cfg)
		require.NoError(t, err, when)
		values, err := tryRead(l, 0)
		require.NoError(t, err, when)
		for i, v := range values {
			require.Equal(t, fmt.Sprint(i), strings.TrimRight(v, "."), when)
			require.Equal(t, int32(i/3), l.EpochAt(int64(i)), when)
		}
		require.GreaterOrEqual(t, len(values), d.acked[name], "%s: log %s", when, name)
		require.False(t, l.mayHaveLost.Load() && !cfg.optedOut(), "%s: log %s takes a crash for an older copy", when, name)
		found[name] = len(values)
	}
	require.LessOrEqual(t, found["second"], found["first"], "%s: a write was stored without what it follows", when)
}

func TestWritesThatShareACommitKeepTheirOrderThroughAFaultAtEveryCall(t *testing.T) {
	// The last two keep whatever recovery finds in their files.
	configs := map[string]Config{"synced": smallSegments, "essential": {Essential: true}, "opted out": {FlushMessages: 100}}
	for name, cfg := range configs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var v survivor
			faults := []func(*simdisk.Disk, simdisk.Op) error{
				v.after((*simdisk.Disk).PowerOff), v.after((*simdisk.Disk).Kill),
				func(*simdisk.Disk, simdisk.Op) error { return syscall.EIO },
			}
			for seed := range uint64(len(faults) * *crashSeeds) {
				atEachCall(seed, faults[int(seed)%len(faults)], func(disk *simdisk.Disk, when string) {
					d := dependents{cfg, map[string]int{}}
					s, err := tryOpen(disk, small)
					if err != nil {
						v.take(disk)
						return
					}
					_ = d.run(t, s, rand.New(rand.NewPCG(seed, 2))) // the fault ends it
					left := v.take(disk)
					abandon(s)
					d.check(t, left, when)
					d.check(t, left.PowerOff(), when+", then power loss")
				})
			}
		})
	}
}

func TestACheckpointStoresNoWriteWithoutWhatItFollows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		s := openStore(t, disk, small)
		first, between, second := openLog(t, s, "first", Config{}), openLog(t, s, "between", Config{}), openLog(t, s, "second", Config{})
		fill(t, first, 1, 10)
		fill(t, second, 1, 10)

		// The checkpoint has taken the first log, and has yet to take the second.
		require.NoError(t, between.lock(t.Context()))
		s.mu.Lock()
		checkpoint := s.requestCheckpoint()
		s.mu.Unlock()
		synctest.Wait()
		_, _, err := first.Write(t.Context(), encode(t, "cause"), -1)
		require.NoError(t, err)
		_, _, err = second.WriteAfter(t.Context(), encode(t, "effect"), -1, first.Barrier())
		require.NoError(t, err)
		between.unlock()
		require.NoError(t, checkpoint.wait(t.Context()))

		s = openStore(t, disk.PowerOff(), small)
		require.Contains(t, readAll(t, openLog(t, s, "second", Config{})), "effect")
		require.Contains(t, readAll(t, openLog(t, s, "first", Config{})), "cause")
	})
}

func TestANewEpochSharesItsFirstCommit(t *testing.T) {
	disk := simdisk.New(1)
	l := openLog(t, openStore(t, disk, defaultTuning()), "a", Config{})
	syncs := countCalls(disk, simdisk.Sync, "")
	for epoch := range int32(3) {
		_, next, err := l.Write(t.Context(), encode(t, "v"), epoch)
		require.NoError(t, err)
		require.Less(t, l.Offsets().Durable, next)
	}
	require.NoError(t, l.Sync(t.Context()))
	require.Equal(t, int64(1), syncs.Load())
	require.Equal(t, Offsets{0, 3, 3}, l.Offsets())
}

func TestAContextEndsALargeWritesWaitForItsBarrier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		s := openStore(t, disk, small)
		first, second := openLog(t, s, "first", Config{}), openLog(t, s, "second", Config{})
		fill(t, second, 1, 10)
		_, _, err := first.Write(t.Context(), encode(t, "cause"), -1)
		require.NoError(t, err)
		defer stall(disk, simdisk.Sync, "journal")()
		ctx, cancel := context.WithTimeout(t.Context(), 1)
		defer cancel()
		_, _, err = second.WriteAfter(ctx, encode(t, value("effect", 1000)), -1, first.Barrier())
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, rillog.ErrOutcomeUnknown)
		require.Equal(t, int64(1), second.Offsets().End)
	})
}
