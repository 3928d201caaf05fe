package cluster

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// pingTimeout is how long a closing broker looks for a controller that answers.
const pingTimeout = time.Second

// HasSuccessors reports whether HandOver has anybody to hand over to.
func (m *Member) HasSuccessors() bool {
	membership := m.membership()
	return membership.Synced && membership.Err == nil && len(m.cfg.View.Image().Brokers) > 1
}

// HandOver moves this broker's leaderships to others, and waits until its own
// replicas know. It gives up early if no controller answers.
func (m *Member) HandOver(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if _, err := controller.OpPing.Call(brief, m, none{}); err != nil {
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
			_, changed := m.cfg.View.WatchMembership()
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
	self := partition.BrokerSession{ID: m.cfg.Self.ID, Epoch: m.cfg.View.BrokerEpoch()}
	if _, err := controller.OpSetBrokerStatus.Call(ctx, m, report(self, metadata.BrokerStopping)); err != nil {
		return err
	}
	return m.awaitApplied(ctx)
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
			ping := &controller.Call[none, none]{Op: controller.OpPing}
			if err := m.requests.request(ctx, destination{cluster: image.ClusterID, to: b, timeout: pingTimeout}, ping); err == nil {
				answered.Store(true)
				cancel()
			}
		})
	}
	pings.Wait()
	return answered.Load()
}
