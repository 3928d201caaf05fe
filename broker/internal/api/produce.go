package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
)

const (
	firstBatchProduce = 3 // the version that brought record batches
	firstZstdProduce  = 7
	defaultProduceMs  = 30_000
)

// written is an append whose result is not yet committed.
type written struct {
	partition *partition.Replica
	name      rillog.TopicPartition
	appended  partition.Appended
	txnCheck  txnCheck
	result    *kmsg.ProduceResponseTopicPartition
}

// produce appends every batch and starts one commit for all. acks=1 waits for
// it, as a Kafka broker with flush.messages=1 does, and acks=all for the followers' too.
func (d Data) produce(ctx context.Context, _ wire.Caller, req *kmsg.ProduceRequest) rillog.Reply {
	resp := kmsg.NewPtrProduceResponse()
	resp.Version = req.Version
	resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	var (
		waiting []written
		refusal error
	)
	txnChecks := d.checkTransaction(ctx, req)
	for i, topic := range req.Topics {
		results := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: topic.Topic, Partitions: results}
		waiting = slices.Grow(waiting, len(results))
		for j, part := range topic.Partitions {
			w := written{name: rillog.TopicPartition{Topic: topic.Topic, Partition: part.Partition}, result: &results[j]}
			w.txnCheck = txnChecks[w.name]
			w.result.Default()
			w.result.Partition = part.Partition
			if err := d.append(ctx, req, &w, part.Records); err != nil {
				refusal = err
				d.failProduce(&w, err)
				continue
			}
			w.result.BaseOffset, w.result.LogAppendTime = w.appended.First, w.appended.AppendTime
			waiting = append(waiting, w)
		}
	}
	d.Replicas.StartSync()
	if req.Acks == 0 {
		return refuse(refusal) // closing the connection is the only way to report an error
	}
	timeout := requestTimeout(req.TimeoutMillis)
	return func(ctx context.Context) (kmsg.Response, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		for i := range waiting {
			if err := waiting[i].partition.Await(ctx, waiting[i].appended); err != nil {
				d.failProduce(&waiting[i], err)
			}
		}
		return resp, nil
	}
}

func requestTimeout(millis int32) time.Duration {
	return time.Duration(cmp.Or(max(0, millis), defaultProduceMs)) * time.Millisecond
}

func (d Data) append(ctx context.Context, req *kmsg.ProduceRequest, w *written, records []byte) (err error) {
	switch {
	case req.Version < firstBatchProduce:
		return fmt.Errorf("%w: Produce version %d carries an old record format", rillog.ErrUnsupportedVersion, req.Version)
	case req.Acks < -1 || req.Acks > 1:
		return fmt.Errorf("%w: %d is none of 0, 1 and -1", rillog.ErrInvalidRequiredAcks, req.Acks)
	case req.Version < firstZstdProduce && hasZstd(records):
		return fmt.Errorf("%w: zstd needs Produce version %d", rillog.ErrUnsupportedCompression, firstZstdProduce)
	case w.txnCheck.err != nil:
		return w.txnCheck.err
	}
	if w.partition, err = d.Replicas.Partition(w.name); err != nil {
		return err
	}
	w.appended, err = w.partition.Append(ctx, partition.AppendRequest{
		Batch: records, LeaderEpoch: partition.AnyEpoch, Guard: w.txnCheck.guard, FreshEpoch: req.Version >= firstAddingProduce,
		LeaderOnly: req.Acks != -1,
	})
	w.result.LogStartOffset = w.appended.LogStart
	return err
}

func (d Data) failProduce(w *written, err error) {
	w.result.BaseOffset, w.result.LogAppendTime = -1, -1
	w.result.ErrorCode, w.result.ErrorMessage = errcode.Encode(d.explain(w.name, err))
}

func hasZstd(batches []byte) bool {
	for b := range batch.All(batches) {
		if b.Codec() == batch.Zstd {
			return true
		}
	}
	return false
}
