package peer

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
)

// solitude is how long a broker that nobody can reach waits to be elected. If it
// is not, another is the controller.
const solitude = 20 * time.Second

// Coordinator returns coord as the broker's controller must use it, so that the
// member knows when its sessions begin and end.
func (m *Member) Coordinator(coord coordinator.Coordinator) coordinator.Coordinator {
	return joiner{coord, m}
}

type joiner struct {
	coordinator.Coordinator
	m *Member
}

func (j joiner) Join(ctx context.Context, self coordinator.Member) (coordinator.Session, error) {
	m := j.m
	select {
	case <-m.started:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if m.life.Err() != nil {
		return nil, m.departure()
	}
	if protocol := m.cfg.Protocol; self.Host != "" && (protocol.TLS || protocol.SASL) {
		self.Protocol = protocol.String()
	}
	inner, err := j.Coordinator.Join(ctx, self)
	if err != nil {
		return nil, err
	}
	m.cfg.View.Joined(inner.Epoch())
	m.change(func(st *state) { st.epoch, st.joined, st.told, m.awaited = inner.Epoch(), true, false, nil })
	return session{inner, m}, nil
}

// departure makes the controller stop trying to join.
func (m *Member) departure() error {
	return fmt.Errorf("%w: %w", context.Cause(m.life), rillog.ErrClosed)
}

type session struct {
	coordinator.Session
	m *Member
}

func (s session) Updates(ctx context.Context) iter.Seq2[coordinator.Update, error] {
	return func(yield func(coordinator.Update, error) bool) {
		m := s.m
		reading, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(m.life, cancel)()
		st, _ := m.look()
		mustBeAlone := !st.served && m.cfg.Self.Host == "" && m.cfg.Switchboard == nil
		unelected := time.AfterFunc(solitude, m.refuseCompany)
		defer unelected.Stop()
		if !mustBeAlone {
			unelected.Stop()
		}
		for u, err := range s.Session.Updates(reading) {
			if u.Elected != nil {
				unelected.Stop()
			}
			if mustBeAlone && u.Members != nil {
				if slices.ContainsFunc(u.Members, m.isOther) {
					m.refuseCompany()
				}
				mustBeAlone = false // from now on, it is a newcomer that is refused
			}
			if m.life.Err() != nil {
				u, err = coordinator.Update{}, m.departure()
			}
			if err != nil && ctx.Err() == nil {
				s.lost()
			}
			// The controller must not give partitions to a broker that is about to be refused.
			u.Members = slices.DeleteFunc(slices.Clone(u.Members), func(o coordinator.Member) bool {
				return m.isOther(o) && !m.reaches(o.ID, o.Host)
			})
			if !yield(u, err) || err != nil {
				return
			}
		}
	}
}

func (s session) Close(ctx context.Context) error {
	s.lost()
	return s.Session.Close(ctx)
}

func (s session) lost() {
	s.m.change(func(st *state) {
		if st.epoch == s.Epoch() {
			st.joined, st.told = false, false
			s.m.cfg.View.Left()
		}
	})
}

func (m *Member) isOther(o coordinator.Member) bool {
	return o.ID != m.cfg.Self.ID && o.ID != metadata.VisitorID
}

func (m *Member) refuseCompany() {
	_ = m.refuse(fmt.Errorf("%w: broker %d has no listener, so the cluster's other brokers cannot reach it", rillog.ErrInvalidConfig, m.cfg.Self.ID))
}
