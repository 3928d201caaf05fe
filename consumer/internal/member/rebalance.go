package member

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/internal/fetch"
	"github.com/rillog/rillog/internal/assign"
	"github.com/rillog/rillog/internal/backoff"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// Run joins the group, and joins again whenever it must, until ctx ends.
func (m *Member) Run(ctx context.Context) {
	step := m.runGeneration
	if m.cfg.ConsumerProtocol {
		step = m.reconcile
	}
	for failures := 0; ctx.Err() == nil; {
		err := step(ctx)
		switch {
		case err == nil:
			failures = 0
			continue
		case ctx.Err() != nil || m.client.Err() != nil:
			return
		case errors.Is(err, rillog.ErrFencedInstanceID): // joining again would only fence the other
			m.fetcher.Fail(err)
			return
		case transient(err):
			m.cfg.Logger.Info("consumer will join its group again", "group", m.cfg.Group, "error", err)
		default:
			m.fetcher.Report(fmt.Errorf("group %q: %w", m.cfg.Group, err))
			m.leaveUntilRead(ctx, err)
		}
		failures++
		_ = m.client.Pause(ctx, failures) // the next attempt meets the same error
	}
}

// errInterrupted ends runGeneration when the membership has changed under it.
var errInterrupted = errors.New("the join was interrupted")

// hookError keeps the kind of an application's error from being taken for the group's.
type hookError struct{ error }

func (e hookError) Unwrap() error { return e.error }

func transient(err error) bool {
	if _, ok := errors.AsType[hookError](err); ok {
		return false
	}
	return errcode.Retriable(err) || errors.Is(err, errInterrupted) || outdated(err)
}

// outdated reports an answer which says that the group has moved on.
func outdated(err error) bool {
	return errcode.IsAny(err, rillog.ErrRebalanceInProgress, rillog.ErrRebalanced, rillog.ErrUnknownMemberID, rillog.ErrStaleMemberEpoch, rillog.ErrGroupNotFound)
}

// prepare gives up the partitions that the member has lost, or all unless it is cooperative,
// and waits until it may join. It reports whether the member is without a place in the group.
func (m *Member) prepare(ctx context.Context, cooperative bool) (lost bool, err error) {
	m.fetcher.SetAssignedLayout(-1)
	if !cooperative || m.state().generation == noGeneration {
		if err := m.revoke(ctx, m.owned); err != nil {
			return false, err
		}
	}
	s := m.state()
	switch {
	case s.fenced != nil:
		err = s.fenced
	case s.generation == noGeneration && len(m.owned) > 0:
		err = errInterrupted
	case s.leftUntilRead:
		err = m.fetcher.AwaitRead(ctx)
	}
	return s.generation == noGeneration, err
}

// runGeneration takes the member through one generation.
func (m *Member) runGeneration(ctx context.Context) error {
	// A mixed list may end in a strategy that ignores what members still hold.
	if _, err := m.prepare(ctx, slices.Equal(m.cfg.Strategies, []string{assign.CooperativeSticky})); err != nil {
		return err
	}
	assignment, err := m.join(ctx)
	if err != nil {
		return err
	}
	revoked := without(m.owned, assignment)
	if err := m.revoke(ctx, revoked); err != nil {
		return err
	}
	if err := m.addPartitions(ctx, without(assignment, m.owned)); err != nil || len(revoked) > 0 {
		return err // what was revoked is handed out in the next generation
	}
	return m.awaitRebalance(ctx)
}

func without(keys, sorted []rillog.TopicPartition) []rillog.TopicPartition {
	return slices.DeleteFunc(slices.Clone(keys), func(key rillog.TopicPartition) bool {
		_, found := slices.BinarySearchFunc(sorted, key, kafka.ComparePartitions)
		return found
	})
}

func (m *Member) revoke(ctx context.Context, keys []rillog.TopicPartition) error {
	if len(keys) == 0 {
		return nil
	}
	if err := m.fetcher.SuspendReads(ctx); err != nil {
		return err
	}
	defer m.fetcher.ResumeReads()
	hook := m.cfg.Revoked
	if m.state().generation == noGeneration {
		hook = m.cfg.Lost
	}
	if err := hook(keys); err != nil {
		m.fetcher.Report(err)
	}
	m.fetcher.Unassign(keys)
	m.owned = without(m.owned, keys)
	return nil
}

func (m *Member) addPartitions(ctx context.Context, keys []rillog.TopicPartition) error {
	if len(keys) == 0 {
		if m.cfg.Latest && len(m.owned) == 0 {
			if err := m.keepOrigin(ctx); err != nil {
				return err
			}
		}
		m.fetcher.Assign(nil, nil, nil)
		return nil
	}
	if err := m.fetcher.SuspendReads(ctx); err != nil {
		return err
	}
	defer m.fetcher.ResumeReads()
	if err := m.Resume(ctx, keys); err != nil {
		return err
	}
	if err := m.cfg.Assigned(keys); err != nil {
		m.fetcher.Unassign(keys)
		return hookError{err}
	}
	m.owned = slices.SortedFunc(slices.Values(slices.Concat(m.owned, keys)), kafka.ComparePartitions)
	return nil
}

// awaitRebalance returns when there is a reason to join again.
func (m *Member) awaitRebalance(ctx context.Context) error {
	ticker := time.NewTicker(m.cfg.MetadataMaxAge)
	defer ticker.Stop()
	// A member that gives a partition up starts another rebalance. But a static one
	// that restarts meanwhile does not know that it must, so the others see to it.
	var (
		recheck    <-chan time.Time
		unassigned bool
	)
	first := min(m.cfg.SessionTimeout, minJoinWait)
	rejoin := backoff.Exponential{First: first, Max: 32 * first}
	check := func() {
		var known bool
		if unassigned, known = m.hasUnassigned(ctx); unassigned || !known {
			recheck = time.After(rejoin.Delay(m.rejoinsForUnassigned))
		} else {
			m.rejoinsForUnassigned = 0
		}
	}
	// A broker that assigns tells the member when to join again.
	if m.joinInfo.strategy == assign.CooperativeSticky && !m.joinInfo.brokerAssigns {
		check()
	}
	for {
		if s := m.state(); s.rebalancing || s.generation == noGeneration {
			return nil
		}
		view := m.fetcher.View()
		if !slices.Equal(m.subscription(view), m.joinInfo.topics) {
			return nil
		}
		if m.joinInfo.counts != nil {
			counts, err := m.countPartitions(ctx, slices.Collect(maps.Keys(m.joinInfo.counts)))
			if err == nil && !maps.Equal(counts, m.joinInfo.counts) {
				return nil
			}
		}
		var askAgain <-chan time.Time
		if m.joinInfo.brokerAssigns && !m.hasTarget(ctx, view) {
			askAgain = time.After(recheckBackoff.Max)
		} else if !unassigned || m.rejoinsForUnassigned > 0 {
			m.fetcher.SetAssignedLayout(view.LayoutVersion)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-m.client.ConnDone():
			return m.client.Err()
		case <-recheck:
			if check(); unassigned {
				m.rejoinsForUnassigned++
				return nil
			}
		case <-askAgain:
		case <-m.wake:
		case <-m.fetcher.LayoutChanged():
		case <-ticker.C:
		}
	}
}

func (m *Member) subscription(view fetch.View) []string {
	topics := slices.AppendSeq(slices.Clone(m.cfg.Topics), maps.Keys(view.Topics))
	slices.Sort(topics)
	return slices.Compact(topics)
}

// countPartitions gives 0 for a topic that does not exist, or that the leader may not see.
func (m *Member) countPartitions(ctx context.Context, topics []string) (map[string]int, error) {
	answer, err := m.client.Refresh(ctx, topics, false)
	if err != nil {
		return nil, err
	}
	counts := make(map[string]int, len(topics))
	for _, name := range topics {
		topic := answer.Topics[name]
		if client.Retriable(topic.Err) && !errors.Is(topic.Err, rillog.ErrUnknownTopicOrPartition) {
			return nil, topic.Err
		}
		counts[name] = len(topic.Partitions)
	}
	return counts, nil
}
