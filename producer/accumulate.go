package producer

import (
	"context"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/kafka"
)

// outgoing is a record on its way into a batch.
type outgoing struct {
	rillog.Record
	// At most one of done and waiter is set.
	done   func(rillog.Position, error)
	waiter *waiter

	txn *transaction // that was open when the send began

	size int       // the most that the record adds to a batch
	hash uint32    // of the key, if the key picks the partition
	now  time.Time // a fresh reading of the clock, or zero
	// partition was picked when the topic had partitionCount of them, which is 0 until then.
	partition, partitionCount int32
	// blockedAt is when the send first had to wait. MaxBlock counts from there.
	blockedAt time.Time
	// hasTurn is set for the sender at the front of those that wait for memory,
	// and inCallback for one that must not wait behind them.
	hasTurn, inCallback bool
	// reported says that done tells the sender, and not only an interceptor.
	reported bool
}

// accept puts a record into a batch of its partition.
func (p *Producer) accept(ctx context.Context, out *outgoing) error {
	err := p.prepare(ctx, out)
	if err == nil {
		err = p.place(ctx, out)
	}
	if err != nil {
		return fmt.Errorf("send to topic %q: %w", out.Topic, err)
	}
	return nil
}

// prepare checks a record, and works out its size and its key's hash, all without the lock.
func (p *Producer) prepare(ctx context.Context, out *outgoing) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	out.size = batch.MaxRecordSize(out.Key, out.Value, out.Headers)
	if out.size+batch.HeaderSize > p.cfg.BatchSize {
		if err := checkSize(out, p.cfg.MaxRequestSize, "max.request.size"); err != nil {
			return err
		}
		if err := checkSize(out, p.cfg.BufferMemory, "buffer.memory"); err != nil {
			return err
		}
	}
	if !out.Timestamp.IsZero() && out.Timestamp.UnixMilli() < 0 {
		return fmt.Errorf("%w: %v is before 1970", rillog.ErrInvalidTimestamp, out.Timestamp)
	}
	if partition, chosen := out.Route.Partition(); chosen && partition < 0 {
		return fmt.Errorf("%w: partition %d is negative", rillog.ErrUnknownTopicOrPartition, partition)
	} else if !chosen && out.Key != nil && p.cfg.Partitioner == nil {
		out.hash = kafka.Murmur2(out.Key)
	}
	return nil
}

func checkSize(out *outgoing, limit int, setting string) error {
	if size := batch.SizeAlone(out.Key, out.Value, out.Headers); size > limit {
		return fmt.Errorf("%w: it takes %d bytes, and %s is %d", rillog.ErrRecordTooLarge, size, setting, limit)
	}
	return nil
}

// place picks the partition and adds the record, waiting for metadata or memory if it must.
// It starts over after each step that released the lock, since the topic may have changed.
func (p *Producer) place(ctx context.Context, out *outgoing) (err error) {
	p.mu.Lock()
	for placed := false; !placed && err == nil; {
		if err = p.refusal; err != nil {
			break
		}
		if p.txnManager != nil {
			if err = p.bindToTransaction(out); err != nil {
				break
			}
		}
		var part *partition
		if part, err = p.route(ctx, out); part != nil {
			if placed = p.add(part, out); !placed {
				err = p.awaitRoom(ctx, out)
			}
		}
	}
	if out.hasTurn {
		p.memory.passTurn()
	}
	p.mu.Unlock()
	return err
}

// route finds the record's partition. If it had to release mu, to wait for metadata or
// to call the Partitioner, it returns no partition, and unless that failed the caller tries again.
func (p *Producer) route(ctx context.Context, out *outgoing) (*partition, error) {
	t := p.recent
	if t == nil || t.name != out.Topic {
		var err error
		if t, err = p.topic(out.Topic); err != nil {
			return nil, err
		}
	}
	pinned, chosen := out.Route.Partition()
	if pinned >= t.count {
		return nil, p.awaitPartition(ctx, out, t, pinned)
	}
	if t.maxMessage > 0 && p.cfg.Compression == NoCompression {
		if err := checkSize(out, t.maxMessage, "the topic's max.message.bytes"); err != nil {
			return nil, err
		}
	}
	switch {
	case chosen:
		return t.partitions[pinned], nil
	case out.partitionCount == t.count:
	case p.cfg.Partitioner != nil:
		return nil, p.askPartitioner(out, t.count)
	case out.Key != nil:
		out.partition = kafka.PartitionForHash(out.hash, t.count)
	default:
		if t.roundRobin++; t.roundRobin >= t.count {
			t.roundRobin = 0
		}
		out.partition = t.roundRobin
	}
	out.partitionCount = t.count
	return t.partitions[out.partition], nil
}

// askPartitioner releases mu, and the sender's place at the front of the wait for
// memory, since a Partitioner may panic.
func (p *Producer) askPartitioner(out *outgoing, count int32) error {
	if out.hasTurn {
		out.hasTurn = false
		p.memory.passTurn()
	}
	p.mu.Unlock()
	out.partition, out.partitionCount = p.cfg.Partitioner(out.Record, count), count
	p.mu.Lock()
	if out.partition < 0 || out.partition >= count {
		return fmt.Errorf("%w: the Partitioner chose %d, and the partitions are 0 to %d", rillog.ErrUnknownTopicOrPartition, out.partition, count-1)
	}
	return nil
}

// add copies the record into the partition's open batch, or a new one, and tells the
// leader's sender. It reports false if there is no room in the buffer.
func (p *Producer) add(part *partition, out *outgoing) bool {
	b := part.open
	if b != nil && b.size+out.size > part.topic.batchSize {
		b.due, part.open, b = true, nil, nil
		p.markReady(part)
	}
	if b == nil {
		if b = p.startBatch(part, out); b == nil {
			return false
		}
	} else if !p.makeRoom(b, out) {
		return false
	}

	batch.Add(&b.builder, p.timestamp(out), out.Key, out.Value, out.Headers)
	if w := out.waiter; w != nil {
		w.part, w.index, w.pos = part, b.count, rillog.Position{Partition: part.index, Offset: -1}
		b.waiters = append(b.waiters, w)
		if p.txnManager != nil {
			p.endTransactionLinger()
		}
	} else {
		if !out.reported {
			b.unreported++
		}
		if out.done != nil || len(p.cfg.Interceptors) > 0 {
			b.callbacks = append(b.callbacks, callback{b.count, out.reported, out.done})
		}
	}
	b.count++
	grown := b.builder.Size() - b.size
	b.size += grown
	b.due = b.due || b.size >= part.topic.batchSize

	if s := part.readyOn; s != nil {
		s.grew(grown)
	} else {
		p.markReady(part)
	}
	return true
}

// makeRoom fails if the buffer cannot pay for one more record in b.
func (p *Producer) makeRoom(b *pendingBatch, out *outgoing) bool {
	size := len(b.buf)
	if need := b.size + out.size; need > size {
		size = p.memory.bufferFor(need)
	}
	more := footprint(size, b.count+1) - b.charged
	if !p.memory.admits(more, out) {
		return false
	}
	p.memory.charge(b, more)
	if size > len(b.buf) {
		p.batches.grow(b, size)
	}
	return true
}

// startBatch returns nil if there is no room in the buffer.
func (p *Producer) startBatch(part *partition, out *outgoing) *pendingBatch {
	size := p.memory.bufferFor(batch.HeaderSize + out.size)
	if !p.memory.admits(footprint(size, 1), out) {
		return nil
	}
	// Room to grow saves copying, but must not crowd out other partitions' records.
	// A batch behind a full one is likely to fill too.
	guess, share := part.lastSize, p.memory.limit/2
	if len(part.queue) > part.next {
		guess, share = part.queue[len(part.queue)-1].size, p.memory.limit
	}
	if roomy := p.memory.bufferFor(min(guess, part.topic.batchSize)); roomy > size && p.memory.used+footprint(roomy, 1) <= share {
		size = roomy
	}
	b := p.batches.get(size)
	p.memory.charge(b, footprint(size, 1))

	if out.now.IsZero() {
		out.now = time.Now()
	}
	b.part, b.created, b.due = part, out.now, p.linger() == 0
	if len(part.queue) == 0 {
		p.activate(part)
	}
	part.queue, part.open = append(part.queue, b), b
	if b.due {
		p.alarm.set(b.created.Add(p.cfg.DeliveryTimeout))
	} else {
		p.alarm.set(b.created.Add(p.linger()))
	}
	if b.created.After(part.topic.expires) {
		p.lookUp(part.topic)
	}
	return b
}

// block waits until a channel is ready, with mu released: for a receive from
// ready, or a send to turn. It returns expired once MaxBlock has passed.
func (p *Producer) block(ctx context.Context, out *outgoing, ready <-chan struct{}, turn chan<- struct{}, expired func() error) error {
	if out.blockedAt.IsZero() {
		out.blockedAt = time.Now()
	}
	out.now = time.Time{}
	timer := time.NewTimer(p.cfg.MaxBlock - time.Since(out.blockedAt))
	defer timer.Stop()
	p.unlockAndWake()
	select {
	case <-ready:
	case turn <- struct{}{}:
		out.hasTurn = true
	case <-p.refusing:
	case <-ctx.Done():
		p.mu.Lock()
		return ctx.Err()
	case <-timer.C:
		p.mu.Lock()
		return expired()
	}
	p.mu.Lock()
	return nil
}
