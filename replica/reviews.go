package replica

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/partition"
)

const (
	// reportTimeout ends one attempt to reach the controller, and reportBatch bounds its size.
	reportTimeout = 5 * time.Second
	reportBatch   = 2000
)

// supervisor collects what partitions ask for. Only those with a follower that
// is behind or waiting to join are reviewed, so the idle cost nothing.
type supervisor struct {
	reviewWanted, mendWanted chan struct{}

	mu           sync.Mutex
	soon, urgent map[rillog.TopicPartition]bool
	damaged      map[partition.Ref]error
}

func newSupervisor() *supervisor {
	return &supervisor{
		reviewWanted: make(chan struct{}, 1), mendWanted: make(chan struct{}, 1),
		soon: map[rillog.TopicPartition]bool{}, urgent: map[rillog.TopicPartition]bool{}, damaged: map[partition.Ref]error{},
	}
}

// Attend implements replication.Supervisor.
func (s *supervisor) Attend(tp rillog.TopicPartition, urgent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if urgent || len(s.soon) == 0 {
		chans.Nudge(s.reviewWanted)
	}
	if urgent {
		s.urgent[tp] = true
	} else {
		s.soon[tp] = true
	}
}

// Damaged implements replication.Supervisor.
func (s *supervisor) Damaged(ref partition.Ref, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.damaged[ref] = cause
	chans.Nudge(s.mendWanted)
}

// take returns the partitions to review now, and whether others are left.
func (s *supervisor) take(all bool) (due map[rillog.TopicPartition]bool, more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if due, s.urgent = s.urgent, map[rillog.TopicPartition]bool{}; all {
		for tp := range s.soon {
			due[tp] = true
		}
		clear(s.soon)
	}
	return due, len(s.soon) > 0
}

// keepISRs reviews partitions, and sends their proposals to the controller together.
func (m *Manager) keepISRs() {
	every := max(min(m.cfg.MaxLag/10, 250*time.Millisecond), time.Millisecond)
	var (
		tick       <-chan time.Time
		due, awake time.Time
	)
	for {
		all := false
		select {
		case <-m.life.Done():
			return
		case <-m.supervisor.reviewWanted:
		case <-tick:
			all, tick = true, nil
		}
		// A broker that was suspended has not heard from anyone, through no fault of theirs.
		if now := time.Now(); (all || tick != nil) && now.Sub(due) > m.cfg.MaxLag/2 {
			awake = now
		}
		partitions, more := m.supervisor.take(all)
		began := time.Now()
		m.propose(m.review(partitions, m.circumstances(awake)), awake)
		if due = due.Add(time.Since(began)); more && tick == nil {
			tick, due = time.After(every), time.Now().Add(every)
		}
	}
}

func (m *Manager) circumstances(awake time.Time) partition.Review {
	r := partition.Review{Now: time.Now(), MaxLag: m.cfg.MaxLag, MaxBehind: m.cfg.MaxLagRecords, Awake: awake, Followers: map[int32]partition.Presence{}}
	m.mu.RLock()
	defer m.mu.RUnlock()
	for id, s := range m.sessions {
		r.Followers[id] = s.present(r.Now, m.slowRead())
	}
	return r
}

func (m *Manager) review(partitions map[rillog.TopicPartition]bool, r partition.Review) (proposals []partition.Proposal) {
	for tp := range partitions {
		h, _ := m.lookUp(tp)
		if h.Replica == nil {
			continue
		}
		proposal, again := h.Review(r)
		if proposal != nil {
			proposals = append(proposals, *proposal)
		}
		if again {
			m.supervisor.Attend(tp, false)
		}
	}
	return proposals
}

// propose leaves a proposal without a verdict for the next review to repeat.
func (m *Manager) propose(proposals []partition.Proposal, awake time.Time) {
	for len(proposals) > 0 && m.broker.Reports != nil {
		some := proposals[:min(len(proposals), reportBatch)]
		proposals = proposals[len(some):]
		ctx, cancel := context.WithTimeout(m.life, reportTimeout)
		verdicts, err := m.broker.Reports.AlterISR(ctx, m.self(), some)
		cancel()
		if err = linesUp(len(verdicts), len(some), err); err != nil {
			if m.life.Err() == nil {
				m.cfg.Logger.Debug("a change of ISR has no answer yet", "partitions", len(some), "error", err)
			}
			return
		}
		r := m.circumstances(awake)
		for i, proposal := range some {
			if h, _ := m.lookUp(proposal.TopicPartition); h.Replica != nil {
				h.Answered(proposal, verdicts[i], r)
			}
		}
	}
}

func linesUp(answers, questions int, err error) error {
	if err == nil && answers != questions {
		return fmt.Errorf("%w: the controller gave %d answers to %d questions", rillog.ErrInvalidRequest, answers, questions)
	}
	return err
}
