package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
)

const (
	firstBatchProduce   = 3 // the version that brought record batches
	firstZstdProduce    = 7
	firstLeaderProduce  = 10 // the version that names the current leader in an error
	firstTopicIDProduce = 13
	defaultProduceMs    = 30_000
)

// written is an append whose result is not yet committed.
type written struct {
	partition *partition.Replica
	name      rillog.TopicPartition
	topicID   rillog.TopicID // zero in a request by name
	appended  partition.Appended
	txnCheck  txnCheck
	result    *kmsg.ProduceResponseTopicPartition
}

// produce appends every batch and starts one commit for all. acks=1 waits for
// it, as a Kafka broker with flush.messages=1 does, and acks=all for the followers' too.
func (d Data) produce(ctx context.Context, from wire.Caller, req *kmsg.ProduceRequest) rillog.Reply {
	resp := kmsg.NewPtrProduceResponse()
	resp.Version = req.Version
	resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	var (
		waiting []written
		refusal error
	)
	byID := req.Version >= firstTopicIDProduce
	for i := 0; byID && i < len(req.Topics); i++ {
		req.Topics[i].Topic = d.Replicas.NameOfTopic(req.Topics[i].TopicID)
	}
	txnChecks := d.checkTransaction(ctx, req)
	for i, topic := range req.Topics {
		results := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results}
		waiting = slices.Grow(waiting, len(results))
		for j, part := range topic.Partitions {
			w := written{name: rillog.TopicPartition{Topic: topic.Topic, Partition: part.Partition}, result: &results[j]}
			if w.txnCheck = txnChecks[w.name]; byID {
				w.topicID = topic.TopicID
			}
			w.result.Default()
			w.result.Partition = part.Partition
			if err := d.append(ctx, req, &w, part.Records); err != nil {
				refusal = err
				d.failProduce(resp, from, &w, err)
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
				d.failProduce(resp, from, &waiting[i], err)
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
	case req.Version >= firstTopicIDProduce && w.name.Topic == "":
		return rillog.ErrUnknownTopicID
	case w.txnCheck.err != nil:
		return w.txnCheck.err
	}
	if w.partition, err = d.Replicas.Partition(w.name); err != nil {
		return err
	}
	if req.Version >= firstTopicIDProduce && w.partition.Role().TopicID != w.topicID {
		return rillog.ErrUnknownTopicID
	}
	w.appended, err = w.partition.Append(ctx, partition.AppendRequest{
		Batch: records, LeaderEpoch: partition.AnyEpoch, Guard: w.txnCheck.guard, FreshEpoch: req.Version >= firstAddingProduce,
		LeaderOnly: req.Acks != -1,
	})
	w.result.LogStartOffset = w.appended.LogStart
	return err
}

func (d Data) failProduce(resp *kmsg.ProduceResponse, from wire.Caller, w *written, err error) {
	result := w.result
	result.BaseOffset, result.LogAppendTime = -1, -1
	result.ErrorCode, result.ErrorMessage = errcode.Encode(d.explain(w.name, err))
	if errors.Is(err, rillog.ErrUnknownProducerID) {
		result.UnknownTags.Set(kafka.UnknownProducerTag, nil)
	}
	if resp.Version < firstLeaderProduce {
		return
	}
	if b, epoch, ok := d.currentLeader(from, w.name, w.topicID, result.ErrorCode); ok {
		result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch = b.ID, epoch
		if !slices.ContainsFunc(resp.Brokers, func(named kmsg.ProduceResponseBroker) bool { return named.NodeID == b.ID }) {
			resp.Brokers = append(resp.Brokers, kmsg.ProduceResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port, Rack: rackOf(b)})
		}
	}
}

func hasZstd(batches []byte) bool {
	for b := range batch.All(batches) {
		if b.Codec() == batch.Zstd {
			return true
		}
	}
	return false
}
