package integration_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

func (r *rig) powerCut() {
	r.PowerOff(1)
	r.Restart(1)
	r.Settle()
}

func TestATransactionTakesEffectWhollyAtItsCommit(t *testing.T) {
	lone(t, func(t *testing.T, r *rig, p *instance) {
		began := time.Now()
		require.NoError(t, p.write("first", 1))
		r.want(-1)
		require.Equal(t, errcode.Of(rillog.ErrUnstableOffsetCommit), r.fetchOffset(true).ErrorCode)
		require.NoError(t, p.end(true))
		r.want(1, "first")
		require.NoError(t, p.write("aborted", 2))
		require.NoError(t, p.end(false))
		require.NoError(t, p.write("second", 3))
		require.Zero(t, time.Since(began), "no request had to back off")

		r.powerCut()
		r.want(1, "first")
		require.NoError(t, p.end(true))
		r.powerCut()
		r.want(3, "first", "second")
	})
}

func TestALateWriteOpensNoTransaction(t *testing.T) {
	lone(t, func(t *testing.T, r *rig, p *instance) {
		require.NoError(t, p.write("aborted", 1))
		late, want := *p, rillog.ErrTxnAbortable
		if p.bumps {
			want = rillog.ErrInvalidProducerEpoch
		}
		require.NoError(t, p.end(false))
		require.ErrorIs(t, late.produce(0, "late", -1), want)
		require.ErrorIs(t, late.commitOffset(2), want)
		require.ErrorIs(t, p.produce(0, "unsafe", 1), rillog.ErrInvalidRequiredAcks)
		r.awaitStable()
		r.want(-1)
	})
}

func TestADeposedCoordinatorCannotVouchForALateWrite(t *testing.T) {
	brokertest.Run(t, cluster(1, false), func(t *testing.T, c *brokertest.Cluster) {
		r := newRig(t, c)
		p := r.start(false)
		require.NoError(t, p.send(0, "aborted"))
		// The abort comes from a successor that the coordinator has not heard of.
		require.NoError(t, r.abortAt(0, p.id, p.epoch, 1))
		require.ErrorIs(t, p.produce(0, "late", -1), rillog.ErrNotEnoughReplicas)
		_, stable := r.read(topic, 0)
		require.True(t, stable)
	})
}

func TestANewInstanceFencesTheOldOnEveryPartition(t *testing.T) {
	lone(t, func(t *testing.T, r *rig, old *instance) {
		require.NoError(t, old.send(0, "zombie"))
		fresh := r.start(old.bumps)
		require.Equal(t, old.id, fresh.id)
		require.ErrorIs(t, old.produce(0, "zombie", -1), rillog.ErrInvalidProducerEpoch)
		require.ErrorIs(t, old.produce(1, "zombie", -1), rillog.ErrInvalidProducerEpoch)
		require.ErrorIs(t, old.commitOffset(9), rillog.ErrInvalidProducerEpoch)
		require.ErrorIs(t, old.end(true), rillog.ErrProducerFenced)
		require.NoError(t, fresh.write("fresh", 1))
		require.NoError(t, fresh.end(true))
		r.want(1, "fresh")
	})
}

func TestAParkedFetchWakesAtTheTimeoutWithItsAbortList(t *testing.T) {
	lone(t, func(t *testing.T, r *rig, p *instance) {
		require.NoError(t, p.write("abandoned", 1))
		time.Sleep(299 * time.Second)
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.PartitionMaxBytes = 1
		req := kmsg.NewPtrFetchRequest()
		req.IsolationLevel, req.MinBytes, req.MaxWaitMillis = 1, 1, 5000
		meta, err := r.links.Refresh(t.Context(), []string{topic}, false)
		require.NoError(t, err)
		req.Topics = []kmsg.FetchRequestTopic{{TopicID: meta.Topics[topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
		began := time.Now()
		resp, err := call(r, client.Leader(topic, 0), req, func(resp *kmsg.FetchResponse) int16 { return resp.Topics[0].Partitions[0].ErrorCode })
		require.NoError(t, err)
		require.Equal(t, time.Second, time.Since(began))
		got := resp.Topics[0].Partitions[0]
		require.EqualValues(t, 2, got.LastStableOffset)
		require.Equal(t, []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: p.id}}, got.AbortedTransactions)
		r.awaitStable()
		r.want(-1)
	})
}

func TestATransactionEndsThoughItsTopicWasDeleted(t *testing.T) {
	lone(t, func(t *testing.T, r *rig, p *instance) {
		require.NoError(t, p.write("lost", 1))
		require.NoError(t, r.Broker(1).Controller().DeleteTopic(t.Context(), topic))
		require.NoError(t, p.end(true))
		r.CreateTopic(admin.Topic{Name: topic, Partitions: partitions})
		p = r.start(p.bumps)
		r.want(-1)
		require.NoError(t, p.write("kept", 2))
		require.NoError(t, p.end(true))
		r.want(2, "kept")
	})
}

func TestAnOperatorSeesAnOpenTransactionAndAbortsIt(t *testing.T) {
	lone(t, func(t *testing.T, r *rig, p *instance) {
		require.NoError(t, p.send(0, "stuck"))
		time.Sleep(time.Second)
		list := func(olderThan int64, states ...string) *kmsg.ListTransactionsResponse {
			resp, err := call(r, client.Broker(1), &kmsg.ListTransactionsRequest{DurationFilterMillis: olderThan, StateFilters: states},
				func(resp *kmsg.ListTransactionsResponse) int16 { return resp.ErrorCode })
			require.NoError(t, err)
			return resp
		}
		require.Equal(t, []kmsg.ListTransactionsResponseTransactionState{{TransactionalID: "id", ProducerID: p.id, TransactionState: "Ongoing"}}, list(999, "Ongoing").TransactionStates)
		require.Empty(t, list(1000).TransactionStates)
		require.Empty(t, list(-1, "Empty").TransactionStates)
		require.Equal(t, []string{"Odd"}, list(-1, "Odd").UnknownStateFilters)

		described, err := call(r, client.Broker(1), &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"id", "other"}},
			func(resp *kmsg.DescribeTransactionsResponse) int16 { return resp.TransactionStates[0].ErrorCode })
		require.NoError(t, err)
		require.Equal(t, []kmsg.DescribeTransactionsResponseTransactionStateTopic{{Topic: topic, Partitions: []int32{0}}}, described.TransactionStates[0].Topics)
		require.Equal(t, errcode.Of(rillog.ErrTransactionNotFound), described.TransactionStates[1].ErrorCode)

		producers, err := call(r, client.Broker(1), &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: []int32{0}}}},
			func(resp *kmsg.DescribeProducersResponse) int16 { return resp.Topics[0].Partitions[0].ErrorCode })
		require.NoError(t, err)
		open := producers.Topics[0].Partitions[0].ActiveProducers[0]
		require.Zero(t, open.CurrentTxnStartOffset)
		require.NoError(t, r.abortAt(0, open.ProducerID, int16(open.ProducerEpoch), open.CoordinatorEpoch))
		values, stable := r.read(topic, 0)
		require.True(t, stable)
		require.Empty(t, values)
	})
}

func TestOffsetsInTheCoordinatorFollowTheirTransaction(t *testing.T) {
	brokertest.Run(t, cluster(1, true), func(t *testing.T, c *brokertest.Cluster) {
		r := newRig(t, c)
		p := r.start(true)
		require.NoError(t, p.sendOffset(1))
		require.NoError(t, p.end(true))
		require.NoError(t, p.sendOffset(2))
		require.NoError(t, p.end(false))
		require.NoError(t, p.sendOffset(3))
		r.powerCut()
		r.want(1)
		require.Equal(t, errcode.Of(rillog.ErrUnstableOffsetCommit), r.fetchOffset(true).ErrorCode)
		require.NoError(t, p.end(true))
		r.want(3)
		require.NoError(t, r.commitPlain(4))
		synctest.Wait()
		r.powerCut()
		r.awaitStable()
		r.want(4)
	})
}

func TestNoProducerIDIsHandedOutTwice(t *testing.T) {
	brokertest.Run(t, cluster(1, false), func(t *testing.T, c *brokertest.Cluster) {
		r, seen := newRig(t, c), map[int64]bool{}
		ask := func(req *kmsg.InitProducerIDRequest) (*kmsg.InitProducerIDResponse, error) {
			return call(r, client.Any(), req, func(resp *kmsg.InitProducerIDResponse) int16 { return resp.ErrorCode })
		}
		for i := range 1010 { // into a second block
			if i > 1005 {
				r.powerCut()
			}
			resp, err := ask(&kmsg.InitProducerIDRequest{ProducerID: 0, ProducerEpoch: 32767})
			require.NoError(t, err)
			require.Zero(t, resp.ProducerEpoch)
			require.False(t, seen[resp.ProducerID])
			seen[resp.ProducerID] = true
		}
		for req, want := range map[*kmsg.InitProducerIDRequest]error{
			{TransactionalID: new("")}:                                      rillog.ErrInvalidRequest,
			{ProducerID: 3, ProducerEpoch: -1}:                              rillog.ErrInvalidRequest,
			{TransactionalID: new("id"), TransactionTimeoutMillis: 900_001}: rillog.ErrInvalidTransactionTimeout,
		} {
			_, err := ask(req)
			require.ErrorIs(t, err, want)
		}
	})
}
