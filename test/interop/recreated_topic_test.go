package interop

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnIdempotentLibrdkafkaProducerOutlivesItsTopic(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	s.createTopic(t, "orders", 1, nil)
	input, feed, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = input.Close() }()
	cmd := exec.Command("kcat", "-b", s.addr, "-P", "-t", "orders", "-X", "enable.idempotence=true", "-X", "allow.auto.create.topics=false")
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
	for range 3 {
		kcat.await(t, "records in the topic", func() bool { send(); return end() > 0 })
		_, err = admin.DeleteTopic(t.Context(), "orders")
		require.NoError(t, err)
		// The batch that is refused now is a retry when it reaches the new topic, and librdkafka then dares not start afresh.
		send()
		s.createTopic(t, "orders", 1, nil)
	}
	kcat.await(t, "records in the last topic", func() bool { send(); return end() > 0 })
	require.NoError(t, feed.Close())
	kcat.succeed(t)

	stored := strings.Fields(runKcat(t, s, "", "-C", "-t", "orders", "-e"))
	require.NotEmpty(t, stored)
	for i, value := range stored {
		require.EqualValues(t, sent-len(stored)+1+i, number(t, value), "the last records are there once and in order")
	}
}
