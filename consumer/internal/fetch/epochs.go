package fetch

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

const (
	// maxHistory is far more changes of leader than fit between a commit and the fetches ahead of it.
	maxHistory = 64
	// maxRetriesAheadOfLeader ends the wait for a leader as new as a committed offset, whose epoch may be wrong.
	maxRetriesAheadOfLeader = 100
)

// history says under which leader epochs the records that a cursor passed were written. Both fields rise.
type history []epochStart

type epochStart struct {
	epoch  int32
	offset int64
}

func (h history) last() int32 {
	if len(h) == 0 {
		return unset
	}
	return h[len(h)-1].epoch
}

func (h *history) add(epoch int32, offset int64) {
	if epoch > h.last() && offset >= 0 {
		*h = append((*h)[max(len(*h)+1-maxHistory, 0):], epochStart{epoch, offset})
	}
}

func (h *history) read(data []byte) {
	for b := range batch.All(data) {
		h.add(b.LeaderEpoch(), b.BaseOffset())
	}
}

// before keeps to the records before an offset.
func (h history) before(offset int64) history {
	for len(h) > 0 && h[len(h)-1].offset >= offset {
		h = h[:len(h)-1]
	}
	return h
}

func (h *history) cut(offset int64) { *h = h.before(offset) }

func (c *cursor) epochBefore(offset int64) int32 {
	if offset > c.fetchAt {
		return unset
	}
	return c.history.before(offset).last()
}

// needsValidation reports whether the leader has changed since the last record was written,
// and has yet to say that its log holds that record.
func (c *cursor) needsValidation() bool {
	last := c.history.last()
	return last >= 0 && last < c.leaderEpoch && c.validatedIn != c.leaderEpoch
}

// aheadOfLeader reports whether the position comes from a later leader than the one in the view.
func (c *cursor) aheadOfLeader() bool {
	return c.leaderEpoch >= 0 && c.history.last() > c.leaderEpoch && c.retries < maxRetriesAheadOfLeader
}

// validate checks the position against truncation (KIP-320), given the leader's
// latest epoch that is not after the cursor's, and where that ends.
func (c *cursor) validate(epoch int32, end int64) error {
	if end >= 0 { // else the leader cannot tell
		// A history that starts after the epoch does not know where the epoch ended.
		if i := slices.IndexFunc(c.history, func(s epochStart) bool { return s.epoch > epoch }); i > 0 {
			end = min(end, c.history[i].offset)
		}
		if end < c.fetchAt {
			return &rillog.TruncationError{Topic: c.key.Topic, Partition: c.key.Partition, Offset: end}
		}
	}
	c.validatedIn = c.leaderEpoch
	return nil
}

// findEpochEnds asks where each query's epoch ends in the leader's log.
func findEpochEnds(ctx context.Context, c *client.Client, broker client.Target, queries []partitionQuery) error {
	slices.SortFunc(queries, compareQueries)
	return inParts(queries, func(some []partitionQuery) error { return requestEpochEnds(ctx, c, broker, some) })
}

func requestEpochEnds(ctx context.Context, c *client.Client, broker client.Target, queries []partitionQuery) error {
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.ReplicaID = -1
	for _, a := range queries {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != a.key.Topic {
			req.Topics = append(req.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: a.key.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions,
			kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: a.key.Partition, CurrentLeaderEpoch: a.leaderEpoch, LeaderEpoch: a.epoch})
	}
	resp, err := client.Do[*kmsg.OffsetForLeaderEpochResponse](ctx, c, broker, req, nil)
	if err != nil {
		return err
	}
	byKey := make(map[rillog.TopicPartition]*partitionQuery, len(queries))
	indexQueries(byKey, queries, rillog.ErrUnknownTopicOrPartition)
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if a := byKey[rillog.TopicPartition{Topic: t.Topic, Partition: p.Partition}]; a != nil {
				a.next, a.epoch, a.err = p.EndOffset, p.LeaderEpoch, errcode.Decode(p.ErrorCode, nil)
			}
		}
	}
	return nil
}
