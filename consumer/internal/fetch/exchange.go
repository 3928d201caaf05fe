package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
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

// errThrottled is the outcome of a query that a broker left unanswered because of a quota.
var errThrottled = errors.New("the fetch was throttled")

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
	// throttledUntil is zero unless the last reply had a throttle time.
	throttledUntil time.Time

	// verified says that the last reply is the very memory that the broker checked as it read it.
	verified bool

	req   *kmsg.FetchRequest
	parts []kmsg.FetchRequestTopicPartition
	session
	byKey map[rillog.TopicPartition]*partitionQuery
}

func newExchange(lifetime context.Context, c *client.Client, broker client.Target) exchange {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID = -1
	return exchange{lifetime: lifetime, client: c, broker: broker, req: req, session: newSession(), byKey: map[rillog.TopicPartition]*partitionQuery{}}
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
// It adds a query for each other partition of the session that has an answer.
func (e *exchange) fetch(cfg *Config, queries []partitionQuery) ([]partitionQuery, error) {
	var throttled time.Duration // which the request waits out before it is sent
	if !e.throttledUntil.IsZero() {
		throttled = max(0, time.Until(e.throttledUntil))
	}
	e.timeout.Reset(throttled + cfg.MaxWait + replyTimeout)
	e.build(cfg, queries)
	resp, err := e.send()
	if err == nil {
		queries, err = e.unpack(resp, queries)
	}
	if !e.timeout.Stop() {
		<-e.ctx.Done() // so that the late cancellation cannot hit the next fetch
		err = fmt.Errorf("fetch: %w", rillog.ErrTimeout)
	}
	return queries, err
}

func (e *exchange) build(cfg *Config, queries []partitionQuery) {
	req := e.req
	req.MaxBytes, req.MinBytes, req.MaxWaitMillis = cfg.MaxBytes, cfg.MinBytes, int32(cfg.MaxWait.Milliseconds())
	req.Topics, e.parts = req.Topics[:0], slices.Grow(e.parts[:0], len(queries))
	req.IsolationLevel, req.Rack = cfg.isolation(), cfg.Rack
	if req.SessionID, req.SessionEpoch = e.id, e.epoch; !e.incremental() && time.Now().Before(e.pausedUntil) {
		req.SessionEpoch = -1
	}
	req.ForgottenTopics = nil
	for i, q := range e.forgotten {
		if i == 0 || e.forgotten[i-1].key.Topic != q.key.Topic || e.forgotten[i-1].topicID != q.topicID {
			req.ForgottenTopics = append(req.ForgottenTopics, kmsg.FetchRequestForgottenTopic{Topic: q.key.Topic, TopicID: q.topicID})
		}
		topic := &req.ForgottenTopics[len(req.ForgottenTopics)-1]
		topic.Partitions = append(topic.Partitions, q.key.Partition)
	}
	first := 0
	for i, q := range queries {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.FetchOffset, p.PartitionMaxBytes = q.key.Partition, q.leaderEpoch, q.at, cfg.PartitionMaxBytes
		e.parts = append(e.parts, p)
		if i+1 == len(queries) || queries[i+1].key.Topic != q.key.Topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: q.key.Topic, TopicID: q.topicID, Partitions: e.parts[first:]})
			first = i + 1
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
	if e.throttledUntil = (time.Time{}); resp.ThrottleMillis > 0 {
		e.throttledUntil = e.client.ThrottledUntil(node)
	}
	return resp, errcode.Decode(resp.ErrorCode, nil)
}

func (e *exchange) unpack(resp *kmsg.FetchResponse, queries []partitionQuery) ([]partitionQuery, error) {
	leftOut := rillog.ErrUnknownTopicOrPartition
	switch {
	case resp.ThrottleMillis > 0 && len(resp.Topics) == 0:
		leftOut = errThrottled
	case e.incremental():
		leftOut = nil // it has no news
	}
	answers := 0
	for _, t := range resp.Topics {
		answers += len(t.Partitions)
	}
	// Only so many can be added, and byKey points into the slice.
	queries = slices.Grow(queries, min(answers, len(e.asked)-len(queries)))
	indexQueries(e.byKey, queries, leftOut)
	var unconfirmed []string
	for _, t := range resp.Topics {
		name := t.Topic
		if resp.Version >= firstFetchByID {
			name = e.names[t.TopicID]
		}
		for i := range t.Partitions {
			key := rillog.TopicPartition{Topic: name, Partition: t.Partitions[i].Partition}
			was, asked := e.asked[key]
			if !asked || resp.Version >= firstFetchByID && was.topicID != t.TopicID {
				continue
			}
			if e.byKey[key] == nil {
				queries = append(queries, was.query())
				e.byKey[key] = &queries[len(queries)-1]
			}
			q := e.byKey[key]
			if e.readAnswer(q, &t.Partitions[i]); resp.Version < firstFetchByID && (len(q.data) > 0 || q.err != nil) {
				unconfirmed = append(unconfirmed, name)
			}
		}
	}
	for i := range queries { // clearing a map that was once large takes long
		delete(e.byKey, queries[i].key)
	}
	if e.id, e.epoch = resp.SessionID, e.epoch%math.MaxInt32+1; e.id == 0 {
		e.epoch = 0
	}
	if len(unconfirmed) == 0 {
		return queries, nil
	}
	slices.Sort(unconfirmed)
	return queries, e.confirmTopics(slices.Compact(unconfirmed), queries)
}

func (e *exchange) readAnswer(q *partitionQuery, p *kmsg.FetchResponseTopicPartition) {
	if q.err = errcode.Decode(p.ErrorCode, nil); q.err != nil {
		if leader := p.CurrentLeader; leader.LeaderID >= 0 {
			q.referral = &referral{broker: leader.LeaderID, leaderEpoch: leader.LeaderEpoch}
		}
		return
	}
	q.data, q.next, q.err = validBatches(p.RecordBatches, q.at, e.verified)
	if q.aborted = p.AbortedTransactions; q.err == nil && p.PreferredReadReplica >= 0 {
		q.referral = &referral{broker: p.PreferredReadReplica, leaderEpoch: q.leaderEpoch, at: time.Now()}
	}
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

// indexQueries fills byKey, and gives each query an outcome that its part of the reply will replace.
func indexQueries(byKey map[rillog.TopicPartition]*partitionQuery, queries []partitionQuery, leftOut error) {
	for i := range queries {
		queries[i].err = leftOut
		byKey[queries[i].key] = &queries[i]
	}
}
