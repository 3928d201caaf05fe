package queue

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/inbox"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

// Import copies a queue that the first release kept on another cluster, such as Apache Kafka, into the queue of the
// same name behind to, which it creates if need be. Jobs keep their keys' order, delays and attempts, and dead letters stay dead.
// It returns how many it copied, and changes nothing at the source, whose workers must have stopped.
//
// After an error, or for jobs that were enqueued since, call it again: it copies none twice.
func Import(ctx context.Context, from, to rillog.Conn, name string, cfg Config) (n int, err error) {
	source := NewAdmin(from, name)
	var topics inbox.Topics
	if err := source.visit("import", func(*caller) error {
		workers, err := inbox.OldWorkers(ctx, from, name)
		if err == nil && workers > 0 {
			return fmt.Errorf("%w: the source still has workers (%d); stop them first", rillog.ErrInvalidRequest, workers)
		}
		if err == nil {
			topics, err = inbox.Describe(ctx, from, name)
		}
		if err == nil && !topics.IsOld() {
			return fmt.Errorf("%w: the source has no queue of the first release", rillog.ErrUnknownTopicOrPartition)
		}
		return err
	}); err != nil {
		return 0, err
	}
	q, err := Open[[]byte](ctx, to, name, cfg)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, q.Close(ctx)) }()
	positions, err := q.Positions(ctx)
	if err != nil {
		return 0, err
	}
	r, err := inbox.Open(ctx, from, topics, positions, true)
	if err == nil {
		defer r.Close()
		r.ForwardOnly = true
		_, err = r.CatchUp(ctx, func(ctx context.Context, chunks []protocol.Chunk) error {
			if err := q.Take(ctx, chunks); err != nil {
				return err
			}
			for _, chunk := range chunks {
				n += len(chunk.Jobs)
			}
			return nil
		})
	}
	if err != nil {
		return n, fmt.Errorf("import queue %q: %w", name, err)
	}
	return n, nil
}
