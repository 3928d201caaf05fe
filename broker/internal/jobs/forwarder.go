package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/inbox"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/shutdown"
	"github.com/rillog/rillog/producer"
)

const (
	forwarderClientID = "rillog-forwarder"
	// forwarderLinger is how long an idle forwarder keeps its producer.
	forwarderLinger = 30 * time.Second
)

// forward wakes the forwarder of a topic, or starts one. Each topic has its own, so that one which is down holds up no other.
func (l *leader) forward(topic string) {
	l.forwarding.Lock()
	defer l.forwarding.Unlock()
	if wake := l.forwarders[topic]; wake != nil {
		chans.Nudge(wake)
		return
	}
	f := &forwarder{leader: l, topic: topic, wake: make(chan struct{}, 1)}
	l.forwarders[topic] = f.wake
	l.helpers.Go(func() { l.persist("forward follow-ups to "+topic, f.run) })
}

// forwarder delivers a queue's follow-ups to one topic, exactly once, a round at a time.
//
// It always goes in this order: learn of an open round, fence the producers before it, ask whether that round
// arrived, store a new round, and send it. A former leader can store no round, and one that it stored before is fenced.
type forwarder struct {
	*leader
	topic string
	wake  chan struct{}
	// singly is how many more rounds take one follow-up each, to find the one that was refused.
	singly int

	// The rest lasts for one run. The id is that of both the transactions and the group.
	id       string
	client   *client.Client
	producer *producer.Producer
}

// run returns nil once there has been nothing to do for a while.
func (f *forwarder) run() error {
	log := f.host.View.Image().Topic(f.log.Topic)
	if log == nil {
		return fmt.Errorf("%s: %w", f.log.Topic, rillog.ErrUnknownTopicOrPartition)
	}
	f.id = kafka.QueueLogPrefix + log.ID.String() + "." + f.topic
	f.client = client.New(f.conn.Dialer(), client.Options{ClientID: forwarderClientID})
	defer f.client.Close()
	var err error
	f.producer, err = producer.New(f.conn, producer.Config{
		ClientID: forwarderClientID, TransactionalID: f.id, TransactionTimeout: min(callTimeout, f.host.MaxTransactionTimeout), MaxBlock: callTimeout, BatchSize: protocol.ChunkSize,
	})
	if err != nil {
		return err
	}
	defer func() { _ = f.producer.Close(shutdown.Expired(f.ctx)) }() // the next producer aborts what this one leaves open
	for fresh := true; ; fresh = false {
		state, err := ask(f.ctx, f.leader, func(m *machine) (outboxState, error) { return m.outboxState(f.topic), nil })
		switch {
		case err != nil:
			return err
		case state.round != 0 && !fresh:
			return errRoundChanged
		case state.pending || state.round != 0:
			if err := f.deliver(state.round); err != nil {
				return err
			}
		case !f.awaitWork():
			return nil
		}
	}
}

// awaitWork reports false once the forwarder has given up its place.
func (f *forwarder) awaitWork() bool {
	idle, cancel := context.WithTimeout(f.ctx, forwarderLinger)
	defer cancel()
	if chans.Await(idle, f.wake) == nil {
		return true
	}
	f.forwarding.Lock()
	defer f.forwarding.Unlock()
	if len(f.wake) > 0 && f.ctx.Err() == nil {
		return true
	}
	delete(f.forwarders, f.topic)
	return false
}

// deliver ends the open round, if there is one, and runs the next.
func (f *forwarder) deliver(open int64) error {
	ctx, cancel := context.WithTimeout(f.ctx, callTimeout)
	defer cancel()
	if err := f.producer.Begin(ctx); err != nil {
		return err
	}
	if open != 0 {
		last, err := f.lastDelivered(ctx)
		if err == nil {
			err = f.endRound(ctx, open, last == open, nil)
		}
		if err != nil {
			return err
		}
	}
	limit := protocol.MaxBatch
	if f.singly > 0 {
		limit, f.singly = 1, f.singly-1
	}
	r, err := ask(ctx, f.leader, func(m *machine) (round, error) { return m.beginRound(f.topic, limit) })
	if err != nil || len(r.jobs) == 0 {
		return cmp.Or(err, f.producer.Abort(ctx))
	}
	missing, err := f.isMissing(ctx, r)
	switch {
	case err != nil:
		return err
	case missing:
		return cmp.Or(f.endRound(ctx, r.number, false, rillog.ErrUnknownTopicOrPartition), f.producer.Abort(ctx))
	}
	refusal, err := f.send(ctx, r)
	if refusal != nil {
		// Only this producer could commit the round, and it has not.
		if len(r.jobs) > 1 {
			f.singly, refusal = len(r.jobs), nil
		}
		return cmp.Or(f.endRound(ctx, r.number, false, refusal), f.producer.Abort(ctx))
	}
	if err == nil {
		err = f.producer.AddOffsets(ctx, roundNumber{f, r.number})
	}
	if err == nil {
		err = f.producer.Commit(ctx)
	}
	if err != nil {
		return err
	}
	return f.endRound(ctx, r.number, true, nil)
}

func (f *forwarder) endRound(ctx context.Context, number int64, delivered bool, refusal error) error {
	return f.do(ctx, func(m *machine) error { return m.endRound(f.topic, number, delivered, refusal) })
}

// isMissing keeps the producer from creating the topic, which the worker may have had no right to.
// It first refreshes an image that lacks the topic or a partition of the round, since either may be new.
func (f *forwarder) isMissing(ctx context.Context, r round) (bool, error) {
	var needed int64
	for _, j := range r.jobs {
		needed = max(needed, j.Partition)
	}
	if t := f.host.View.Image().Topic(f.topic); t != nil && needed <= int64(len(t.Partitions)) {
		return false, nil
	}
	err := f.refreshLeaders(ctx, f.topic)
	return err == nil && f.host.View.Image().Topic(f.topic) == nil, err
}

// send returns a refusal for a record that the topic will never take, and an error for any other failure.
func (f *forwarder) send(ctx context.Context, r round) (refusal, err error) {
	var mu sync.Mutex
	var failures []error
	note := func(_ rillog.Position, err error) {
		mu.Lock()
		defer mu.Unlock()
		failures = append(failures, err)
	}
	now := clock.Of(f.host.Clock)()
	for _, j := range r.jobs {
		if t := f.host.View.Image().Topic(f.topic); t != nil && j.Partition > int64(len(t.Partitions)) {
			return fmt.Errorf("%w: there is no partition %d", rillog.ErrUnknownTopicOrPartition, j.Partition-1), nil
		}
		if err := f.producer.SendAsync(ctx, recordOf(j, now), note); err != nil {
			note(rillog.Position{}, err)
			break
		}
	}
	note(rillog.Position{}, f.producer.Flush(ctx))
	mu.Lock()
	defer mu.Unlock()
	for _, err := range failures {
		if errcode.IsAny(err, rillog.ErrRecordTooLarge, rillog.ErrInvalidRecord, rillog.ErrInvalidTimestamp, rillog.ErrInvalidTopic) {
			return err, nil
		}
	}
	return nil, cmp.Or(failures...)
}

func recordOf(j *protocol.Job, now int64) rillog.Record {
	if j.Queue != "" {
		rec := inbox.Record(j.Queue, j, now)
		rec.Headers = append(rec.Headers, rillog.Header{Key: kafka.FollowUpHeader})
		return rec
	}
	rec := rillog.Record{Topic: j.Topic, Key: j.RecordKey, Value: j.Args, Timestamp: time.UnixMilli(cmp.Or(j.Due, now))}
	rec.Headers, _ = protocol.DecodeHeaders(j.Headers) // they were checked with the outcome
	if j.Partition > 0 {
		rec.Route = rillog.ToPartition(int32(j.Partition - 1))
	}
	return rec
}

// roundNumber is the offset that a round's transaction commits. It is one of the queue's log, and so goes when that does.
type roundNumber struct {
	*forwarder
	number int64
}

// SendOffsetsToTransaction implements producer.Consumer.
func (r roundNumber) SendOffsetsToTransaction(ctx context.Context, send func(context.Context, *kmsg.TxnOffsetCommitRequest) error) error {
	return r.client.Retry(ctx, func() error {
		offset := kmsg.NewTxnOffsetCommitRequestTopicPartition()
		offset.Offset = r.number
		req := kmsg.NewPtrTxnOffsetCommitRequest()
		req.Group, req.Topics = r.id, []kmsg.TxnOffsetCommitRequestTopic{{Topic: r.log.Topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{offset}}}
		return send(ctx, req)
	})
}

// lastDelivered returns the number of the last round that was committed, or -1.
func (f *forwarder) lastDelivered(ctx context.Context) (number int64, err error) {
	if err := f.refreshLeaders(ctx, kafka.OffsetsTopic); err != nil { // a former coordinator of the group would not know of the round
		return 0, err
	}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.RequireStable, req.Topics = f.id, true, []kmsg.OffsetFetchRequestTopic{{Topic: f.log.Topic, Partitions: []int32{0}}}
	_, err = client.Call(ctx, f.client, client.Group(f.id), req, func(resp *kmsg.OffsetFetchResponse) error {
		if err := errcode.Decode(resp.ErrorCode, nil); err != nil {
			return err
		}
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
			return errors.New("the reply does not match the request")
		}
		number = resp.Topics[0].Partitions[0].Offset
		return errcode.Decode(resp.Topics[0].Partitions[0].ErrorCode, nil)
	})
	return number, err
}
