package log

import (
	"bytes"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func filesAside(disk *simdisk.Disk) []string {
	return slices.DeleteFunc(disk.Files(), func(name string) bool { return !strings.Contains(name, ".aside/") })
}

func TestCommittedRecordsAreKeptOnceWhereverTheCopyIsInterrupted(t *testing.T) {
	for _, fault := range []error{syscall.ENOSPC, syscall.EIO, simdisk.ErrDead} {
		for failAt, done := int64(1), false; !done; failAt++ {
			disk := simdisk.New(uint64(failAt))
			l := openLog(t, openStore(t, disk, small), "a", smallSegments)
			fill(t, l, 12, 500)
			var want []byte
			for offset := int64(3); offset < 12; offset++ {
				b, err := l.Read(t.Context(), Range{From: offset, To: offset + 1})
				require.NoError(t, err)
				want = append(want, b...)
			}

			var calls atomic.Int64
			disk.Intercept(func(op simdisk.Op) error {
				// A dead disk stays dead, so nothing is cleaned up.
				if n := calls.Add(1); n == failAt || n > failAt && fault == simdisk.ErrDead { //nolint:errorlint // one of the values above
					return fault
				}
				return nil
			})
			err := l.CopyCommittedAside(t.Context(), 3)
			done = calls.Load() < failAt
			disk = disk.PowerOff()
			if err != nil {
				l = openLog(t, openStore(t, disk, small), "a", smallSegments)
				require.NoError(t, l.CopyCommittedAside(t.Context(), 3))
				require.NoError(t, l.CopyCommittedAside(t.Context(), 3))
				disk = disk.PowerOff()
			}
			files := filesAside(disk)
			require.Len(t, files, 1, "%v at call %d", fault, failAt)
			got, err := disk.Peek(files[0])
			require.NoError(t, err)
			require.True(t, bytes.Equal(want, got), "%v at call %d", fault, failAt)
		}
	}
}

func TestCopyThatDoesNotFitLeavesNothing(t *testing.T) {
	disk := simdisk.New(1)
	l := openLog(t, openStore(t, disk, defaultTuning()), "a", Config{})
	fill(t, l, 10, 500)
	disk.SetCapacity(disk.Used() + 1000)
	require.ErrorIs(t, l.CopyCommittedAside(t.Context(), 0), rillog.ErrDiskFull)
	require.NoError(t, l.CopyTailAside(t.Context(), 0))
	require.Empty(t, filesAside(disk))
	require.NoError(t, l.Truncate(t.Context(), 0))
}

func TestCutTailsStayWithinTheirBoundsAcrossRestarts(t *testing.T) {
	disk := simdisk.New(1)
	l := openLog(t, openStore(t, disk, defaultTuning()), "a", Config{})
	fill(t, l, maxCutTails+2, 1)
	require.NoError(t, l.CopyCommittedAside(t.Context(), maxCutTails))
	for from := range int64(maxCutTails) {
		require.NoError(t, l.CopyTailAside(t.Context(), from))
	}
	disk = disk.PowerOff()
	l = openLog(t, openStore(t, disk, defaultTuning()), "a", Config{})
	require.NoError(t, l.CopyTailAside(t.Context(), maxCutTails+1))
	require.NoError(t, l.CopyTailAside(t.Context(), maxCutTails+1))
	tail := func(serial, offset int) string {
		return fmt.Sprintf("/data/a.%d%s/%020d.log", serial, cutTailSuffix, offset)
	}
	files := filesAside(disk)
	require.Len(t, files, maxCutTails+1)
	require.NotContains(t, files, tail(1, 0))
	require.Contains(t, files, tail(2, 1))
	require.Contains(t, files, tail(maxCutTails+1, maxCutTails+1))
	require.Len(t, filesEnding(disk, fmt.Sprintf("%020d.log", maxCutTails)), 1, "committed records never make way")
}

func TestLargeCutTailsAreShortenedAndMakeWay(t *testing.T) {
	disk := simdisk.New(1)
	l := openLog(t, openStore(t, disk, defaultTuning()), "a", Config{})
	fill(t, l, 3, maxCutTailBytes*3/8)
	require.NoError(t, l.CopyTailAside(t.Context(), 0))
	kept := filesAside(disk)
	require.Equal(t, l.Size()/3*2, fileSize(t, disk, kept[0]))

	evicted := l.store.cutTails.add(cutTail{size: maxCutTailsBytes - maxCutTailBytes/2})
	require.Len(t, evicted, 1)
	require.Contains(t, kept[0], evicted[0].dir)
}

func TestCommittedRecordsThatAnEarlierProcessCopiedAreLogged(t *testing.T) {
	disk := simdisk.New(1)
	l := openLog(t, openStore(t, disk, small), "a", Config{})
	fill(t, l, 2, 1)
	require.NoError(t, l.CopyCommittedAside(t.Context(), 1))

	// It may have died before it said so.
	var logged bytes.Buffer
	s, err := open(t.Context(), "/data", StoreConfig{Logger: slog.New(slog.NewTextHandler(&logged, nil)), FS: disk.PowerOff()}, small)
	require.NoError(t, err)
	require.NoError(t, openLog(t, s, "a", Config{}).CopyCommittedAside(t.Context(), 1))
	abandon(s)
	require.Contains(t, logged.String(), path.Dir(filesAside(disk)[0]))
}

func TestCutTailThatMakesWayIsLogged(t *testing.T) {
	var logged bytes.Buffer
	s, err := open(t.Context(), "/data", StoreConfig{Logger: slog.New(slog.NewTextHandler(&logged, nil)), FS: simdisk.New(1)}, small)
	require.NoError(t, err)
	l := openLog(t, s, "a", Config{})
	fill(t, l, 2, 1)
	require.NoError(t, s.cutTails.load(s))
	s.cutTails.add(cutTail{dir: "/data/old", size: maxCutTailsBytes})
	require.NoError(t, l.CopyTailAside(t.Context(), 1))
	abandon(s)
	require.Contains(t, logged.String(), "path=/data/old")
}
