package log

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

const sampleKeys = 7

func keyAt(offset int64) []byte { return fmt.Append(nil, "key", offset%sampleKeys) }

// appendKeyed writes to the keys in turn. Each value begins with its offset.
func appendKeyed(ctx context.Context, l *Log, n int) error {
	for range n {
		end := l.Offsets().End
		if _, err := l.Append(ctx, Entry{Key: keyAt(end), Value: []byte(value(fmt.Sprint(end, " "), 60))}); err != nil {
			return err
		}
	}
	return nil
}

func openKeyed(t *testing.T, disk *simdisk.Disk, cfg Config) *Log {
	t.Helper()
	l := openLog(t, openStore(t, disk, small), "a", cfg)
	l.IndexKeys(true)
	return l
}

// requireKeysMatch compares each key's history and last record with a scan.
func requireKeysMatch(t *testing.T, l *Log, when string) {
	t.Helper()
	want := map[string][]string{}
	for e, err := range l.Entries(t.Context(), l.Offsets().Start) {
		require.NoError(t, err, when)
		want[string(e.Key)] = append(want[string(e.Key)], fmt.Sprint(e.Offset, string(e.Value)))
	}
	for i := range int64(sampleKeys) {
		history, _, err := l.History(t.Context(), keyAt(i), 0, 1<<20)
		require.NoError(t, err, when)
		var got []string
		for _, r := range history {
			got = append(got, fmt.Sprint(r.Offset, string(r.Value)))
		}
		require.Equal(t, want[string(keyAt(i))], got, when)
		last, found, err := l.Latest(t.Context(), keyAt(i))
		require.NoError(t, err, when)
		if require.Equal(t, len(got) > 0, found, when); found {
			require.Equal(t, history[len(history)-1], last, when)
		}
	}
}

// keyedSample is a closed store of 60 records in four segments. Each that is sealed has one file of the index.
func keyedSample(t *testing.T) (sample files) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		l := openKeyed(t, disk, smallSegments)
		require.NoError(t, appendKeyed(t.Context(), l, 60))
		synctest.Wait()
		require.NoError(t, l.store.Close(t.Context()))
		sample = filesOf(t, disk)
	})
	require.Len(t, sample.ending(logSuffix), 4)
	return sample
}

func TestOpeningAnIndexByKeyReadsLittleOfTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, cfg := simdisk.New(1), Config{SegmentBytes: 20_000}
		l := openKeyed(t, disk, cfg)
		require.NoError(t, appendKeyed(t.Context(), l, 600))
		synctest.Wait()
		segments := len(filesEnding(disk, logSuffix))
		indexes := len(filesEnding(disk, keysSuffix))
		require.Less(t, indexes, segments+2*mergeLeast, "the files are merged")

		l = openKeyed(t, disk.Kill(), cfg)
		reads := countCalls(diskOf(l.store), simdisk.Read, logSuffix)
		last, _, err := l.Latest(t.Context(), keyAt(599))
		require.NoError(t, err)
		require.EqualValues(t, 599, last.Offset)
		require.LessOrEqual(t, reads.Load(), int64(indexes+3), "a header for each file, the batches after the last, and the record")
	})
}

func TestAnIndexByKeyThatIsDamagedOrMissingIsBuiltAgain(t *testing.T) {
	good := keyedSample(t)
	first, second := good.ending(keysSuffix)[0], good.ending(keysSuffix)[1]
	for name, c := range map[string]struct {
		files    files
		reported bool
	}{
		"a block":         {good.flipped(first, 9), true},
		"the footer":      {good.flipped(first, len(good[first])-9), true},
		"cut short":       {good.with(first, good[first][:100]), true},
		"empty":           {good.with(first, ""), true},
		"another segment": {good.with(first, good[second]), false},
		"missing":         {good.without(first), false},
	} {
		t.Run(name, func(t *testing.T) {
			requireKeysMatch(t, openKeyed(t, c.files.disk(t, 1), smallSegments), "by a lookup")

			synctest.Test(t, func(t *testing.T) {
				disk := c.files.disk(t, 1)
				require.NoError(t, openKeyed(t, disk, smallSegments).store.Scrub(t.Context(), "a", unpaced))
				synctest.Wait()
				require.Contains(t, disk.Files(), first, "by the scrub")
				require.Empty(t, damageIn(t, disk.Copy()))
			})

			disk := c.files.disk(t, 1)
			if found := damageIn(t, disk); !c.reported {
				require.Empty(t, found)
			} else if assert.Len(t, found, 1) {
				require.Equal(t, first, found[0].File)
				require.True(t, found[0].Harmless)
				require.NoError(t, tryRepair(t.Context(), StoreConfig{FS: disk}))
				require.Empty(t, damageIn(t, disk))
				requireKeysMatch(t, openKeyed(t, disk, smallSegments), "by a repair")
			}
		})
	}
}

func TestADamagedRecordFailsOnlyItsOwnKeyUntilItIsRepaired(t *testing.T) {
	good := keyedSample(t)
	segment := good.ending(logSuffix)[0]
	disk := good.flipped(segment, strings.Index(good[segment], "3 ...")).disk(t, 1)
	l := openKeyed(t, disk, smallSegments)
	_, _, err := l.History(t.Context(), keyAt(3), 0, 1<<20)
	require.ErrorIs(t, err, rillog.ErrCorrupt)
	history, _, err := l.History(t.Context(), keyAt(4), 0, 1<<20)
	require.NoError(t, err)
	require.Len(t, history, 8)

	require.NoError(t, l.store.Close(t.Context()))
	require.NoError(t, tryRepair(t.Context(), StoreConfig{FS: disk}))
	requireKeysMatch(t, openKeyed(t, disk, smallSegments), "after the repair")
}

func TestLookupsByKeyGoOnWhileTheIndexCannotBeWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		l := openKeyed(t, disk, smallSegments)
		disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Write && strings.HasSuffix(op.Path, keyingSuffix) {
				return syscall.ENOSPC
			}
			return nil
		})
		require.NoError(t, appendKeyed(t.Context(), l, 40))
		requireKeysMatch(t, l, "without files")
		require.Empty(t, filesEnding(disk, keysSuffix))

		disk.Intercept(nil)
		time.Sleep(keyRetryInterval)
		require.NoError(t, appendKeyed(t.Context(), l, 1))
		requireKeysMatch(t, l, "with files")
		synctest.Wait()
		require.NotEmpty(t, filesEnding(disk, keysSuffix))
		require.Empty(t, filesEnding(disk, keyingSuffix))
	})
}

func TestAnIndexByKeySurvivesPowerLossAtEveryCall(t *testing.T) {
	var left survivor
	atEachCall(1, left.after((*simdisk.Disk).PowerOff), func(disk *simdisk.Disk, when string) {
		if s, err := tryOpen(disk, small); err == nil {
			if l, err := s.Log(t.Context(), "a", Config{SegmentBytes: 1000}); err == nil {
				ctx := t.Context()
				l.IndexKeys(true)
				// Each step fails once the power is off. After the cut, the same offsets hold other keys.
				_, _ = appendKeyed(ctx, l, 12), l.UpdateKeys(ctx)
				_ = l.Truncate(ctx, 9)
				_, _ = l.Append(ctx, Entry{Key: keyAt(0), Value: []byte("after the cut")})
				_, _ = appendKeyed(ctx, l, 6), l.UpdateKeys(ctx)
				_, _ = l.Compact(ctx, Compaction{}, l.Offsets().End), l.UpdateKeys(ctx)
			}
			abandon(s)
		}
		disk = left.take(disk)
		if len(filesEnding(disk, keysSuffix)) > 0 {
			require.Empty(t, damageIn(t, disk), when)
		}
		l := openKeyed(t, disk, Config{})
		requireKeysMatch(t, l, when)
		abandon(l.store)
	})
}

func TestALookupBesideWritesAndCompactionMissesNothingWrittenBeforeIt(t *testing.T) {
	l := openKeyed(t, simdisk.New(1), Config{SegmentBytes: 1000})
	require.NoError(t, appendKeyed(t.Context(), l, sampleKeys))
	var done atomic.Bool
	var others sync.WaitGroup
	defer others.Wait()
	defer done.Store(true)
	for range 2 {
		others.Go(func() {
			for back := int64(0); !done.Load(); back = (back + 1) % sampleKeys {
				written := l.Offsets().End - 1 - back
				last, found, err := l.Latest(t.Context(), keyAt(written))
				if !assert.NoError(t, err) || !assert.True(t, found && last.Offset >= written, "%d after %d was written", last.Offset, written) { //nolint:testifylint // not on the test's goroutine
					return
				}
			}
		})
	}
	for range 10 {
		require.NoError(t, appendKeyed(t.Context(), l, 10))
		require.NoError(t, l.Compact(t.Context(), Compaction{}, l.Offsets().End))
	}
	requireKeysMatch(t, l, "at the end")
}

func FuzzALookupByKeyIsRightWhateverItsFileHolds(f *testing.F) {
	f.Add(uint8(0), uint16(4), []byte{1}, false)
	f.Add(uint8(1), uint16(600), []byte("\xff\xff\xff\xff\xff\xff\xff\xff"), false)
	f.Add(uint8(3), uint16(70), []byte{}, true)
	var good files
	f.Fuzz(func(t *testing.T, which uint8, at uint16, patch []byte, cut bool) {
		if good == nil {
			good = keyedSample(t)
		}
		names := good.ending(keysSuffix)
		name := names[int(which)%len(names)]
		data := []byte(good[name])
		from := int(at) % len(data)
		if copy(data[from:], patch); cut {
			data = append(data[:from], patch...)
		}
		requireKeysMatch(t, openKeyed(t, good.with(name, string(data)).disk(t, 1), smallSegments), name)
	})
}

func TestALongBuildOfAnIndexByKeyIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged strings.Builder
		s, err := open(t.Context(), "/data", StoreConfig{Logger: slog.New(slog.NewTextHandler(&logged, nil)), FS: simdisk.New(1)}, small)
		require.NoError(t, err)
		defer func() { require.NoError(t, s.Close(t.Context())) }()
		l := openLog(t, s, "a", Config{})
		require.NoError(t, appendKeyed(t.Context(), l, 20*small.keyEntries))
		l.IndexKeys(true)
		for range 2 {
			require.NoError(t, appendKeyed(t.Context(), l, 1))
			require.NoError(t, l.UpdateKeys(t.Context()))
			synctest.Wait()
			require.Equal(t, 1, strings.Count(logged.String(), "building the index by key"))
			require.Equal(t, 1, strings.Count(logged.String(), "built the index by key"))
		}
	})
}

func TestLookupsByKeyGoOnAndFollowChangesWhileAPartIsBeingSynced(t *testing.T) {
	for name, change := range map[string]func(context.Context, *Log) error{
		"none":    func(context.Context, *Log) error { return nil },
		"cut":     func(ctx context.Context, l *Log) error { return l.Truncate(ctx, 2) },
		"compact": func(ctx context.Context, l *Log) error { return l.Compact(ctx, Compaction{}, l.Offsets().End) },
		"off, on": func(_ context.Context, l *Log) error { l.IndexKeys(false); l.IndexKeys(true); return nil },
	} {
		synctest.Test(t, func(t *testing.T) {
			disk := simdisk.New(1)
			l := openKeyed(t, disk, Config{SegmentBytes: 1000})
			var stalled atomic.Bool
			disk.Intercept(func(op simdisk.Op) error {
				if op.Kind == simdisk.Sync && strings.HasSuffix(op.Path, keyingSuffix) && !stalled.Swap(true) {
					time.Sleep(time.Hour)
				}
				return nil
			})
			for !stalled.Load() {
				require.NoError(t, appendKeyed(t.Context(), l, 1))
				synctest.Wait()
			}
			began := time.Now()
			require.NoError(t, appendKeyed(t.Context(), l, 20))
			require.NoError(t, change(t.Context(), l), name)
			_, err := l.Append(t.Context(), Entry{Key: keyAt(0), Value: []byte("after the change")})
			require.NoError(t, err, name)
			require.NoError(t, appendKeyed(t.Context(), l, 10))
			requireKeysMatch(t, l, name)
			require.Less(t, time.Since(began), time.Minute, name)

			time.Sleep(time.Hour)
			requireKeysMatch(t, l, name)
			require.NoError(t, l.store.Close(t.Context()))
			require.Empty(t, filesEnding(disk, keyingSuffix), name)
			requireKeysMatch(t, openKeyed(t, disk, Config{}), name)
		})
	}
}
