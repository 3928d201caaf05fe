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

// reconcile brings a replica as near to its role as its log allows. It needs ordering.
func (m *Manager) reconcile(ctx context.Context, t *trouble) error {
	tp := t.role.TopicPartition
	err := m.pursue(ctx, t)
	t.unapplied = err != nil && !t.offline || ctx.Err() != nil
	if t.over() {
		delete(m.troubled, tp)
		return err
	}
	if m.troubled[tp] = t; len(t.role.Replicas) <= 1 && !errors.Is(context.Cause(ctx), errStalled) {
		delete(m.troubled, tp) // with nobody to turn to, the next order is soon enough
		return err
	}
	chans.Nudge(m.supervisor.mendWanted)
	if errors.Is(err, errStalled) || t.offline && ctx.Err() == nil {
		return nil // the controller need not repeat what will be done when it can be
	}
	return err
}

func (m *Manager) pursue(ctx context.Context, t *trouble) error {
	role := t.role
	h, _ := m.lookUp(role.TopicPartition)
	if h.Replica == nil {
		var err error
		if h, err = m.open(ctx, t); err != nil {
			return err
		}
	} else if len(role.Replicas) > 1 && h.Flaw() != nil {
		t.damaged = true
	}
	switch t.remedy(m.broker.ID) {
	case replace:
		if err := m.setAside(ctx, role.TopicPartition, whyReplaced(h)); err != nil {
			return err
		}
		*t = trouble{role: role}
		return m.pursue(ctx, t)
	case forfeit, wait:
		role.Leader = metadata.NoBroker
	case serve:
		if t.unsure && h.Replica != nil {
			h.Log().Vouch()
		}
		t.unsure, t.forfeited = false, false
	}
	if h.Replica == nil {
		return h.err
	}
	return m.apply(ctx, h.Replica, role)
}

// whyReplaced tells a read that failed from one that gave wrong bytes, since only that speaks of the files.
func whyReplaced(h held) string {
	if h.Replica == nil {
		return describeFlaw(nil, false)
	}
	return describeFlaw(h.Flaw(), h.Log().Condemned())
}

func describeFlaw(flaw error, condemned bool) string {
	if flaw != nil && !condemned && !errors.Is(flaw, rillog.ErrCorrupt) {
		return "it cannot be read: " + flaw.Error()
	}
	return "it is damaged"
}

// open loads a replica without a leader, and notes what is wrong with it. Its error is only that of an interruption.
func (m *Manager) open(ctx context.Context, t *trouble) (held, error) {
	role := t.role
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
	if err != nil && !t.offline {
		m.cfg.Logger.Error("partition is offline", "partition", role.String(), "error", err)
	}
	if t.offline, t.damaged = err != nil, errors.Is(err, rillog.ErrCorrupt); p != nil {
		t.unsure, t.damaged = p.Log().Unsure(), p.Log().Condemned() || p.Flaw() != nil
	} else if len(role.Replicas) > 1 {
		h.err = fmt.Errorf("%w: %s", rillog.ErrNotLeader, err.Error()) // not wrapped, since another replica will answer
	}
	m.release(role.TopicPartition)
	m.hold(role.TopicPartition, h)
	return h, nil
}

// setAside frees a replica's name, and keeps its files. It needs ordering.
func (m *Manager) setAside(ctx context.Context, tp rillog.TopicPartition, reason string) error {
	m.letGo(tp)
	if err := m.drain(ctx, tp); err != nil {
		return err
	}
	path, err := m.store.SetAside(ctx, tp.String())
	if path != "" {
		m.cfg.Logger.Warn("set a log aside", "partition", tp.String(), "because", reason, "path", path)
	}
	return err
}

// mend sees troubled replicas through, apart from the controller's orders.
func (m *Manager) mend() {
	var retry <-chan time.Time
	for failures := 0; ; {
		due := false
		select {
		case <-m.life.Done():
			return
		case <-m.supervisor.mendWanted:
		case <-retry:
			due, retry = true, nil
		}
		var (
			forfeits []*trouble
			again    bool
		)
		m.carryOut(m.life, 1, func(ctx context.Context, _ int) error {
			m.noteDamage(ctx)
			for _, t := range m.troubled {
				remedy := t.remedy(m.broker.ID)
				unfinished := t.unapplied || t.offline && !t.damaged || remedy == replace
				if due && unfinished {
					_ = m.reconcile(ctx, t) // it stays among the troubled
				} else if remedy == forfeit && len(forfeits) < reportBatch {
					forfeits = append(forfeits, t)
				}
				again = again || unfinished || remedy == forfeit
			}
			return nil
		})
		if failures++; len(forfeits) > 0 && m.forfeit(forfeits) || !again {
			failures = 0
		}
		if again && retry == nil {
			retry = time.After(5 * backoff(failures))
		}
	}
}

// noteDamage needs ordering.
func (m *Manager) noteDamage(ctx context.Context) {
	m.supervisor.mu.Lock()
	found := m.supervisor.damaged
	m.supervisor.damaged = map[partition.Ref]error{}
	m.supervisor.mu.Unlock()
	for ref, cause := range found {
		h, _ := m.lookUp(ref.TopicPartition)
		if h.Replica == nil || h.topicID != ref.TopicID {
			continue
		}
		t := m.troubleOf(h.Role())
		if !t.damaged {
			m.cfg.Logger.Error("damage found", "partition", ref.String(), "error", cause)
			if err := h.Log().Condemn(ctx); err != nil {
				m.cfg.Logger.Warn("the damage will not be remembered after a restart", "partition", ref.String(), "error", err)
			}
		}
		t.damaged = true
		_ = m.reconcile(ctx, t) // it stays among the troubled
	}
}

// troubleOf returns a replica's trouble, or else a clean slate in the given role. It needs ordering.
func (m *Manager) troubleOf(role partition.Role) *trouble {
	if t := m.troubled[role.TopicPartition]; t != nil {
		return t
	}
	return &trouble{role: role}
}

// forfeit tells the controller not to count on the replicas, and reports whether it has heard of any.
func (m *Manager) forfeit(troubles []*trouble) (heard bool) {
	if m.broker.Reports == nil {
		return false
	}
	refs := make([]partition.Ref, len(troubles))
	m.carryOut(m.life, len(refs), func(_ context.Context, i int) error {
		refs[i] = partition.Ref{TopicPartition: troubles[i].role.TopicPartition, TopicID: troubles[i].role.TopicID}
		return nil
	})
	ctx, cancel := context.WithTimeout(m.life, reportTimeout)
	defer cancel()
	answers, err := m.broker.Reports.ReportLoss(ctx, m.self(), refs)
	if linesUp(len(answers), len(refs), err) != nil {
		return false
	}
	m.carryOut(m.life, len(refs), func(ctx context.Context, i int) error {
		t := troubles[i]
		if m.troubled[refs[i].TopicPartition] != t || answers[i].Code != 0 {
			return nil
		}
		heard, t.forfeited, t.forfeitedAt = true, true, answers[i].PartitionEpoch
		return m.reconcile(ctx, t)
	})
	return heard
}
