package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
)

// maxDescribedPartitions is Kafka's default for max.request.partition.size.limit.
const maxDescribedPartitions = 2000

// describeTopicPartitions answers a page at a time, in order of name. Naming no topic asks for all.
func (a Admin) describeTopicPartitions(_ context.Context, from wire.Caller, req *kmsg.DescribeTopicPartitionsRequest) rillog.Reply {
	view := a.viewFor(from)
	var names []string
	for _, t := range req.Topics {
		names = append(names, t.Topic)
	}
	if names == nil {
		if !joined(view.Image) {
			return refuse(errNotJoined)
		}
		for _, t := range view.Topics() {
			names = append(names, t.Name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)

	resp := kmsg.NewPtrDescribeTopicPartitionsResponse()
	resp.Version = req.Version
	var cursor kmsg.DescribeTopicPartitionsRequestCursor
	if req.Cursor != nil {
		cursor = *req.Cursor
	}
	start, found := slices.BinarySearch(names, cursor.Topic)
	if req.Cursor != nil && (cursor.Partition < 0 || !found && len(req.Topics) > 0) {
		for _, name := range names {
			resp.Topics = append(resp.Topics, undescribedTopic(name, rillog.ErrInvalidRequest))
		}
		return answer(resp)
	}
	room := max(1, min(int(req.ResponsePartitionLimit), maxDescribedPartitions))
	for _, name := range names[start:] {
		t, err := knownTopic(view.Image, name)
		if err != nil {
			resp.Topics = append(resp.Topics, undescribedTopic(name, err))
			continue
		}
		first := 0
		if name == cursor.Topic {
			first = min(int(cursor.Partition), len(t.Partitions))
		}
		end := min(first+room, len(t.Partitions))
		if room > 0 {
			resp.Topics = append(resp.Topics, view.describeTopic(t, first, end))
		}
		if room -= end - first; end < len(t.Partitions) {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: int32(end)}
			break
		}
	}
	return answer(resp)
}

func undescribedTopic(name string, err error) kmsg.DescribeTopicPartitionsResponseTopic {
	out := kmsg.NewDescribeTopicPartitionsResponseTopic()
	out.Topic, out.ErrorCode, out.IsInternal = &name, errcode.Of(err), kafka.IsInternal(name)
	return out
}

func (s callerView) describeTopic(t *metadata.Topic, first, end int) kmsg.DescribeTopicPartitionsResponseTopic {
	out := kmsg.DescribeTopicPartitionsResponseTopic{Topic: new(t.Name), TopicID: t.ID, IsInternal: kafka.IsInternal(t.Name), AuthorizedOperations: topicOperations}
	for i := first; i < end; i++ {
		p := t.Partitions[i]
		described := kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: int32(i), LeaderID: s.leader(p), LeaderEpoch: p.LeaderEpoch,
			Replicas: slices.Clone(p.Replicas), ISR: slices.Clone(p.ISR), OfflineReplicas: s.offline(p),
			// Null would mean that the broker keeps no ELR.
			EligibleLeaderReplicas: append([]int32{}, p.ELR...), LastKnownELR: []int32{},
		}
		if p.Divergence != nil {
			described.UnknownTags.Set(kafka.OfflineReasonTag, []byte(p.Divergence.OfflineReason()))
		}
		out.Partitions = append(out.Partitions, described)
	}
	return out
}
