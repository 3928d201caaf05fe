package queue

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
)

// Any Kafka client can enqueue, and its job must stay itself as it moves between topics.
func FuzzJobHeaders(f *testing.F) {
	f.Add([]byte("id"), []byte("5"), []byte("9000"), []byte("2"), int64(7))
	f.Add([]byte{}, []byte("-1"), []byte("9223372036854775807"), []byte("9223372036854775807"), int64(-1))
	f.Fuzz(func(t *testing.T, id, enqueued, due, attempts []byte, written int64) {
		const now = 1000
		e := unwrap(&consumer.Record{Record: rillog.Record{Timestamp: time.UnixMilli(written), Headers: []rillog.Header{
			{Key: headerID, Value: id}, {Key: headerEnqueued, Value: enqueued}, {Key: headerDue, Value: due}, {Key: headerAttempts, Value: attempts},
		}}})
		require.True(t, e.id != "" && len(e.id) <= maxIDSize && e.attempts >= 0 && e.attempts <= maxAttempts, "%+v", e)
		moved := unwrap(&consumer.Record{Record: e.onward(names{}, now)})
		if e.written = now; e.due <= now {
			e.due = 0
		}
		require.Equal(t, e, moved)
	})
}
