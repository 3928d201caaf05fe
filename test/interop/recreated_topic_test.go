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

// The batch that the deleted topic refuses goes to the new one with its old sequence. librdkafka would die of
// UNKNOWN_PRODUCER_ID for that retry, or for a batch behind it. It must see no metadata while the topic is
// absent: whatever the broker, it would then fail its records with "Local: Unknown topic".
func TestAnIdempotentLibrdkafkaProducerOutlivesItsTopic(t *testing.T) {
	t.Parallel()
	s, proxy := startBrokerBehindProxy(t)
	s.createTopic(t, "orders", 1, nil)
	input, feed, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = input.Close() }()
	// With small batches, those that are in flight behind the refused one reach the new topic before it.
	cmd := exec.Command("kcat", "-b", proxy.addr, "-P", "-t", "orders",
		"-X", "enable.idempotence=true", "-X", "allow.auto.create.topics=false", "-X", "batch.num.messages=10")
	if *brokerKind == "kafka" { // which would take such a batch, and then refuse the earlier one for good
		cmd.Args = append(cmd.Args, "-X", "max.in.flight=1")
	}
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
