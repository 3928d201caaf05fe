package interop

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryClientReadsWhatEveryClientWroteWithEveryCodec(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	sent := numbered(0, 300)
	began := time.Now().UnixMilli()
	var topics []string
	for _, c := range clients {
		for _, codec := range codecs {
			topic := c.name + "-" + codec
			topics = append(topics, topic)
			written := t.Run("write/"+topic, func(t *testing.T) {
				s.createTopic(t, topic, 2, nil)
				c.write(t, s, writing{topic, codec, sent})
			})
			require.True(t, written)
		}
	}

	// franz-go's view is checked against what was sent, and all others against it.
	count := len(topics) * len(sent)
	want := byPartition(readWithFranz(t, s, reading{group: "reference", topics: topics, count: count}))
	for _, topic := range topics {
		records := slices.DeleteFunc(slices.Clone(want), func(r record) bool { return r.topic != topic })
		requireSentInOrder(t, sent, records)
		for _, r := range records {
			require.Equal(t, "from="+topic, r.headers)
			require.WithinRange(t, time.UnixMilli(r.timestamp), time.UnixMilli(began), time.Now())
		}
	}
	for _, c := range clients {
		t.Run("read/"+c.name, func(t *testing.T) {
			requireSame(t, want, byPartition(c.read(t, s, reading{group: c.name, topics: topics, count: count})))
			for _, topic := range topics {
				assert.Equal(t, nextOffsets(want, topic), s.committed(t, c.name, topic), topic)
			}
		})
	}

	s.stop(t)
	for _, topic := range topics {
		stored := map[string]int{}
		for _, b := range s.storedBatches(t, topic) {
			stored[codecOf(b)] += int(b.NumRecords)
		}
		_, codec, _ := strings.Cut(topic, "-")
		assert.Equal(t, map[string]int{codec: len(sent)}, stored, "records on disk in %s, by codec", topic)
	}
}

// requireSentInOrder checks that each message is there once, and that each
// partition holds its share in the order of sending, from offset 0.
func requireSentInOrder(t *testing.T, sent []message, records []record) {
	t.Helper()
	require.ElementsMatch(t, sent, messagesOf(records))
	stored := map[int32][]int{}
	for _, r := range records {
		require.Len(t, stored[r.partition], int(r.offset), "records before offset %d of %s", r.offset, r.topic)
		stored[r.partition] = append(stored[r.partition], slices.Index(sent, r.message))
	}
	for _, order := range stored {
		require.IsIncreasing(t, order)
	}
}

func TestEachClientResumesWhereAnotherCommitted(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	s.createTopic(t, "relay", 3, nil)
	// The first client also goes last, so that every client's commits are used.
	for i, c := range append(slices.Clone(clients), clients[0]) {
		sent := numbered(i*30, (i+1)*30)
		writeWithFranz(t, s, writing{"relay", "none", sent})
		got := c.read(t, s, reading{group: "relay", topics: []string{"relay"}, count: len(sent)})
		require.ElementsMatch(t, sent, messagesOf(got), c.name)
	}
}

func TestKeysLandOnTheSamePartitionFromJavaAndFromUs(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	s.createTopic(t, "keys", 7, nil)
	// Every length of tail that murmur2 treats apart, with bytes above 127 in each place.
	sent := append(numbered(0, 1000), message{"", "empty"})
	for _, key := range []string{"a", "é", "€", "😀", "aé", "éa", "abcdé", "abcd€", "abcd😀a"} {
		sent = append(sent, message{key, "short"})
	}
	writeWithJava(t, s, writing{"keys", "none", sent})
	writeWithRillog(t, s, writing{"keys", "none", sent})

	records := readWithFranz(t, s, reading{group: "keys", topics: []string{"keys"}, count: 2 * len(sent)})
	assert.Len(t, nextOffsets(records, "keys"), 7, "partitions used")
	partitions := map[string][]int32{}
	for _, r := range records {
		partitions[r.key] = append(partitions[r.key], r.partition)
	}
	for _, m := range sent {
		pair := partitions[m.key]
		require.Len(t, pair, 2, "key %q", m.key)
		require.Equal(t, pair[0], pair[1], "key %q", m.key)
	}
}
