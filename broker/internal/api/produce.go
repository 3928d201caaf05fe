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
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
)

const (
	firstBatchProduce   = 3 // the version that brought record batches
	firstZstdProduce    = 7
	firstLeaderProduce  = 10 // the version that names the current leader in an error
	firstTopicIDProduce = 13
	defaultProduceMs    = 30_000
)

// written is one partition's part of a request, from its append until that is committed.
type written struct {
	partition *partition.Replica
	name      rillog.TopicPartition
	topicID   rillog.TopicID // zero in a request by name
	records   []byte
	txnCheck  txnCheck
	after     log.Barrier
	appended  partition.Appended
	err       error // of the append
	result    *kmsg.ProduceResponseTopicPartition
}

// produce appends every batch and starts one commit for all. acks=1 waits for
// it, as a Kafka broker with flush.messages=1 does, and acks=all for the followers' too.
func (d Data) produce(ctx context.Context, from wire.Caller, req *kmsg.ProduceRequest) rillog.Reply {
	resp := kmsg.NewPtrProduceResponse()
	resp.Version = req.Version
	writes := d.listWrites(req, resp)
	d.appendAll(ctx, req, writes)
	d.Replicas.StartSync()
	var refusal error
	for i := range writes {
		if w := &writes[i]; w.err != nil {
			refusal = w.err
			d.failProduce(resp, from, w, w.err)
		}
	}
	if req.Acks == 0 {
		return refuse(refusal) // closing the connection is the only way to report an error
	}
	timeout := requestTimeout(req.TimeoutMillis)
	return func(ctx context.Context) (kmsg.Response, error) {
		deadline := time.Now().Add(timeout)
		for i := range writes {
			if w := &writes[i]; w.err == nil {
				if err := w.partition.AwaitUntil(ctx, w.appended, deadline); err != nil {
					d.failProduce(resp, from, w, err)
				}
			}
		}
		return resp, nil
	}
}

// listWrites gives each of the request's partitions its place in the response.
func (d Data) listWrites(req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse) []written {
	count := 0
	for i := range req.Topics {
		count += len(req.Topics[i].Partitions)
	}
	writes, free := make([]written, 0, count), make([]kmsg.ProduceResponseTopicPartition, count)
	resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	for i := range req.Topics {
		topic, id := &req.Topics[i], rillog.TopicID{}
		if req.Version >= firstTopicIDProduce {
			topic.Topic, id = d.Replicas.NameOfTopic(topic.TopicID), topic.TopicID
		}
		results := slices.Clip(free[:len(topic.Partitions)])
		free = free[len(results):]
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results}
		for j, part := range topic.Partitions {
			results[j].Default()
			results[j].Partition = part.Partition
			writes = append(writes, written{name: rillog.TopicPartition{Topic: topic.Topic, Partition: part.Partition}, topicID: id, records: part.Records, result: &results[j]})
		}
	}
	return writes
}

// appendAll sets each write's outcome. Those that wait for syncs of their own do so side by side.
func (d Data) appendAll(ctx context.Context, req *kmsg.ProduceRequest, writes []written) {
	txnChecks, joined := d.checkTransaction(ctx, req)
	defer joined.Appended()
	var overlap partition.Overlap
	for i := range writes {
		w := &writes[i]
		w.txnCheck, w.after = txnChecks[w.name], joined.After
		switch w.err = d.findPartition(req, w); {
		case w.err != nil:
		case len(writes) > 1 && overlap.Wants(w.partition, len(w.records)):
			overlap.Go(w.partition, func() { w.append(ctx, req) })
		default:
			w.append(ctx, req)
		}
	}
	overlap.Wait()
}

func requestTimeout(millis int32) time.Duration {
	return time.Duration(cmp.Or(max(0, millis), defaultProduceMs)) * time.Millisecond
}

// findPartition refuses a write, or sets its partition.
func (d Data) findPartition(req *kmsg.ProduceRequest, w *written) (err error) {
	switch {
	case req.Version < firstBatchProduce:
		return fmt.Errorf("%w: Produce version %d carries an old record format", rillog.ErrUnsupportedVersion, req.Version)
	case req.Acks < -1 || req.Acks > 1:
		return fmt.Errorf("%w: %d is none of 0, 1 and -1", rillog.ErrInvalidRequiredAcks, req.Acks)
	case req.Version < firstZstdProduce && hasZstd(w.records):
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
	return nil
}

func (w *written) append(ctx context.Context, req *kmsg.ProduceRequest) {
	w.appended, w.err = w.partition.Append(ctx, partition.AppendRequest{
		Batch: w.records, LeaderEpoch: partition.AnyEpoch, Guard: w.txnCheck.guard, FreshEpoch: req.Version >= firstAddingProduce,
		LeaderOnly: req.Acks != -1, After: w.after,
	})
	w.records = nil // the request's memory is not kept while its commit is awaited
	w.result.BaseOffset, w.result.LogAppendTime, w.result.LogStartOffset = w.appended.First, w.appended.AppendTime, w.appended.LogStart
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
