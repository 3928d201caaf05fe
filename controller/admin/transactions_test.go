package admin_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/conntest"
)

// begin leaves a transaction, named like the topic, open in its partitions 0 and 1.
func begin(t *testing.T, conn rillog.Conn, topic string) (p *producer.Producer, both []admin.TopicPartition) {
	p, err := producer.New(conn, producer.Config{TransactionalID: topic, TransactionTimeout: 10 * time.Minute})
	require.NoError(t, err)
	require.NoError(t, p.Begin(t.Context()))
	for partition := range int32(2) {
		require.NoError(t, errorOf(p.Send(t.Context(), rillog.Record{Topic: topic, Value: []byte("v"), Route: rillog.ToPartition(partition)})))
		both = append(both, admin.TopicPartition{Topic: topic, Partition: partition})
	}
	return p, both
}

// abandon closes a producer whose transaction others have ended, which it may report.
func abandon(p *producer.Producer) { _ = p.Close(context.Background()) }

func openAt(t *testing.T, client *admin.Client, partitions []admin.TopicPartition) (starts []int64) {
	producers, err := client.DescribeProducers(t.Context(), partitions...)
	require.NoError(t, err)
	for _, p := range producers {
		starts = append(starts, p.TransactionStart)
	}
	return starts
}

func TestBehaviourARunningTransactionIsDescribedAndAbortedAsAWhole(t *testing.T) {
	each(t, func(t *testing.T, conn rillog.Conn, client *admin.Client) {
		ctx, name := t.Context(), conntest.Topic(t, conn, 2, nil)
		p, both := begin(t, conn, name)
		defer abandon(p)

		info, err := client.DescribeTransaction(ctx, name)
		require.NoError(t, err)
		assert.Equal(t, []any{"Ongoing", 10 * time.Minute, both, onlyBroker(t, client)}, []any{info.State, info.Timeout, info.Partitions, info.Coordinator})
		assert.WithinDuration(t, time.Now(), info.Started, time.Minute)
		listed, err := client.ListTransactions(ctx, 0)
		require.NoError(t, err)
		assert.Contains(t, listed, info.TransactionSummary)
		listed, err = client.ListTransactions(ctx, time.Hour)
		require.NoError(t, err)
		assert.NotContains(t, listed, info.TransactionSummary)
		assert.Equal(t, []int64{0, 0}, openAt(t, client, both))
		hanging, err := client.HangingTransactions(ctx, 0, both...)
		require.NoError(t, err)
		assert.Empty(t, hanging)

		require.ErrorIs(t, client.AbortTransaction(ctx, conntest.Name()), rillog.ErrTransactionNotFound)
		require.ErrorIs(t, client.AbortTransactionAt(ctx, name, 0, 1), rillog.ErrTransactionNotFound)
		require.NoError(t, client.AbortTransactionAt(ctx, name, 0, 0))
		assert.Equal(t, []int64{-1, -1}, openAt(t, client, both))
		require.ErrorIs(t, p.Commit(ctx), rillog.ErrProducerFenced)
	})
}

func TestAHangingTransactionIsFoundAndAbortedOnlyIfEveryCoordinatorDisownsIt(t *testing.T) {
	coordinatorOffline := true
	meddled(t, func(resp kmsg.Response) error {
		switch resp := resp.(type) {
		case *kmsg.ListTransactionsResponse:
			resp.TransactionStates = nil
		case *kmsg.MetadataResponse:
			if coordinatorOffline && len(resp.Topics) == 1 && *resp.Topics[0].Topic == kafka.TransactionTopic {
				resp.Topics[0].Partitions[0].Leader = -1
			}
		}
		return nil
	}, func(t *testing.T, b *broker.Broker, client *admin.Client) {
		ctx := t.Context()
		require.NoError(t, client.CreateTopic(ctx, admin.Topic{Name: "t", Partitions: 2}))
		p, both := begin(t, b, "t")
		defer abandon(p)
		require.ErrorContains(t, client.AbortTransactionAt(ctx, "t", 1, 0), "cannot be told from one that will be finished")

		coordinatorOffline = false
		for idle, want := range map[time.Duration]int{0: 2, time.Second: 2, time.Hour: 0} {
			hanging, err := client.HangingTransactions(ctx, idle, both...)
			require.NoError(t, err)
			assert.Len(t, hanging, want)
		}
		require.NoError(t, client.AbortTransactionAt(ctx, "t", 1, 0))
		assert.Equal(t, []int64{0, -1}, openAt(t, client, both))
	})
}
