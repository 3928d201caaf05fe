package broker_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestAConsumerLooksUpMorePartitionsThanFitOneRequest(t *testing.T) {
	if os.Getenv("RILLOG_TEST_WIDE") == "" {
		t.Skip("it takes several seconds; set RILLOG_TEST_WIDE=1")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	b := open(t, simdisk.New(1), broker.Config{Listener: listen(t)})
	// Their names alone are over the broker's limit on a request.
	const topics = 4400
	name := func(i int) string { return fmt.Sprintf("%0240d", i) }
	for i := range topics {
		require.NoError(t, b.Controller().CreateTopic(ctx, controller.Topic{Name: name(i)}))
	}
	p, want := newProducer(t, b), []string{name(0), name(topics / 2), name(topics - 1)}
	for _, topic := range want {
		_, err := p.Send(ctx, rillog.Record{Topic: topic})
		require.NoError(t, err)
	}
	var got []string
	for r, err := range newConsumer(t, dial(t, b), consumer.Config{Match: consumer.Pattern(regexp.MustCompile(`^\d+$`))}).CatchUp(ctx) {
		require.NoError(t, err)
		got = append(got, r.Topic)
	}
	require.ElementsMatch(t, want, got)
}
