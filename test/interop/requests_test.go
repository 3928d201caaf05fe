package interop

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// direct sends requests to the one broker as they are, at the newest version that it serves.
func (s *server) direct(t *testing.T) *kgo.Broker {
	t.Helper()
	client := s.franz(t)
	_, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client)
	require.NoError(t, err)
	return client.Broker(int(number(t, brokerID)))
}

func TestAFetchSessionNamesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	s.createTopic(t, "orders", 3, nil)
	topics, err := s.admin(t).ListTopics(t.Context(), "orders")
	require.NoError(t, err)
	id, broker, writer := topics["orders"].ID, s.direct(t), s.franz(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	write := func(partition int32) {
		require.NoError(t, writer.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Partition: partition}).FirstErr())
	}
	var session int32
	// fetch returns, for each partition in the response, whether it has records.
	fetch := func(epoch int32, offsets map[int32]int64, forgotten ...int32) (map[int32]bool, error) {
		req := kmsg.NewPtrFetchRequest()
		req.SessionID, req.SessionEpoch, req.MaxBytes = session, epoch, 1<<20
		for partition, offset := range offsets {
			p := kmsg.NewFetchRequestTopicPartition()
			p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, 1<<20
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{p}})
		}
		req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{TopicID: id, Partitions: forgotten}}
		resp, err := req.RequestWith(t.Context(), broker)
		require.NoError(t, err)
		require.EqualValues(t, 18, resp.Version)
		told := map[int32]bool{}
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				require.Zero(t, p.ErrorCode)
				told[p.Partition] = len(p.RecordBatches) > 0
			}
		}
		if epoch == 0 {
			session = resp.SessionID
		}
		return told, kerr.ErrorForCode(resp.ErrorCode)
	}
	want := func(reply map[int32]bool, epoch int32, offsets map[int32]int64, forgotten ...int32) {
		t.Helper()
		told, err := fetch(epoch, offsets, forgotten...)
		require.NoError(t, err)
		require.Equal(t, reply, told)
	}
	none := map[int32]bool{}
	want(map[int32]bool{0: false, 1: false, 2: false}, 0, map[int32]int64{0: 0, 1: 0, 2: 0})
	require.NotZero(t, session)
	want(none, 1, nil)
	write(1)
	want(map[int32]bool{1: true}, 2, nil)
	want(map[int32]bool{1: true}, 3, nil)
	want(none, 4, map[int32]int64{1: 1})
	write(2)
	want(none, 5, nil, 2)
	want(map[int32]bool{2: true}, 6, map[int32]int64{2: 0})
	_, err = fetch(6, nil)
	require.ErrorIs(t, err, kerr.InvalidFetchSessionEpoch)
	want(map[int32]bool{0: false}, -1, map[int32]int64{0: 0})
	_, err = fetch(7, nil)
	require.ErrorIs(t, err, kerr.FetchSessionIDNotFound)
}

func TestTheNewestRequestsAboutOffsetsTransactionsAndResources(t *testing.T) {
	t.Parallel()
	s, ctx := startBroker(t), t.Context()
	s.createTopic(t, "orders", 1, nil)
	broker := s.direct(t)

	t.Run("offsets", func(t *testing.T) {
		writeWithRillog(t, s, writing{"orders", "none", numbered(0, 10)})
		trim := &kmsg.DeleteRecordsRequest{TimeoutMillis: 30_000, Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: "orders",
			Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 4}}}}}
		_, err := trim.RequestWith(ctx, broker)
		require.NoError(t, err)
		assert.Equal(t, "orders:0:4\n", s.tool(t, offsetsTool, "--topic orders --time earliest-local"))
		assert.Empty(t, s.tool(t, offsetsTool, "--topic orders --time latest-tiered"))
		assert.Empty(t, s.tool(t, offsetsTool, "--topic orders --time earliest-pending-upload"))
	})

	t.Run("transactions", func(t *testing.T) {
		for _, id := range []string{"billing", "billing-2", "shipping"} {
			_, _, err := s.franz(t, kgo.TransactionalID(id), kgo.TransactionTimeout(time.Minute)).ProducerID(ctx)
			require.NoError(t, err)
		}
		for pattern, want := range map[string][]string{
			"": {"billing", "billing-2", "shipping"}, "bill.*": {"billing", "billing-2"}, "billing|ping": {"billing"}, "ill": nil, "a)|(.*": nil,
		} {
			req := kmsg.NewPtrListTransactionsRequest()
			req.TransactionalIDPattern = &pattern
			resp, err := req.RequestWith(ctx, broker)
			require.NoError(t, err)
			var got []string
			for _, listed := range resp.TransactionStates {
				got = append(got, listed.TransactionalID)
			}
			assert.ElementsMatch(t, want, got, pattern)
			assert.Equal(t, pattern == "a)|(.*", resp.ErrorCode == kerr.InvalidRegularExpression.Code, pattern)
		}
		assert.NotContains(t, s.tool(t, transactionsTool, "list --transactional-id-pattern ship.*"), "billing")
	})

	t.Run("log directories", func(t *testing.T) {
		resp, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(ctx, broker)
		require.NoError(t, err)
		require.Len(t, resp.Dirs, 1)
		assert.Positive(t, resp.Dirs[0].UsableBytes)
		assert.Greater(t, resp.Dirs[0].TotalBytes, resp.Dirs[0].UsableBytes)
	})

	t.Run("config resources", func(t *testing.T) {
		list := func(kinds ...int8) (names []string, err error) {
			resp, err := (&kmsg.ListConfigResourcesRequest{ResourceTypes: kinds}).RequestWith(ctx, broker)
			require.NoError(t, err)
			for _, r := range resp.ConfigResources {
				names = append(names, fmt.Sprint(kmsg.ConfigResourceType(r.Type), " ", r.Name))
			}
			return names, kerr.ErrorForCode(resp.ErrorCode)
		}
		names, err := list()
		require.NoError(t, err)
		assert.Subset(t, names, []string{"TOPIC orders", "BROKER 1"})
		names, err = list(int8(kmsg.ConfigResourceTypeBroker), int8(kmsg.ConfigResourceTypeClientMetrics))
		require.NoError(t, err)
		assert.Equal(t, []string{"BROKER 1"}, names)
		_, err = list(99)
		require.ErrorIs(t, err, kerr.UnsupportedVersion)
	})

	t.Run("the broker's identity", func(t *testing.T) {
		cluster, err := kmsg.NewPtrDescribeClusterRequest().RequestWith(ctx, broker)
		require.NoError(t, err)
		for _, c := range []struct {
			cluster *string
			node    int32
			want    error
		}{
			{nil, -1, nil}, {&cluster.ClusterID, 1, nil}, {nil, 1, kerr.InvalidRequest},
			{&cluster.ClusterID, 2, kerr.RebootstrapRequired}, {new("another"), 1, kerr.RebootstrapRequired},
		} {
			req := &kmsg.ApiVersionsRequest{ClientSoftwareName: "interop", ClientSoftwareVersion: "1", ClusterID: c.cluster, NodeID: c.node}
			resp, err := req.RequestWith(ctx, s.direct(t))
			require.NoError(t, err)
			assert.Equal(t, c.want, kerr.ErrorForCode(resp.ErrorCode), "%+v at version %d", c, resp.Version)
		}
	})
}
