package log

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

const firstSegment = "/data/a/00000000000000000000.log"

// writeIn appends n records of a size in a leader epoch, a batch each.
func writeIn(t *testing.T, l *Log, epoch int32, n, size int) (values []string) {
	t.Helper()
	for range n {
		v := value(fmt.Sprintf("<e%d-%d>", epoch, l.Offsets().End), size)
		_, _, err := l.Write(t.Context(), encode(t, v), epoch)
		require.NoError(t, err)
		require.NoError(t, l.Sync(t.Context()))
		values = append(values, v)
	}
	return values
}

// withOlderMetadata runs before and then after on log a, and puts back the checkpoint and journals from between the two.
func withOlderMetadata(t *testing.T, before, after func(*Log)) *simdisk.Disk {
	t.Helper()
	disk := simdisk.New(1)
	s := openStore(t, disk, defaultTuning())
	l := openLog(t, s, "a", smallSegments)
	before(l)
	older := disk.Kill()
	disk = older.Kill()
	s = openStore(t, disk, defaultTuning())
	after(openLog(t, s, "a", smallSegments))
	require.NoError(t, s.Close(t.Context()))
	putBackMetadata(t, disk, older)
	return disk
}

func putBackMetadata(t *testing.T, disk, older *simdisk.Disk) {
	t.Helper()
	for _, path := range []string{"/data/checkpoint", "/data/journal.0", "/data/journal.1"} {
		data, err := older.Peek(path)
		require.NoError(t, err)
		require.NoError(t, vfs.WriteFile(disk, path, data))
	}
}

// setAsideIn joins all that was set aside.
func setAsideIn(t *testing.T, disk *simdisk.Disk) string {
	t.Helper()
	var all strings.Builder
	for _, path := range disk.Files() {
		if strings.Contains(path, vfs.AsideSuffix) {
			data, err := disk.Peek(path)
			require.NoError(t, err)
			all.Write(data)
		}
	}
	return all.String()
}

// staleCases give a disk with older metadata, the records that it lists, and those that it does not.
var staleCases = map[string]func(t *testing.T) (disk *simdisk.Disk, listed, later []string){
	"a tail in a later epoch": func(t *testing.T) (disk *simdisk.Disk, listed, later []string) {
		disk = withOlderMetadata(t, func(l *Log) { listed = writeIn(t, l, 1, 2, 20) }, func(l *Log) { later = writeIn(t, l, 2, 3, 20) })
		return disk, listed, later
	},
	"later segments": func(t *testing.T) (disk *simdisk.Disk, listed, later []string) {
		disk = withOlderMetadata(t, func(l *Log) { listed = writeIn(t, l, 1, 2, 20) }, func(l *Log) { later = writeIn(t, l, 2, 6, 1000) })
		return disk, listed, later
	},
	"a whole log": func(t *testing.T) (disk *simdisk.Disk, listed, later []string) { //nolint:unparam // the table fixes the signature
		disk = withOlderMetadata(t, func(*Log) {}, func(l *Log) { later = writeIn(t, l, 2, 4, 1000) })
		return disk, nil, later
	},
	"batches where the journal has others": func(t *testing.T) (disk *simdisk.Disk, listed, later []string) {
		disk = withOlderMetadata(t, func(l *Log) { listed = writeIn(t, l, 1, 4, 20) }, func(l *Log) {
			require.NoError(t, l.Truncate(t.Context(), 1))
			later = writeIn(t, l, 2, 4, 35)
		})
		return disk, listed, later
	},
}

func TestBatchesNewerThanTheMetadataAreSetAsideAndNotServed(t *testing.T) {
	for name, prepare := range staleCases {
		t.Run(name, func(t *testing.T) {
			disk, listed, later := prepare(t)
			require.NotEmpty(t, damageIn(t, disk))

			var logged strings.Builder
			s, err := open(t.Context(), "/data", StoreConfig{Logger: slog.New(slog.NewTextHandler(&logged, nil)), FS: disk}, small)
			require.NoError(t, err)
			defer abandon(s)
			l := openLog(t, s, "a", smallSegments)
			require.Equal(t, listed, readAll(t, l))
			require.True(t, l.MayHaveLostRecords(), "as a replica, it may lack committed records")
			require.Contains(t, logged.String(), vfs.AsideSuffix)

			listed = append(listed, writeIn(t, l, 3, 6, 1000)...)
			require.Equal(t, listed, readAll(t, l))
			require.NoError(t, s.Remove(t.Context(), "a"))
			require.NoError(t, s.Close(t.Context()))
			require.Empty(t, damageIn(t, disk))
			for _, v := range later {
				require.Contains(t, setAsideIn(t, disk), v)
			}
		})
	}
}

func TestSettingAsideSurvivesAFaultAtEveryCall(t *testing.T) {
	t.Parallel()
	for name, prepare := range staleCases {
		stale, listed, later := prepare(t)
		var v survivor
		for _, fault := range []func(*simdisk.Disk, simdisk.Op) error{
			v.after((*simdisk.Disk).PowerOff),
			func(_ *simdisk.Disk, op simdisk.Op) error {
				if op.Kind == simdisk.Write || op.Kind == simdisk.Create || op.Kind == simdisk.Rename {
					return syscall.ENOSPC
				}
				return syscall.EIO
			},
		} {
			for at, calls := int64(1), new(atomic.Int64); calls.Load() >= at-1 || at == 1; at++ {
				disk := stale.Kill()
				calls.Store(0)
				disk.Intercept(func(op simdisk.Op) error {
					if calls.Add(1) == at {
						return fault(disk, op)
					}
					return nil
				})
				if s, err := tryOpen(disk, small); err == nil {
					_, _ = s.Log(t.Context(), "a", smallSegments)
					abandon(s)
				}
				left := v.take(disk)
				s := openStore(t, left, small)
				require.Equal(t, listed, readAll(t, openLog(t, s, "a", smallSegments)), "%s, call %d", name, at)
				abandon(s)
				for _, want := range later {
					require.Contains(t, setAsideIn(t, left), want, "%s, call %d", name, at)
				}
			}
		}
	}
}

func TestARepairKeepsBatchesNewerThanTheMetadata(t *testing.T) {
	for name, prepare := range staleCases {
		disk, listed, later := prepare(t)
		require.NoError(t, tryRepair(t.Context(), StoreConfig{FS: disk}), name)
		require.Empty(t, damageIn(t, disk), name)
		require.Equal(t, listed, readAll(t, openLog(t, openStore(t, disk, small), "a", smallSegments)), name)
		for _, v := range later {
			require.Contains(t, setAsideIn(t, disk), v, name)
		}
	}
}

func TestNewerBatchesWaitForRoomToBeSetAside(t *testing.T) {
	disk, listed, later := staleCases["a tail in a later epoch"](t)
	disk.SetCapacity(disk.Used())
	s := openStore(t, disk, small)
	_, err := s.Log(t.Context(), "a", smallSegments)
	require.ErrorIs(t, err, rillog.ErrDiskFull)
	require.ErrorContains(t, err, "set aside")

	disk.SetCapacity(1 << 30)
	require.Equal(t, listed, readAll(t, openLog(t, s, "a", smallSegments)))
	require.Contains(t, setAsideIn(t, disk), later[2])
}

func TestAnEssentialLogRefusesSegmentsThatItsMetadataLacks(t *testing.T) {
	for _, name := range []string{"later segments", "a whole log"} {
		disk, _, later := staleCases[name](t)
		_, err := openStore(t, disk, small).Log(t.Context(), "a", Config{Essential: true})
		require.ErrorIs(t, err, rillog.ErrCorrupt, name)
		require.NotContains(t, setAsideIn(t, disk), later[0], name)
	}
}

func TestASegmentThatAppearsWhileTheLogIsOpenIsNotWrittenOver(t *testing.T) {
	disk := simdisk.New(1)
	l := openLog(t, openStore(t, disk, small), "a", smallSegments)
	want := fill(t, l, 2, 1000)
	require.NoError(t, vfs.WriteFile(disk, "/data/a/00000000000000000002.log", encode(t, "put back")))
	want = append(want, fill(t, l, 2, 1000)...)
	require.Equal(t, want, readAll(t, l))
	require.Contains(t, setAsideIn(t, disk), "put back")
}

// crashWithTail kills the process when a batch is in its segment, and in no commit.
func crashWithTail(t *testing.T, disk *simdisk.Disk, epoch int32, v string) *simdisk.Disk {
	t.Helper()
	s := openStore(t, disk, defaultTuning())
	l := openLog(t, s, "a", Config{})
	writeIn(t, l, epoch, 1, 10)
	_, _, err := l.Write(context.Background(), encode(t, value(v, defaultTuning().direct)), epoch)
	require.NoError(t, err)
	return disk.Kill()
}

func TestACrashTailIsSetAsideAndIsNoDamage(t *testing.T) {
	disk := crashWithTail(t, simdisk.New(1), 1, "unacknowledged")
	require.Empty(t, damageIn(t, disk))
	s := openStore(t, disk, small)
	l := openLog(t, s, "a", Config{})
	require.Len(t, readAll(t, l), 1)
	require.False(t, l.MayHaveLostRecords())
	require.Contains(t, setAsideIn(t, disk), "unacknowledged")

	require.NoError(t, s.Remove(t.Context(), "a"))
	require.Empty(t, filesEnding(disk, vfs.AsideSuffix))
}

func TestCrashTailsAreBoundedWithoutDeletingAny(t *testing.T) {
	disk, _, later := staleCases["a tail in a later epoch"](t)
	s := openStore(t, disk, small)
	openLog(t, s, "a", Config{}).MarkComplete()
	require.NoError(t, s.Close(t.Context()))
	const crashes = maxCrashTails + 3
	for i := range crashes {
		disk = crashWithTail(t, disk, 3, fmt.Sprintf("<crash %d>", i))
	}
	kept := strings.Join(readAll(t, openLog(t, openStore(t, disk, small), "a", Config{})), "") + setAsideIn(t, disk)
	require.Len(t, filesEnding(disk, crashTailSuffix), maxCrashTails)
	require.Contains(t, kept, later[0])
	for i := range crashes {
		require.Contains(t, kept, fmt.Sprintf("<crash %d>", i), "crash %d", i)
	}
}

func TestACrashTailDoesNotKeepAFullDiskFromOpening(t *testing.T) {
	disk := crashWithTail(t, simdisk.New(1), 1, "unacknowledged")
	disk.SetCapacity(disk.Used())
	require.Len(t, readAll(t, openLog(t, openStore(t, disk, small), "a", Config{})), 2)
	require.Empty(t, filesEnding(disk, copyingSuffix))
}

func TestWholeBatchesAfterATornOneAreSetAside(t *testing.T) {
	disk := simdisk.New(1)
	s := openStore(t, disk, small)
	l := openLog(t, s, "a", Config{})
	want := fill(t, l, 2, 10)
	require.NoError(t, s.Close(t.Context()))
	data, err := disk.Peek(firstSegment)
	require.NoError(t, err)
	require.NoError(t, vfs.WriteFile(disk, firstSegment, append(append(data, encode(t, "torn")[:40]...), encode(t, "whole")...)))

	require.Empty(t, damageIn(t, disk))
	require.Equal(t, want, readAll(t, openLog(t, openStore(t, disk, small), "a", Config{})))
	require.Contains(t, setAsideIn(t, disk), "whole")
}

// A segment that was cut or compacted since the checkpoint may have a batch across the recorded end.
func TestABatchAcrossTheRecordedEndIsKeptWhole(t *testing.T) {
	for _, following := range []int{0, 2} {
		disk := simdisk.New(1)
		run := func(work func(*Log)) {
			s := openStore(t, disk, defaultTuning())
			work(openLog(t, s, "a", smallSegments))
			require.NoError(t, s.Close(t.Context()))
		}
		run(func(l *Log) { writeIn(t, l, 1, 2, 20) })
		older := disk.Kill()
		disk = older.Kill()
		var later []string
		run(func(l *Log) {
			require.NoError(t, l.Truncate(t.Context(), 1))
			later = append(writeIn(t, l, 2, 1, 300), writeIn(t, l, 2, following, 20)...)
		})
		putBackMetadata(t, disk, older)
		require.NotEmpty(t, damageIn(t, disk))

		l := openLog(t, openStore(t, disk, small), "a", smallSegments)
		for _, v := range later {
			require.Contains(t, setAsideIn(t, disk), v)
		}
		require.True(t, l.MayHaveLostRecords())
	}
}
