package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/internal/fetch"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

// Commit declares every record handed over so far finished, including the one
// in a running loop body, and stores the positions in the group. Given the
// context of a Callback, or with CommitDone, it stores only what was finished already.
//
// It fails with rillog.ErrRebalanced if some of those records belong to a
// partition that the member has lost. Its new owner reads them again.
func (c *Consumer) Commit(ctx context.Context) error {
	if err := c.canCommit(ctx); err != nil || c.cfg.Commit == CommitBefore && c.inCallback(ctx) {
		return err
	}
	if c.inCallback(ctx) || c.cfg.Commit == CommitDone {
		return c.commit(ctx, c.fetcher.Finished)
	}
	var err error
	if c.fetcher.FinishDelivered(); c.cfg.Commit != CommitBefore { // there the group is ahead already
		// Not FinishDelivered again: by the time of a retry, the reader may have gone on.
		err = c.commit(ctx, c.fetcher.AllFinished)
	}
	if revokedUncommitted := c.fetcher.Release(); revokedUncommitted && err == nil && c.cfg.Commit != CommitBefore {
		return fmt.Errorf("commit to group %q: partitions were revoked since the last read: %w", c.cfg.Group, rillog.ErrRebalanced)
	}
	return err
}

// CommitOffsets stores the offset that each partition is to be read from next:
// that of its last finished record, plus one. It moves no position. If the
// consumer does not have one of the partitions it stores nothing, and in a
// group the error is rillog.ErrRebalanced.
func (c *Consumer) CommitOffsets(ctx context.Context, offsets map[TopicPartition]int64) error {
	if err := c.canCommit(ctx); err != nil {
		return err
	}
	if c.cfg.Commit == CommitBefore || c.cfg.Commit == CommitDone {
		return invalid("CommitOffsets cannot be used with CommitBefore or CommitDone")
	}
	for tp, offset := range offsets {
		if err := errors.Join(checkPartition(tp), AtOffset(offset).check()); err != nil {
			return err
		}
	}
	notOurs := rillog.ErrRebalanced
	if !c.cfg.joins() {
		notOurs = rillog.ErrUnknownTopicOrPartition
		if _, err := c.Positions(ctx); err != nil {
			return err
		}
	}
	return c.store(ctx, func() ([]fetch.OffsetCommit, error) {
		commits := c.fetcher.At(offsets, c.cfg.Commit == CommitAuto)
		missing := maps.Clone(offsets)
		for _, commit := range commits {
			delete(missing, commit.Key)
		}
		for key := range missing {
			return nil, client.Final(fmt.Errorf("this consumer does not have topic %q, partition %d: %w", key.Topic, key.Partition, notOurs))
		}
		return commits, nil
	})
}

func (c *Consumer) canCommit(ctx context.Context) error {
	if err := c.usable(ctx); err != nil {
		return err
	}
	if c.member == nil {
		return invalid("a commit needs a Group")
	}
	return nil
}

func (c *Consumer) commit(ctx context.Context, commits func() []fetch.OffsetCommit) error {
	return c.store(ctx, func() ([]fetch.OffsetCommit, error) { return commits(), nil })
}

func (c *Consumer) store(ctx context.Context, pick func() ([]fetch.OffsetCommit, error)) error {
	return c.member.Commit(ctx, func() ([]fetch.OffsetCommit, error) {
		commits, err := pick()
		if err == nil && len(commits) > 0 && c.cfg.Flush != nil {
			err = client.Final(c.flush(ctx))
		}
		return commits, err
	}, c.committed)
}

var errFlush = errors.New("flush")

// flush fails for good, since a later success would not bring back what was lost.
func (c *Consumer) flush(ctx context.Context) error {
	if c.flushErr != nil {
		return c.flushErr
	}
	err := c.cfg.Flush(ctx)
	if err == nil || ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return err
	}
	c.flushErr = fmt.Errorf("%w: %w", errFlush, err)
	c.fetcher.Fail(c.flushErr)
	return c.flushErr
}

func (c *Consumer) committed(commits []fetch.OffsetCommit) {
	for _, i := range c.cfg.Interceptors {
		if i.OnCommit == nil {
			continue
		}
		offsets := make(map[TopicPartition]int64, len(commits))
		for _, commit := range commits {
			offsets[commit.Key] = commit.Offset
		}
		i.OnCommit(offsets)
	}
}

// renewInterval is how often a consumer that is no member commits offsets that
// have not moved. A broker counts their retention from the last commit.
const renewInterval = time.Minute

func (c *Consumer) commitOnInterval(ctx context.Context) {
	ticker := time.NewTicker(c.cfg.AutoCommitInterval)
	defer ticker.Stop()
	for renewed := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		commits := c.fetcher.Finished
		if !c.cfg.joins() && time.Since(renewed) >= renewInterval {
			commits, renewed = c.fetcher.AllFinished, time.Now()
		}
		c.noteCommit(c.commit(ctx, commits))
	}
}

// noteCommit passes on the failure of an automatic commit only if later ones would fail alike.
func (c *Consumer) noteCommit(err error) {
	switch {
	case err == nil || c.lifetime.Err() != nil:
	case errors.Is(err, errFlush): // every read fails with it already
	case errcode.Retriable(err) || errors.Is(err, rillog.ErrRebalanced) || errors.Is(err, rillog.ErrOutcomeUnknown):
		c.cfg.Logger.Warn("automatic commit failed", "error", err)
	default:
		c.fetcher.Report(err)
	}
}

// commitOnLeaving precedes the handing over of partitions.
func (c *Consumer) commitOnLeaving(ctx context.Context) error {
	switch {
	case c.member == nil || c.cfg.Commit == CommitManual:
		return nil
	case c.cfg.Commit == CommitBefore: // gives back what was committed ahead and never handed over
		return c.commit(ctx, c.fetcher.FinishDelivered)
	}
	return c.commit(ctx, c.fetcher.Finished)
}

// commitAfterRevoke covers the records that OnRevoke marked done.
func (c *Consumer) commitAfterRevoke() error {
	if c.cfg.Commit != CommitDone || c.cfg.OnRevoke == nil {
		return nil
	}
	return c.commitOnLeaving(c.lifetime)
}

// commitAhead returns the offset below which the current chunk's records are committed.
func (c *Consumer) commitAhead(ctx context.Context, r *fetch.Reader) (int64, error) {
	raw := r.Peek()
	if committed := r.LastCommitted(); raw == nil || raw.Offset < committed {
		return max(committed, 0), nil
	}
	ahead := min(raw.Offset+int64(c.cfg.MaxPollRecords), r.EndOffset())
	if err := c.commit(ctx, func() []fetch.OffsetCommit { return r.CommitAt(ahead) }); err != nil {
		return -1, err
	}
	if r.LastCommitted() != ahead { // the topic is gone, which a fresh view will show
		return 0, c.fetcher.Refresh(ctx)
	}
	return ahead, nil
}
