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
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// lead puts a broker first among the three replicas of partition 0, and has it elected.
func (r *rig) lead(id int32, topic string) {
	operator := admin.New(r.Conn())
	require.NoError(r.t, operator.Reassign(r.t.Context(), []admin.Assignment{{Topic: topic, Replicas: append([]int32{id}, r.Others(id)...)}}))
	_, err := operator.ElectAllLeaders(r.t.Context(), admin.Preferred)
	require.NoError(r.t, err)
	r.Settle()
	require.Equal(r.t, id, r.Leader(topic, 0))
}

func TestACommitThatReachesTheControllerAfterItWasGivenUpChangesNothing(t *testing.T) {
	brokertest.Each(t, cluster(3, true), func(t *testing.T, c *brokertest.Cluster) {
		r := newRig(t, c)
		coordinator := r.Others(r.Controller())[0]
		r.lead(coordinator, kafka.OffsetsTopic)
		require.NoError(t, r.commitPlain(1))

		r.Delay(coordinator, r.Controller(), 30*time.Second)
		given := make(chan error, 1)
		go func() {
			_, err := client.Do(t.Context(), r.links, client.Broker(coordinator), plainCommit(2), func(resp *kmsg.OffsetCommitResponse) error {
				return errcode.Decode(resp.Topics[0].Partitions[0].ErrorCode, nil)
			})
			given <- err
		}()
		synctest.Wait()
		r.Heal()
		// The hang-up that would cancel it is late too.
		time.Sleep(20*time.Second - time.Millisecond)
		r.Delay(coordinator, r.Controller(), 30*time.Second)
		time.Sleep(2 * time.Millisecond)
		r.Heal()
		time.Sleep(time.Minute)
		require.Error(t, <-given)
		require.Equal(t, coordinator, r.Leader(kafka.OffsetsTopic, 0))
		require.EqualValues(t, 1, r.fetchOffset(false).Offset)

		r.lead(r.Controller(), kafka.OffsetsTopic)
		require.EqualValues(t, 1, r.fetchOffset(false).Offset)
	})
}

func TestCommitsInTheCoordinatorGoOnUnderANewController(t *testing.T) {
	brokertest.Each(t, cluster(3, true), func(t *testing.T, c *brokertest.Cluster) {
		r := newRig(t, c)
		coordinator := r.Others(r.Controller())[0]
		r.lead(coordinator, kafka.OffsetsTopic)
		require.NoError(t, r.commitPlain(1))
		r.Stop(r.Controller())
		r.Settle()
		_, err := client.Do(t.Context(), r.links, client.Broker(coordinator), plainCommit(2), func(resp *kmsg.OffsetCommitResponse) error {
			return errcode.Decode(resp.Topics[0].Partitions[0].ErrorCode, nil)
		})
		require.NoError(t, err, "the first try")
		require.EqualValues(t, 2, r.fetchOffset(false).Offset)
	})
}

func TestAMarkerThatMeetsAStorageErrorIsSentAgainUntilItIsWritten(t *testing.T) {
	brokertest.Run(t, cluster(3, false), func(t *testing.T, c *brokertest.Cluster) {
		r := newRig(t, c)
		failing := r.Others(r.Controller(), r.Leader(kafka.TransactionTopic, 0))[0]
		r.lead(failing, topic)
		p := r.start(true)
		require.NoError(t, p.send(0, "decided"))
		r.FailDisk(failing)
		require.NoError(t, p.end(true))
		r.Await("another leader", func() bool { return r.Leader(topic, 0) != failing })
		r.awaitStable()
		values, _ := r.read(topic, 0)
		require.Equal(t, []string{"decided"}, values)
	})
}

func TestAProduceThatFailsBeforeOrAfterItsAppendCarriesNoOffset(t *testing.T) {
	brokertest.Run(t, cluster(3, false), func(t *testing.T, c *brokertest.Cluster) {
		r := newRig(t, c)
		leader := r.Leader(topic, 0)
		r.StallDisk(r.Others(leader, r.Controller())[0])
		var builder batch.Builder
		batch.Add(&builder, time.Now().UnixMilli(), nil, nil, nil)
		b, err := builder.Finish(batch.NoProducer(), batch.None, nil)
		require.NoError(t, err)
		req := &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 1000, Topics: []kmsg.ProduceRequestTopic{{Topic: topic,
			Partitions: []kmsg.ProduceRequestTopicPartition{{Records: b}, {Partition: partitions, Records: b}}}}}
		resp, err := client.Do(t.Context(), r.links, client.Broker(leader), req, func(*kmsg.ProduceResponse) error { return nil })
		require.NoError(t, err)
		for i, want := range []error{rillog.ErrTimeout, rillog.ErrUnknownTopicOrPartition} {
			got := resp.Topics[0].Partitions[i]
			require.ErrorIs(t, errcode.Decode(got.ErrorCode, nil), want)
			require.EqualValues(t, -1, got.BaseOffset)
		}
		r.HealDisk(r.Others(leader, r.Controller())[0])
	})
}
