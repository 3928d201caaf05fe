package peer

import (
	"context"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
)

// orders is this broker as any controller commands it. It passes on only what
// comes from its own cluster, for its present session.
type orders struct{ m *Member }

func (o orders) Greet(ctx context.Context, s metadata.Stamp) (metadata.Level, error) {
	if err := o.admit(ctx, s); err != nil {
		return 0, err
	}
	return o.m.control.Greet(ctx, s)
}

func (o orders) LeaderAndIsr(ctx context.Context, s metadata.Stamp, roles []partition.Role) ([]error, error) {
	if err := o.admit(ctx, s); err != nil {
		return nil, err
	}
	return o.m.control.LeaderAndIsr(ctx, s, roles)
}

func (o orders) StopReplica(ctx context.Context, s metadata.Stamp, stops []partition.Stop) ([]error, error) {
	if err := o.admit(ctx, s); err != nil {
		return nil, err
	}
	return o.m.control.StopReplica(ctx, s, stops)
}

func (o orders) Survey(ctx context.Context, s metadata.Stamp, replicas []partition.Ref) ([]log.End, error) {
	if err := o.admit(ctx, s); err != nil {
		return nil, err
	}
	return o.m.control.Survey(ctx, s, replicas)
}

func (o orders) UpdateMetadata(ctx context.Context, s metadata.Stamp, d metadata.Delta) error {
	m := o.m
	if err := o.admit(ctx, s); err != nil {
		return err
	}
	if st, _ := m.look(); !st.served {
		for _, b := range d.Brokers {
			if !m.reaches(b.ID, b.Host) {
				return m.refuse(fmt.Errorf("%w: broker %d cannot join broker %d, which has no listener and so must stay alone",
					rillog.ErrInvalidConfig, m.cfg.Self.ID, b.ID))
			}
		}
	}
	if err := m.control.UpdateMetadata(ctx, s, d); err != nil {
		return err
	}
	m.change(func(st *state) {
		st.company = st.company || len(d.Brokers) > 1
		if !st.joined || st.epoch != s.BrokerEpoch || st.told {
			return
		}
		if d.Full {
			m.awaited = make(map[string]none, len(d.Pending))
			for _, name := range d.Pending {
				m.awaited[name] = none{}
			}
		}
		for name := range d.Topics {
			delete(m.awaited, name)
		}
		st.told = m.awaited != nil && len(m.awaited) == 0
		st.served = st.served || st.told
		if st.told {
			m.cfg.View.Synced(s.BrokerEpoch)
		}
	})
	return nil
}

func (o orders) admit(ctx context.Context, s metadata.Stamp) error {
	m := o.m
	// The controller may hear of a session before its own broker does.
	st, err := m.await(ctx, func(st state) bool { return st.epoch >= s.BrokerEpoch && st.epoch != noEpoch || st.joined })
	switch {
	case err != nil:
		return err
	case !st.joined || st.epoch != s.BrokerEpoch:
		return fmt.Errorf("%w: the message is for epoch %d, which is not that of broker %d's session", rillog.ErrStaleBrokerEpoch, s.BrokerEpoch, m.cfg.Self.ID)
	case s.Level > metadata.LatestLevel:
		return m.refuse(s.Level.CheckSupported())
	case st.enrolled && st.cluster == s.ClusterID:
		return nil
	}
	select {
	case m.enrolling <- none{}:
		defer func() { <-m.enrolling }()
	case <-ctx.Done():
		return ctx.Err()
	}
	switch st, _ = m.look(); {
	case st.cluster != "" && st.cluster != s.ClusterID:
		return m.refuse(fmt.Errorf("%w: the data directory belongs to cluster %s, but the coordinator holds %.100s",
			rillog.ErrInconsistentClusterID, st.cluster, s.ClusterID))
	case st.enrolled:
		return nil
	}
	// No record may reach a directory that could later be taken for a new one.
	err = m.cfg.Enrol(s.ClusterID)
	m.change(func(st *state) {
		if st.trouble = err; err == nil {
			st.cluster, st.enrolled = s.ClusterID, true
		}
	})
	return err
}
