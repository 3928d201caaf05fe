package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/wire"
)

// describeLogDirs lists every replica if the request's topics are null.
func (d Data) describeLogDirs(_ context.Context, _ wire.Caller, req *kmsg.DescribeLogDirsRequest) kmsg.Response {
	asked := map[rillog.TopicPartition]bool{}
	for _, topic := range req.Topics {
		for _, id := range topic.Partitions {
			asked[rillog.TopicPartition{Topic: topic.Topic, Partition: id}] = true
		}
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = d.Replicas.Store().Dir()
	if free, total, ok := d.Replicas.Store().FS().Space(dir.Dir); ok {
		dir.UsableBytes, dir.TotalBytes = free, total
	}
	for _, tp := range d.Replicas.Held() {
		p, err := d.Replicas.Partition(tp)
		if err != nil || req.Topics != nil && !asked[tp] {
			continue
		}
		if n := len(dir.Topics); n == 0 || dir.Topics[n-1].Topic != tp.Topic {
			dir.Topics = append(dir.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: tp.Topic})
		}
		topic := &dir.Topics[len(dir.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{
			Partition: tp.Partition, Size: p.Size(), OffsetLag: p.Lag(),
		})
	}
	resp := kmsg.NewPtrDescribeLogDirsResponse()
	resp.Version, resp.Dirs = req.Version, []kmsg.DescribeLogDirsResponseDir{dir}
	return resp
}
