package interop

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// kafkaGoReader's fetches wait until the test ends: kafka-go counts an error if the answer to one that timed out is a moment late.
func kafkaGoReader(t *testing.T, s *server, topic string, maxBytes int) *kafka.Reader {
	dialer := &kafka.Dialer{DialFunc: func(ctx context.Context, _, addr string) (net.Conn, error) { return dialUntilEnd(ctx, t, addr) }}
	r := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{s.addr}, Topic: topic, MaxBytes: maxBytes, MaxWait: patience, Dialer: dialer})
	t.Cleanup(func() { _ = r.Close() }) // it commits nothing
	return r
}

func nextWithKafkaGo(t *testing.T, r *kafka.Reader, count int) (offsets []int64) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for range count {
		m, err := r.ReadMessage(ctx)
		require.NoError(t, err, "after %v", offsets)
		offsets = append(offsets, m.Offset)
	}
	return offsets
}

func TestKafkaGoReadsEachRecordOfACompactedTopicOnce(t *testing.T) {
	t.Parallel()
	s := startRillog(t)
	var want []int64
	for _, r := range writeAndCompact(t, s, "compacted") {
		want = append(want, r.offset)
	}
	for _, maxBytes := range []int{1, 10 << 20} {
		require.Equal(t, want, nextWithKafkaGo(t, kafkaGoReader(t, s, "compacted", maxBytes), len(want)))
	}
}

// endInAGap leaves records at offsets 0 to 2, and then none up to the end at 23. The gap
// spans a restart, and has the empty batches that keep two producers' sequences.
func endInAGap(t *testing.T, topic string) *server {
	s := startRillog(t)
	s.createTopic(t, topic, 1, map[string]string{"delete.retention.ms": "0", "max.compaction.lag.ms": "100"})
	erase := func() {
		for range 2 {
			tombstones := make([]message, 5)
			for i := range tombstones {
				tombstones[i] = message{"gone", null}
			}
			writeWithRillog(t, s, writing{topic, "none", tombstones})
		}
	}
	writeWithRillog(t, s, writing{topic, "none", numbered(0, 3)})
	erase()
	s.stop(t)
	s = serve(t, s.dir, s.addr)
	erase()
	s.setTopicSetting(t, topic, "cleanup.policy", "compact")
	await(t, "compaction", func() bool {
		// With -e kcat returns only once it has got to the end.
		return strings.Join(strings.Fields(runKcat(t, s, "", "-C", "-e", "-t", topic, "-f", `%o\n`)), ",") == "0,1,2"
	})
	return s
}

func TestKafkaGoGetsToAnEndThatLiesBehindAGap(t *testing.T) {
	t.Parallel()
	const topic, end = "gapped", 23
	s := endInAGap(t, topic)

	conn, err := kafka.DialLeader(t.Context(), "tcp", s.addr, topic, 0)
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close()) }()
	for _, from := range []int64{3, 12, end - 1} {
		_, err := conn.Seek(from, kafka.SeekAbsolute)
		require.NoError(t, err)
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
		batch := conn.ReadBatch(1, 1<<20)
		m, err := batch.ReadMessage()
		require.Error(t, err, "it was given offset %d", m.Offset)
		require.NoError(t, batch.Close())
		at, _ := conn.Offset()
		require.EqualValues(t, end, at, "from %d", from)
	}
	atEnd := conn.ReadBatchWith(kafka.ReadBatchConfig{MinBytes: 1, MaxBytes: 1 << 20, MaxWait: pollEvery})
	_, err = atEnd.ReadMessage()
	require.ErrorIs(t, err, kafka.RequestTimedOut)
	require.ErrorIs(t, atEnd.Close(), kafka.RequestTimedOut)

	r := kafkaGoReader(t, s, topic, 1<<20)
	require.Equal(t, []int64{0, 1, 2}, nextWithKafkaGo(t, r, 3))
	idle, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err = r.ReadMessage(idle)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	stats := r.Stats()
	require.Zero(t, stats.Errors)
	require.Less(t, stats.Fetches, int64(10), "it spins")
	writeWithRillog(t, s, writing{topic, "none", numbered(3, 4)})
	require.Equal(t, []int64{end}, nextWithKafkaGo(t, r, 1))
}

func TestFranzWaitsAtAnEndThatLiesBehindAGap(t *testing.T) {
	t.Parallel()
	const topic = "gapped"
	s := endInAGap(t, topic)
	c := s.franz(t, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	poll := func(wait time.Duration) (offsets string) {
		ctx, cancel := context.WithTimeout(t.Context(), wait)
		defer cancel()
		for r := range c.PollFetches(ctx).RecordsAll() {
			offsets += fmt.Sprint(r.Offset, " ")
		}
		return offsets
	}
	require.Equal(t, "0 1 2 ", poll(patience))
	require.Empty(t, poll(time.Second/2))
	writeWithRillog(t, s, writing{topic, "none", numbered(3, 4)})
	require.Equal(t, "23 ", poll(patience))
}
