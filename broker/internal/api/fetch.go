package api

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/replica"
)

const (
	firstZstdFetch    = 10
	firstTopicIDFetch = 13
	readCommitted     = 1 // an isolation level
)

// fetch reads only when its Reply is called, so queued fetches hold no data.
func (d Data) fetch(_ context.Context, from wire.Caller, req *kmsg.FetchRequest) rillog.Reply {
	resp := kmsg.NewPtrFetchResponse()
	resp.Version = req.Version
	if req.SessionEpoch > 0 {
		// No session is ever granted, so there is none to continue.
		resp.ErrorCode = errcode.Of(rillog.ErrFetchSessionNotFound)
		return answer(resp)
	}
	return func(ctx context.Context) (kmsg.Response, error) {
		set := d.fetchSet(req)
		set.Allocator = from.Loans
		if err := d.Replicas.Fetch(ctx, set); err != nil {
			return nil, err
		}
		parts := set.Parts
		resp.Topics = make([]kmsg.FetchResponseTopic, len(req.Topics))
		for i, topic := range req.Topics {
			results := make([]kmsg.FetchResponseTopicPartition, len(topic.Partitions))
			for j := range results {
				results[j] = d.fetchResult(req.Version, &parts[j])
			}
			parts = parts[len(results):]
			resp.Topics[i] = kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results}
		}
		return resp, nil
	}
}

func (d Data) fetchSet(req *kmsg.FetchRequest) replica.FetchSet {
	set := replica.FetchSet{MinBytes: int(req.MinBytes), MaxBytes: int(req.MaxBytes), MaxWait: time.Duration(req.MaxWaitMillis) * time.Millisecond}
	set.Stable = req.IsolationLevel == readCommitted
	for _, topic := range req.Topics {
		name, id := topic.Topic, rillog.TopicID{}
		if req.Version >= firstTopicIDFetch {
			id = topic.TopicID
			name, _ = d.Replicas.TopicName(id)
		}
		for _, p := range topic.Partitions {
			set.Parts = append(set.Parts, replica.FetchPart{
				TopicPartition: rillog.TopicPartition{Topic: name, Partition: p.Partition}, TopicID: id,
				Offset: p.FetchOffset, MaxBytes: int(p.PartitionMaxBytes), LeaderEpoch: p.CurrentLeaderEpoch,
			})
		}
	}
	return set
}

func (d Data) fetchResult(version int16, part *replica.FetchPart) kmsg.FetchResponseTopicPartition {
	result := kmsg.NewFetchResponseTopicPartition()
	result.Partition = part.Partition
	result.HighWatermark, result.LastStableOffset, result.LogStartOffset = part.HighWatermark, part.LastStable, part.LogStart
	result.RecordBatches = []byte{} // librdkafka rejects null
	err := d.explain(part.TopicPartition, part.Err)
	if version < firstZstdFetch && hasZstd(part.Batches) {
		err = rillog.ErrUnsupportedCompression
	}
	if errors.Is(err, rillog.ErrCorrupt) {
		// The reply has no room for a message, so this is the only place that names the file.
		d.Replicas.Config().Logger.Error("damage found", "partition", part.String(), "error", err)
	}
	if result.ErrorCode = errcode.Of(err); err == nil && len(part.Batches) > 0 {
		result.RecordBatches = part.Batches
		for _, a := range part.Aborted {
			result.AbortedTransactions = append(result.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: a.ProducerID, FirstOffset: a.First})
		}
	}
	return result
}
