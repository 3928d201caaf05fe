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

// lookUp turns each ask's timestamp into an offset. A time after the last
// record gives the end, which is asked for first so that no record falls between.
func (f *Fetcher) lookUp(ctx context.Context, c *client.Client, broker client.Target, asks []ask) error {
	slices.SortFunc(asks, compareAsks)
	list := func(some []ask) error { return f.listOffsets(ctx, c, broker, some) }
	var ends []ask
	if slices.ContainsFunc(asks, func(a ask) bool { return a.at >= 0 }) {
		ends = slices.Clone(asks)
		for i := range ends {
			ends[i].at = Latest
		}
		if err := inParts(ends, list); err != nil {
			return err
		}
	}
	if err := inParts(asks, list); err != nil {
		return err
	}
	for i := range asks {
		a := &asks[i]
		if a.at >= 0 && a.err == nil && a.next < 0 {
			a.next, a.err = ends[i].next, ends[i].err
		}
		if a.err == nil && a.next < 0 {
			a.err = rillog.ErrOffsetNotAvailable
		}
	}
	return nil
}

// inParts makes as many requests as the asks need, which are in order, to keep each
// within the size that a broker takes by default. These requests name their topics.
func inParts(asks []ask, request func([]ask) error) error {
	const mostBytes, topicBytes, partitionBytes = 512 << 10, 8, 20
	for len(asks) > 0 {
		n := 0
		for size := 0; n < len(asks) && size < mostBytes; n++ {
			if size += partitionBytes; n == 0 || asks[n].key.Topic != asks[n-1].key.Topic {
				size += topicBytes + len(asks[n].key.Topic)
			}
		}
		if err := request(asks[:n]); err != nil {
			return err
		}
		asks = asks[n:]
	}
	return nil
}

func (f *Fetcher) listOffsets(ctx context.Context, c *client.Client, broker client.Target, asks []ask) error {
	req := kmsg.NewPtrListOffsetsRequest()
	req.ReplicaID, req.IsolationLevel = -1, f.cfg.isolation()
	for _, a := range asks {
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
	byKey := make(map[rillog.TopicPartition]*ask, len(asks))
	expect(byKey, asks)
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if a := byKey[rillog.TopicPartition{Topic: t.Topic, Partition: p.Partition}]; a != nil {
				a.next, a.epoch, a.err = p.Offset, p.LeaderEpoch, errcode.Decode(p.ErrorCode, nil)
			}
		}
	}
	return nil
}

// ask prepares a lookup in a partition of the view. The leader is negative if there is none.
func (v View) ask(key rillog.TopicPartition, timestamp int64) (leader int32, a ask) {
	topic := v.Topics[key.Topic]
	p := topic.Partitions[key.Partition]
	return p.Leader.ID, ask{key: key, topicID: topic.ID, leaderEpoch: p.LeaderEpoch, at: timestamp}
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
	byLeader := map[int32][]ask{}
	for _, key := range keys {
		if !view.Has(key) {
			return nil, client.Final(about(key, rillog.ErrUnknownTopicOrPartition))
		}
		leader, a := view.ask(key, Latest)
		if leader < 0 {
			return nil, about(key, rillog.ErrLeaderNotAvailable)
		}
		byLeader[leader] = append(byLeader[leader], a)
	}
	ends := make(map[rillog.TopicPartition]end, len(keys))
	for leader, asks := range byLeader {
		if err := f.lookUp(ctx, f.client, client.Broker(leader), asks); err != nil {
			return nil, fmt.Errorf("find end offsets: %w", err)
		}
		for _, a := range asks {
			if a.err != nil {
				return nil, about(a.key, fmt.Errorf("find the end offset: %w", a.err))
			}
			ends[a.key] = end{topicID: a.topicID, offset: a.next}
		}
	}
	return ends, nil
}
