package log

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	disk, _ := stored(t, small, true)
	require.NoError(t, vfs.WriteFile(disk, "/data/format", []byte("rillog 2\n")))
	writes := countCalls(disk, simdisk.Write, "")
	_, err := tryOpen(disk, small)
	require.ErrorIs(t, err, rillog.ErrNewerFormat)
	require.Zero(t, writes.Load())
}

func TestNamesAndOwnersAreChecked(t *testing.T) {
	disk := simdisk.New(1)
	s := openStore(t, disk, small)
	fill(t, openLog(t, s, "orders", Config{Owner: "first"}), 1, 1)
	id := s.ID()
	s = openStore(t, disk.PowerOff(), small)
	require.Equal(t, id, s.ID())
	for _, name := range []string{"", ".", "..", "../x", `a\b`, "a b", "é", "Checkpoint", "journal.0", strings.Repeat("x", 256), "Orders"} {
		_, err := s.Log(t.Context(), name, Config{Owner: "first"})
		require.ErrorIs(t, err, rillog.ErrInvalidConfig, name)
	}
	_, err := s.Log(t.Context(), "orders", Config{Owner: "second"})
	require.ErrorContains(t, err, `belongs to "first"`)
	_, err = s.Log(t.Context(), "new", Config{SegmentBytes: -1})
	require.ErrorIs(t, err, rillog.ErrInvalidConfig)
	require.Equal(t, []string{"orders"}, s.Names())
}

func TestARemovedLogRefusesCallsAndFreesItsName(t *testing.T) {
	disk := simdisk.New(1)
	s := openStore(t, disk, small)
	old := openLog(t, s, "a", smallSegments)
	fill(t, old, 10, 500)
	require.NoError(t, s.Remove(t.Context(), "a"))
	require.NoError(t, s.Remove(t.Context(), "a"))
	_, err := disk.List("/data/a")
	require.Error(t, err)
	want := fill(t, openLog(t, s, "A", Config{}), 1, 1)

	_, err = old.Append(t.Context(), Entry{})
	require.ErrorIs(t, err, rillog.ErrClosed)
	_, err = old.Entry(t.Context(), 0)
	require.ErrorIs(t, err, rillog.ErrClosed)
	require.Equal(t, want, readAll(t, openLog(t, openStore(t, disk.PowerOff(), small), "A", Config{})))
}

func TestCloseMeetsItsDeadlineAndCanBeRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		s := openStore(t, disk, small)
		l := openLog(t, s, "a", Config{})
		fill(t, l, 1, 10)
		release := stall(disk, simdisk.Sync, "")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, s.Close(ctx), context.DeadlineExceeded)
		release()
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { assert.NoError(t, s.Close(t.Context())) })
		}
		wg.Wait()
		require.Zero(t, disk.OpenFiles())

		_, appendErr := l.Append(t.Context(), Entry{})
		_, readErr := l.Entry(t.Context(), 0)
		_, logErr := s.Log(t.Context(), "b", Config{})
		for _, err := range []error{appendErr, readErr, logErr, l.Sync(t.Context()), l.Truncate(t.Context(), 0), s.Remove(t.Context(), "a")} {
			require.ErrorIs(t, err, rillog.ErrClosed)
		}
	})
}

func TestOpenFilesAreBoundedAndIdleLogsHoldNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const journalFiles, limit = 2, 4
		disk := simdisk.New(1)
		s, err := open(t.Context(), "/data", StoreConfig{MaxOpenFiles: limit, FS: disk}, small)
		require.NoError(t, err)
		defer abandon(s)
		for i := range 20 {
			fill(t, openLog(t, s, fmt.Sprint("log", i), Config{}), 2, 1000)
			synctest.Wait()
			require.LessOrEqual(t, disk.OpenFiles(), journalFiles+limit)
		}
		time.Sleep(4 * idleCheckpointInterval)
		synctest.Wait()
		require.Equal(t, journalFiles, disk.OpenFiles())
	})
}

func TestOpeningReadsOnlyWhatFollowedTheLastCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		l := openLog(t, openStore(t, disk, small), "a", smallSegments)
		want := fill(t, l, 200, 1000)
		disk = disk.PowerOff()
		reads := countCalls(disk, simdisk.Read, logSuffix)
		l = openLog(t, openStore(t, disk, small), "a", smallSegments)
		require.Less(t, reads.Load(), int64(5))
		require.Equal(t, want, readAll(t, l))
	})
}

func TestAppendsWaitWhileCheckpointsLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		l := openLog(t, openStore(t, disk, small), "a", Config{})
		release := stall(disk, simdisk.Rename, checkpointFile)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var err error
		for i := 0; i < 1000 && err == nil; i++ {
			_, err = l.Append(ctx, Entry{Value: make([]byte, 100)})
		}
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, rillog.ErrOutcomeUnknown)
		release()
		fill(t, l, 100, 100)
	})
}
