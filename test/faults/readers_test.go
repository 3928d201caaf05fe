package faults

import (
	"bytes"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/stream"
	"github.com/rillog/rillog/producer"
)

// memberTimeout is the session of groups, the least that brokers allow.
const memberTimeout = 6 * time.Second

// entryOf gives a record that is not as it was sent the id -1.
func entryOf(rec consumer.Record) entry {
	if len(rec.Headers) == 1 {
		id, err := strconv.Atoi(string(rec.Headers[0].Value))
		if err == nil && id >= 0 && (bytes.Equal(rec.Value, payload(id)) || rec.Value == nil && rec.Topic == keyedTopic) {
			return entry{rec.Offset, id}
		}
	}
	return entry{rec.Offset, -1}
}

// readRecorder returns what records the reads of one consumer, and the log starts that it is given.
func (a *actor) readRecorder(committed, mayHaveGaps bool) (note func(consumer.Record), noteStart func(topicPartition, int64)) {
	readings, starts := map[topicPartition]*reading{}, map[topicPartition]int64{}
	note = func(rec consumer.Record) {
		p := topicPartition{rec.Topic, rec.Partition}
		a.h.record(func(tick) {
			if readings[p] == nil {
				readings[p] = &reading{topicPartition: p, reader: a.name, committed: committed, mayHaveGaps: mayHaveGaps, starts: map[int64]int64{}}
				a.h.readings = append(a.h.readings, readings[p])
			}
			readings[p].entries = append(readings[p].entries, entryOf(rec))
			if starts[p] > 0 {
				readings[p].starts[rec.Offset] = starts[p]
			}
		})
	}
	return note, func(p topicPartition, start int64) {
		a.h.record(func(now tick) {
			starts[p], a.h.starts[p] = max(starts[p], start), append(a.h.starts[p], logStart{now, start})
		})
	}
}

// tail reads, from their start, either the trimmed topic or all others that the writers write. Only the first
// watches its Conn, as that makes it check batches which a consumer in the broker's process takes on trust.
func (a *actor) tail(committed, trimmed bool) (finished bool) {
	cfg := consumer.Config{
		ClientID: a.name, ReadUncommitted: !committed, OutOfRange: consumer.ResetEarliest,
		PartitionMaxBytes: pick(a.Rand, 0, 500), Logger: a.log.logger(a.name),
	}
	if a.IntN(2) == 0 { // it reads from followers
		cfg.Rack = rackOf(1 + a.Int32N(int32(a.plan.brokers)))
	}
	for _, p := range a.plan.written() {
		if p.partition == 0 && trimmed == (p.topic == trimmedTopic) {
			cfg.Topics = append(cfg.Topics, p.topic)
		}
	}
	note, noteStart := a.readRecorder(committed, false)
	conn := a.conn
	if trimmed {
		conn = watchStarts(conn, noteStart)
	}
	c, err := consumer.New(conn, cfg)
	if a.failed("open", err) {
		return false
	}
	defer a.close(c)
	for ; a.stillRunning(); sleep(a.readPhase, 200*time.Millisecond) {
		for rec, err := range c.Records(a.readPhase) {
			if !a.failed("read", err) {
				note(rec)
			}
		}
	}
	return false
}

// memberContext is the context of one instance of a member. Some leave before the faults end.
func (a *actor) memberContext() (context.Context, context.CancelFunc) {
	if !a.faultsOver() && a.IntN(2) == 0 {
		return context.WithTimeout(a.readPhase, between(a.Rand, time.Second, 15*time.Second))
	}
	return context.WithCancel(a.readPhase)
}

func (a *actor) memberConfig() consumer.Config {
	cfg := consumer.Config{ClientID: a.name, SessionTimeout: memberTimeout, MaxPollInterval: 20 * time.Second, Logger: a.log.logger(a.name)}
	if a.plan.has(static) {
		cfg.InstanceID, _, _ = strings.Cut(a.name, ".")
	}
	a.chooseProtocol(&cfg)
	return cfg
}

// consume is a member of the group, which commits after each poll.
func (a *actor) consume() (finished bool) {
	cfg := a.memberConfig()
	cfg.Group, cfg.Topics, cfg.Commit = groupName, []string{plainTopic}, consumer.CommitManual
	conn := a.conn
	if a.plan.has(lateCommits) {
		conn = a.holdCommits()
	}
	c, err := consumer.New(conn, cfg)
	if a.failed("open", err) {
		return false
	}
	defer a.close(c)
	ctx, cancel := a.memberContext()
	defer cancel()
	for note, _ := a.readRecorder(true, true); a.stillRunning() && ctx.Err() == nil; {
		records, err := c.Poll(ctx)
		if err != nil {
			if ctx.Err() == nil {
				a.failed("poll", err)
			}
			sleep(ctx, 200*time.Millisecond)
			continue
		}
		offsets := map[consumer.TopicPartition]int64{}
		for _, rec := range records {
			note(rec)
			offsets[consumer.TopicPartition{Topic: rec.Topic, Partition: rec.Partition}] = rec.Offset + 1
		}
		// A commit that failed is made good by the next, and the last one by reading again.
		if a.failed("commit", a.commit(ctx, c, offsets)) && ctx.Err() == nil {
			a.failed("rewind", c.Rewind(ctx))
		}
	}
	return false
}

func (a *actor) commit(ctx context.Context, c *consumer.Consumer, offsets map[consumer.TopicPartition]int64) error {
	var commits []*commit
	a.h.record(func(now tick) {
		for tp, offset := range offsets {
			commits = append(commits, &commit{call{began: now}, topicPartition{tp.Topic, tp.Partition}, a.name, offset})
		}
		a.h.commits = append(a.h.commits, commits...)
	})
	err := c.CommitOffsets(ctx, offsets)
	if err == nil {
		a.log.detailf("%s: committed %v", a.name, offsets)
	}
	for _, made := range commits {
		a.h.answer(&made.call, a.outcome(err))
	}
	return err
}

// stream copies the ledger, partition by partition, exactly once.
func (a *actor) stream() (finished bool) {
	ctx, cancel := a.memberContext()
	defer cancel()
	cfg := stream.Config{
		Group: "copiers", Topics: []string{ledgerTopic}, CommitInterval: 300 * time.Millisecond, Consumer: a.memberConfig(),
		Producer: producer.Config{RequestTimeout: pick(a.Rand, time.Second, 8*time.Second), DeliveryTimeout: 30 * time.Second},
	}
	if a.plan.has(totals) {
		cfg.Stores = []stream.AnyStore{totalStore}
	}
	a.failed("stream", stream.Run(ctx, a.conn, cfg, consumer.Bytes, consumer.Bytes,
		func(_ context.Context, in consumer.TypedRecord[[]byte, []byte], out *stream.Output) error {
			copied := rillog.Record{Topic: copyTopic, Route: rillog.ToPartition(in.Partition), Value: in.Value, Headers: in.Headers}
			if a.plan.has(totals) {
				copied.Key = addToTotal(out, entryOf(in.Record).id)
			}
			out.Emit(copied)
			return nil
		}))
	return false
}
