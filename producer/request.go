package producer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/kafka"
)

// request is one Produce request. A worker reuses it, with all its memory.
type request struct {
	ctx     context.Context
	began   time.Time
	batches []sentBatch

	wire       *kmsg.ProduceRequest
	partitions []kmsg.ProduceRequestTopicPartition
}

// sentBatch is a batch in a request, with copies of what may change while the lock is not held.
type sentBatch struct {
	*pendingBatch
	topic     string
	topicID   rillog.TopicID
	partition int32
	attempt   attempt
}

func newRequest(cfg Config) *request {
	wire := kmsg.NewPtrProduceRequest()
	wire.Acks, wire.TimeoutMillis = cfg.Acks.wire(), int32(max(cfg.RequestTimeout.Milliseconds(), 1))
	if cfg.TransactionalID != "" {
		wire.TransactionID = new(cfg.TransactionalID)
	}
	return &request{wire: wire}
}

func (r *request) build(codec Compression, coder *batch.Coder) *kmsg.ProduceRequest {
	slices.SortFunc(r.batches, func(a, b sentBatch) int { return strings.Compare(a.topic, b.topic) })
	r.partitions = slices.Grow(r.partitions, len(r.batches))
	topics, first := r.wire.Topics, 0
	for i := range r.batches {
		sent := &r.batches[i]
		r.partitions = append(r.partitions, kmsg.ProduceRequestTopicPartition{Partition: sent.partition, Records: sent.encode(codec, coder, r.wire.TransactionID != nil)})
		if i+1 == len(r.batches) || r.batches[i+1].topic != sent.topic {
			topics = append(topics, kmsg.ProduceRequestTopic{Topic: sent.topic, TopicID: sent.topicID, Partitions: r.partitions[first : i+1]})
			first = i + 1
		}
	}
	r.wire.Topics = topics
	return r.wire
}

var errLeftOut = fmt.Errorf("%w: its answer leaves the partition out", rillog.ErrUnknownServer)

// readResponse matches the response's partitions to the batches. A broker may list them in any order.
func (r *request) readResponse(resp kmsg.Response) {
	if r.wire.Acks == 0 {
		for i := range r.batches {
			r.batches[i].attempt = attempt{offset: -1}
		}
		return
	}
	r.failAll(errLeftOut, true)
	answers, ok := resp.(*kmsg.ProduceResponse)
	if !ok {
		return
	}
	next, sorted := 0, false
	for _, t := range answers.Topics {
		name := t.Topic
		if name == "" { // from version 13, topics go by id
			if i := slices.IndexFunc(r.wire.Topics, func(asked kmsg.ProduceRequestTopic) bool { return asked.TopicID == t.TopicID }); i >= 0 {
				name = r.wire.Topics[i].Topic
			}
		}
		for i := range t.Partitions {
			answer := &t.Partitions[i]
			found := next < len(r.batches) && r.batches[next].partition == answer.Partition && r.batches[next].topic == name
			if !found {
				if !sorted {
					slices.SortFunc(r.batches, compareSentBatches)
					sorted = true
				}
				next, found = slices.BinarySearchFunc(r.batches, sentBatch{topic: name, partition: answer.Partition}, compareSentBatches)
			}
			if found {
				r.batches[next].attempt = readAnswer(answer, answers.Brokers)
				next++
			}
		}
	}
}

func readAnswer(answer *kmsg.ProduceResponseTopicPartition, brokers []kmsg.ProduceResponseBroker) attempt {
	a := attemptFromResponse(answer.BaseOffset, answer.ErrorCode, answer.ErrorMessage)
	if a.err == nil {
		return a
	}
	answer.UnknownTags.Each(func(tag uint32, _ []byte) {
		if tag == kafka.UnknownProducerTag {
			a.err = rillog.ErrUnknownProducerID
		}
	})
	for _, b := range brokers {
		if b.NodeID == answer.CurrentLeader.LeaderID {
			a.leader = &client.Partition{Leader: client.NodeAt(b.NodeID, b.Host, b.Port), LeaderEpoch: answer.CurrentLeader.LeaderEpoch}
		}
	}
	return a
}

func compareSentBatches(a, b sentBatch) int {
	return cmp.Or(strings.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
}

// failAll records a failure of the whole request. Sent says whether the broker may have got it.
func (r *request) failAll(err error, sent bool) {
	failed := attempt{err: err}
	if sent {
		failed.writeState = maybeWritten
	}
	for i := range r.batches {
		r.batches[i].attempt = failed
	}
}

func (r *request) reset() {
	clear(r.batches)
	clear(r.partitions)
	clear(r.wire.Topics)
	r.batches, r.partitions, r.wire.Topics = r.batches[:0], r.partitions[:0], r.wire.Topics[:0]
}
