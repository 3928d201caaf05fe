package interop

import (
	"context"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEveryClientReadsACompactedTopic(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	want := writeAndCompact(t, s, "compacted")
	for _, c := range clients {
		for _, oneBatch := range []bool{false, true} {
			group := fmt.Sprintf("%s,oneBatch=%t", c.name, oneBatch)
			t.Run(group, func(t *testing.T) {
				requireSame(t, want, c.read(t, s, reading{group, []string{"compacted"}, len(want), oneBatch}))
				assert.Equal(t, nextOffsets(want, "compacted"), s.committed(t, group, "compacted"))
			})
		}
	}

	s.stop(t)
	if *brokerKind == "rillog" {
		empty := func(b kmsg.RecordBatch) bool { return b.NumRecords == 0 }
		require.True(t, slices.ContainsFunc(s.storedBatches(t, "compacted"), empty), "no batch is empty")
	}
}

// writeAndCompact leaves a topic with gaps at its start, inside batches of each
// codec, between batches and across segments. It returns the records that remain.
func writeAndCompact(t *testing.T, s *server, topic string) []record {
	t.Helper()
	// Compaction starts afterwards, so that what was written can be read back whole.
	s.createTopic(t, topic, 1, map[string]string{"segment.bytes": "1048576", "min.cleanable.dirty.ratio": "0"})
	noise := rand.NewChaCha8([32]byte{})
	count := 0
	write := func(codec string, n, size int, key func(int) string) {
		var messages []message
		for i := range n {
			value := make([]byte, size/2)
			_, _ = noise.Read(value) // never fails
			messages = append(messages, messageOf([]byte(key(i)), hex.AppendEncode(nil, value)))
		}
		writeWithRillog(t, s, writing{topic, codec, messages})
		count += n
	}
	overwritten := func(i int) string { return fmt.Sprint("overwritten-", i%10) }
	write("none", 20, 100, overwritten)
	for _, codec := range codecs {
		write(codec, 40, 100, func(i int) string {
			if i%3 == 1 {
				return fmt.Sprint(codec, "-", i)
			}
			return overwritten(i)
		})
		write(codec, 20, 100, overwritten)
	}
	write("none", 60, 50_000, overwritten)
	write("gzip", 5, 0, overwritten) // tombstones
	write("none", 3, 100, overwritten)
	// The active segment is never compacted, so it must hold nothing that could be.
	write("none", 25, 50_000, func(i int) string { return fmt.Sprint("filler-", i) })

	all := readWithFranz(t, s, reading{group: "before", topics: []string{topic}, count: count})
	last := map[string]int64{}
	for _, r := range all {
		last[r.key] = r.offset
	}
	want := slices.DeleteFunc(all, func(r record) bool { return last[r.key] != r.offset })

	s.setTopicSetting(t, topic, "cleanup.policy", "compact")
	await(t, "compaction", func() bool { return countRecords(t, s, topic, int64(count)) == len(want) })
	return want
}

// countRecords counts those below end in a topic of one partition.
func countRecords(t *testing.T, s *server, topic string, end int64) int {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	c := s.franz(t, kgo.ConsumeTopics(topic))
	defer c.Close()
	count := 0
	for next := int64(0); next < end; {
		fetches := c.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "at offset %d", next)
		for r := range fetches.RecordsAll() {
			count, next = count+1, r.Offset+1
		}
	}
	return count
}
