package broker_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/producer"
)

func TestAnInboxDeletesWhatWasTakenOrAbortedAndKeepsWhatIsUndecided(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Configure: fewInternalPartitions}, func(t *testing.T, c *brokertest.Cluster) {
		ctx, q, inbox := t.Context(), openQueue(t, c.Conn(), "jobs"), kafka.QueueInbox("jobs")
		txns, err := producer.New(c.Conn(), producer.Config{TransactionalID: "t", TransactionTimeout: 10 * time.Minute})
		require.NoError(t, err)
		closeAtEnd(t, txns)
		write := func(p *producer.Producer, args string) {
			_, err := p.Send(ctx, rillog.Record{Topic: inbox, Route: rillog.ToPartition(0), Value: []byte(args)})
			require.NoError(t, err)
		}
		keptAfterAMinute := func() int64 {
			time.Sleep(time.Minute)
			p, err := c.Replica(c.Leader(inbox, 0), inbox, 0)
			require.NoError(t, err)
			return p.Offsets().End - p.Offsets().Start
		}
		require.Zero(t, keptAfterAMinute())

		// If these have filled the disk, no job can follow them.
		require.NoError(t, txns.Begin(ctx))
		write(txns, "aborted")
		require.NoError(t, txns.Abort(ctx))
		require.Zero(t, keptAfterAMinute())

		plain := newProducer(t, c.Conn())
		write(plain, "before")
		require.NoError(t, txns.Begin(ctx))
		write(txns, "committed")
		write(plain, "behind")
		require.EqualValues(t, 2, keptAfterAMinute())
		for _, topic := range []string{inbox, kafka.QueueLog("jobs")} {
			leader := c.Leader(topic, 0)
			c.Kill(leader)
			require.EqualValues(t, 2, keptAfterAMinute())
			c.Restart(leader)
			c.Settle()
		}
		require.NoError(t, txns.Commit(ctx))
		require.Zero(t, keptAfterAMinute())

		page, err := q.Jobs(ctx, queue.Filter{})
		require.NoError(t, err)
		var taken []string
		for _, job := range page.Jobs {
			taken = append(taken, string(job.Args))
		}
		require.Equal(t, []string{"before", "committed", "behind"}, taken)
	})
}
