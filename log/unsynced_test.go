package log

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestATailThatOutlivedItsProcessIsSyncedBeforeItCountsAsDurable(t *testing.T) {
	for seed := range uint64(8) {
		disk := simdisk.New(seed)
		l := openLog(t, openStore(t, disk, small), "a", Config{})
		want := append(fill(t, l, 1, 10), value("cached", 5000))
		var v survivor
		disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Sync {
				disk.Intercept(nil)
				return v.after((*simdisk.Disk).Kill)(disk, op)
			}
			return nil
		})
		_, err := l.Append(t.Context(), Entry{Value: []byte(want[1])})
		require.ErrorIs(t, err, rillog.ErrOutcomeUnknown)

		left := v.take(disk)
		require.EqualValues(t, 2, openLog(t, openStore(t, left, small), "a", Config{Essential: true}).Offsets().Durable)
		require.Equal(t, want, readAll(t, openLog(t, openStore(t, left.PowerOff(), small), "a", Config{Essential: true})))
	}
}

// The calls are those of a clean start, the writes and a close.
func TestALogThatOptedOutNeverLosesARecordWithoutSayingSo(t *testing.T) {
	t.Parallel()
	lazy, v, losses := Config{FlushMessages: 1000}, new(survivor), 0
	for _, fault := range []func(*simdisk.Disk, simdisk.Op) error{
		v.after((*simdisk.Disk).PowerOff),
		func(*simdisk.Disk, simdisk.Op) error { return syscall.EIO },
	} {
		// Never a sample, since few of the calls lead to a loss.
		atCalls(1, 1, fault, func(disk *simdisk.Disk, when string) {
			var acked int64
			for range 2 {
				s, err := tryOpen(disk, small)
				if err != nil {
					break
				}
				l, err := s.Log(t.Context(), "a", lazy)
				for i := 0; i < 2 && err == nil; i++ {
					var offset int64
					if offset, err = l.Append(t.Context(), Entry{Value: make([]byte, 600)}); err == nil {
						acked = offset + 1
					}
				}
				abandon(s)
			}
			disk.Intercept(nil)
			s := openStore(t, v.take(disk).PowerOff(), small)
			defer abandon(s)
			if l := openLog(t, s, "a", lazy); l.Offsets().End < acked {
				losses++
				require.True(t, l.MayHaveLostRecords(), when)
			}
		})
	}
	require.Positive(t, losses)
}
