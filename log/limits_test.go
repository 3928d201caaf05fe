package log

import (
	"context"
	"fmt"
	"math"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestALogsNameIsBounded(t *testing.T) {
	require.NoError(t, checkName(strings.Repeat("n", 255)))
	require.ErrorContains(t, checkName(strings.Repeat("n", 256)), "255")
}

func TestASnapshotKeepsOnlySoManyRemovedSegments(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it keeps none")
	}
	for segments, want := range map[int]error{512: nil, 513: rillog.ErrOffsetOutOfRange} {
		s := openStore(t, simdisk.New(1), defaultTuning())
		l := openLog(t, s, "a", Config{SegmentBytes: 1024})
		fill(t, l, segments+1, 600)
		snap, err := s.Snapshot(t.Context())
		require.NoError(t, err)
		require.NoError(t, l.DeleteBefore(t.Context(), int64(segments)))
		require.ErrorIs(t, snap.Save(t.Context(), &saved{files: files{}}), want)
		snap.Close()
	}
}

// overOneWrite is never touched past the first header, so it takes no memory. On the heap
// it would be cleared, and would put off the garbage collector for the tests that follow.
var overOneWrite [1<<30 + 1]byte

func TestOneWriteIsBounded(t *testing.T) {
	_, err := checkBatches(overOneWrite[1:], batch.Batch.Verify)
	require.NotErrorIs(t, err, rillog.ErrRecordTooLarge)
	_, err = checkBatches(overOneWrite[:], batch.Batch.Verify)
	require.ErrorIs(t, err, rillog.ErrRecordTooLarge)
}

func TestAppendsWaitOnceTheJournalIsFullAndNotBefore(t *testing.T) {
	for budget, want := range map[int64]int64{0: 128 << 20, 1 << 40: 128 << 20, 8 << 20: 1 << 20, 1: 64 << 10} {
		s := openStore(t, simdisk.New(1), defaultTuning())
		s.LimitWrites(allowAll{}, budget)
		require.Equal(t, want, 2*s.journalLimit, "with a budget of %d", budget)
	}
	for spare, want := range []error{context.DeadlineExceeded, nil} {
		synctest.Test(t, func(t *testing.T) {
			disk := simdisk.New(1)
			s := openStore(t, disk, small)
			l, full := openLog(t, s, "a", Config{}), int(2*small.journalBytes)
			defer stall(disk, simdisk.Rename, checkpointFile)()
			add := func(size int) (used int) {
				fill(t, l, 1, size)
				synctest.Wait()
				s.mu.Lock()
				defer s.mu.Unlock()
				return int(s.journal.Used())
			}
			before, used := 0, 0
			for full-used > 800 {
				before, used = used, add(200)
			}
			overhead := used - before - 200
			require.Equal(t, full-spare, add(full-spare-used-overhead))
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := l.Append(ctx, Entry{})
			require.ErrorIs(t, err, want)
		})
	}
}

func TestOneFileTooManyClosesTheLeastRecentlyUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		s := openStore(t, disk, defaultTuning())
		name := func(i int) string { return fmt.Sprint("/data/file", i) }
		for i := range 513 {
			require.NoError(t, vfs.WriteFile(disk, name(i), []byte("x")))
		}
		others, opens := disk.OpenFiles(), countCalls(disk, simdisk.Open, "file")
		use := func(i int) int64 {
			require.NoError(t, s.files.ReadAt(name(i), make([]byte, 1), 0))
			return opens.Swap(0)
		}
		for i := range 512 {
			use(i)
		}
		require.Zero(t, use(0))
		require.EqualValues(t, 1, use(512))
		require.Equal(t, others+512, disk.OpenFiles())
		require.Zero(t, use(0))
		require.EqualValues(t, 1, use(1))
	})
}

func TestAPassMayFillItsKeysAndOneMoreTakesAnother(t *testing.T) {
	for most, c := range map[int]Compaction{3: {MaxKeys: 3}, 1_000_000: {}} {
		t.Run(fmt.Sprint(most), func(t *testing.T) {
			if c.MaxKeys == 0 && os.Getenv("RILLOG_TEST_WIDE") == "" {
				t.Skip("it takes several seconds; set RILLOG_TEST_WIDE=1")
			}
			l := openLog(t, openStore(t, simdisk.New(1), defaultTuning()), "a", Config{SegmentBytes: 1})
			keys := make([]Entry, most+2)
			for i := range keys {
				keys[i] = Entry{Key: fmt.Append(nil, i), Value: []byte{}}
			}
			// A pass ends between batches, and leaves the last segment alone.
			for _, entries := range [][]Entry{keys[:most-1], keys[most-1 : most], keys[most : most+1], keys[most+1:]} {
				_, err := l.Append(t.Context(), entries...)
				require.NoError(t, err)
			}
			for _, want := range []int{most, most + 1} {
				require.NoError(t, l.Compact(t.Context(), c, math.MaxInt64))
				require.EqualValues(t, want, l.Compacted().Below)
			}
		})
	}
}
