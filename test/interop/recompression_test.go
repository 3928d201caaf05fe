package interop

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryClientReadsWhatTheBrokerRecompressed(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	sent := numbered(0, 300)
	topics := []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"} // in the order of codecs
	for i, topic := range topics {
		s.createTopic(t, topic, 1, map[string]string{
			"compression.type": topic, "compression.gzip.level": "9", "compression.lz4.level": "17", "compression.zstd.level": "22",
		})
		writeWithFranz(t, s, writing{topic, codecs[(i+1)%len(codecs)], sent})
	}
	for _, c := range clients {
		t.Run(c.name, func(t *testing.T) {
			byTopic := map[string][]record{}
			for _, r := range c.read(t, s, reading{group: c.name, topics: topics, count: len(topics) * len(sent)}) {
				byTopic[r.topic] = append(byTopic[r.topic], r)
			}
			for _, topic := range topics {
				require.Equal(t, sent, messagesOf(byTopic[topic]), topic)
			}
		})
	}
	s.stop(t)
	for i, topic := range topics {
		for _, b := range s.storedBatches(t, topic) {
			assert.Equal(t, codecs[i], codecOf(b))
		}
	}
}
