package broker_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestDescribingAGroupOrATransactionCreatesNoTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := open(t, simdisk.New(1), broker.Config{}).Controller()
		_, err := c.DescribeGroup(t.Context(), "readers")
		require.ErrorIs(t, err, rillog.ErrGroupNotFound)
		_, err = c.DescribeTransaction(t.Context(), "writer")
		require.ErrorIs(t, err, rillog.ErrTransactionNotFound)
		for _, topic := range []string{kafka.OffsetsTopic, kafka.TransactionTopic} {
			_, err = c.DescribeTopic(t.Context(), topic)
			require.ErrorIs(t, err, rillog.ErrUnknownTopicOrPartition)
		}
	})
}
