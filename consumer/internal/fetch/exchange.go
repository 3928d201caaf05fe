package fetch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

const (
	// firstFetchByID is the first version of Fetch that names topics by id.
	firstFetchByID = 13
	// replyTimeout is how long a reply may take, beyond the wait that was asked for.
	replyTimeout = 30 * time.Second
)

// exchange sends fetches to one broker. It reuses its request, context and
// timer, since a few thousand large records share the allocations of a fetch.
type exchange struct {
	lifetime context.Context
	client   *client.Client
	broker   client.Target

	// ctx lasts until a fetch is abandoned, or timeout fires.
	ctx     context.Context
	abort   context.CancelFunc
	timeout *time.Timer

	// verified says that the last reply is the very memory that the broker checked as it read it.
	verified bool

	req   *kmsg.FetchRequest
	parts []kmsg.FetchRequestTopicPartition
	names map[rillog.TopicID]string
	byKey map[rillog.TopicPartition]*partitionQuery
}

func newExchange(lifetime context.Context, c *client.Client, broker client.Target) exchange {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.SessionEpoch = -1, -1
	return exchange{lifetime: lifetime, client: c, broker: broker, req: req, names: map[rillog.TopicID]string{}, byKey: map[rillog.TopicPartition]*partitionQuery{}}
}

// prepare returns what abandons the next fetch, which then fails with context.Canceled.
func (e *exchange) prepare() context.CancelFunc {
	if e.ctx == nil || e.ctx.Err() != nil {
		e.ctx, e.abort = context.WithCancel(e.lifetime)
		e.timeout = time.AfterFunc(replyTimeout, e.abort)
		e.timeout.Stop()
	}
	return e.abort
}

// fetch fills in the outcome of each query, unless the whole request fails.
func (e *exchange) fetch(cfg *Config, queries []partitionQuery) error {
	e.timeout.Reset(cfg.MaxWait + replyTimeout)
	e.build(cfg, queries)
	resp, err := e.send()
	if err == nil {
		err = e.unpack(resp, queries)
	}
	if !e.timeout.Stop() {
		<-e.ctx.Done() // so that the late cancellation cannot hit the next fetch
		err = fmt.Errorf("fetch: %w", rillog.ErrTimeout)
	}
	return err
}

func (e *exchange) build(cfg *Config, queries []partitionQuery) {
	req := e.req
	req.MaxBytes, req.MinBytes, req.MaxWaitMillis = cfg.MaxBytes, cfg.MinBytes, int32(cfg.MaxWait.Milliseconds())
	req.Topics, e.parts = req.Topics[:0], slices.Grow(e.parts[:0], len(queries))
	req.IsolationLevel = cfg.isolation()
	clear(e.names)
	first := 0
	for i, q := range queries {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.FetchOffset, p.PartitionMaxBytes = q.key.Partition, q.leaderEpoch, q.at, cfg.PartitionMaxBytes
		e.parts = append(e.parts, p)
		if i+1 == len(queries) || queries[i+1].key.Topic != q.key.Topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: q.key.Topic, TopicID: q.topicID, Partitions: e.parts[first:]})
			e.names[q.topicID], first = q.key.Topic, i+1
		}
	}
}

func (e *exchange) send() (*kmsg.FetchResponse, error) {
	node, err := e.client.Resolve(e.ctx, e.broker)
	if err != nil {
		return nil, err
	}
	link, err := e.client.Link(e.ctx, node)
	if err != nil {
		e.client.Avoid(node)
		return nil, err
	}
	e.verified = wire.InProcess(link)
	var raw kmsg.Response
	reply, err := link.Send(e.ctx, e.req)
	if err == nil {
		raw, err = reply(e.ctx)
	}
	if err != nil {
		e.client.Drop(node, link) // the next request must not wait behind this one
		return nil, e.client.Classify(e.ctx, node, err)
	}
	resp, ok := raw.(*kmsg.FetchResponse)
	if !ok {
		return nil, fmt.Errorf("%w: a fetch was answered with %T", rillog.ErrUnknownServer, raw)
	}
	return resp, errcode.Decode(resp.ErrorCode, nil)
}

func (e *exchange) unpack(resp *kmsg.FetchResponse, queries []partitionQuery) error {
	indexQueries(e.byKey, queries)
	defer clear(e.byKey)
	var unconfirmed []string
	for _, t := range resp.Topics {
		name := t.Topic
		if resp.Version >= firstFetchByID {
			name = e.names[t.TopicID]
		}
		for i := range t.Partitions {
			p := &t.Partitions[i]
			q := e.byKey[rillog.TopicPartition{Topic: name, Partition: p.Partition}]
			if q == nil {
				continue
			}
			if q.err = errcode.Decode(p.ErrorCode, nil); q.err == nil {
				q.data, q.next, q.err = validBatches(p.RecordBatches, q.at, e.verified)
				q.aborted = p.AbortedTransactions
			}
			if resp.Version < firstFetchByID && (len(q.data) > 0 || q.err != nil) {
				unconfirmed = append(unconfirmed, name)
			}
		}
	}
	if len(unconfirmed) == 0 {
		return nil
	}
	slices.Sort(unconfirmed)
	return e.confirmTopics(slices.Compact(unconfirmed), queries)
}

// confirmTopics makes up for a fetch by name. A topic that has the same id
// after the fetch as before is the one that the records came from.
func (e *exchange) confirmTopics(names []string, queries []partitionQuery) error {
	answer, err := e.client.Refresh(e.ctx, names, false)
	if err != nil {
		return err
	}
	for i, q := range queries {
		if topic := answer.Topics[q.key.Topic]; topic != nil && (topic.Err != nil || topic.ID != q.topicID) {
			queries[i].err = cmp.Or[error](topic.Err, rillog.ErrInconsistentTopicID)
		}
	}
	return nil
}

// indexQueries fills byKey, and gives each query an error that its part of the reply will replace.
func indexQueries(byKey map[rillog.TopicPartition]*partitionQuery, queries []partitionQuery) {
	for i := range queries {
		queries[i].err = rillog.ErrUnknownTopicOrPartition
		byKey[queries[i].key] = &queries[i]
	}
}
