package api

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/cluster"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
)

// obedientReplicas takes every order.
type obedientReplicas struct {
	configs map[string]*topicconfig.Config
}

func (o *obedientReplicas) Assign(_ context.Context, roles []partition.Role) []error {
	return make([]error, len(roles))
}

func (o *obedientReplicas) Stop(_ context.Context, stops []partition.Stop) []error {
	return make([]error, len(stops))
}

func (o *obedientReplicas) LogEnds(_ context.Context, replicas []partition.Ref) ([]log.End, error) {
	return make([]log.End, len(replicas)), nil
}

func (o *obedientReplicas) Configure(topic string, config *topicconfig.Config) {
	o.configs[topic] = config
}

type adminRig struct {
	Admin
	t        *testing.T
	server   *Server
	replicas *obedientReplicas
}

// withAdmin runs a test on broker 7, with a real controller and coordinator.
func withAdmin(t *testing.T, test func(t *testing.T, r *adminRig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		coord, err := watch.Open(ctx, watch.Config{Dir: "metadata", FS: simdisk.New(1)})
		require.NoError(t, err)
		defer func() { require.NoError(t, coord.Close(ctx)) }()

		r := &adminRig{t: t, replicas: &obedientReplicas{configs: map[string]*topicconfig.Config{}}}
		r.Admin = Admin{BrokerID: 7, View: metadata.NewView(), AutoCreateTopics: true,
			TopicDefaults: map[string]string{"retention.ms": "1000"}, BrokerSettings: map[string]string{"num.partitions": "2"}}
		engine, err := controller.Start(ctx, coord, controller.Config{Partitions: 2, TopicDefaults: r.TopicDefaults})
		require.NoError(t, err)
		member := cluster.New(cluster.Config{Engine: engine, View: r.View, Enrol: func(string) error { return nil },
			Self: metadata.Broker{ID: 7, Host: "localhost", Port: 9092, Directory: "d"}})
		require.NoError(t, member.Join(ctx, r.replicas))
		defer func() { require.NoError(t, member.Close(ctx)) }()
		require.NoError(t, member.Ready(ctx))
		r.Controller = engine
		r.server = NewServer(metadata.NewView(), r.Routes())
		test(t, r)
	})
}

// askAdmin encodes both ways, so that a test sees only what its version carries.
func askAdmin[R kmsg.Response](r *adminRig, version int16, req kmsg.Request) R {
	r.t.Helper()
	req.SetVersion(version)
	received := kmsg.RequestForKey(req.Key())
	received.SetVersion(version)
	require.NoError(r.t, received.ReadFrom(req.AppendTo(nil)))
	sent, err := r.server.Handle(r.t.Context(), wire.Caller{}, received)(r.t.Context())
	require.NoError(r.t, err)
	resp := received.ResponseKind()
	require.NoError(r.t, resp.ReadFrom(sent.AppendTo(nil)))
	return resp.(R)
}

func (r *adminRig) versionsOf(key kmsg.Key) (versions []int16) {
	lowest, highest, _ := r.server.Versions(int16(key))
	for v := lowest; v <= highest; v++ {
		versions = append(versions, v)
	}
	require.NotEmpty(r.t, versions)
	return versions
}

func (r *adminRig) createOrders() *metadata.Topic {
	topic, err := controller.OpCreateTopic.Call(r.t.Context(), r.Controller, controller.NewTopic{Name: "orders", Partitions: 1, ReplicationFactor: 1})
	require.NoError(r.t, err)
	return topic
}

func TestTopicsAreCreatedGrownAndDeletedInEveryVersion(t *testing.T) {
	withAdmin(t, func(t *testing.T, r *adminRig) {
		for _, v := range r.versionsOf(kmsg.CreateTopics) {
			name := fmt.Sprint("t", v)
			got := askAdmin[*kmsg.CreateTopicsResponse](r, v, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{
				{Topic: name, NumPartitions: -1, ReplicationFactor: -1, Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: new("compact")}}},
			}}).Topics[0]
			require.Zero(t, got.ErrorCode)
			assert.True(t, r.replicas.configs[name].Compact)
			if v >= 7 {
				assert.EqualValues(t, r.View.Image().Topic(name).ID, got.TopicID)
				assert.Equal(t, []int{2, 1}, []int{int(got.NumPartitions), int(got.ReplicationFactor)})
				assert.Equal(t, kmsg.CreateTopicsResponseTopicConfig{Name: "cleanup.policy", Value: new("compact"), Source: 1}, got.Configs[0])
			}
		}
		for _, v := range r.versionsOf(kmsg.CreatePartitions) {
			got := askAdmin[*kmsg.CreatePartitionsResponse](r, v, &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{
				{Topic: "t0", Count: 3 + int32(v), Assignment: []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: []int32{7}}}},
			}})
			require.Zero(t, got.Topics[0].ErrorCode)
			assert.Len(t, r.View.Image().Topic("t0").Partitions, 3+int(v))
		}
		for _, v := range r.versionsOf(kmsg.DeleteTopics) {
			name := fmt.Sprint("t", v)
			got := askAdmin[*kmsg.DeleteTopicsResponse](r, v, &kmsg.DeleteTopicsRequest{TopicNames: []string{name}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}})
			require.Zero(t, got.Topics[0].ErrorCode)
			assert.Equal(t, &name, got.Topics[0].Topic)
			assert.Nil(t, r.View.Image().Topic(name))
		}
	})
}

func TestEachTopicOfACreateRequestIsJudgedAlone(t *testing.T) {
	type assignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment
	withAdmin(t, func(t *testing.T, r *adminRig) {
		topics := []kmsg.CreateTopicsRequestTopic{
			{Topic: "twice"}, {Topic: "twice"},
			{Topic: "null", Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms"}}},
			{Topic: "gap", ReplicaAssignment: assignment{{Partition: 1, Replicas: []int32{7}}}},
			{Topic: "repeat", ReplicaAssignment: assignment{{}, {}}},
			{Topic: "good", ReplicaAssignment: assignment{{Partition: 1, Replicas: []int32{7}}, {Replicas: []int32{7}}}},
		}
		for i := range topics {
			topics[i].NumPartitions, topics[i].ReplicationFactor = -1, -1
		}
		var codes []int16
		for _, got := range askAdmin[*kmsg.CreateTopicsResponse](r, 7, &kmsg.CreateTopicsRequest{Topics: topics}).Topics {
			codes = append(codes, got.ErrorCode)
		}
		badAssignment := errcode.Of(rillog.ErrInvalidReplicaAssignment)
		assert.Equal(t, []int16{errcode.Of(rillog.ErrInvalidRequest), errcode.Of(rillog.ErrInvalidConfig), badAssignment, badAssignment, 0}, codes)
		assert.Len(t, r.View.Image().Topics(), 1)
	})
}

func TestTopicsAreDeletedByID(t *testing.T) {
	withAdmin(t, func(t *testing.T, r *adminRig) {
		id, unknown := r.createOrders().ID, metadata.NewTopicID()
		got := askAdmin[*kmsg.DeleteTopicsResponse](r, 6, &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{
			{Topic: new("orders"), TopicID: id}, {TopicID: unknown}, {}, {TopicID: id},
		}}).Topics
		assert.Equal(t, errcode.Of(rillog.ErrInvalidRequest), got[0].ErrorCode)
		assert.Equal(t, errcode.Of(rillog.ErrUnknownTopicID), got[1].ErrorCode)
		assert.EqualValues(t, unknown, got[1].TopicID)
		assert.Equal(t, errcode.Of(rillog.ErrInvalidTopic), got[2].ErrorCode)
		assert.Equal(t, kmsg.DeleteTopicsResponseTopic{Topic: new("orders"), TopicID: id}, got[3])
	})
}

func TestDescribeClusterNamesTheBrokersAndTheController(t *testing.T) {
	withAdmin(t, func(t *testing.T, r *adminRig) {
		for _, v := range r.versionsOf(kmsg.DescribeCluster) {
			got := askAdmin[*kmsg.DescribeClusterResponse](r, v, kmsg.NewPtrDescribeClusterRequest())
			assert.Len(t, got.ClusterID, 22)
			assert.EqualValues(t, 7, got.ControllerID)
			assert.Equal(t, []kmsg.DescribeClusterResponseBroker{{NodeID: 7, Host: "localhost", Port: 9092}}, got.Brokers)
		}
		got := askAdmin[*kmsg.DescribeClusterResponse](r, 1, &kmsg.DescribeClusterRequest{EndpointType: 2})
		assert.Equal(t, errcode.Of(rillog.ErrMismatchedEndpointType), got.ErrorCode)
	})
}
