package replica

import (
	"context"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/partition"
)

const (
	// reportTimeout ends one attempt to reach the controller, and reportBatch bounds its size.
	reportTimeout = 5 * time.Second
	reportBatch   = 2000
)

// maintainISRs reviews partitions, and sends their proposals to the controller together.
func (m *Manager) maintainISRs() {
	every := max(min(m.cfg.MaxLag/10, 250*time.Millisecond), time.Millisecond)
	var (
		tick           <-chan time.Time
		due, resumedAt time.Time
	)
	for {
		all := false
		select {
		case <-m.ctx.Done():
			return
		case <-m.pending.reviewWanted:
		case <-tick:
			all, tick = true, nil
		}
		// A broker that was suspended has not heard from anyone, through no fault of theirs.
		if now := time.Now(); (all || tick != nil) && now.Sub(due) > m.cfg.MaxLag/2 {
			resumedAt = now
		}
		partitions, more := m.pending.take(all)
		began := time.Now()
		m.propose(m.review(partitions, m.reviewInput(resumedAt)), resumedAt)
		if due = due.Add(time.Since(began)); more && tick == nil {
			tick, due = time.After(every), time.Now().Add(every)
		}
	}
}

func (m *Manager) reviewInput(resumedAt time.Time) partition.ISRReview {
	r := partition.ISRReview{Now: time.Now(), MaxLag: m.cfg.MaxLag, MaxLagRecords: m.cfg.MaxLagRecords, ResumedAt: resumedAt, Followers: map[int32]partition.FetchTimes{}}
	m.mu.RLock()
	defer m.mu.RUnlock()
	for id, s := range m.sessions {
		r.Followers[id] = s.fetchTimes(r.Now, m.slowRead())
	}
	return r
}

func (m *Manager) review(partitions map[rillog.TopicPartition]bool, r partition.ISRReview) (proposals []partition.Proposal) {
	for tp := range partitions {
		h, _ := m.lookUp(tp)
		if h.Replica == nil {
			continue
		}
		proposal, again := h.ReviewISR(r)
		if proposal != nil {
			proposals = append(proposals, *proposal)
		}
		if again {
			m.pending.scheduleReview(tp, false)
		}
	}
	return proposals
}

// propose leaves a proposal without a result for the next review to repeat.
func (m *Manager) propose(proposals []partition.Proposal, resumedAt time.Time) {
	for len(proposals) > 0 && m.broker.Reports != nil {
		some := proposals[:min(len(proposals), reportBatch)]
		proposals = proposals[len(some):]
		ctx, cancel := context.WithTimeout(m.ctx, reportTimeout)
		results, err := m.broker.Reports.AlterISR(ctx, m.self(), some)
		cancel()
		if err = checkAnswerCount(len(results), len(some), err); err != nil {
			if m.ctx.Err() == nil {
				m.cfg.Logger.Debug("a change of ISR has no answer yet", "partitions", len(some), "error", err)
			}
			return
		}
		r := m.reviewInput(resumedAt)
		for i, proposal := range some {
			if h, _ := m.lookUp(proposal.TopicPartition); h.Replica != nil {
				h.HandleResult(proposal, results[i], r)
			}
		}
	}
}

func checkAnswerCount(answers, questions int, err error) error {
	if err == nil && answers != questions {
		return fmt.Errorf("%w: the controller gave %d answers to %d questions", rillog.ErrInvalidRequest, answers, questions)
	}
	return err
}
