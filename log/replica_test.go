package log

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestALogThatOptedOutMayHaveLostRecordsUntilClosedOrMarkedComplete(t *testing.T) {
	disk, lazy := simdisk.New(1), Config{FlushMessages: 1000}
	s := openStore(t, disk, defaultTuning())
	reopen := func(clean bool) *Log {
		if clean {
			require.NoError(t, s.Close(t.Context()))
		}
		disk = disk.PowerOff()
		s = openStore(t, disk, defaultTuning())
		require.False(t, openLog(t, s, "durable", Config{}).MayHaveLostRecords())
		return openLog(t, s, "a", lazy)
	}
	fill(t, openLog(t, s, "durable", Config{}), 1, 10)
	fill(t, openLog(t, s, "a", lazy), 1, 10)
	require.NoError(t, s.runCheckpoint())
	require.False(t, reopen(true).MayHaveLostRecords())
	l := reopen(false)
	require.False(t, l.MayHaveLostRecords(), "it was not written")

	fill(t, l, 1, 10)
	require.NoError(t, s.runCheckpoint())
	require.True(t, reopen(false).MayHaveLostRecords())
	l = reopen(true)
	require.True(t, l.MayHaveLostRecords(), "a clean close does not bring back what was lost")
	l.MarkComplete()
	require.False(t, reopen(true).MayHaveLostRecords())
}

func TestTheWatermarkTravelsWithWritesAndFallsWithACut(t *testing.T) {
	disk := simdisk.New(1)
	reopen := func() *Log {
		disk = disk.PowerOff()
		return openLog(t, openStore(t, disk, defaultTuning()), "a", Config{})
	}
	l := reopen()
	fill(t, l, 3, 10)
	l.SetWatermark(3)
	fill(t, l, 1, 10)
	l = reopen()
	require.EqualValues(t, 3, l.Watermark())
	require.NoError(t, l.Truncate(t.Context(), 1))
	fill(t, l, 3, 10)
	require.EqualValues(t, 1, reopen().Watermark())
}

func TestALogThatIsSetAsideKeepsItsBytesWhereverThePowerFails(t *testing.T) {
	for calls, finished := 0, false; !finished; calls++ {
		disk := simdisk.New(uint64(calls))
		s := openStore(t, disk, defaultTuning())
		l := openLog(t, s, "a", Config{})
		fill(t, l, 2, 10)
		require.NoError(t, l.MarkDamaged(t.Context()))
		left := calls
		disk.Intercept(func(simdisk.Op) error {
			if left--; left < 0 {
				return simdisk.ErrDead
			}
			return nil
		})
		_, err := s.SetAside(t.Context(), "a")
		finished = err == nil

		disk = disk.PowerOff()
		s = openStore(t, disk, defaultTuning())
		if l, err := s.Log(t.Context(), "a", Config{}); err == nil && l.Offsets().End > 0 {
			require.True(t, l.MarkedDamaged())
		}
		_, err = s.SetAside(t.Context(), "a")
		require.NoError(t, err)
		l = openLog(t, s, "a", Config{})
		require.False(t, l.MarkedDamaged())
		require.Len(t, fill(t, l, 1, 10), len(readAll(t, l)))
		require.Contains(t, strings.Join(disk.Files(), " "), "a.1.aside/00000000000000000000.log")
	}
}
