package member

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/internal/fetch"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// Resume assigns partitions to the fetcher, at the group's committed offsets.
func (m *Member) Resume(ctx context.Context, keys []rillog.TopicPartition) error {
	// The view comes first. If a topic is replaced after that, the fetcher notices.
	if err := m.fetcher.Refresh(ctx); err != nil {
		return err
	}
	committed, err := m.CommittedOffsets(ctx, keys)
	var starts map[rillog.TopicPartition]fetch.Start
	if err == nil && m.cfg.Latest {
		starts, err = m.commitStarts(ctx, keys, committed)
	}
	if err == nil {
		m.fetcher.Assign(keys, committed, starts)
	}
	return err
}

// CommittedOffsets gets the group's committed offsets, once no open transaction may change them.
func (m *Member) CommittedOffsets(ctx context.Context, keys []rillog.TopicPartition) (map[rillog.TopicPartition]fetch.CommittedOffset, error) {
	committed := map[rillog.TopicPartition]fetch.CommittedOffset{}
	if len(keys) == 0 { // which fetchOffsets would take for all
		return committed, nil
	}
	offsets, err := m.fetchOffsets(ctx, keys)
	for _, o := range offsets {
		committed[o.key] = o.CommittedOffset
	}
	return committed, err
}

type storedOffset struct {
	fetch.CommittedOffset
	key      rillog.TopicPartition
	metadata string
}

// fetchOffsets gets the stable offsets of some partitions, or for none all offsets as they stand.
func (m *Member) fetchOffsets(ctx context.Context, keys []rillog.TopicPartition) ([]storedOffset, error) {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.RequireStable = m.cfg.Group, len(keys) > 0
	for _, key := range slices.SortedFunc(slices.Values(keys), kafka.ComparePartitions) {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != key.Topic {
			req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: key.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, key.Partition)
	}
	var offsets []storedOffset
	_, err := client.Call(ctx, m.client, m.coordinator, req, func(resp *kmsg.OffsetFetchResponse) error {
		offsets = nil
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if err := errcode.Decode(p.ErrorCode, nil); err != nil && !errors.Is(err, rillog.ErrUnknownTopicOrPartition) {
					return err
				}
				o := storedOffset{key: rillog.TopicPartition{Topic: t.Topic, Partition: p.Partition}, CommittedOffset: fetch.CommittedOffset{Offset: p.Offset, Epoch: p.LeaderEpoch}}
				if p.Metadata != nil {
					o.metadata = *p.Metadata
				}
				if p.Offset >= 0 {
					offsets = append(offsets, o)
				}
			}
		}
		return errcode.Decode(resp.ErrorCode, nil)
	})
	if err != nil {
		return nil, fmt.Errorf("get committed offsets: %w", err)
	}
	return offsets, nil
}

// Commit stores the offsets that pick returns, and passes them to stored.
//
// Each attempt picks afresh, after it has read the generation. So a partition
// that has gone to another member is either left out or sent with a generation
// that the coordinator refuses.
func (m *Member) Commit(ctx context.Context, pick func() ([]fetch.OffsetCommit, error), stored func([]fetch.OffsetCommit)) error {
	return m.commit(ctx, pick, m.sendCommit(true), m.sendCommit(false), stored)
}

// CommitInTransaction is Commit into a transaction. The offsets count as committed from then on.
func (m *Member) CommitInTransaction(ctx context.Context, send func(context.Context, *kmsg.TxnOffsetCommitRequest) error, pick func() ([]fetch.OffsetCommit, error)) error {
	return m.commit(ctx, pick, nil, func(ctx context.Context, as membership, sorted []fetch.OffsetCommit, offsetMetadata []string) (bool, error) {
		req := kmsg.NewPtrTxnOffsetCommitRequest()
		req.Group, req.Generation, req.MemberID, req.InstanceID = m.cfg.Group, as.generation, as.id, m.instanceID
		for i, commit := range sorted {
			if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != commit.Key.Topic {
				req.Topics = append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: commit.Key.Topic})
			}
			topic := &req.Topics[len(req.Topics)-1]
			topic.Partitions = append(topic.Partitions,
				kmsg.TxnOffsetCommitRequestTopicPartition{Partition: commit.Key.Partition, Offset: commit.Offset, LeaderEpoch: commit.Epoch, Metadata: &offsetMetadata[i]})
		}
		return true, send(ctx, req)
	}, func([]fetch.OffsetCommit) {})
}

// committer sends one request, and reports whether its outcome is known.
type committer func(ctx context.Context, as membership, sorted []fetch.OffsetCommit, offsetMetadata []string) (known bool, err error)

// commit tries byID first, unless that is nil. It saves the round trip of dropDeletedTopics.
func (m *Member) commit(ctx context.Context, pick func() ([]fetch.OffsetCommit, error), byID, byName committer, stored func([]fetch.OffsetCommit)) error {
	select {
	case m.committing <- struct{}{}:
		defer func() { <-m.committing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	outcomeUnknown := false
	err := m.client.Retry(ctx, func() error {
		for {
			before := m.commitState()
			commits, err := pick()
			slices.SortFunc(commits, func(a, b fetch.OffsetCommit) int { return kafka.ComparePartitions(a.Key, b.Key) })
			send := byID
			if err == nil && byID == nil {
				send = byName
				commits, err = m.dropDeletedTopics(ctx, commits)
			}
			if err != nil || len(commits) == 0 {
				return err
			}
			if m.joins() && before.generation == noGeneration {
				return m.commitError(before, rillog.ErrUnknownMemberID) // an empty group would take it, as from no member
			}
			var answered bool
			if answered, err = m.sendInParts(ctx, before, commits, send, stored); err == nil {
				return nil
			}
			if byID != nil && errcode.IsAny(err, rillog.ErrUnsupportedVersion, rillog.ErrUnknownTopicID) {
				byID = nil
				continue
			}
			if errors.Is(err, rillog.ErrOffsetMetadataTooLarge) && m.offsetMetadata.shorten() {
				m.cfg.Logger.Warn("consumer stores less of when its group began, and may misjudge which topics are newer; raise offset.metadata.max.bytes to 4096",
					"group", m.cfg.Group)
				continue
			}
			outcomeUnknown = outcomeUnknown || !answered || errors.Is(err, rillog.ErrTimeout)
			if !m.joins() || !outdated(err) || !m.rejoined(ctx, before) {
				return m.commitError(before, err)
			}
		}
	})
	if err == nil {
		return nil
	}
	if outcomeUnknown {
		err = client.Unknown(err)
	}
	return fmt.Errorf("commit to group %q: %w", m.cfg.Group, err)
}

// dropDeletedTopics leaves out offsets in deleted topics. A commit by name
// would make the group skip the start of a new topic of that name.
func (m *Member) dropDeletedTopics(ctx context.Context, commits []fetch.OffsetCommit) ([]fetch.OffsetCommit, error) {
	if len(commits) == 0 {
		return nil, nil
	}
	topics := make([]string, len(commits))
	for i, commit := range commits {
		topics[i] = commit.Key.Topic
	}
	answer, err := m.client.Refresh(ctx, slices.Compact(topics), false)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(commits, func(commit fetch.OffsetCommit) bool {
		topic := answer.Topics[commit.Key.Topic]
		return errors.Is(topic.Err, rillog.ErrUnknownTopicOrPartition) || topic.Err == nil && topic.ID != commit.TopicID
	}), nil
}

func (m *Member) sendCommit(byID bool) committer {
	return func(ctx context.Context, as membership, sorted []fetch.OffsetCommit, offsetMetadata []string) (bool, error) {
		req := kmsg.NewPtrOffsetCommitRequest()
		req.Group, req.Generation, req.MemberID, req.InstanceID = m.cfg.Group, as.generation, as.id, m.instanceID
		for i, commit := range sorted {
			if i == 0 || sorted[i-1].Key.Topic != commit.Key.Topic || sorted[i-1].TopicID != commit.TopicID {
				topic := kmsg.OffsetCommitRequestTopic{TopicID: commit.TopicID}
				if !byID {
					topic.Topic = commit.Key.Topic
				}
				req.Topics = append(req.Topics, topic)
			}
			p := kmsg.NewOffsetCommitRequestTopicPartition()
			p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = commit.Key.Partition, commit.Offset, commit.Epoch, &offsetMetadata[i]
			topic := &req.Topics[len(req.Topics)-1]
			topic.Partitions = append(topic.Partitions, p)
		}
		return m.exchangeCommit(ctx, req)
	}
}

func (m *Member) exchangeCommit(ctx context.Context, req *kmsg.OffsetCommitRequest) (known bool, err error) {
	if _, err := m.client.Resolve(ctx, m.coordinator); err != nil {
		return true, err
	}
	resp, err := client.Do(ctx, m.client, m.coordinator, req, func(resp *kmsg.OffsetCommitResponse) error {
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode != 0 {
					return errcode.Decode(p.ErrorCode, nil)
				}
			}
		}
		return nil
	})
	// A coordinator that loses its role, or its followers, may have logged the offsets first.
	return resp != nil && !errors.Is(err, rillog.ErrNotCoordinator) && !errors.Is(err, rillog.ErrCoordinatorNotAvailable), err
}

// rejoined waits out a join in progress, and reports whether the member has a newer generation than then.
func (m *Member) rejoined(ctx context.Context, before membership) bool {
	if before.generation == noGeneration {
		return false
	}
	if m.cfg.ConsumerProtocol {
		return m.epochAdvanced(ctx, before)
	}
	if s := m.state(); s.joining != nil {
		select {
		case <-s.joining:
		case <-ctx.Done():
			return false
		}
	} else if s.generation != noGeneration && s.generation != s.synced {
		// No commit can succeed until the next join, and a stream that rewinds would try again at once.
		_ = m.client.Pause(ctx, 2) // the commit fails either way
	}
	now := m.commitState()
	return now.generation != noGeneration && (now.generation != before.generation || before.joining != nil)
}

func (m *Member) commitError(before membership, err error) error {
	m.handleError(before, err)
	switch {
	case !m.joins() && outdated(err):
		return fmt.Errorf("%w, and a consumer of chosen partitions is not one: %w", rillog.ErrGroupNotEmpty, err)
	case outdated(err) && !errors.Is(err, rillog.ErrRebalanced):
		return fmt.Errorf("%w: %w", rillog.ErrRebalanced, err)
	}
	return err
}
