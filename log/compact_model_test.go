package log

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const modelTombstoneAge = 40 * time.Millisecond

// replayed gives each key's value, as a reader from the start would find it.
func replayed(records []modelRecord) map[string]string {
	values := map[string]string{}
	for _, r := range records {
		if values[r.key] = r.value; r.value == "" || r.key == "" {
			delete(values, r.key)
		}
	}
	return values
}

// pass runs one compaction, and requires a reason for each record that is gone.
func (m *modelled) pass(t *rapid.T, c Compaction, keep int64, held bool) {
	c.TombstoneAge = modelTombstoneAge
	m.log.HoldTombstones(held)
	require.NoError(t, m.log.Compact(t.Context(), c, keep))
	now, left := m.now.Load(), m.read(t, m.start)
	rest := left
	for i, r := range m.records {
		if _, met := m.met[r]; !met && r.offset < keep {
			m.met[r] = now
		}
		if len(rest) > 0 && rest[0] == r {
			rest = rest[1:]
			continue
		}
		require.Less(t, r.offset, keep, "%v is gone", r)
		require.LessOrEqual(t, r.timestamp, now-c.MinAge.Milliseconds(), "%v is gone too young", r)
		replaced := r.key != "" && slices.ContainsFunc(m.records[i+1:], func(l modelRecord) bool { return l.key == r.key && l.offset < keep })
		spent := r.value == "" && !held && now >= m.met[r]+modelTombstoneAge.Milliseconds()
		require.True(t, replaced || spent, "%v is gone for no reason", r)
	}
	require.Empty(t, rest, "records that were never written, or not in this order")
	require.Equal(t, replayed(m.records), replayed(left))
	m.records = left
}

func (m *modelled) compact(t *rapid.T) {
	m.pass(t, Compaction{
		MinAge:        rapid.SampledFrom([]time.Duration{0, 0, 30 * time.Millisecond}).Draw(t, "min age"),
		MaxAge:        rapid.SampledFrom([]time.Duration{0, 50 * time.Millisecond}).Draw(t, "max age"),
		MinDirtyShare: rapid.SampledFrom([]float64{0, 0, 0.5}).Draw(t, "dirty share"),
		MaxKeys:       rapid.IntRange(0, 3).Draw(t, "max keys"),
	}, m.drawOffset(t, "keep"), rapid.IntRange(0, 3).Draw(t, "hold") == 3)
}

// compactFully requires that, given time, nothing is left but what must be.
func (m *modelled) compactFully(t *rapid.T) {
	values := replayed(m.records)
	want := slices.DeleteFunc(slices.Clone(m.records), func(r modelRecord) bool {
		return r.value == "" || r.key != "" && values[r.key] != r.value
	})
	for range 2 { // the first starts the tombstones' time
		m.now.Add(modelTombstoneAge.Milliseconds())
		m.pass(t, Compaction{MaxAge: time.Millisecond}, m.end, false)
	}
	require.True(t, slices.Equal(want, m.records), "want %v, and got %v", want, m.records)
}

func TestCompactionDropsOnlyWhatIsReplacedAndInTheEndAllOfIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModelled(t)
		t.Repeat(map[string]func(*rapid.T){
			"": m.check, "append": m.write, "append again": m.write, "write": m.write, "compact": m.compact, "compact again": m.compact,
			"wait": m.wait, "restart": m.restart, "truncate": m.truncate, "delete before": m.deleteBefore, "expire": m.expire,
		})
		m.compactFully(t)
		m.restart(t)
		m.check(t)
	})
}
