package log

import (
	"context"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// aging is a log on a clock that the test sets.
type aging struct {
	*Log
	t    *testing.T
	disk *simdisk.Disk
	wall atomic.Int64
}

func year(y int) time.Time { return time.Date(y, 1, 1, 0, 0, 0, 0, time.UTC) }

func newAging(t *testing.T) *aging {
	a := &aging{t: t}
	a.setClock(year(2030))
	a.open(simdisk.New(1))
	return a
}

func (a *aging) setClock(now time.Time) { a.wall.Store(now.UnixMilli()) }
func (a *aging) pass(d time.Duration)   { a.wall.Add(d.Milliseconds()) }
func (a *aging) now() time.Time         { return time.UnixMilli(a.wall.Load()) }

func (a *aging) storeConfig() StoreConfig { return StoreConfig{FS: a.disk, Clock: a.now} }

func (a *aging) open(disk *simdisk.Disk) {
	a.disk = disk
	s, err := Open(context.Background(), "/data", a.storeConfig())
	require.NoError(a.t, err)
	a.t.Cleanup(func() { abandon(s) })
	a.Log = openLog(a.t, s, "t-0", Config{SegmentBytes: 2500, SegmentAge: 1000 * time.Hour})
}

func (a *aging) restart() {
	require.NoError(a.t, a.store.Close(a.t.Context()))
	a.open(a.disk.PowerOff())
}

func (a *aging) put(dated time.Time, key string, size int) {
	_, err := a.Append(a.t.Context(), Entry{Timestamp: dated, Key: []byte(key), Value: make([]byte, size)})
	require.NoError(a.t, err)
}

// wantStart applies a retention of an hour.
func (a *aging) wantStart(want int64) {
	a.t.Helper()
	require.NoError(a.t, a.Expire(a.t.Context(), Retention{Before: a.now().Add(-time.Hour)}, math.MaxInt64))
	require.Equal(a.t, want, a.Offsets().Start)
}

func TestASegmentWithAFutureRecordAgesFromItsLastWrite(t *testing.T) {
	for name, between := range map[string]func(*aging){
		"running":   func(*aging) {},
		"restarted": (*aging).restart,
		"rolled":    func(a *aging) { a.put(a.now(), "next", 2400) },
	} {
		t.Run(name, func(t *testing.T) {
			a := newAging(t)
			a.put(year(2100), "future", 100)
			a.pass(30 * time.Minute)
			a.put(a.now(), "ordinary", 100)
			a.pass(59 * time.Minute)
			between(a)
			a.wantStart(0)
			a.pass(2 * time.Minute)
			a.wantStart(2)
		})
	}
}

func TestACrashDoesNotMakeAFutureRecordOlderThanItIs(t *testing.T) {
	for name, repair := range map[string]bool{"recovered": false, "repaired": true} {
		t.Run(name, func(t *testing.T) {
			a := newAging(t)
			a.put(a.now(), "old", 100)
			a.put(a.now(), "old", 100)
			a.restart()
			a.pass(100 * time.Hour)
			a.put(year(2100), "future", 100)
			a.disk = a.disk.PowerOff()
			if repair {
				require.NoError(t, a.disk.FlipBit(filesEnding(a.disk, logSuffix)[0], 8*100))
				require.NoError(t, tryRepair(context.Background(), a.storeConfig()))
			}
			a.open(a.disk)
			a.pass(59 * time.Minute)
			a.wantStart(0)
			a.pass(2 * time.Minute)
			a.wantStart(3)
		})
	}
}

func TestRecordsWrittenWhileTheClockWasBehindKeepTheirOwnAge(t *testing.T) {
	a := newAging(t)
	a.setClock(year(1971))
	a.put(year(2030), "k", 100)
	a.wantStart(0)
	a.setClock(year(2030).Add(59 * time.Minute))
	a.wantStart(0)
	a.pass(2 * time.Minute)
	a.wantStart(1)
}

func TestRecordsWrittenWhileTheClockWasAheadAgeFromItsCorrection(t *testing.T) {
	a := newAging(t)
	a.setClock(year(2100))
	a.put(a.now(), "k", 100)
	a.restart()
	a.setClock(year(2030))
	a.wantStart(0)
	a.pass(59 * time.Minute)
	a.restart()
	a.wantStart(0)
	a.pass(2 * time.Minute)
	a.wantStart(1)
}

func TestAFutureRecordDoesNotStopCompactionWithAMinimumAge(t *testing.T) {
	a := newAging(t)
	a.put(year(2100), "k", 1000)
	a.put(a.now(), "k", 1000)
	a.put(a.now(), "next", 1000)
	size := a.Size()
	for _, shrinks := range []bool{false, true} {
		a.pass(40 * time.Minute)
		require.NoError(t, a.Compact(t.Context(), Compaction{MinAge: time.Hour}, math.MaxInt64))
		require.Equal(t, shrinks, a.Size() < size)
	}
}
