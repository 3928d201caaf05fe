package log

import (
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestATailOverHalfFullIsFlushedBetweenCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		l := openLog(t, openStore(t, disk, small), "a", smallSegments)
		writes := countCalls(disk, simdisk.Write, ".log")

		fill(t, l, 1, 50)
		synctest.Wait()
		require.Zero(t, writes.Load())
		fill(t, l, 1, 200)
		synctest.Wait()
		require.EqualValues(t, 1, writes.Load())
		fill(t, l, 1, 50)
		synctest.Wait()
		require.EqualValues(t, 1, writes.Load())
	})
}

func TestAFailedFlushBetweenCommitsLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		s := openStore(t, disk, small)
		l := openLog(t, s, "a", smallSegments)
		want := fill(t, l, 1, 50)
		disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Write && strings.HasSuffix(op.Path, ".log") {
				return syscall.ENOSPC
			}
			return nil
		})
		want = append(want, fill(t, l, 1, 200)...)
		synctest.Wait()
		require.Equal(t, want, readAll(t, l))
		_, err := l.Append(t.Context(), Entry{Value: make([]byte, 200)})
		require.ErrorIs(t, err, syscall.ENOSPC)

		disk.Intercept(nil)
		want = append(want, fill(t, l, 1, 200)...)
		require.NoError(t, s.Close(t.Context()))
		require.Equal(t, want, readAll(t, openLog(t, openStore(t, disk, small), "a", smallSegments)))
	})
}
