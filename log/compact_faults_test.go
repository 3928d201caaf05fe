package log

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/test/exhaustive"
)

func TestCompactionThatFailsAtAnyCallLosesNoKeyAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	original := simdisk.New(1)
	s := openStore(t, original, small)
	l := openLog(t, s, "a", keyedSegments)
	writeKeys(t, l, 1, 8)
	want, _ := table(t, l)
	require.NoError(t, s.Close(t.Context()))
	compact := func(l *Log) error { return l.Compact(context.Background(), Compaction{}, math.MaxInt64) }
	for _, fault := range []error{syscall.ENOSPC, syscall.EIO} {
		for at := int64(1); ; at += exhaustive.Step[int64](5) {
			disk := original.Kill()
			s := openStore(t, disk, defaultTuning())
			l := openLog(t, s, "a", keyedSegments)
			var calls atomic.Int64
			disk.Intercept(func(simdisk.Op) error {
				if calls.Add(1) == at {
					return fault
				}
				return nil
			})
			_ = compact(l)
			disk.Intercept(nil)
			if s.Err() == nil {
				require.NoError(t, compact(l), "%v at call %d", fault, at)
				got, _ := table(t, l)
				require.Equal(t, want, got, "%v at call %d", fault, at)
			}
			disk = disk.PowerOff()
			abandon(s)

			s = openStore(t, disk, small)
			got, _ := table(t, openLog(t, s, "a", keyedSegments))
			require.Equal(t, want, got, "%v at call %d, then power loss", fault, at)
			if abandon(s); calls.Load() < at {
				break
			}
		}
	}
}

func putKeys(t *testing.T, l *Log, keysAndValues ...string) {
	t.Helper()
	for i := 0; i < len(keysAndValues); i += 2 {
		_, err := l.Append(t.Context(), Entry{Key: []byte(keysAndValues[i]), Value: []byte(keysAndValues[i+1])})
		require.NoError(t, err)
	}
}

func TestWhatIsWrittenOverACutIsCompactedThoughItsOffsetsWereClean(t *testing.T) {
	l := openLog(t, openStore(t, simdisk.New(1), small), "a", Config{SegmentBytes: 1})
	putKeys(t, l, "k", "old", "a", "cut", "b", "cut", "c", "cut")
	require.NoError(t, l.Compact(t.Context(), Compaction{}, math.MaxInt64))
	require.NoError(t, l.Truncate(t.Context(), 1))
	putKeys(t, l, "k", "new", "a", "x", "b", "y")
	require.NoError(t, l.Compact(t.Context(), Compaction{}, math.MaxInt64))
	_, entries := table(t, l)
	require.Equal(t, 3, entries)
}

func TestAReadUnderWayKeepsItsSegmentThroughACompaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		l := openLog(t, openStore(t, disk, small), "a", Config{SegmentBytes: 1})
		putKeys(t, l, "k", "old", "k", "new", "other", "x")
		first := Range{To: 1, MaxBytes: 1000}
		want, err := l.Read(t.Context(), first)
		require.NoError(t, errors.Join(err, l.store.Close(t.Context())))
		l = openLog(t, openStore(t, disk, small), "a", Config{SegmentBytes: 1}) // so that the read must open its file

		gate := make(chan struct{})
		disk.Intercept(func(simdisk.Op) error {
			disk.Intercept(nil)
			<-gate
			return nil
		})
		var got []byte
		errs := make(chan error, 2)
		go func() {
			var err error
			got, err = l.Read(t.Context(), first)
			errs <- err
		}()
		synctest.Wait()
		go func() { errs <- l.Compact(t.Context(), Compaction{}, math.MaxInt64) }()
		synctest.Wait()
		close(gate)
		require.NoError(t, <-errs)
		require.NoError(t, <-errs)
		require.Equal(t, want, got)
		_, entries := table(t, l)
		require.Equal(t, 2, entries)
	})
}
