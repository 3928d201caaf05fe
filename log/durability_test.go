package log

import (
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestATornTailStaysCutThoughRecoveryWasKilled(t *testing.T) {
	const path = "/data/a/00000000000000000000.log"
	for name, next := range map[string]string{"append": "new", "roll": value("new", 2490)} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(20) {
				disk := simdisk.New(seed)
				s := openStore(t, disk, small)
				want := fill(t, openLog(t, s, "a", smallSegments), 1, 10)
				require.NoError(t, s.Close(t.Context()))

				// Of two batches that were never acknowledged, only the second reached the disk.
				stale := batch.Batch(encode(t, "old"))
				stale.Place(2, -1)
				f, err := disk.Open(path)
				require.NoError(t, err)
				_, err = f.WriteAt(stale, fileSize(t, disk, path)+int64(len(stale)))
				require.NoError(t, err)
				require.NoError(t, f.Sync())

				var v survivor
				s = openStore(t, disk, small)
				disk.Intercept(func(op simdisk.Op) error {
					if op.Kind == simdisk.Sync && op.Path == path {
						return v.after((*simdisk.Disk).Kill)(disk, op)
					}
					return nil
				})
				_, err = s.Log(t.Context(), "a", smallSegments)
				require.ErrorIs(t, err, rillog.ErrStorage)

				left := v.take(disk)
				_, err = openLog(t, openStore(t, left, small), "a", smallSegments).Append(t.Context(), Entry{Value: []byte(next)})
				require.NoError(t, err)
				require.Equal(t, append(want, next), readAll(t, openLog(t, openStore(t, left.PowerOff(), small), "a", smallSegments)))
			}
		})
	}
}

func TestAFailedStoreRemovesNothing(t *testing.T) {
	disk := simdisk.New(1)
	s := openStore(t, disk, small)
	l := openLog(t, s, "a", Config{})
	disk.Intercept(func(op simdisk.Op) error {
		if op.Kind == simdisk.Sync {
			return syscall.EIO
		}
		return nil
	})
	_, err := l.Append(t.Context(), Entry{})
	require.ErrorIs(t, err, rillog.ErrStorage)
	removeErr := s.Remove(t.Context(), "a")

	require.ErrorIs(t, err, rillog.ErrOutcomeUnknown)
	require.Len(t, readAll(t, openLog(t, openStore(t, disk.Kill(), small), "a", Config{})), 1, "the journal may list the first segment, and hold its record")
	require.ErrorIs(t, removeErr, rillog.ErrStorage)
}

func TestOptingOutLeavesNoWriteInMemoryAlone(t *testing.T) {
	disk, optedOut := simdisk.New(1), Config{FlushMessages: 100}
	s := openStore(t, disk, small)
	_, _, err := openLog(t, s, "a", Config{}).Write(t.Context(), encode(t, "v"), -1)
	require.NoError(t, err)
	openLog(t, s, "a", optedOut)
	require.Equal(t, []string{"v"}, readAll(t, openLog(t, openStore(t, disk.Kill(), small), "a", optedOut)))
}

func TestAnAppendThatIsOvertakenByOptingInWaitsForItsSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		s := openStore(t, disk, small)
		l := openLog(t, s, "a", Config{FlushMessages: 100})
		want := fill(t, l, 1, 10)
		require.NoError(t, l.Sync(t.Context()))

		errs := make(chan error, 2)
		require.NoError(t, l.lock(t.Context()))
		go func() {
			_, err := s.Log(t.Context(), "a", Config{})
			errs <- err
		}()
		synctest.Wait()
		go func() {
			_, err := l.Append(t.Context(), Entry{Value: []byte("v")})
			errs <- err
		}()
		synctest.Wait()
		l.unlock()
		require.NoError(t, <-errs)
		require.NoError(t, <-errs)
		require.Equal(t, append(want, "v"), readAll(t, openLog(t, openStore(t, disk.Kill(), small), "a", Config{})))
	})
}

func TestASlowReaderDoesNotHoldBackTheDurableOffset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		l := openLog(t, openStore(t, disk, defaultTuning()), "a", smallSegments)
		fill(t, l, 3, 1000)
		_, next, err := l.Write(t.Context(), encode(t, "v"), -1)
		require.NoError(t, err)

		release, errs := stall(disk, simdisk.Read, logSuffix), make(chan error, 2)
		go func() {
			_, err := l.Read(t.Context(), Range{To: 1})
			errs <- err
		}()
		synctest.Wait()
		go func() { errs <- l.DeleteBefore(t.Context(), 2) }()
		synctest.Wait()
		durable := l.Offsets().Durable
		release()
		require.NoError(t, <-errs)
		require.NoError(t, <-errs)
		require.Equal(t, next, durable)
	})
}
