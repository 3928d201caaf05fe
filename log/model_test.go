package log

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// A history takes milliseconds, so fewer run unless RAPID_CHECKS asks for more.
func init() { _ = flag.Set("rapid.checks", cmp.Or(os.Getenv("RAPID_CHECKS"), "20")) }

// modelRecord has an empty key for none, and an empty value for a tombstone.
type modelRecord struct {
	offset, timestamp int64
	key, value        string
}

func recordOf(e Entry) modelRecord {
	return modelRecord{e.Offset, e.Timestamp.UnixMilli(), string(e.Key), string(e.Value)}
}

func nilIfEmpty(s string) []byte {
	if s == "" {
		return nil
	}
	return []byte(s)
}

// modelled is a log beside its model, which is a slice of records.
type modelled struct {
	disk *simdisk.Disk
	log  *Log
	cfg  Config
	tune tuning
	now  atomic.Int64

	records    []modelRecord
	start, end int64
	// synced is the end that a power cut may not fall short of.
	synced int64
	epoch  int32
	epochs map[int64]int32 // by offset
	// met gives for a record the time of the first compaction that could have seen it.
	met    map[modelRecord]int64
	serial int
}

func newModelled(t *rapid.T) *modelled {
	return newModelledWith(t, rapid.SampledFrom([]tuning{small, defaultTuning()}).Draw(t, "tuning"))
}

func newModelledWith(t *rapid.T, tune tuning) *modelled {
	m := &modelled{
		disk: simdisk.New(rapid.Uint64().Draw(t, "disk")),
		tune: tune,
		cfg: Config{
			SegmentBytes:  rapid.SampledFrom([]int64{600, 2500, 1, 1 << 20}).Draw(t, "segment.bytes"),
			IndexBytes:    rapid.SampledFrom([]int64{1, 200, 4096}).Draw(t, "index.interval.bytes"),
			FlushMessages: rapid.SampledFrom([]int64{1, 1, 7}).Draw(t, "flush.messages"),
		},
		epochs: map[int64]int32{}, met: map[modelRecord]int64{},
	}
	m.now.Store(1000)
	m.open(t)
	t.Cleanup(func() { abandon(m.log.store) })
	return m
}

func (m *modelled) open(t *rapid.T) {
	s, err := open(context.Background(), "/data", StoreConfig{FS: m.disk, Clock: func() time.Time { return time.UnixMilli(m.now.Load()) }}, m.tune)
	require.NoError(t, err)
	l, err := s.Log(t.Context(), "a", m.cfg)
	if err != nil {
		abandon(s)
	}
	require.NoError(t, err)
	m.log = l
}

func (m *modelled) drawOffset(t *rapid.T, label string) int64 {
	return m.end - rapid.Int64Range(0, m.end-m.start).Draw(t, label)
}

// write adds a few batches, some compressed, with timestamps out of order.
func (m *modelled) write(t *rapid.T) {
	var encoded []byte
	first := m.end
	m.epoch += rapid.SampledFrom([]int32{0, 0, 0, 1, 2}).Draw(t, "epoch")
	for range rapid.IntRange(1, 3).Draw(t, "batches") {
		var b batch.Builder
		for range rapid.IntRange(1, 4).Draw(t, "records") {
			r := modelRecord{offset: m.end, timestamp: m.now.Load() - rapid.Int64Range(0, 50).Draw(t, "age")}
			r.key = rapid.SampledFrom([]string{"a", "b", "c", "d", "e", ""}).Draw(t, "key")
			if size := rapid.SampledFrom([]int{1, 60, 0, 400}).Draw(t, "size"); size > 0 {
				m.serial++
				r.value = value(fmt.Sprint(m.serial), size)
			}
			batch.Add(&b, r.timestamp, nilIfEmpty(r.key), nilIfEmpty(r.value), nil)
			delete(m.met, r)
			m.records, m.epochs[m.end] = append(m.records, r), m.epoch
			m.end++
		}
		codec := rapid.SampledFrom([]batch.Codec{batch.None, batch.None, batch.Snappy}).Draw(t, "codec")
		one, err := b.Finish(batch.NoProducer(), codec, m.log.store.coder)
		require.NoError(t, err)
		encoded = append(encoded, one...)
	}
	from, next, err := m.log.Write(t.Context(), encoded, m.epoch)
	require.NoError(t, err)
	require.Equal(t, [2]int64{first, m.end}, [2]int64{from, next})
	if rapid.Bool().Draw(t, "sync") {
		require.NoError(t, m.log.Sync(t.Context()))
		m.synced = m.end
	}
}

func (m *modelled) keep(start, end int64) {
	m.records = slices.DeleteFunc(m.records, func(r modelRecord) bool { return r.offset < start || r.offset >= end })
	m.start, m.end, m.synced = start, end, min(max(m.synced, start), end)
}

func (m *modelled) truncate(t *rapid.T) {
	end := m.drawOffset(t, "cut")
	if end > m.start && end < m.end {
		holder, err := m.log.Read(t.Context(), Range{From: end, To: m.end})
		require.NoError(t, err)
		if base := batch.Batch(holder).BaseOffset(); base < end {
			require.ErrorIs(t, m.log.Truncate(t.Context(), end), rillog.ErrOffsetOutOfRange)
			end = max(base, m.start)
		}
	}
	require.NoError(t, m.log.Truncate(t.Context(), end))
	m.keep(m.start, end)
}

func (m *modelled) deleteBefore(t *rapid.T) {
	start := m.start + rapid.Int64Range(0, m.end-m.start).Draw(t, "deleted")
	require.ErrorIs(t, m.log.DeleteBefore(t.Context(), m.end+1), rillog.ErrOffsetOutOfRange)
	require.NoError(t, m.log.DeleteBefore(t.Context(), start))
	m.keep(start, m.end)
}

func (m *modelled) reset(t *rapid.T) {
	start := rapid.SampledFrom([]int64{0, m.start, m.end, m.end + 7, 1 << 40}).Draw(t, "start")
	require.NoError(t, m.log.Reset(t.Context(), start))
	m.keep(start, start)
}

// expire leaves it to the log where segments end, and checks that all that went was due.
func (m *modelled) expire(t *rapid.T) {
	keep, r := m.drawOffset(t, "keep"), Retention{Bytes: rapid.SampledFrom([]int64{0, 500, 3000}).Draw(t, "bytes")}
	if r.Bytes == 0 {
		r.Before = time.UnixMilli(m.now.Load() - rapid.Int64Range(0, 100).Draw(t, "age"))
	}
	require.NoError(t, m.log.Expire(t.Context(), r, keep))
	start := m.log.Offsets().Start
	require.True(t, m.start <= start && start <= keep, "the start went from %d to %d", m.start, start)
	if start > m.start {
		require.GreaterOrEqual(t, m.log.Size(), r.Bytes)
	}
	for _, gone := range m.records {
		if gone.offset < start && r.Bytes == 0 {
			require.Less(t, gone.timestamp, r.Before.UnixMilli())
		}
	}
	m.keep(start, m.end)
}

func (m *modelled) restart(t *rapid.T) {
	old, least := m.log.store, max(m.synced, m.log.Offsets().Durable)
	switch rapid.SampledFrom([]string{"power cut", "kill", "close"}).Draw(t, "by") {
	case "power cut":
		m.disk = m.disk.PowerOff()
	case "kill":
		if m.disk = m.disk.Kill(); m.cfg.optedOut() {
			least = m.end
		}
	default:
		require.NoError(t, old.Close(t.Context()))
		m.disk, least = m.disk.PowerOff(), m.end
	}
	abandon(old)
	m.open(t)
	end := m.log.Offsets().End
	require.True(t, least <= end && end <= m.end, "the end is %d, and must be from %d to %d", end, least, m.end)
	m.keep(m.start, end)
}

func (m *modelled) wait(t *rapid.T) { m.now.Add(rapid.Int64Range(1, 100).Draw(t, "ms")) }

func (m *modelled) read(t *rapid.T, from int64) (records []modelRecord) {
	for e, err := range m.log.Entries(t.Context(), from) {
		require.NoError(t, err)
		records = append(records, recordOf(e))
	}
	return records
}

func (m *modelled) first(match func(modelRecord) bool) (modelRecord, bool) {
	if i := slices.IndexFunc(m.records, match); i >= 0 {
		return m.records[i], true
	}
	return modelRecord{}, false
}

// check asks every question that a reader can.
func (m *modelled) check(t *rapid.T) {
	ctx, l := t.Context(), m.log
	o := l.Offsets()
	require.Equal(t, [2]int64{m.start, m.end}, [2]int64{o.Start, o.End})
	require.True(t, m.synced <= o.Durable && o.Durable <= o.End, "%+v with %d synced", o, m.synced)

	// Lookups come first, since a scan leaves hints that spare them the index.
	offset := m.drawOffset(t, "lookup")
	e, err := l.Entry(ctx, offset)
	if want, held := m.first(func(r modelRecord) bool { return r.offset == offset }); held {
		require.NoError(t, err)
		require.Equal(t, want, recordOf(e))
	} else {
		require.ErrorIs(t, err, rillog.ErrOffsetOutOfRange)
	}
	at := m.now.Load() - rapid.Int64Range(-1, 200).Draw(t, "ago")
	want, held := m.first(func(r modelRecord) bool { return r.timestamp >= at })
	e, found, err := l.EntryAt(ctx, time.UnixMilli(at))
	require.NoError(t, err)
	if require.Equal(t, held, found); found {
		require.Equal(t, want, recordOf(e))
	}
	if offset < m.end {
		m.checkBatches(t, Range{From: offset, To: m.end, MaxBytes: rapid.IntRange(0, 2000).Draw(t, "max bytes")})
		m.checkEpoch(t, offset)
	}
	for _, outside := range []int64{m.start - 1, m.end + 1} {
		_, err := l.Read(ctx, Range{From: outside, To: math.MaxInt64})
		require.ErrorIs(t, err, rillog.ErrOffsetOutOfRange)
	}
	if got := m.read(t, m.start); !slices.Equal(m.records, got) {
		require.Equal(t, m.records, got)
	}
}

func (m *modelled) checkBatches(t *rapid.T, r Range) {
	batches, err := m.log.Read(t.Context(), r)
	require.NoError(t, err)
	all := slices.Collect(batch.All(batches))
	require.NotEmpty(t, all)
	require.True(t, all[0].BaseOffset() <= r.From && r.From < all[0].NextOffset())
	require.True(t, len(all) == 1 || len(batches) <= r.MaxBytes)
	for i, b := range all {
		require.True(t, i == 0 || b.BaseOffset() == all[i-1].NextOffset())
		require.Equal(t, m.epochs[b.LastOffset()], b.LeaderEpoch())
	}
}

func (m *modelled) checkEpoch(t *rapid.T, offset int64) {
	epoch, next := m.epochs[offset], offset
	for next < m.end && m.epochs[next] == epoch {
		next++
	}
	found, end := m.log.EpochEnd(epoch)
	require.Equal(t, [3]int64{int64(epoch), int64(epoch), next}, [3]int64{int64(m.log.EpochAt(offset)), int64(found), end})
}

func TestTheLogBehavesAsASliceOfRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModelled(t)
		t.Repeat(map[string]func(*rapid.T){
			"": m.check, "append": m.write, "append again": m.write, "append more": m.write, "write": m.write, "wait": m.wait,
			"restart": m.restart, "truncate": m.truncate, "delete before": m.deleteBefore, "expire": m.expire, "reset": m.reset,
		})
	})
}
