package faults

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// longHistory is valid. Its records are read by a group, copied by the stream, or compacted away with their keys.
func longHistory(records int) *history {
	h := newHistory()
	h.retentionRules = map[string]*retentionRule{plainTopic: {}, ledgerTopic: {}, copyTopic: {}, keyedTopic: {compacted: true}}
	logs := map[topicPartition][]entry{}
	for id := range records {
		at := []topicPartition{plain0, ledger0, keyed0}[id%3]
		answered, offset := call{tick(2*id + 1), tick(2*id + 2), done}, int64(len(logs[at]))
		h.writes = append(h.writes, &write{call: answered, topicPartition: at, id: id, producer: "p", offset: offset, tombstone: at == keyed0 && id >= records-3})
		if logs[at] = append(logs[at], entry{offset, id}); at == plain0 {
			h.commits = append(h.commits, &commit{answered, at, "m", offset + 1})
			h.groupOffsets[at] = offset + 1
		}
	}
	for at, entries := range logs {
		h.holds(at, entries...)
		h.readings = append(h.readings, &reading{topicPartition: at, committed: true, entries: entries}, &reading{topicPartition: at, mayHaveGaps: at == plain0, entries: entries})
	}
	h.holds(copy0, logs[ledger0]...)
	h.holds(keyed0)
	return h
}

func BenchmarkCheck(b *testing.B) {
	for _, records := range []int{30_000, 300_000} {
		b.Run(fmt.Sprint(records), func(b *testing.B) {
			h := longHistory(records)
			b.ReportAllocs()
			for b.Loop() {
				require.Empty(b, check(h))
			}
		})
	}
}
