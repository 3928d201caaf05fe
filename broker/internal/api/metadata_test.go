package api

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

func (r *adminRig) askMetadata(version int16, create bool, names ...string) []kmsg.MetadataResponseTopic {
	req := &kmsg.MetadataRequest{AllowAutoTopicCreation: create}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return askAdmin[*kmsg.MetadataResponse](r, version, req).Topics
}

func TestMetadataCreatesATopicAndShowsItsLeadersInTheSameReply(t *testing.T) {
	withAdmin(t, func(t *testing.T, r *adminRig) {
		for _, v := range r.versionsOf(kmsg.Metadata) {
			name := fmt.Sprint("t", v)
			got := r.askMetadata(v, v >= 4, name, name)
			require.Len(t, got, 1)
			require.Zero(t, got[0].ErrorCode)
			require.Len(t, got[0].Partitions, 2)
			p := got[0].Partitions[1]
			assert.Equal(t, [][]int32{{1, 7}, {7}, {7}}, [][]int32{{p.Partition, p.Leader}, p.Replicas, p.ISR})
			assert.Len(t, r.askMetadata(v, false), int(v)+1, "naming no topic asks for all")
		}
		got := askAdmin[*kmsg.MetadataResponse](r, 12, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
		assert.Empty(t, got.Topics)
		assert.Equal(t, r.View.Image().ClusterID, *got.ClusterID)
		assert.EqualValues(t, 7, got.ControllerID)
		assert.Equal(t, []kmsg.MetadataResponseBroker{{NodeID: 7, Host: "localhost", Port: 9092}}, got.Brokers)
	})
}

func TestMetadataCreatesOnlyWhenBothSidesAllowItAndTheNameIsGood(t *testing.T) {
	withAdmin(t, func(t *testing.T, r *adminRig) {
		r.createOrders()
		for _, name := range []string{"", "../x", "Orders", kafka.TransactionTopic} {
			assert.Equal(t, errcode.Of(rillog.ErrInvalidTopic), r.askMetadata(12, true, name)[0].ErrorCode, name)
		}
		assert.Equal(t, errcode.Of(rillog.ErrUnknownTopicOrPartition), r.askMetadata(12, false, "new")[0].ErrorCode)
		r.AutoCreateTopics = false
		r.server = NewServer(metadata.NewView(), r.Routes())
		assert.Equal(t, errcode.Of(rillog.ErrUnknownTopicOrPartition), r.askMetadata(1, true, "new")[0].ErrorCode)
		assert.Len(t, r.View.Image().Topics(), 1)
	})
}

func TestMetadataBoundsTheTopicsThatOneRequestCreates(t *testing.T) {
	withAdmin(t, func(t *testing.T, r *adminRig) {
		var names []string
		for i := range maxAutoCreations + 1 {
			names = append(names, fmt.Sprint("t", i))
		}
		assert.Equal(t, errcode.Of(rillog.ErrLeaderNotAvailable), r.askMetadata(12, true, names...)[maxAutoCreations].ErrorCode)
		assert.Zero(t, r.askMetadata(12, true, names...)[maxAutoCreations].ErrorCode)
	})
}

func TestMetadataFindsTopicsByIDAndMarksInternalOnes(t *testing.T) {
	withAdmin(t, func(t *testing.T, r *adminRig) {
		offsets := r.askMetadata(12, true, kafka.OffsetsTopic)[0]
		assert.True(t, offsets.IsInternal)
		assert.Len(t, offsets.Partitions, 16)
		got := askAdmin[*kmsg.MetadataResponse](r, 12, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: offsets.TopicID}, {TopicID: metadata.NewTopicID()}}}).Topics
		assert.Equal(t, offsets, got[0])
		assert.Equal(t, errcode.Of(rillog.ErrUnknownTopicID), got[1].ErrorCode)
	})
}
