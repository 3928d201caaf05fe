package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/producer"
)

// barrierKey is the key of the aborted records with which findEnds asks where changelogs end.
const barrierKey = "rillog.barrier"

// slowRestore is how long a restore waits for a transaction before it says so.
const slowRestore = 5 * time.Second

// errRestoreInterrupted is for a failure that the next attempt may not meet.
var errRestoreInterrupted = errors.New("the restore was interrupted")

// state holds the stores of one instance. It is guarded as exactlyOnce's transaction is.
type state struct {
	conn       rillog.Conn
	cfg        Config
	changelogs changelogs
	memory     memory
	// byInput has a storePartition for each of Config.Stores. It outlasts a
	// revocation until the next restore, as most partitions come straight back.
	byInput map[rillog.TopicPartition][]*storePartition
	// stale says that the group's offsets may have moved without these stores, so
	// that restore must come before the next input.
	stale bool
}

func newState(conn rillog.Conn, cfg Config) *state {
	return &state{
		conn: conn, cfg: cfg, changelogs: changelogs{admin: admin.New(conn), partitions: map[string]int{}},
		memory: memory{limit: cfg.MaxStateBytes}, byInput: map[rillog.TopicPartition][]*storePartition{},
	}
}

func (s *state) markStale() { s.stale = len(s.cfg.Stores) > 0 }

func (s *state) all(yield func(*storePartition) bool) {
	for _, parts := range s.byInput {
		for _, part := range parts {
			if !yield(part) {
				return
			}
		}
	}
}

func (s *state) write(ctx context.Context, to *producer.Producer) error {
	for part := range s.all {
		if err := part.write(ctx, to); err != nil {
			return err
		}
	}
	return nil
}

func (s *state) commit() {
	for part := range s.all {
		part.commit()
	}
}

// rollBack also suits a commit whose outcome is unknown: restore finds its records, and reads what came of them.
func (s *state) rollBack() {
	for part := range s.all {
		part.rollBack()
	}
	s.markStale()
}

// restore makes the stores of these inputs match the group's offsets, and drops all
// others. The consumer must have those offsets already, and p no open transaction.
func (s *state) restore(ctx context.Context, p *producer.Producer, inputs []rillog.TopicPartition) error {
	err := s.keepOnly(ctx, inputs)
	if err == nil {
		err = s.findEnds(ctx, p)
	}
	if err == nil {
		err = s.load(ctx)
	}
	switch {
	case err == nil:
		s.stale = false
		return nil
	case errcode.Retriable(err):
		return fmt.Errorf("%w: %w", errRestoreInterrupted, err)
	}
	return fmt.Errorf("restore the stores: %w", err)
}

func (s *state) keepOnly(ctx context.Context, inputs []rillog.TopicPartition) error {
	for input, parts := range s.byInput {
		if !slices.Contains(inputs, input) {
			for _, part := range parts {
				part.unload()
			}
			delete(s.byInput, input)
		}
	}
	for _, input := range inputs {
		if s.byInput[input] != nil {
			continue
		}
		var parts []*storePartition
		for _, store := range s.cfg.Stores {
			topic := changelogName(s.cfg.Group, store.Name(), input.Topic)
			if err := s.changelogs.ensure(ctx, topic, input); err != nil {
				return fmt.Errorf("store %q: %w", store.Name(), err)
			}
			changelog := rillog.TopicPartition{Topic: topic, Partition: input.Partition}
			parts = append(parts, &storePartition{store: store.Name(), changelog: changelog, memory: &s.memory, end: unloaded})
		}
		s.byInput[input] = parts
	}
	return nil
}

// findEnds writes a record to each changelog and aborts it. All that was committed with
// the group's offsets lies before that record. Asking for the end would not do: a leader
// that has been replaced, and does not know, answers with an earlier one.
//
// It unloads each storePartition whose changelog has grown without it. Reading on
// from the old end could miss a deletion, once compaction has removed that.
func (s *state) findEnds(ctx context.Context, p *producer.Producer) error {
	if err := s.writeBarriers(ctx, p); err != nil {
		return err
	}
	for part := range s.all {
		switch barrier := part.lastWritten.offset; {
		case barrier == part.end:
			part.end = part.endAfterTransaction()
		case barrier < part.end:
			return fmt.Errorf("%w: %v ends at %d, but had reached %d: it was deleted, or has lost records",
				rillog.ErrOffsetOutOfRange, part.changelog, barrier, part.end)
		default:
			part.unload()
		}
	}
	return nil
}

func (s *state) writeBarriers(ctx context.Context, p *producer.Producer) error {
	if err := p.Begin(ctx); err != nil {
		return err
	}
	defer func() { _ = p.Abort(ctx) }() // it can fail only to wait, and the next Begin waits again
	for part := range s.all {
		if err := p.SendAsync(ctx, part.record([]byte(barrierKey)), part.noteLastWritten()); err != nil {
			return err
		}
	}
	// Any other error of Flush is about an output of an earlier transaction.
	if err := p.Flush(ctx); ctx.Err() != nil || errors.Is(err, rillog.ErrClosed) {
		return cmp.Or(ctx.Err(), err)
	}
	for part := range s.all {
		if err := part.lastWritten.err; err != nil {
			return err
		}
	}
	return nil
}

// load reads the changelogs of the unloaded storePartitions, up to their barriers.
func (s *state) load(ctx context.Context) (err error) {
	loading := map[rillog.TopicPartition]*storePartition{}
	for part := range s.all {
		if part.end == unloaded {
			loading[part.changelog] = part
		}
	}
	if len(loading) == 0 {
		return nil
	}
	in, began := s.cfg.Consumer, time.Now()
	c, err := consumer.New(s.conn, consumer.Config{
		Partitions: slices.Collect(maps.Keys(loading)), ClientID: in.ClientID, Logger: in.Logger,
		FetchMaxBytes: in.FetchMaxBytes, PartitionMaxBytes: in.PartitionMaxBytes,
	})
	if err != nil {
		return err
	}
	defer func() { _ = closeSoon(ctx, c.Close) }() // it has nothing to commit
	for tries, warned := 1, false; ; tries++ {
		behind, err := catchUp(ctx, c, loading)
		if err != nil {
			return err
		}
		if len(behind) == 0 {
			break
		}
		if !warned && time.Since(began) > slowRestore {
			warned = true
			in.Logger.Warn("stream waits for an open transaction in its changelogs to end or time out", "group", s.cfg.Group, "partitions", behind)
		}
		chans.Sleep(ctx, client.Poll(tries))
	}
	for _, part := range loading {
		part.end = part.endAfterTransaction()
	}
	in.Logger.Info("stream has restored its stores", "group", s.cfg.Group, "partitions", len(loading), "bytes", s.memory.used, "took", time.Since(began))
	return nil
}

// catchUp lists the changelogs in which an open transaction hides records before the barrier.
func catchUp(ctx context.Context, c *consumer.Consumer, loading map[rillog.TopicPartition]*storePartition) (behind []rillog.TopicPartition, err error) {
	for rec, err := range c.CatchUp(ctx) {
		if err == nil {
			err = loading[rillog.TopicPartition{Topic: rec.Topic, Partition: rec.Partition}].load(rec.Key, rec.Value)
		}
		if err != nil {
			return nil, err
		}
	}
	positions, err := c.Positions(ctx)
	for changelog, part := range loading {
		if positions[changelog] < part.lastWritten.offset {
			behind = append(behind, changelog)
		}
	}
	return behind, err
}
