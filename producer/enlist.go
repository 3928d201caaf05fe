package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

// Consumer is what [Producer.AddOffsets] needs of a *consumer.Consumer, so that
// neither package imports the other. Its method is wiring, and may change.
type Consumer interface {
	// SendOffsetsToTransaction calls send with the consumer's group, generation and
	// offsets, and again for as long as a retry may help. Send adds the producer's part.
	SendOffsetsToTransaction(ctx context.Context, send func(context.Context, *kmsg.TxnOffsetCommitRequest) error) error
}

// AddOffsets declares every record that the consumer has handed over finished,
// and makes its offsets part of the transaction: the group has them if, and only
// if, that commits. The consumer needs a Group and CommitManual.
//
// Call it after the transaction's last read. After an error the transaction can
// only abort. [rillog.ErrRebalanced] means that records were read from a
// partition which another member may have now. After any abort, Rewind the consumer.
func (p *Producer) AddOffsets(ctx context.Context, from Consumer) error {
	p.mu.Lock()
	t, err := p.joinable()
	if err == nil {
		t.calls++
	}
	p.mu.Unlock()
	if err != nil {
		return fmt.Errorf("add offsets to transaction: %w", err)
	}

	err = invalid("the consumer is nil")
	defer func() { // also after a panic in the consumer's callbacks
		p.mu.Lock()
		defer p.unlock()
		if err != nil {
			p.spoil(err)
		}
		p.endCall(t)
	}()
	if from != nil {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(p.life, cancel)()
		err = from.SendOffsetsToTransaction(ctx, func(ctx context.Context, req *kmsg.TxnOffsetCommitRequest) error { return p.sendOffsets(ctx, t, req) })
	}
	if err != nil {
		return fmt.Errorf("add offsets to transaction: %w", aborted(err))
	}
	return nil
}

// endCall needs mu.
func (p *Producer) endCall(t *transaction) {
	t.calls--
	p.session.quiet.Broadcast()
}

func (p *Producer) sendOffsets(ctx context.Context, t *transaction, req *kmsg.TxnOffsetCommitRequest) error {
	p.mu.Lock()
	me, v2, announced, failure := p.identity, p.session.v2, slices.Contains(t.groups, req.Group), t.failure
	t.touched = t.touched || failure == nil
	p.mu.Unlock()
	if failure != nil {
		return client.Final(aborted(failure))
	}
	if !v2 && !announced {
		add := kmsg.NewPtrAddOffsetsToTxnRequest()
		add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = p.cfg.TransactionalID, me.id, me.epoch, req.Group
		if _, err := client.Do(ctx, p.client, p.session.coordinator, add, func(resp *kmsg.AddOffsetsToTxnResponse) error {
			return errcode.Decode(resp.ErrorCode, nil)
		}); err != nil {
			return err
		}
		p.mu.Lock()
		t.groups = append(t.groups, req.Group)
		p.mu.Unlock()
	}
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = p.cfg.TransactionalID, me.id, me.epoch
	wire.UseTransactionsV2(req, v2)
	_, err := client.Do(ctx, p.client, client.Group(req.Group), req, func(resp *kmsg.TxnOffsetCommitResponse) error {
		for _, topic := range resp.Topics {
			for _, part := range topic.Partitions {
				if part.ErrorCode != 0 {
					return errcode.Decode(part.ErrorCode, nil)
				}
			}
		}
		return nil
	})
	return err
}

// canJoin is canNumber in a transaction. It announces the partition if that has to come first.
func (p *Producer) canJoin(part *partition) bool {
	t := p.session.txn
	if t.failure != nil {
		return false
	}
	if s := &part.sequence; s.next.ID != p.identity.id || s.next.Epoch != p.identity.epoch {
		s.running, part.pipelining = false, false
	}
	if p.session.v2 || part.enlistedIn == t {
		return true
	}
	if part.wantedBy != t {
		part.wantedBy, t.wanted = t, append(t.wanted, part)
	}
	if !t.enlisting {
		t.enlisting, t.touched = true, true
		t.calls++
		p.spawn(func() { p.enlist(t) })
	}
	return false
}

// enlist announces partitions until none is wanted.
func (p *Producer) enlist(t *transaction) {
	p.mu.Lock()
	defer p.unlock()
	for len(t.wanted) > 0 && t.failure == nil {
		parts, me := t.wanted, p.identity
		t.wanted = nil
		p.mu.Unlock()
		err := p.persist(func() error {
			p.mu.Lock()
			failure := t.failure
			p.mu.Unlock()
			if failure != nil {
				return aborted(failure)
			}
			return p.addPartitions(me, parts)
		})
		p.mu.Lock()
		if err != nil {
			p.spoil(fmt.Errorf("add partitions to the transaction: %w", err))
			break
		}
		for _, part := range parts {
			part.enlistedIn = t
			p.offer(part)
		}
	}
	t.enlisting = false
	p.endCall(t)
}

func (p *Producer) addPartitions(me identity, parts []*partition) error {
	req := kmsg.NewPtrAddPartitionsToTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = p.cfg.TransactionalID, me.id, me.epoch
	slices.SortFunc(parts, func(a, b *partition) int { return strings.Compare(a.topic.name, b.topic.name) })
	for _, part := range parts {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != part.topic.name {
			req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: part.topic.name})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, part.index)
	}
	_, err := client.Do(p.life, p.client, p.session.coordinator, req, func(resp *kmsg.AddPartitionsToTxnResponse) (first error) {
		for _, topic := range resp.Topics {
			for _, part := range topic.Partitions {
				if err := errcode.Decode(part.ErrorCode, nil); err != nil && (first == nil || errors.Is(first, rillog.ErrOperationNotAttempted)) {
					first = fmt.Errorf("topic %q, partition %d: %w", topic.Topic, part.Partition, err)
				}
			}
		}
		return first
	})
	return err
}

// spoil dooms the transaction, and fails the batches that it holds: nothing will send them now. It needs mu.
func (p *Producer) spoil(cause error) {
	t := p.session.txn
	p.doom(t, cause)
	for len(p.active) > 0 {
		p.giveUp(p.active[0], aborted(t.failure))
	}
}
