package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/partition"
)

// reconcile brings a replica as near to its role as its log allows. It needs commandLock.
func (m *Manager) reconcile(ctx context.Context, rec *recovery) error {
	tp := rec.role.TopicPartition
	err := m.recoverOrApply(ctx, rec)
	rec.unapplied = err != nil && !rec.offline || ctx.Err() != nil
	if rec.done() {
		delete(m.recovering, tp)
		return err
	}
	if m.recovering[tp] = rec; len(rec.role.Replicas) <= 1 && !errors.Is(context.Cause(ctx), errStalled) {
		delete(m.recovering, tp) // with nobody to turn to, the next command is soon enough
		return err
	}
	chans.Nudge(m.pending.recoveryWanted)
	if errors.Is(err, errStalled) || rec.offline && ctx.Err() == nil {
		return nil // the controller need not repeat what will be done when it can be
	}
	return err
}

func (m *Manager) recoverOrApply(ctx context.Context, rec *recovery) error {
	role := rec.role
	h, _ := m.lookUp(role.TopicPartition)
	if h.Replica == nil {
		var err error
		if h, err = m.open(ctx, rec); err != nil {
			return err
		}
	} else if len(role.Replicas) > 1 && h.Unreadable() {
		rec.damaged = true
	}
	switch rec.nextAction(m.broker.ID) {
	case actionReplace:
		if err := m.setAside(ctx, role.TopicPartition, whyReplaced(h)); err != nil {
			return err
		}
		*rec = recovery{role: role}
		return m.recoverOrApply(ctx, rec)
	case actionReportLoss, actionWait:
		role.Leader = metadata.NoBroker
	case actionServe:
		if rec.mayHaveLostRecords && h.Replica != nil {
			h.Log().MarkComplete()
		}
		rec.mayHaveLostRecords, rec.lossReported = false, false
	}
	if h.Replica == nil {
		return h.err
	}
	if err := m.applyRole(ctx, h.Replica, role); err != nil {
		return err
	}
	// Until this succeeds the replica takes no write, and its role counts as unapplied, so that it is tried again.
	return h.ResumeReplay(ctx)
}

// whyReplaced tells a read that failed from one that gave wrong bytes, since only that speaks of the files.
func whyReplaced(h held) string {
	if h.Replica == nil {
		return describeDamage(nil, false)
	}
	return describeDamage(h.ProducerStateErr(), h.Log().MarkedDamaged())
}

func describeDamage(producersErr error, markedDamaged bool) string {
	if producersErr != nil && !markedDamaged && !errors.Is(producersErr, rillog.ErrCorrupt) {
		return "it cannot be read: " + producersErr.Error()
	}
	return "it is damaged"
}

// open loads a replica without a leader, and notes what is wrong with it. Its error is only that of an interruption.
func (m *Manager) open(ctx context.Context, rec *recovery) (held, error) {
	role := rec.role
	role.Leader = metadata.NoBroker
	if err := m.drain(ctx, role.TopicPartition); err != nil {
		return held{}, err
	}
	p, err := partition.Open(ctx, m.host, role)
	if errors.Is(err, rillog.ErrInconsistentTopicID) {
		if err = m.setAside(ctx, role.TopicPartition, "it belongs to another topic of that name"); err == nil {
			p, err = partition.Open(ctx, m.host, role)
		}
	}
	if ctx.Err() != nil {
		return held{}, context.Cause(ctx)
	}
	h := held{p, role.TopicID, err}
	if err != nil && !rec.offline {
		m.cfg.Logger.Error("partition is offline", "partition", role.String(), "error", err)
	}
	if rec.offline, rec.damaged = err != nil, errors.Is(err, rillog.ErrCorrupt); p != nil {
		rec.mayHaveLostRecords, rec.damaged = p.Log().MayHaveLostRecords(), p.Log().MarkedDamaged() || p.Unreadable()
	} else if len(role.Replicas) > 1 {
		h.err = fmt.Errorf("%w: %s", rillog.ErrNotLeader, err.Error()) // not wrapped, since another replica will answer
	}
	m.release(role.TopicPartition)
	m.hold(role.TopicPartition, h)
	return h, nil
}

// setAside frees a replica's name, and keeps its files. It needs commandLock.
func (m *Manager) setAside(ctx context.Context, tp rillog.TopicPartition, reason string) error {
	m.stopServing(tp)
	if err := m.drain(ctx, tp); err != nil {
		return err
	}
	path, err := m.store.SetAside(ctx, tp.String())
	if path != "" {
		m.cfg.Logger.Warn("set a log aside", "partition", tp.String(), "because", reason, "path", path)
	}
	return err
}

// runRecovery retries, reports and replaces the replicas that could not take their roles, between the controller's commands.
func (m *Manager) runRecovery() {
	var retry <-chan time.Time
	for failures := 0; ; {
		due := false
		select {
		case <-m.ctx.Done():
			return
		case <-m.pending.recoveryWanted:
		case <-retry:
			due, retry = true, nil
		}
		var (
			losses []*recovery
			again  bool
		)
		m.runCommands(m.ctx, 1, func(ctx context.Context, _ int) error {
			m.noteDamage(ctx)
			for _, rec := range m.recovering {
				action := rec.nextAction(m.broker.ID)
				unfinished := rec.unapplied || rec.offline && !rec.damaged || action == actionReplace
				if due && unfinished {
					_ = m.reconcile(ctx, rec) // it stays in m.recovering
				} else if action == actionReportLoss && len(losses) < reportBatch {
					losses = append(losses, rec)
				}
				again = again || unfinished || action == actionReportLoss
			}
			return nil
		})
		if failures++; len(losses) > 0 && m.reportLoss(losses) || !again {
			failures = 0
		}
		if again && retry == nil {
			retry = time.After(5 * retryBackoff.Delay(failures))
		}
	}
}

// noteDamage needs commandLock.
func (m *Manager) noteDamage(ctx context.Context) {
	m.pending.mu.Lock()
	found := m.pending.damaged
	m.pending.damaged = map[partition.Ref]error{}
	m.pending.mu.Unlock()
	for ref, cause := range found {
		h, _ := m.lookUp(ref.TopicPartition)
		if h.Replica == nil || h.topicID != ref.TopicID {
			continue
		}
		rec := m.recoveryOf(h.Role())
		if !rec.damaged {
			m.cfg.Logger.Error("damage found", "partition", ref.String(), "error", cause)
			if err := h.Log().MarkDamaged(ctx); err != nil {
				m.cfg.Logger.Warn("the damage will not be remembered after a restart", "partition", ref.String(), "error", err)
			}
		}
		rec.damaged = true
		_ = m.reconcile(ctx, rec) // it stays in m.recovering
	}
}

// recoveryOf returns a replica's recovery, or else an empty one for the given role. It needs commandLock.
func (m *Manager) recoveryOf(role partition.Role) *recovery {
	if rec := m.recovering[role.TopicPartition]; rec != nil {
		return rec
	}
	return &recovery{role: role}
}

// reportLoss tells the controller not to count on the replicas, and reports whether it has heard of any.
func (m *Manager) reportLoss(recoveries []*recovery) (heard bool) {
	if m.broker.Reports == nil {
		return false
	}
	refs := make([]partition.Ref, len(recoveries))
	m.runCommands(m.ctx, len(refs), func(_ context.Context, i int) error {
		refs[i] = partition.Ref{TopicPartition: recoveries[i].role.TopicPartition, TopicID: recoveries[i].role.TopicID}
		return nil
	})
	ctx, cancel := context.WithTimeout(m.ctx, reportTimeout)
	defer cancel()
	answers, err := m.broker.Reports.ReportLoss(ctx, m.self(), refs)
	if checkAnswerCount(len(answers), len(refs), err) != nil {
		return false
	}
	m.runCommands(m.ctx, len(refs), func(ctx context.Context, i int) error {
		rec := recoveries[i]
		if m.recovering[refs[i].TopicPartition] != rec || answers[i].Code != 0 {
			return nil
		}
		heard, rec.lossReported, rec.lossReportedAt = true, true, answers[i].PartitionEpoch
		return m.reconcile(ctx, rec)
	})
	return heard
}
