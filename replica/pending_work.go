package replica

import (
	"sync"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/partition"
)

// pendingWork collects what partitions ask for. Only those with a follower that
// is behind or waiting to join are reviewed, so the idle cost nothing.
type pendingWork struct {
	reviewWanted, recoveryWanted chan struct{}

	mu           sync.Mutex
	soon, urgent map[rillog.TopicPartition]bool
	damaged      map[partition.Ref]error
}

func newPendingWork() *pendingWork {
	return &pendingWork{
		reviewWanted: make(chan struct{}, 1), recoveryWanted: make(chan struct{}, 1),
		soon: map[rillog.TopicPartition]bool{}, urgent: map[rillog.TopicPartition]bool{}, damaged: map[partition.Ref]error{},
	}
}

// scheduleReview is partition.Hooks.ScheduleReview.
func (s *pendingWork) scheduleReview(tp rillog.TopicPartition, urgent bool) {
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

// reportDamage is partition.Hooks.Damaged.
func (s *pendingWork) reportDamage(ref partition.Ref, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.damaged[ref] = cause
	chans.Nudge(s.recoveryWanted)
}

// take returns the partitions to review now, and whether others are left.
func (s *pendingWork) take(all bool) (due map[rillog.TopicPartition]bool, more bool) {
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
