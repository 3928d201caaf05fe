package log

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func unpaced(context.Context, int) error { return nil }

func plant(disk *simdisk.Disk, dir, name, data string) error {
	return errors.Join(vfs.MkdirAll(disk, dir), vfs.WriteFile(disk, dir+"/"+name, []byte(data)))
}

func TestAStoreScrubNamesDamageToTheStoresOwnFilesAndRepairsWhatMemoryHolds(t *testing.T) {
	flip := func(name string, at int64) func(*simdisk.Disk) error {
		return func(d *simdisk.Disk) error { return d.FlipBit("/data/"+name, 8*at+1) }
	}
	remove := func(name string) func(*simdisk.Disk) error {
		return func(d *simdisk.Disk) error { return d.Remove("/data/" + name) }
	}
	for i, c := range []struct {
		harm     func(*simdisk.Disk) error
		name     string
		repaired bool
	}{
		{flip(formatFile, 1), formatFile, true}, {flip(formatFile, 7), formatFile, true}, {remove(formatFile), formatFile, true},
		{flip(checkpointFile, 5), checkpointFile, true}, {remove(checkpointFile), checkpointFile, true},
		{flip("journal.0", 40), "journal.0", true}, {flip("journal.0", 5000), "journal.0", true}, // the last commit
		{remove("journal.1"), "journal.1", false},
		{func(d *simdisk.Disk) error { return plant(d, "/data", "journal.1", "cut") }, "journal.1", false},
		{func(d *simdisk.Disk) error { return plant(d, "/data/b", segmentFile(0, logSuffix), "x") }, "b", false},
	} {
		disk := simdisk.New(1)
		s := openStore(t, disk, defaultTuning())
		l := openLog(t, s, "a", Config{})
		values := append(fill(t, l, 3, 20), fill(t, l, 1, 9000)...)
		require.NoError(t, c.harm(disk))
		found := s.ScrubStore(t.Context())
		require.Len(t, found, 1, i)
		require.ErrorIs(t, found[0].Err, rillog.ErrCorrupt, i)
		require.ErrorContains(t, found[0].Err, "/data/"+c.name, i)
		require.Equal(t, Finding{Name: c.name, Err: found[0].Err, Repaired: c.repaired}, found[0], i)
		if c.repaired {
			require.Empty(t, s.ScrubStore(t.Context()), i)
			after := disk.PowerOff()
			require.Empty(t, damageIn(t, after), i)
			require.Equal(t, values, readAll(t, openLog(t, openStore(t, after, small), "a", Config{})), i)
		}
	}
}

func TestDamageIsNotCalledRepairedIfTheCheckpointFails(t *testing.T) {
	disk := simdisk.New(1)
	s := openStore(t, disk, defaultTuning())
	fill(t, openLog(t, s, "a", Config{}), 3, 20)
	require.NoError(t, disk.FlipBit("/data/journal.0", 8*40))
	disk.Intercept(func(op simdisk.Op) error {
		if op.Kind == simdisk.Write && strings.Contains(op.Path, checkpointFile) {
			return syscall.ENOSPC
		}
		return nil
	})
	found := s.ScrubStore(t.Context())
	require.Len(t, found, 2)
	require.False(t, found[0].Repaired)
	require.ErrorIs(t, found[1].Err, rillog.ErrDiskFull)
}

func TestAScrubFindsWhatVerifyDoesWhetherOrNotTheLogIsOpen(t *testing.T) {
	for _, killed := range []bool{false, true} {
		good, _ := sample(t, killed)
		segment, stray := good.ending(logSuffix)[1], segmentFile(99, logSuffix)
		for _, opened := range []bool{false, true} {
			for named, harm := range map[string]func(*simdisk.Disk) error{
				"offset 6":         func(d *simdisk.Disk) error { return d.FlipBit(segment, 8*150) },
				"missing":          func(d *simdisk.Disk) error { return d.Remove(segment) },
				"/data/a/" + stray: func(d *simdisk.Disk) error { return plant(d, "/data/a", stray, "x") },
				segment:            func(d *simdisk.Disk) error { return vfs.WriteFile(d, segment, []byte(good[segment]+"junk")) },
			} {
				disk := good.disk(t, 1)
				s := openStore(t, disk, defaultTuning())
				if opened {
					openLog(t, s, "a", Config{IndexBytes: 100})
				}
				before := filesOf(t, disk)
				require.NoError(t, s.Scrub(t.Context(), "a", unpaced))
				if !opened {
					require.Equal(t, before, filesOf(t, disk))
				}
				if named == segment { // this harm gives the name to another file
					s.files.Forget(segment)
				}
				require.NoError(t, harm(disk))
				err := s.Scrub(t.Context(), "a", unpaced)
				require.ErrorIs(t, err, rillog.ErrCorrupt, "%s; killed %v, opened %v", named, killed, opened)
				require.ErrorContains(t, err, named)
			}
		}
	}
}

func TestALogThatIsPutToUseDuringItsScrubIsNotCalledDamaged(t *testing.T) {
	disk := simdisk.New(1)
	s, cfg := openStore(t, disk, defaultTuning()), Config{SegmentBytes: scrubBytes}
	fill(t, openLog(t, s, "a", cfg), 3, scrubBytes)
	require.NoError(t, s.Close(t.Context()))
	s, paced := openStore(t, disk, defaultTuning()), 0
	require.NoError(t, s.Scrub(t.Context(), "a", func(ctx context.Context, _ int) error {
		paced++
		require.NoError(t, openLog(t, s, "a", cfg).Truncate(ctx, 1))
		return nil
	}))
	require.NotZero(t, paced)
}

func TestFilesThatAreBeingWrittenAreNotCalledDamaged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		s, ctx := openStore(t, disk, small), t.Context()
		// Every call to the disk lets the others in.
		disk.Intercept(func(op simdisk.Op) error {
			time.Sleep(time.Duration(len(op.Path)) * time.Microsecond)
			return nil
		})
		var writers sync.WaitGroup
		var passes atomic.Int32
		for _, name := range []string{"a", "bb"} {
			writers.Go(func() {
				for round := 0; round < 6 || passes.Load() <= 10; round++ {
					l, err := s.Log(ctx, name, smallSegments)
					for i := 0; i < 16 && err == nil; i++ {
						_, err = l.Append(ctx, Entry{Key: []byte{byte(i % 3)}, Value: make([]byte, 200+i%2*900)})
					}
					if !assert.NoError(t, err) {
						return
					}
					assert.NoError(t, errors.Join(l.Truncate(ctx, 14), l.DeleteBefore(ctx, 5), l.Compact(ctx, Compaction{Now: time.Now()}, 12), s.Remove(ctx, name)))
				}
			})
		}
		writing, done := context.WithCancel(ctx)
		go func() { writers.Wait(); done() }()
		for ; writing.Err() == nil; passes.Add(1) {
			require.NoError(t, errors.Join(s.Scrub(ctx, "a", unpaced), s.Scrub(ctx, "bb", unpaced)))
			assert.Empty(t, s.ScrubStore(ctx))
		}
	})
}

func TestUsedCountsEveryFileAndABudgetBoundsTheJournal(t *testing.T) {
	const budget = 4 << 20
	disk := simdisk.New(1)
	s := openStore(t, disk, defaultTuning())
	s.LimitWrites(allowAll{}, budget)
	l := openLog(t, s, "a", Config{})
	fill(t, l, 100, budget/100)
	require.Empty(t, s.ScrubStore(t.Context()))
	require.Equal(t, disk.Used()-int64(len(formatText())), s.Used())
	require.Less(t, s.Used()-l.Size(), int64(budget*6/10))
}

func TestOpenSaysWhatToDoAfterAnUnfinishedRestoreOrRepair(t *testing.T) {
	good, _ := sample(t, false)
	for mark, advice := range map[string]string{restoringMark: "restore again", repairingMark: "'rillog repair' again"} {
		_, err := tryOpen(good.with("/data/format", mark).disk(t, 1), small)
		require.ErrorIs(t, err, rillog.ErrCorrupt)
		require.ErrorContains(t, err, advice)
	}
}

func TestAnUnsyncedIndexOfALogThatIsNotOpenIsNoDamage(t *testing.T) {
	good, _ := sample(t, false)
	s := openStore(t, good.with(good.ending(offsetSuffix)[0], "").disk(t, 1), small)
	require.NoError(t, s.Scrub(t.Context(), "a", unpaced))
}
