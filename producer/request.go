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
)

// request is one Produce request. A worker reuses it, with all its memory.
type request struct {
	ctx   context.Context
	began time.Time
	loans []loan

	wire       *kmsg.ProduceRequest
	partitions []kmsg.ProduceRequestTopicPartition
}

// loan is a batch in a request, with copies of what may change while the lock is not held.
type loan struct {
	*pending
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
	slices.SortFunc(r.loans, func(a, b loan) int { return strings.Compare(a.topic, b.topic) })
	r.partitions = slices.Grow(r.partitions, len(r.loans))
	topics, first := r.wire.Topics, 0
	for i := range r.loans {
		l := &r.loans[i]
		r.partitions = append(r.partitions, kmsg.ProduceRequestTopicPartition{Partition: l.partition, Records: l.encode(codec, coder, r.wire.TransactionID != nil)})
		if i+1 == len(r.loans) || r.loans[i+1].topic != l.topic {
			topics = append(topics, kmsg.ProduceRequestTopic{Topic: l.topic, TopicID: l.topicID, Partitions: r.partitions[first : i+1]})
			first = i + 1
		}
	}
	r.wire.Topics = topics
	return r.wire
}

var errLeftOut = fmt.Errorf("%w: its answer leaves the partition out", rillog.ErrUnknownServer)

// read matches the answers to the loans. A broker may give them in any order.
func (r *request) read(resp kmsg.Response) {
	if r.wire.Acks == 0 {
		for i := range r.loans {
			r.loans[i].attempt = attempt{offset: -1}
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
			found := next < len(r.loans) && r.loans[next].partition == answer.Partition && r.loans[next].topic == name
			if !found {
				if !sorted {
					slices.SortFunc(r.loans, compareLoans)
					sorted = true
				}
				next, found = slices.BinarySearchFunc(r.loans, loan{topic: name, partition: answer.Partition}, compareLoans)
			}
			if found {
				r.loans[next].attempt = answered(answer.BaseOffset, answer.ErrorCode, answer.ErrorMessage)
				next++
			}
		}
	}
}

func compareLoans(a, b loan) int {
	return cmp.Or(strings.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
}

// failAll records a failure of the whole request. Sent says whether the broker may have got it.
func (r *request) failAll(err error, sent bool) {
	failed := attempt{err: err}
	if sent {
		failed.doubt = unanswered
	}
	for i := range r.loans {
		r.loans[i].attempt = failed
	}
}

func (r *request) reset() {
	clear(r.loans)
	clear(r.partitions)
	clear(r.wire.Topics)
	r.loans, r.partitions, r.wire.Topics = r.loans[:0], r.partitions[:0], r.wire.Topics[:0]
}
