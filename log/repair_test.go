package log

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

type files map[string]string

func filesOf(t *testing.T, disk *simdisk.Disk) files {
	all := files{}
	for _, name := range disk.Files() {
		data, err := disk.Peek(name)
		require.NoError(t, err)
		all[name] = string(data)
	}
	return all
}

func (f files) disk(t *testing.T, seed uint64) *simdisk.Disk {
	disk := simdisk.New(seed)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		require.NoError(t, vfs.MkdirAll(disk, path.Dir(name)))
		require.NoError(t, vfs.WriteFile(disk, name, []byte(f[name])))
	}
	return disk
}

func (f files) with(name, data string) files {
	changed := maps.Clone(f)
	changed[name] = data
	return changed
}

func (f files) flipped(name string, at int) files {
	data := []byte(f[name])
	data[at] ^= 0x10
	return f.with(name, string(data))
}

func (f files) without(name string) files {
	rest := maps.Clone(f)
	delete(rest, name)
	return rest
}

func (f files) ending(suffix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(name string) bool { return !strings.HasSuffix(name, suffix) })
}

func damageIn(t *testing.T, disk *simdisk.Disk) []rillog.Damage {
	t.Helper()
	s, err := Inspect(t.Context(), "/data", InspectConfig{FS: disk})
	require.NoError(t, err)
	require.NoError(t, s.Close())
	return s.Damage
}

func tryRepair(ctx context.Context, cfg StoreConfig) error {
	s, err := Inspect(ctx, "/data", InspectConfig{FS: cfg.FS, Clock: cfg.Clock})
	if err != nil {
		return err
	}
	_, err = s.Repair(ctx)
	return errors.Join(err, s.Close())
}

func byOffset(t *testing.T, l *Log) map[int64]string {
	t.Helper()
	values := map[int64]string{}
	for e, err := range l.Entries(t.Context(), l.Offsets().Start) {
		require.NoError(t, err)
		values[e.Offset] = string(e.Value)
	}
	return values
}

// sample is a store with 14 records in three segments and two epochs. If killed, they are all in the journal too.
func sample(t *testing.T, killed bool) (files, map[int64]string) {
	disk := simdisk.New(1)
	s := openStore(t, disk, defaultTuning())
	l := openLog(t, s, "a", Config{SegmentBytes: 500, IndexBytes: 100})
	for n := range 14 {
		_, _, err := l.Write(t.Context(), encode(t, value(fmt.Sprint("record ", n), 20)), int32(n/7))
		require.NoError(t, errors.Join(err, l.Sync(t.Context())))
	}
	values := byOffset(t, l)
	if !killed {
		require.NoError(t, s.Close(t.Context()))
	}
	return filesOf(t, disk), values
}

// repaired repairs a store, and requires that it then holds all but the records that were said to be lost.
func repaired(t *testing.T, disk *simdisk.Disk, all map[int64]string, found []rillog.Damage) (lost int) {
	t.Helper()
	require.NoError(t, tryRepair(t.Context(), StoreConfig{FS: disk}))
	disk = disk.PowerOff()
	require.Empty(t, damageIn(t, disk))
	want := maps.Clone(all)
	for _, d := range found {
		maps.DeleteFunc(want, func(offset int64, _ string) bool { return d.First <= offset && offset < d.Next })
	}
	s := openStore(t, disk, defaultTuning())
	l := openLog(t, s, "a", Config{})
	require.Equal(t, want, byOffset(t, l), "%v", found)
	next, err := l.Append(t.Context(), Entry{Value: []byte("more")})
	require.NoError(t, err)
	require.EqualValues(t, len(all), next, "no offset is given out twice")
	require.NoError(t, s.Close(t.Context()))
	return len(all) - len(want)
}

func TestDamageToAnyByteOfASegmentCostsOnlyItsBatch(t *testing.T) {
	good, values := sample(t, false)
	require.Empty(t, damageIn(t, good.disk(t, 1)))
	require.Len(t, good.ending(logSuffix), 3)
	for _, name := range good.ending(logSuffix)[1:] {
		// The step is prime to the size of a batch, and so reaches every field.
		for at := 0; at < len(good[name]); at += 5 {
			bad := good.flipped(name, at)
			disk := bad.disk(t, uint64(at))
			found := damageIn(t, disk)
			require.Len(t, found, 1, "%s at %d", name, at)
			require.Equal(t, name, found[0].File)
			require.True(t, found[0].Position <= int64(at) && int64(at) < found[0].Position+found[0].Size, "%v", found[0])
			require.Equal(t, 1, repaired(t, disk, values, found), "%s at %d: %v", name, at, found)
		}
	}
}

func TestEveryKindOfDamageIsNamedAndRepaired(t *testing.T) {
	good, values := sample(t, false)
	logs, index := good.ending(logSuffix), good.ending(offsetSuffix)[0]
	for name, c := range map[string]struct {
		files files
		named string
		lost  int
	}{
		"missing segment":      {good.without(logs[1]), logs[1], 5},
		"missing last segment": {good.without(logs[2]), logs[2], 4},
		"short segment":        {good.with(logs[0], good[logs[0]][:200]), logs[0], 3},
		"short last segment":   {good.with(logs[2], good[logs[2]][:100]), logs[2], 3},
		"long segment":         {good.with(logs[0], good[logs[0]]+"junk"), logs[0], 0},
		"zeroed stretch":       {good.with(logs[1], good[logs[1]][:100]+strings.Repeat("\x00", 200)+good[logs[1]][300:]), logs[1], 3},
		"unlisted segment":     {good.with("/data/a/00000000000000000099.log", "x"), "/data/a/00000000000000000099.log", 0},
		"unlisted log":         {good.with("/data/b/00000000000000000000.log", "x"), "/data/b", 0},
		"index":                {good.flipped(index, 3), index, 0},
		"missing time index":   {good.without(good.ending(timeSuffix)[2]), good.ending(timeSuffix)[2], 0},
		"checkpoint":           {good.flipped("/data/checkpoint", 9), "/data/checkpoint", 0},
		"format":               {good.flipped("/data/format", 1), "/data/format", 0},
		"missing journal":      {good.without("/data/journal.1"), "/data/journal.1", 0},
	} {
		t.Run(name, func(t *testing.T) {
			disk := c.files.disk(t, 1)
			found := damageIn(t, disk)
			require.Equal(t, c.files, filesOf(t, disk), "inspecting changes nothing")
			require.Len(t, found, 1)
			require.Equal(t, c.named, found[0].File)
			require.Equal(t, c.lost, repaired(t, disk, values, found))
		})
	}
}

func TestALostCheckpointHasNoRemedy(t *testing.T) {
	good, _ := sample(t, false)
	disk := good.without("/data/checkpoint").disk(t, 1)
	before := filesOf(t, disk)
	require.ErrorIs(t, tryRepair(t.Context(), StoreConfig{FS: disk}), rillog.ErrCorrupt)
	require.Equal(t, before, filesOf(t, disk))
}

func TestDamageToAnyCommitCostsAtMostItsOwnRecord(t *testing.T) {
	good, values := sample(t, true)
	const journal = "/data/journal.0"
	require.Empty(t, damageIn(t, good.disk(t, 1)))
	var frames []int
	for at, tag := 0, good[journal][:8]; strings.Contains(good[journal][at:], tag); at++ {
		at += strings.Index(good[journal][at:], tag)
		frames = append(frames, at)
	}
	require.Greater(t, len(frames), len(values))
	lost := 0
	for _, at := range frames[:len(frames)-1] { // the last looks like a torn write
		disk := good.flipped(journal, at+30).disk(t, 1)
		found := damageIn(t, disk)
		require.NotEmpty(t, found)
		require.Equal(t, rillog.Damage{File: journal, Position: int64(at)}, rillog.Damage{File: found[0].File, Position: found[0].Position})
		n := repaired(t, disk, values, found)
		require.LessOrEqual(t, n, 1, "%v", found)
		lost += n
	}
	require.Equal(t, 3, lost, "the records that no segment had yet")
}

func TestARepairTakesNoFailedRollForTheEndOfASegment(t *testing.T) {
	disk := simdisk.New(1)
	l := openLog(t, openStore(t, disk, defaultTuning()), "a", Config{})
	fill(t, l, 4, 20)
	values := byOffset(t, l)
	disk = filesOf(t, disk).with("/data/a/"+segmentFile(2, logSuffix), "").without("/data/journal.1").disk(t, 1)
	require.Zero(t, repaired(t, disk, values, damageIn(t, disk)))
}

func TestABatchInsideARecordIsNotTakenForTheLogs(t *testing.T) {
	disk := simdisk.New(1)
	s := openStore(t, disk, defaultTuning())
	l := openLog(t, s, "a", Config{})
	inner := encode(t, "forged")
	inner[7] = 1 // its offset
	copy(inner[12:], "\xff\xff\xff\xff")
	for _, v := range [][]byte{inner, []byte("real")} {
		_, err := l.Append(t.Context(), Entry{Value: v})
		require.NoError(t, err)
	}
	values := byOffset(t, l)
	require.NoError(t, s.Close(t.Context()))
	good := filesOf(t, disk)
	for _, at := range []int{9, 30} { // its length, and its contents
		disk := good.flipped(good.ending(logSuffix)[0], at).disk(t, 1)
		require.Equal(t, 1, repaired(t, disk, values, damageIn(t, disk)))
	}
}

func TestARepairCanBeInterruptedAnywhere(t *testing.T) {
	good, values := sample(t, true)
	segment := good.ending(logSuffix)[0]
	bad := good.flipped(segment, 150)
	found := damageIn(t, bad.disk(t, 1))
	require.Len(t, found, 1)
	for n, done := int64(1), false; !done; n++ {
		for _, after := range []func(*simdisk.Disk) *simdisk.Disk{(*simdisk.Disk).PowerOff, (*simdisk.Disk).Kill} {
			disk := bad.disk(t, uint64(n))
			var calls atomic.Int64
			disk.Intercept(func(op simdisk.Op) error {
				if op.Kind != simdisk.Read && op.Kind != simdisk.Stat && op.Kind != simdisk.Open && op.Kind != simdisk.List && calls.Add(1) >= n {
					return syscall.EIO
				}
				return nil
			})
			done = tryRepair(t.Context(), StoreConfig{FS: disk}) == nil
			disk = after(disk)
			if s, err := tryOpen(filesOf(t, disk).disk(t, 1), defaultTuning()); err == nil {
				_, err = s.Log(t.Context(), "a", Config{})
				require.NoError(t, err, "a store that opens is the old one or the new")
				abandon(s)
			} else {
				require.ErrorContains(t, err, "format")
			}
			require.NoError(t, tryRepair(t.Context(), StoreConfig{FS: disk}))
			require.Equal(t, bad[segment], filesOf(t, disk)[segment+".1.aside"], "call %d", n)
			require.Equal(t, 1, repaired(t, disk, values, found))
		}
	}
}

func TestNoCrashLooksLikeDamage(t *testing.T) {
	for n, done := int64(1), false; !done; n += 3 {
		disk := simdisk.New(uint64(n))
		s := openStore(t, disk, small)
		l := openLog(t, s, "a", smallSegments)
		var calls atomic.Int64
		disk.Intercept(func(simdisk.Op) error {
			if calls.Add(1) >= n {
				return syscall.EIO
			}
			return nil
		})
		var err error
		for i := 0; i < 12 && err == nil; i++ {
			_, err = l.Append(t.Context(), Entry{Key: []byte{byte(i % 3)}, Value: make([]byte, 200+i%2*900)})
		}
		done = errors.Join(err, l.Compact(t.Context(), Compaction{Now: time.Now()}, 12), l.Truncate(t.Context(), 11), l.DeleteBefore(t.Context(), 9)) == nil
		disk = disk.PowerOff()
		abandon(s)
		for _, d := range damageIn(t, disk) {
			require.Contains(t, d.Problem, "index", "only indexes go unsynced; call %d: %v", n, d)
		}
	}
}

// saved collects a snapshot as a data directory.
type saved struct {
	files
	current string
}

func (s *saved) Begin(name string) error {
	s.current = "/data/" + name
	s.files[s.current] = ""
	return nil
}

func (s *saved) Write(p []byte) (int, error) {
	s.files[s.current] += string(p)
	return len(p), nil
}

func TestASnapshotOutlastsRetentionCompactionAndRemoval(t *testing.T) {
	disk := simdisk.New(1)
	s := openStore(t, disk, small)
	logs, want := map[string]*Log{}, map[string]map[int64]string{}
	write := func() {
		for _, l := range logs {
			for n := range 30 {
				_, err := l.Append(t.Context(), Entry{Key: []byte{byte(n % 4)}, Value: []byte(value(fmt.Sprint(l.Offsets().End), 150))})
				require.NoError(t, err)
			}
		}
	}
	for _, name := range []string{"trimmed", "compacted", "removed"} {
		logs[name] = openLog(t, s, name, smallSegments)
	}
	write()
	for name, l := range logs {
		want[name] = byOffset(t, l)
	}
	snap, err := s.Snapshot(t.Context())
	require.NoError(t, err)
	write()
	require.NoError(t, logs["trimmed"].DeleteBefore(t.Context(), 60))
	require.NoError(t, logs["compacted"].Compact(t.Context(), Compaction{Now: time.Now()}, 60))
	require.NotContains(t, byOffset(t, logs["compacted"]), int64(29))
	require.NoError(t, s.Remove(t.Context(), "removed"))
	fill(t, openLog(t, s, "removed", smallSegments), 30, 150)

	out := &saved{files: files{}}
	require.NoError(t, snap.Save(t.Context(), out))
	snap.Close()
	require.NoError(t, s.Close(t.Context()))
	require.Zero(t, disk.OpenFiles())

	copied := out.disk(t, 1)
	require.Empty(t, damageIn(t, copied))
	restored := openStore(t, copied, small)
	require.NotEqual(t, s.ID(), restored.ID())
	for name := range logs {
		require.Equal(t, want[name], byOffset(t, openLog(t, restored, name, smallSegments)), name)
	}
}

func TestAScrubRebuildsIndexesAndASnapshotRefusesDamage(t *testing.T) {
	good, _ := sample(t, false)
	disk := good.flipped(good.ending(offsetSuffix)[1], 2).flipped("/data/checkpoint", 5).disk(t, 1)
	s := openStore(t, disk, small)
	openLog(t, s, "a", Config{IndexBytes: 100})
	require.NoError(t, s.Scrub(t.Context(), "a", unpaced))
	require.Len(t, s.ScrubStore(t.Context()), 1)
	require.Empty(t, damageIn(t, filesOf(t, disk).disk(t, 1)))

	segment := good.ending(logSuffix)[1]
	require.NoError(t, disk.FlipBit(segment, 8*150))
	require.ErrorIs(t, s.Scrub(t.Context(), "a", unpaced), rillog.ErrCorrupt)
	snap, err := s.Snapshot(t.Context())
	require.NoError(t, err)
	defer snap.Close()
	err = snap.Save(t.Context(), &saved{files: files{}})
	require.ErrorIs(t, err, rillog.ErrCorrupt)
	require.ErrorContains(t, err, segment)
}
