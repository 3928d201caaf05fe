package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
)

const firstMemberOffsetFetch = 9 // the version that says which member asks

func (g Groups) offsetFetch(ctx context.Context, _ wire.Caller, req *kmsg.OffsetFetchRequest) rillog.Reply {
	if req.Version < kafka.FirstBatchedOffsetFetch {
		return g.fetchOneGroup(ctx, req)
	}
	// A group that is named twice is answered once.
	ids, byID := make([]string, len(req.Groups)), map[string]kmsg.OffsetFetchRequestGroup{}
	for i, asked := range slices.Backward(req.Groups) {
		ids[i], byID[asked.Group] = asked.Group, asked
	}
	resp := &kmsg.OffsetFetchResponse{Version: req.Version}
	return forEachID(ctx, dedupe(ids), func(ctx context.Context, id string) statelog.Wait[[]kmsg.OffsetFetchResponseGroupTopic] {
		return g.fetchOffsets(ctx, req, byID[id])
	}, func(id string, topics []kmsg.OffsetFetchResponseGroupTopic, err error) {
		resp.Groups = append(resp.Groups, kmsg.OffsetFetchResponseGroup{Group: id, Topics: topics, ErrorCode: errcode.Of(err)})
	}, resp)
}

// fetchOneGroup serves the versions from before a request could name several.
func (g Groups) fetchOneGroup(ctx context.Context, req *kmsg.OffsetFetchRequest) rillog.Reply {
	asked := kmsg.OffsetFetchRequestGroup{Group: req.Group}
	if req.Topics != nil || req.Version < 2 { // from version 2, null asks for everything
		asked.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
		for i, t := range req.Topics {
			asked.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions}
		}
	}
	return respondAfter(g.fetchOffsets(ctx, req, asked), func(topics []kmsg.OffsetFetchResponseGroupTopic, err error) kmsg.Response {
		resp := &kmsg.OffsetFetchResponse{Version: req.Version, ErrorCode: errcode.Of(err)}
		if err != nil && req.Version < 2 { // which has no error of its own, and repeats it for each partition
			for _, t := range asked.Topics {
				topics = append(topics, refusedOffsets(t, err))
			}
		}
		for _, t := range topics {
			topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic, Partitions: make([]kmsg.OffsetFetchResponseTopicPartition, len(t.Partitions))}
			for i, p := range t.Partitions {
				topic.Partitions[i] = kmsg.OffsetFetchResponseTopicPartition(p)
			}
			resp.Topics = append(resp.Topics, topic)
		}
		return resp
	})
}

func (g Groups) fetchOffsets(ctx context.Context, req *kmsg.OffsetFetchRequest, asked kmsg.OffsetFetchRequestGroup) statelog.Wait[[]kmsg.OffsetFetchResponseGroupTopic] {
	var (
		byID       = req.Version >= kafka.FirstOffsetFetchByID
		ids        = map[string]rillog.TopicID{}
		partitions []rillog.TopicPartition
		unknown    []kmsg.OffsetFetchResponseGroupTopic
	)
	for _, t := range asked.Topics {
		name := t.Topic
		if byID {
			if name = g.Coordinator.TopicName(t.TopicID); name == "" {
				unknown = append(unknown, refusedOffsets(t, rillog.ErrUnknownTopicID))
				continue
			}
		}
		ids[name], partitions = t.TopicID, kafka.AppendPartitions(partitions, name, t.Partitions)
	}
	if asked.Topics != nil {
		partitions = dedupe(partitions)
	}
	reader := membershipOf(asked.Group, "", nil, -1)
	if req.Version >= firstMemberOffsetFetch && asked.MemberID != nil {
		reader.MemberID, reader.Generation = *asked.MemberID, asked.MemberEpoch
	}
	wait := g.Coordinator.Offsets(ctx, reader, partitions, req.Version >= 7 && req.RequireStable)
	return func(ctx context.Context) ([]kmsg.OffsetFetchResponseGroupTopic, error) {
		offsets, err := wait(ctx)
		if err != nil {
			return nil, err
		}
		topics := fetchedOffsets(offsets)
		if byID {
			for i, t := range topics {
				if topics[i].TopicID = ids[t.Topic]; asked.Topics == nil {
					topics[i].TopicID = g.Coordinator.TopicID(t.Topic)
				}
			}
			// A topic may have been deleted meanwhile.
			topics = slices.DeleteFunc(topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool { return t.TopicID == rillog.TopicID{} })
		}
		return append(topics, unknown...), nil
	}
}

func fetchedOffsets(offsets []group.Offset) (topics []kmsg.OffsetFetchResponseGroupTopic) {
	for i, o := range offsets {
		if i == 0 || o.Topic != offsets[i-1].Topic {
			topics = append(topics, kmsg.OffsetFetchResponseGroupTopic{Topic: o.Topic})
		}
		p := kmsg.OffsetFetchResponseGroupTopicPartition{Partition: o.Partition, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: new(o.Metadata)}
		if o.Unstable {
			p.ErrorCode = errcode.Of(rillog.ErrUnstableOffsetCommit)
		}
		topic := &topics[len(topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	return topics
}

func refusedOffsets(t kmsg.OffsetFetchRequestGroupTopic, err error) kmsg.OffsetFetchResponseGroupTopic {
	topic := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, TopicID: t.TopicID}
	for _, p := range t.Partitions {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{Partition: p, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: errcode.Of(err)})
	}
	return topic
}
