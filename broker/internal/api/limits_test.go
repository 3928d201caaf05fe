package api

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

func TestAPageOfPartitionsIsBoundedWhateverIsAsked(t *testing.T) {
	withImage(t, func(t *testing.T, r *adminRig, _ *scriptedController) {
		for _, count := range []int{2000, 2001} {
			wide := &metadata.Topic{Name: "wide", ID: metadata.NewTopicID(), Partitions: make([]partition.State, count)}
			r.View.Apply(8, metadata.Delta{Full: true, ClusterID: "c", Topics: map[string]*metadata.Topic{"wide": wide}})
			got := askAdmin[*kmsg.DescribeTopicPartitionsResponse](r, 0, &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 5000})
			assert.Len(t, got.Topics[0].Partitions, 2000)
			assert.Equal(t, count > 2000, got.NextCursor != nil)
		}
	})
}
