package statelog

import (
	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/replica"
)

// OnReplicas gives machines the partitions of a broker.
func OnReplicas(m *replica.Manager, wall clock.Wall) Replicas { return managed{m, wall} }

type managed struct {
	*replica.Manager
	wall clock.Wall
}

func (m managed) Log(tp rillog.TopicPartition, leaderEpoch int32) (Log, error) {
	p, err := m.Partition(tp)
	if err != nil {
		return nil, err
	}
	return OnPartition(p, p.Offsets().Start, leaderEpoch, m.wall), nil
}
