package log

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rillog/rillog/log/internal/keyindex"
)

// collidingHash gives the model's five keys two hashes.
func collidingHash(key []byte) uint32 { return uint32(key[0] % 2) }

// keyedModel is a modelled log with an index by key.
type keyedModel struct{ *modelled }

// checkKeys compares every lookup with a scan of the model. It is an action like any
// other, so that the index is often several changes behind.
func (m keyedModel) checkKeys(t *rapid.T) {
	m.log.IndexKeys(true)
	from, pageBytes := m.drawOffset(t, "from"), rapid.SampledFrom([]int{1, 500, 1 << 20}).Draw(t, "page")
	for _, key := range []string{"a", "b", "c", "d", "e", "never written"} {
		convert := func(r KeyedRecord) modelRecord { return modelRecord{r.Offset, r.Timestamp, key, string(r.Value)} }
		want := slices.DeleteFunc(slices.Clone(m.records), func(r modelRecord) bool { return r.key != key })
		last, found, err := m.log.Latest(t.Context(), []byte(key))
		require.NoError(t, err)
		if require.Equal(t, len(want) > 0, found, key); found {
			require.Equal(t, want[len(want)-1], convert(last))
			require.Equal(t, want[len(want)-1].value == "", last.Value == nil)
		}

		var got []modelRecord
		for next, more := from, true; more; {
			var page []KeyedRecord
			page, more, err = m.log.History(t.Context(), []byte(key), next, pageBytes)
			require.NoError(t, err)
			for _, r := range page {
				got, next = append(got, convert(r)), r.Offset+1
			}
		}
		want = slices.DeleteFunc(want, func(r modelRecord) bool { return r.offset < from })
		require.True(t, slices.Equal(want, got), "want %v, and got %v", want, got)
	}
}

// damageKeys spoils or removes one of the index's files, which its goroutine may have replaced by then.
func (m keyedModel) damageKeys(t *rapid.T) {
	which, bit, remove := rapid.IntRange(0, 100).Draw(t, "file"), rapid.Int64Range(0, 8*200).Draw(t, "bit"), rapid.Bool().Draw(t, "remove")
	paths := filesEnding(m.disk, keysSuffix)
	if len(paths) == 0 {
		return
	}
	if path := paths[which%len(paths)]; remove {
		m.log.store.files.Forget(path)
		_ = m.disk.Remove(path)
	} else {
		_ = m.disk.FlipBit(path, bit)
	}
}

func (m keyedModel) switchIndex(t *rapid.T) {
	m.log.IndexKeys(rapid.IntRange(0, 3).Draw(t, "on") > 0)
	m.log.StartIndexing()
}

func (m keyedModel) scrub(t *rapid.T) {
	require.NoError(t, m.log.store.Scrub(t.Context(), "a", unpaced))
}

func TestLookupsByKeyFindWhatAScanDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tune := small
		tune.keyEntries = rapid.SampledFrom([]int{1, 4, 100}).Draw(t, "entries in memory")
		tune.keyBytes = rapid.SampledFrom([]int64{100, 400, 1 << 20}).Draw(t, "bytes in memory")
		if tune.hash = keyindex.Hash; rapid.Bool().Draw(t, "collide") {
			tune.hash = collidingHash
		}
		m := keyedModel{newModelledWith(t, tune)}
		m.log.IndexKeys(true)
		t.Repeat(map[string]func(*rapid.T){
			"append": m.write, "append again": m.write, "append more": m.write, "write": m.write, "write again": m.write,
			"look up": m.checkKeys, "look up again": m.checkKeys, "check": m.checkKeys,
			"compact": m.compact, "wait": m.wait, "restart": m.restart, "truncate": m.truncate, "delete before": m.deleteBefore,
			"expire": m.expire, "reset": m.reset, "damage": m.damageKeys, "switch": m.switchIndex, "scrub": m.scrub,
		})
		m.checkKeys(t)
		m.restart(t)
		m.checkKeys(t)
	})
}
