package api

import (
	"context"
	"fmt"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
)

// scriptedController accepts everything, and records it. While absent, calls wait out their contexts.
type scriptedController struct {
	absent    bool
	elections []controller.Election
	moves     []controller.Reassignment
	shared    map[string][]byte
	publish   func()
}

func (c *scriptedController) await(ctx context.Context) error {
	if c.absent {
		<-ctx.Done()
	}
	return ctx.Err()
}

// Call never answers the operations that it has no method for.
func (c *scriptedController) Call(ctx context.Context, req controller.Request) (err error) {
	switch call := req.(type) {
	case *controller.Call[controller.Election, []controller.PartitionResult]:
		call.Result, err = c.ElectLeaders(ctx, call.Args)
	case *controller.Call[[]controller.Reassignment, []controller.PartitionResult]:
		call.Result, err = c.Reassign(ctx, call.Args)
	case *controller.Call[[]controller.SharedWrite, struct{}]:
		err = c.WriteShared(ctx, call.Args)
	default:
		<-ctx.Done()
		err = ctx.Err()
	}
	return err
}

func (c *scriptedController) ElectLeaders(ctx context.Context, e controller.Election) (outcomes []controller.PartitionResult, err error) {
	c.elections = append(c.elections, e)
	for _, tp := range e.Partitions {
		outcomes = append(outcomes, controller.ResultOf(tp, rillog.ErrElectionNotNeeded))
	}
	return outcomes, c.await(ctx)
}

func (c *scriptedController) Reassign(ctx context.Context, moves []controller.Reassignment) (outcomes []controller.PartitionResult, err error) {
	c.moves = moves
	for _, m := range moves {
		outcomes = append(outcomes, controller.PartitionResult{TopicPartition: m.TopicPartition})
	}
	return outcomes, c.await(ctx)
}

func (c *scriptedController) WriteShared(ctx context.Context, writes []controller.SharedWrite) error {
	if err := c.await(ctx); err != nil {
		return err
	}
	defer c.publish()
	if string(c.shared[writes[0].Key]) != string(writes[0].Old) {
		return rillog.ErrInvalidUpdateVersion
	}
	c.shared[writes[0].Key] = writes[0].New
	return nil
}

// withImage runs a test on broker 7. Broker 8, the controller, has no listener, and 9 is dead.
func withImage(t *testing.T, test func(t *testing.T, r *adminRig, c *scriptedController)) {
	synctest.Test(t, func(t *testing.T) {
		c := &scriptedController{shared: map[string][]byte{}}
		r := &adminRig{t: t, Admin: Admin{BrokerID: 7, View: metadata.NewView(), Controller: c, AutoCreateTopics: true}}
		r.server = NewServer(metadata.NewView(), r.Routes())
		topics := map[string]*metadata.Topic{
			"a": {Name: "a", ID: metadata.NewTopicID(), Partitions: []partition.State{
				{Leader: 7, Replicas: []int32{7, 8, 9}, ISR: []int32{7}, Adding: []int32{8}, Removing: []int32{9}},
				{Leader: 8, Replicas: []int32{8, 7}, ISR: []int32{8, 7}},
				{Leader: metadata.NoBroker, Replicas: []int32{9}, ELR: []int32{9}},
			}},
			"b": {Name: "b", ID: metadata.NewTopicID(), Partitions: []partition.State{{Leader: 7, Replicas: []int32{7}, ISR: []int32{7}}}},
		}
		c.publish = func() {
			r.View.Apply(8, metadata.Delta{Full: true, ClusterID: "c", Topics: topics, Shared: &metadata.Shared{Values: maps.Clone(c.shared)},
				Brokers: []metadata.Broker{{ID: 7, Host: "localhost", Port: 9092}, {ID: 8}}})
		}
		c.publish()
		test(t, r, c)
	})
}

func TestMetadataShowsEachCallerTheBrokersThatItCanDial(t *testing.T) {
	withImage(t, func(t *testing.T, r *adminRig, _ *scriptedController) {
		seenBy := func(host string, version int16) (lines []string) {
			req := &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{{Topic: new("a")}}}
			resp, err := r.server.Handle(t.Context(), wire.Caller{Host: host}, req)(t.Context())
			require.NoError(t, err)
			got := resp.(*kmsg.MetadataResponse)
			lines = append(lines, fmt.Sprintf("%d brokers, controller %d", len(got.Brokers), got.ControllerID))
			for _, p := range got.Topics[0].Partitions {
				lines = append(lines, fmt.Sprintf("leader %d, offline %v, code %d", p.Leader, p.OfflineReplicas, p.ErrorCode))
			}
			return lines
		}
		assert.Equal(t, []string{"2 brokers, controller 8", "leader 7, offline [9], code 0", "leader 8, offline [], code 0", "leader -1, offline [9], code 5"}, seenBy("", 12))
		assert.Equal(t, []string{"1 brokers, controller 7", "leader 7, offline [8 9], code 0", "leader -1, offline [8], code 72", "leader -1, offline [9], code 5"}, seenBy("127.0.0.1", 12))
		assert.Equal(t, "leader -1, offline [8], code 5", seenBy("127.0.0.1", 5)[2])

		r.View.Apply(8, metadata.Delta{Brokers: []metadata.Broker{{ID: 7, Host: "localhost", Port: 9092}, {ID: 8, Host: "localhost", Port: 9093}}})
		assert.Equal(t, "leader 8, offline [], code 0", seenBy("127.0.0.1", 12)[2], "the topic is as it was, but not the brokers")
	})
}

func TestABrokerWithoutAnImageCallsNothingUnknown(t *testing.T) {
	withImage(t, func(t *testing.T, r *adminRig, _ *scriptedController) {
		r.View = metadata.NewView()
		r.server = NewServer(metadata.NewView(), r.Routes())
		for i, code := range []int16{
			r.askMetadata(12, false, "a")[0].ErrorCode,
			r.askMetadata(1, true, "a")[0].ErrorCode,
			askAdmin[*kmsg.MetadataResponse](r, 12, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: metadata.NewTopicID()}}}).Topics[0].ErrorCode,
			askAdmin[*kmsg.DescribeTopicPartitionsResponse](r, 0, &kmsg.DescribeTopicPartitionsRequest{Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: "a"}}}).Topics[0].ErrorCode,
			askAdmin[*kmsg.DescribeClusterResponse](r, 0, kmsg.NewPtrDescribeClusterRequest()).ErrorCode,
			r.askSettings(4, kmsg.ConfigResourceTypeTopic, "a").ErrorCode,
			r.askSettings(4, kmsg.ConfigResourceTypeBroker, "").ErrorCode,
		} {
			assert.Equal(t, errcode.Of(rillog.ErrLeaderNotAvailable), code, "request %d", i)
		}
		assert.Equal(t, errcode.Of(rillog.ErrNotController), askAdmin[*kmsg.ListPartitionReassignmentsResponse](r, 0, kmsg.NewPtrListPartitionReassignmentsRequest()).ErrorCode)
		for _, forAll := range []kmsg.Request{kmsg.NewPtrMetadataRequest(), kmsg.NewPtrDescribeTopicPartitionsRequest()} {
			_, err := r.server.Handle(t.Context(), wire.Caller{}, forAll)(t.Context())
			assert.True(t, errcode.Retriable(err), "%T: %v", forAll, err)
		}
	})
}

func TestPartitionsAreDescribedAPageAtATime(t *testing.T) {
	withImage(t, func(t *testing.T, r *adminRig, _ *scriptedController) {
		for limit := int32(1); limit <= 5; limit++ {
			var seen []string
			req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit}
			for pages := int32(1); ; pages++ {
				got := askAdmin[*kmsg.DescribeTopicPartitionsResponse](r, 0, req)
				for _, topic := range got.Topics {
					for _, p := range topic.Partitions {
						require.NotNil(t, p.EligibleLeaderReplicas)
						seen = append(seen, fmt.Sprint(*topic.Topic, p.Partition, p.EligibleLeaderReplicas))
					}
				}
				if got.NextCursor == nil {
					assert.Equal(t, (4+limit-1)/limit, pages)
					break
				}
				req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: got.NextCursor.Topic, Partition: got.NextCursor.Partition}
			}
			assert.Equal(t, []string{"a0 []", "a1 []", "a2 [9]", "b0 []"}, seen)
		}
		ask := func(topic string, cursor *kmsg.DescribeTopicPartitionsRequestCursor) kmsg.DescribeTopicPartitionsResponseTopic {
			return askAdmin[*kmsg.DescribeTopicPartitionsResponse](r, 0, &kmsg.DescribeTopicPartitionsRequest{Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: topic}}, Cursor: cursor}).Topics[0]
		}
		assert.Equal(t, errcode.Of(rillog.ErrUnknownTopicOrPartition), ask("c", nil).ErrorCode)
		assert.Equal(t, errcode.Of(rillog.ErrInvalidRequest), ask("a", &kmsg.DescribeTopicPartitionsRequestCursor{Topic: "b"}).ErrorCode)
		assert.Equal(t, errcode.Of(rillog.ErrInvalidRequest), ask("a", &kmsg.DescribeTopicPartitionsRequestCursor{Topic: "a", Partition: -1}).ErrorCode)
		assert.Empty(t, ask("a", &kmsg.DescribeTopicPartitionsRequestCursor{Topic: "a", Partition: 99}).Partitions)
	})
}

func TestOnlyNullTopicsAskForAnElectionEverywhere(t *testing.T) {
	withImage(t, func(t *testing.T, r *adminRig, c *scriptedController) {
		twice := []kmsg.ElectLeadersRequestTopic{{Topic: "a", Partitions: []int32{1}}, {Topic: "a", Partitions: []int32{1}}}
		for _, v := range r.versionsOf(kmsg.ElectLeaders) {
			c.elections = nil
			askAdmin[*kmsg.ElectLeadersResponse](r, v, &kmsg.ElectLeadersRequest{ElectionType: uncleanElection})
			askAdmin[*kmsg.ElectLeadersResponse](r, v, &kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{}})
			got := askAdmin[*kmsg.ElectLeadersResponse](r, v, &kmsg.ElectLeadersRequest{Topics: twice})
			assert.Equal(t, []controller.Election{{All: true, Unclean: v > 0}, {}, {Partitions: []rillog.TopicPartition{{Topic: "a", Partition: 1}}}}, c.elections)
			assert.Equal(t, errcode.Of(rillog.ErrElectionNotNeeded), got.Topics[0].Partitions[0].ErrorCode)
		}
		assert.Equal(t, errcode.Of(rillog.ErrInvalidRequest), askAdmin[*kmsg.ElectLeadersResponse](r, 2, &kmsg.ElectLeadersRequest{ElectionType: 2}).ErrorCode)
	})
}

func TestOnlyNullReplicasCancelAMove(t *testing.T) {
	type moves = []kmsg.AlterPartitionAssignmentsRequestTopicPartition
	withImage(t, func(t *testing.T, r *adminRig, c *scriptedController) {
		codes := func(version int16, asked moves) map[int32]int16 {
			got := askAdmin[*kmsg.AlterPartitionAssignmentsResponse](r, version, &kmsg.AlterPartitionAssignmentsRequest{
				Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: "a", Partitions: asked}}})
			require.Len(t, got.Topics, 1)
			codes := map[int32]int16{}
			for _, p := range got.Topics[0].Partitions {
				codes[p.Partition] = p.ErrorCode
			}
			return codes
		}
		assert.Equal(t, map[int32]int16{0: 0, 1: errcode.Of(rillog.ErrInvalidReplicaAssignment), 2: errcode.Of(rillog.ErrInvalidRequest)},
			codes(0, moves{{}, {Partition: 1, Replicas: []int32{}}, {Partition: 2}, {Partition: 2}}))
		assert.Equal(t, []controller.Reassignment{{TopicPartition: rillog.TopicPartition{Topic: "a"}}}, c.moves)

		resizing := moves{{Replicas: []int32{8, 9}}, {Partition: 1, Replicas: []int32{7}}}
		assert.Equal(t, map[int32]int16{0: 0, 1: 0}, codes(0, resizing))
		assert.Equal(t, map[int32]int16{0: 0, 1: errcode.Of(rillog.ErrInvalidReplicationFactor)}, codes(1, resizing))

		list := func(topics ...kmsg.ListPartitionReassignmentsRequestTopic) []kmsg.ListPartitionReassignmentsResponseTopic {
			return askAdmin[*kmsg.ListPartitionReassignmentsResponse](r, 0, &kmsg.ListPartitionReassignmentsRequest{Topics: topics}).Topics
		}
		assert.Equal(t, []kmsg.ListPartitionReassignmentsResponseTopic{{Topic: "a", Partitions: []kmsg.ListPartitionReassignmentsResponseTopicPartition{
			{Replicas: []int32{7, 8, 9}, AddingReplicas: []int32{8}, RemovingReplicas: []int32{9}}}}}, list())
		assert.Empty(t, list(kmsg.ListPartitionReassignmentsRequestTopic{Topic: "a", Partitions: []int32{1, 99}}))
	})
}

func TestARequestWaitsForAControllerOnlyAsLongAsItAsked(t *testing.T) {
	withImage(t, func(t *testing.T, r *adminRig, c *scriptedController) {
		c.absent = true
		start, timedOut := time.Now(), errcode.Of(rillog.ErrTimeout)
		elected := askAdmin[*kmsg.ElectLeadersResponse](r, 0, &kmsg.ElectLeadersRequest{TimeoutMillis: 100, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "a", Partitions: []int32{0}}}})
		assert.Equal(t, timedOut, elected.Topics[0].Partitions[0].ErrorCode)
		assert.Equal(t, timedOut, askAdmin[*kmsg.AlterPartitionAssignmentsResponse](r, 0, &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: 20}).ErrorCode)
		created := askAdmin[*kmsg.CreateTopicsResponse](r, 7, &kmsg.CreateTopicsRequest{TimeoutMillis: 3, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "c"}, {Topic: "d"}}})
		assert.Equal(t, timedOut, created.Topics[1].ErrorCode)
		assert.Equal(t, errcode.Of(rillog.ErrLeaderNotAvailable), r.askMetadata(12, true, "c")[0].ErrorCode)
		require.ErrorIs(t, r.editSettings(1, kmsg.ConfigResourceTypeBroker, ""), rillog.ErrTimeout)
		assert.Equal(t, 123*time.Millisecond+autoCreateWait+controllerWait, time.Since(start))
	})
}

func TestDynamicSettingsLieOverEachOther(t *testing.T) {
	const rate, minISR, brokers = "leader.replication.throttled.rate", "min.insync.replicas", kmsg.ConfigResourceTypeBroker
	withImage(t, func(t *testing.T, r *adminRig, c *scriptedController) {
		values := func(kind kmsg.ConfigResourceType, name, setting string) (all []string) {
			for _, s := range r.askSettings(4, kind, name, setting).Configs {
				assert.False(t, s.ReadOnly)
				for _, synonym := range s.ConfigSynonyms {
					all = append(all, fmt.Sprint(*synonym.Value, " ", synonym.Source))
				}
			}
			return all
		}
		// Another broker has just written, and this one has not heard.
		c.shared[metadata.ClusterSettingsKey] = metadata.Encode(metadata.NewSettings(map[string]string{minISR: "3"}))
		require.NoError(t, r.editSettings(1, brokers, "", incrementalEdit{Name: rate, Value: new(" 100")}))
		require.NoError(t, r.editSettings(0, brokers, "7", incrementalEdit{Name: rate, Value: new("5")}))
		assert.Equal(t, []string{"5 DYNAMIC_BROKER_CONFIG", "100 DYNAMIC_DEFAULT_BROKER_CONFIG"}, values(brokers, "7", rate))
		assert.Equal(t, []string{"3 DYNAMIC_DEFAULT_BROKER_CONFIG"}, values(brokers, "", minISR))
		assert.Equal(t, []string{"3 DYNAMIC_DEFAULT_BROKER_CONFIG", "2 DEFAULT_CONFIG"}, values(kmsg.ConfigResourceTypeTopic, "a", minISR))

		for cause, edit := range map[string]incrementalEdit{
			"1 or more":          {Name: rate, Value: new("0")},
			"not a list":         {Name: rate, Value: new("1"), Op: kmsg.IncrementalAlterConfigOpAppend},
			"not for one broker": {Name: minISR, Value: new("1")},
			"did you mean":       {Name: "leader.replication.throttle.rate", Value: new("1")},
		} {
			require.ErrorContains(t, r.editSettings(1, brokers, "7", edit), cause)
		}
		require.ErrorContains(t, r.editSettings(1, brokers, "", incrementalEdit{Name: "unclean.leader.election.enable", Value: new("yes")}), "true or false")
		require.ErrorContains(t, r.editSettings(1, brokers, "8"), "this is broker 7")

		for _, validateOnly := range []bool{true, false} {
			assert.Len(t, values(brokers, "7", rate), 2)
			got := askAdmin[*kmsg.AlterConfigsResponse](r, 2, &kmsg.AlterConfigsRequest{ValidateOnly: validateOnly, Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: brokers}}})
			require.Zero(t, got.Resources[0].ErrorCode)
		}
		require.NoError(t, r.editSettings(1, brokers, "7", incrementalEdit{Name: rate, Op: kmsg.IncrementalAlterConfigOpDelete}))
		assert.Empty(t, values(brokers, "7", rate))
		assert.Empty(t, c.shared[metadata.BrokerSettingsPrefix+"7"])
	})
}

func TestOnlyCallersOverTCPShareTheirPartitions(t *testing.T) {
	withImage(t, func(t *testing.T, r *adminRig, _ *scriptedController) {
		first := func(host string) *kmsg.MetadataResponseTopicPartition {
			resp, err := r.server.Handle(t.Context(), wire.Caller{Host: host}, &kmsg.MetadataRequest{Version: 12})(t.Context())
			require.NoError(t, err)
			return &resp.(*kmsg.MetadataResponse).Topics[0].Partitions[0]
		}
		assert.Same(t, first("127.0.0.1"), first("127.0.0.2"))
		first("").Replicas[0] = 99
		for _, host := range []string{"", "127.0.0.1"} {
			assert.Equal(t, []int32{7, 8, 9}, first(host).Replicas)
		}
	})
}
