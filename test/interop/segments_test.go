package interop

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// storedBatches reads a topic's segment files without any of Rillog's code.
// Stop the server first: until then the newest batches may be in its journal alone.
func (s *server) storedBatches(t *testing.T, topic string) []kmsg.RecordBatch {
	t.Helper()
	const beforeLength = 12 // the base offset and the length itself
	var batches []kmsg.RecordBatch
	for _, file := range s.files(t, topic, ".log") {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		for len(data) > 0 {
			var b kmsg.RecordBatch
			require.NoError(t, b.ReadFrom(data), file)
			batches, data = append(batches, b), data[beforeLength+b.Length:]
		}
	}
	return batches
}

func codecOf(b kmsg.RecordBatch) string { return codecs[b.Attributes&7] }
