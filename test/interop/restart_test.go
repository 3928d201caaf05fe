package interop

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestJavaClientsLoseAndRepeatNothingWhenTheBrokerIsKilled(t *testing.T) {
	t.Parallel()
	s := startRillog(t)
	s.createTopic(t, "orders", 1, nil)
	reader := startJavaConsumer(t, s, "billing", []string{"orders"})
	reader.await(t, "its assignment", func() bool { return len(reader.stdout.lines()) > 0 })

	// A record a batch keeps five requests in flight, so a kill in mid-stream leaves some to retry.
	sent := numbered(0, 5000)
	writer := startJavaProducer(t, s, writing{topic: "orders", messages: sent}, "batch.size=0")
	seen := func() int { return strings.Count(reader.stdout.String(), "\nrecord\t") }
	for range 3 {
		before := seen()
		reader.await(t, "more records", func() bool { return seen() > before || before == len(sent) })
		s.kill(t)
		t.Logf("killed after %d records were read", seen())
		s = serve(t, s.dir, s.addr)
	}
	writer.succeed(t)
	reader.await(t, "all the records", func() bool { return seen() >= len(sent) })
	reader.endInput().succeed(t)

	requireSame(t, sent, messagesOf(parseRecords(t, reader.stdout.lines())))
	require.Equal(t, map[int32]int64{0: int64(len(sent))}, s.committed(t, "billing", "orders"))
	require.Equal(t, len(sent), countRecords(t, s, "orders", int64(len(sent))))
}
