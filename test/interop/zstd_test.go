package interop

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestJavasBatchesAtZstdLevel22AreTakenAndRead(t *testing.T) {
	t.Parallel()
	s, w := startBroker(t), writing{topic: "t", messages: numbered(0, 5)}
	s.createTopic(t, w.topic, 1, nil)
	startJavaProducer(t, s, w, "compression.type=zstd", "compression.zstd.level=22", "linger.ms=1000").finish(t)
	for i, r := range readWithRillog(t, s, reading{group: "g", topics: []string{w.topic}, count: len(w.messages)}) {
		require.Equal(t, w.messages[i], r.message)
	}
}
