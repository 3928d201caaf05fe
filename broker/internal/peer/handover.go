package peer

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// pingPatience is how long a closing broker looks for a controller that answers.
const pingPatience = time.Second

// HasSuccessors reports whether HandOver has anybody to hand over to.
func (m *Member) HasSuccessors() bool {
	st, _ := m.look()
	return st.told && m.life.Err() == nil && len(m.cfg.View.Image().Brokers) > 1
}

// HandOver moves this broker's leaderships to others, and waits until its own
// replicas know. It gives up early if no controller answers.
func (m *Member) HandOver(ctx context.Context) error {
	f := m.forwarder
	brief, cancel := context.WithTimeout(ctx, pingPatience)
	defer cancel()
	if _, err := forward(brief, f, ping, none{}); err != nil {
		return err
	}
	if image := m.cfg.View.Image(); image.ControllerID == m.cfg.Self.ID && !m.anyAnswers(brief, image) {
		return fmt.Errorf("%w: no other broker answers", rillog.ErrBrokerNotAvailable)
	}
	// Once the others have gone, as when all close together, nobody is left to wait for.
	ctx, cancel = context.WithCancel(ctx)
	defer cancel()
	m.running.Go(func() {
		defer cancel()
		for ctx.Err() == nil {
			_, replaced := m.cfg.View.Watch()
			_, changed := m.look()
			if !m.HasSuccessors() {
				return
			}
			select {
			case <-replaced:
			case <-changed:
			case <-ctx.Done():
			}
		}
	})
	st, _ := m.look()
	if err := f.SetStanding(ctx, partition.BrokerSession{ID: m.cfg.Self.ID, Epoch: st.epoch}, metadata.Stopping); err != nil {
		return err
	}
	return f.Told(ctx, m.cfg.Self.ID)
}

// anyAnswers reports whether another broker is running. The image cannot say,
// if the last of them took the coordinator's quorum with it.
func (m *Member) anyAnswers(ctx context.Context, image *metadata.Image) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		pings    sync.WaitGroup
		answered atomic.Bool
	)
	for _, b := range image.Brokers {
		if b.ID == m.cfg.Self.ID {
			continue
		}
		pings.Go(func() {
			if err := m.petitions.call(ctx, errand{op: ping.name, cluster: image.ClusterID, to: b, patience: pingPatience}, none{}, new(none)); err == nil {
				answered.Store(true)
				cancel()
			}
		})
	}
	pings.Wait()
	return answered.Load()
}
