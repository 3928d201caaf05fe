package interop

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAnIdempotentLibrdkafkaProducerOutlivesItsTopic(t *testing.T) {
	t.Parallel()
	// Here librdkafka would die of UNKNOWN_PRODUCER_ID.
	t.Run("one batch in flight", func(t *testing.T) { outliveTopic(t, "max.in.flight=1") })
	// librdkafka counts records against its limit of five in flight.
	t.Run("later batches reach the new topic first", func(t *testing.T) {
		if *brokerKind == "kafka" {
			t.Skip("Kafka takes them ahead of the refused one")
		}
		outliveTopic(t, "batch.num.messages=1")
	})
}

// outliveTopic has a deleted topic refuse a batch, which then goes to the new topic with its old sequence. librdkafka
// must see no metadata in between: whatever the broker, it would then fail its records with "Local: Unknown topic".
func outliveTopic(t *testing.T, setting string) {
	s, proxy := startBrokerBehindProxy(t)
	s.createTopic(t, "orders", 1, nil)
	input, feed, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = input.Close() }()
	cmd := exec.Command("kcat", "-b", proxy.addr, "-P", "-t", "orders", "-X", "enable.idempotence=true", "-X", "allow.auto.create.topics=false", "-X", setting)
	cmd.Env, cmd.Stdin = []string{"HOME=" + t.TempDir()}, input
	kcat, admin := start(t, "kcat", cmd), s.admin(t)

	sent := 0
	send := func() { // enough that kcat, which reads in blocks, passes some on
		for range 50 {
			sent++
			_, err := fmt.Fprintf(feed, "%0100d\n", sent)
			require.NoError(t, err)
		}
	}
	end := func() int64 {
		ends, err := admin.ListEndOffsets(t.Context(), "orders")
		require.NoError(t, err)
		return ends["orders"][0].Offset
	}
	var refused kmsg.RecordBatch
	for range 3 {
		kcat.await(t, "records in the topic", func() bool { send(); return end() > 0 })
		proxy.holdProduce.Store(true)
		kcat.await(t, "another batch", func() bool { send(); return len(proxy.held) > 0 })
		held := <-proxy.held
		s.deleteTopic(t, "orders")
		require.NoError(t, held.forward())
		var code int16
		refused, code = held.produced(t)
		require.True(t, kerr.IsRetriable(kerr.ErrorForCode(code)), "the deleted topic answered with code %d", code)
		require.Positive(t, refused.FirstSequence)
		s.createTopic(t, "orders", 1, nil)
		held.release()
	}
	require.NoError(t, feed.Close())
	kcat.succeed(t)

	// A record's number is one more than its sequence.
	stored := strings.Fields(runKcat(t, s, "", "-C", "-t", "orders", "-e"))
	require.Len(t, stored, sent-int(refused.FirstSequence))
	for i, value := range stored {
		require.EqualValues(t, int(refused.FirstSequence)+1+i, number(t, value), "the records from the refused batch on are there once and in order")
	}
	s.stop(t)
	first := s.storedBatches(t, "orders")[0]
	require.Equal(t, refused.FirstSequence, first.FirstSequence, "the producer started afresh")
}
