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
	t, err := p.openTransaction()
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
		defer p.unlockAndWake()
		if err != nil {
			p.failTransaction(err)
		}
		p.endCall(t)
	}()
	if from != nil {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(p.lifetime, cancel)()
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
	p.txnManager.callsDone.Broadcast()
}

func (p *Producer) sendOffsets(ctx context.Context, t *transaction, req *kmsg.TxnOffsetCommitRequest) error {
	p.mu.Lock()
	self, v2, groupAdded, failure := p.identity, p.txnManager.v2, slices.Contains(t.groups, req.Group), t.failure
	t.knownToBrokers = t.knownToBrokers || failure == nil
	p.mu.Unlock()
	if failure != nil {
		return client.Final(aborted(failure))
	}
	if !v2 && !groupAdded {
		add := kmsg.NewPtrAddOffsetsToTxnRequest()
		add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = p.cfg.TransactionalID, self.id, self.epoch, req.Group
		if _, err := client.Do(ctx, p.client, p.txnManager.coordinator, add, func(resp *kmsg.AddOffsetsToTxnResponse) error {
			return errcode.Decode(resp.ErrorCode, nil)
		}); err != nil {
			return err
		}
		p.mu.Lock()
		t.groups = append(t.groups, req.Group)
		p.mu.Unlock()
	}
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = p.cfg.TransactionalID, self.id, self.epoch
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

// canSendInTransaction is canAssignSequence for a transactional producer. Under the older protocol it
// is false until the coordinator has added the partition, which it requests.
func (p *Producer) canSendInTransaction(part *partition) bool {
	t := p.txnManager.txn
	if t.failure != nil {
		return false
	}
	if s := &part.sequence; s.next.ID != p.identity.id || s.next.Epoch != p.identity.epoch {
		s.running, part.pipelining = false, false
	}
	if p.txnManager.v2 || part.addedTo == t {
		return true
	}
	if part.requestedBy != t {
		part.requestedBy, t.partitionsToAdd = t, append(t.partitionsToAdd, part)
	}
	if !t.addingPartitions {
		t.addingPartitions, t.knownToBrokers = true, true
		t.calls++
		p.spawn(func() { p.addPartitionsLoop(t) })
	}
	return false
}

// addPartitionsLoop sends AddPartitionsToTxn until partitionsToAdd is empty.
func (p *Producer) addPartitionsLoop(t *transaction) {
	p.mu.Lock()
	defer p.unlockAndWake()
	for len(t.partitionsToAdd) > 0 && t.failure == nil {
		parts, self := t.partitionsToAdd, p.identity
		t.partitionsToAdd = nil
		p.mu.Unlock()
		err := p.retryCoordinator(func() error {
			p.mu.Lock()
			failure := t.failure
			p.mu.Unlock()
			if failure != nil {
				return aborted(failure)
			}
			return p.addPartitions(self, parts)
		})
		p.mu.Lock()
		if err != nil {
			p.failTransaction(fmt.Errorf("add partitions to the transaction: %w", err))
			break
		}
		for _, part := range parts {
			part.addedTo = t
			p.markReady(part)
		}
	}
	t.addingPartitions = false
	p.endCall(t)
}

func (p *Producer) addPartitions(self identity, parts []*partition) error {
	req := kmsg.NewPtrAddPartitionsToTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = p.cfg.TransactionalID, self.id, self.epoch
	slices.SortFunc(parts, func(a, b *partition) int { return strings.Compare(a.topic.name, b.topic.name) })
	for _, part := range parts {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != part.topic.name {
			req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: part.topic.name})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, part.index)
	}
	_, err := client.Do(p.lifetime, p.client, p.txnManager.coordinator, req, func(resp *kmsg.AddPartitionsToTxnResponse) (first error) {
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

// failTransaction makes the transaction abort, and fails its queued batches, which nothing would send. It needs mu.
func (p *Producer) failTransaction(cause error) {
	t := p.txnManager.txn
	p.setAbortCause(t, cause)
	for len(p.active) > 0 {
		p.failFirstBatch(p.active[0], aborted(t.failure))
	}
}
