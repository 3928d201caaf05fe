package producer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
)

const (
	// propagationTime is how long a new topic or partition may take to appear in a broker's metadata.
	propagationTime = time.Second
	// topicTTL is how long an idle topic is kept, and a batch size that was reduced after a refusal.
	topicTTL = 5 * time.Minute
)

var errPartitionGone = fmt.Errorf("%w: the topic now has fewer partitions", rillog.ErrUnknownTopicOrPartition)

// topic is what the producer knows of a topic.
type topic struct {
	name string
	id   rillog.TopicID
	// count is 0 until a lookup has succeeded. Partitions is never shortened,
	// since each remembers which epoch it has used.
	count      int32
	partitions []*partition
	roundRobin int32 // the partition of the last record without a key

	batchSize  int
	shrunkAt   time.Time
	maxMessage int // max.message.bytes, looked up only where no answer would report it

	lookup        *lookup // the one under way
	expires       time.Time
	failedLookups int       // in a row, counting those that left a partition without a working leader
	missingSince  time.Time // zero unless brokers say that there is no such topic
	err           error     // of the last lookup
}

// topic finds or adds a topic.
func (p *Producer) topic(name string) (*topic, error) {
	t := p.topics[name]
	if t == nil {
		if err := kafka.CheckTopicName(name); err != nil {
			return nil, err
		}
		if len(p.topics) >= p.evictAt {
			p.evictIdle()
		}
		t = &topic{name: name, batchSize: p.cfg.BatchSize}
		p.topics[name] = t
	}
	p.recent = t
	return t, nil
}

// evictIdle keeps a producer that moves from topic to topic from growing for ever.
func (p *Producer) evictIdle() {
	busy := func(part *partition) bool { return len(part.queue) > 0 || part.inFlight > 0 }
	// Only the coordinator gives a transactional producer a new epoch, so a topic has to outlast the one that it used.
	numbered := func(part *partition) bool {
		return part.sequence.run > 0 && part.sequence.next.ID == p.identity.id && part.sequence.next.Epoch == p.identity.epoch
	}
	before := len(p.topics)
	for name, t := range p.topics {
		switch {
		case t.lookup != nil || time.Since(t.expires) <= topicTTL || slices.ContainsFunc(t.partitions, busy):
		case p.txnManager != nil && slices.ContainsFunc(t.partitions, numbered):
			p.txnManager.stale = true
		default:
			delete(p.topics, name)
		}
	}
	if len(p.topics) < before && p.txnManager == nil {
		p.identity.bumpEpoch() // a topic that comes back starts at sequence 0, which must not look like a retry
	}
	p.evictAt = 2*len(p.topics) + 64
}

// shrinkBatches follows a batch that the broker found too large.
func (t *topic) shrinkBatches(size int) {
	t.batchSize, t.shrunkAt = min(t.batchSize, size), time.Now()
}

// awaitPartition waits for one lookup of a topic that is not known to have this partition. It releases mu.
func (p *Producer) awaitPartition(ctx context.Context, out *outgoing, t *topic, partition int32) error {
	l := p.lookUp(t)
	err := p.block(ctx, out, l.done, nil, func() error {
		err := fmt.Errorf("%w: no metadata within max.block.ms (%v)", rillog.ErrTimeout, p.cfg.MaxBlock)
		if t.err == nil && t.count > 0 {
			return fmt.Errorf("%w, after: %w", err, t.noPartition(partition))
		}
		return err
	})
	switch {
	case err != nil && t.err != nil:
		return fmt.Errorf("%w, after: %w", err, t.err)
	case err != nil:
		return err
	case l.final != nil:
		return l.final
	case t.err == nil && t.count > 0 && partition >= t.count:
		if time.Since(out.blockedAt) >= propagationTime {
			return t.noPartition(partition)
		}
		t.failedLookups = max(t.failedLookups, failedLookupsForPolling)
	}
	return nil
}

// failedLookupsForPolling spaces the lookups of a partition that may be about to appear.
const failedLookupsForPolling = 5

func (t *topic) noPartition(partition int32) error {
	return fmt.Errorf("%w: there is no partition %d, only 0 to %d", rillog.ErrUnknownTopicOrPartition, partition, t.count-1)
}
