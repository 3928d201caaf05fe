package fetch

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

// end is where a catch-up stops in one partition.
type end struct {
	topicID rillog.TopicID
	offset  int64
}

// lookUp turns each query's timestamp into an offset. A time after the last record gives
// the end, which is asked for first so that no record falls between.
func (f *Fetcher) lookUp(ctx context.Context, c *client.Client, broker client.Target, queries []partitionQuery) error {
	slices.SortFunc(queries, compareQueries)
	list := func(some []partitionQuery) error { return f.listOffsets(ctx, c, broker, some) }
	var ends []partitionQuery
	if slices.ContainsFunc(queries, func(a partitionQuery) bool { return a.at >= 0 }) {
		ends = slices.Clone(queries)
		for i := range ends {
			ends[i].at = Latest
		}
		if err := inParts(ends, list); err != nil {
			return err
		}
	}
	if err := inParts(queries, list); err != nil {
		return err
	}
	for i := range queries {
		a := &queries[i]
		if a.at >= 0 && a.err == nil && a.next < 0 {
			a.next, a.err = ends[i].next, ends[i].err
		}
		if a.err == nil && a.next < 0 {
			a.err = rillog.ErrOffsetNotAvailable
		}
	}
	return nil
}

// inParts splits sorted queries over as many requests as it takes to keep each within the size
// that a broker accepts by default. These requests name their topics.
func inParts(queries []partitionQuery, request func([]partitionQuery) error) error {
	const mostBytes, topicBytes, partitionBytes = 512 << 10, 8, 20
	for len(queries) > 0 {
		n := 0
		for size := 0; n < len(queries) && size < mostBytes; n++ {
			if size += partitionBytes; n == 0 || queries[n].key.Topic != queries[n-1].key.Topic {
				size += topicBytes + len(queries[n].key.Topic)
			}
		}
		if err := request(queries[:n]); err != nil {
			return err
		}
		queries = queries[n:]
	}
	return nil
}

func (f *Fetcher) listOffsets(ctx context.Context, c *client.Client, broker client.Target, queries []partitionQuery) error {
	req := kmsg.NewPtrListOffsetsRequest()
	req.ReplicaID, req.IsolationLevel = -1, f.cfg.isolation()
	for _, a := range queries {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != a.key.Topic {
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: a.key.Topic})
		}
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.Timestamp = a.key.Partition, a.leaderEpoch, a.at
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	resp, err := client.Do[*kmsg.ListOffsetsResponse](ctx, c, broker, req, nil)
	if err != nil {
		return err
	}
	byKey := make(map[rillog.TopicPartition]*partitionQuery, len(queries))
	indexQueries(byKey, queries, rillog.ErrUnknownTopicOrPartition)
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if a := byKey[rillog.TopicPartition{Topic: t.Topic, Partition: p.Partition}]; a != nil {
				a.next, a.epoch, a.err = p.Offset, p.LeaderEpoch, errcode.Decode(p.ErrorCode, nil)
			}
		}
	}
	return nil
}

// query prepares a lookup in a partition of the view. The leader is negative if there is none.
func (v View) query(key rillog.TopicPartition, timestamp int64) (leader int32, a partitionQuery) {
	topic := v.Topics[key.Topic]
	p := topic.Partitions[key.Partition]
	return p.Leader.ID, partitionQuery{key: key, topicID: topic.ID, leaderEpoch: p.LeaderEpoch, at: timestamp}
}

// findEnds covers every partition that the consumer may come to read, since a
// rebalance can change which it does.
func (f *Fetcher) findEnds(ctx context.Context) (map[rillog.TopicPartition]end, error) {
	if err := f.refresh(ctx, true); err != nil {
		return nil, err
	}
	view, keys := f.View(), f.cfg.Chosen
	if len(keys) == 0 {
		keys = view.keys()
	}
	byLeader := map[int32][]partitionQuery{}
	for _, key := range keys {
		if !view.Has(key) {
			return nil, client.Final(partitionError(key, rillog.ErrUnknownTopicOrPartition))
		}
		leader, a := view.query(key, Latest)
		if leader < 0 {
			return nil, partitionError(key, rillog.ErrLeaderNotAvailable)
		}
		byLeader[leader] = append(byLeader[leader], a)
	}
	ends := make(map[rillog.TopicPartition]end, len(keys))
	for leader, queries := range byLeader {
		if err := f.lookUp(ctx, f.client, client.Broker(leader), queries); err != nil {
			return nil, fmt.Errorf("find end offsets: %w", err)
		}
		for _, a := range queries {
			if a.err != nil {
				return nil, partitionError(a.key, fmt.Errorf("find the end offset: %w", a.err))
			}
			ends[a.key] = end{topicID: a.topicID, offset: a.next}
		}
	}
	return ends, nil
}
