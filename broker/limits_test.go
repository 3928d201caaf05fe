package broker_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/secure/securetest"
	"github.com/rillog/rillog/internal/secure/tlsfiles"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestAGroupIDMayFillItsLimitButNotPassIt(t *testing.T) {
	b := open(t, simdisk.New(1), broker.Config{Groups: broker.Groups{OffsetsPartitions: 1}})
	sent := send(t, newProducer(t, b), "orders", 1, 10)
	require.Equal(t, sent, read(t, b, "orders", strings.Repeat("g", 1024)))
	require.ErrorIs(t, b.Controller().DeleteGroup(t.Context(), strings.Repeat("g", 1025)), rillog.ErrInvalidGroupID)
}

func TestAPEMFileMayFillItsLimitButIsNotCutShort(t *testing.T) {
	files := issue(securetest.NewAuthority(t), "b")
	pem, err := os.ReadFile(files.CAFile)
	require.NoError(t, err)
	load := func(size int) error {
		require.NoError(t, os.WriteFile(files.CAFile, append(bytes.Repeat([]byte("\n"), size-len(pem)), pem...), 0o600))
		_, err := tlsfiles.Load(*files, nil)
		return err
	}
	require.NoError(t, load(4<<20))
	require.ErrorContains(t, load(4<<20+1), "larger than 4194304 bytes")
}

func TestAnUnauthenticatedClientGetsEightRequests(t *testing.T) {
	c := connect(t, openSecured(t, withACLs()))
	for range 8 {
		answerTo[*kmsg.ApiVersionsResponse](t, c, kmsg.NewPtrApiVersionsRequest())
	}
	_, err := c.ask(kmsg.NewPtrApiVersionsRequest())
	require.Error(t, err)
}

func TestAConsumerReadsMorePartitionsThanFitOneRequest(t *testing.T) {
	if os.Getenv("RILLOG_TEST_WIDE") == "" {
		t.Skip("it takes several seconds; set RILLOG_TEST_WIDE=1")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	b := open(t, simdisk.New(1), broker.Config{Listener: listen(t)})
	var topics []string
	for i := range 4 {
		topics = append(topics, fmt.Sprint("t", i))
		require.NoError(t, b.Controller().CreateTopic(ctx, controller.Topic{Name: topics[i], Partitions: 8500}))
	}
	p, c := newProducer(t, b), newConsumer(t, dial(t, b), consumer.Config{Topics: topics})
	for _, topic := range []string{"t3", "t0", "t2", "t1"} {
		_, err := p.Send(ctx, rillog.Record{Topic: topic, Route: rillog.ToPartition(8499)})
		require.NoError(t, err)
		records, err := c.Poll(ctx)
		require.NoError(t, err)
		require.Len(t, records, 1)
		require.Equal(t, topic, records[0].Topic)
	}
	got := 0
	for _, err := range newConsumer(t, dial(t, b), consumer.Config{Topics: topics}).CatchUp(ctx) {
		require.NoError(t, err)
		got++
	}
	require.Equal(t, 4, got)
}
