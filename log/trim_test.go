package log

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestRetentionOnAFullDiskNeedsNoRoomForALargeManifest(t *testing.T) {
	for _, start := range []int64{3, 4, 6} {
		disk := simdisk.New(1)
		s := openStore(t, disk, defaultTuning())
		l := openLog(t, s, "a", smallSegments)
		want := fill(t, l, 6, 1000)
		l.SetHooks(Hooks{Summarize: func() ([]byte, int64) { return make([]byte, 1<<20), 6 }})
		disk.SetCapacity(0)

		require.NoError(t, l.DeleteBefore(t.Context(), 1))
		require.NoError(t, l.DeleteBefore(t.Context(), start))
		require.Len(t, filesEnding(disk, logSuffix), int(3-start/2))

		disk = disk.PowerOff()
		disk.SetCapacity(4 << 20)
		l = openLog(t, openStore(t, disk, small), "a", smallSegments)
		require.Equal(t, Offsets{start, 6, 6}, l.Offsets())
		want = append(want[start:], fill(t, l, 1, 10)...)
		require.Equal(t, want, readAll(t, openLog(t, openStore(t, disk.PowerOff(), small), "a", smallSegments)))
	}
}

func TestDeletionsThatFreeNothingLeaveRoomForThoseThatDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		s := openStore(t, disk, defaultTuning())
		name := strings.Repeat("n", 200)
		l := openLog(t, s, name, Config{})
		_, end, err := l.Write(t.Context(), batch.Empty(0, 1<<20, -1), -1)
		require.NoError(t, err)
		disk.SetCapacity(0)
		// The first refusal brings the journal's other file into use.
		for range 2 {
			for err = nil; err == nil; {
				err = l.DeleteBefore(t.Context(), l.Offsets().Start+1)
			}
			require.ErrorIs(t, err, rillog.ErrDiskFull)
			synctest.Wait()
		}
		require.NoError(t, l.DeleteBefore(t.Context(), end))
		require.NoError(t, s.Remove(t.Context(), name))
	})
}
