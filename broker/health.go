package broker

import (
	"fmt"
	"time"

	"github.com/rillog/rillog"
)

// Health is nil unless this broker itself is in trouble: it is closed
// (rillog.ErrClosed), its cluster refuses it, or its disk has failed or stalled
// (rillog.ErrStorage). It never waits, and suits a liveness probe.
//
// A broker that only waits for its coordinator is healthy, as is one whose disk
// is full, since a restart would help neither. See [Broker.Ready].
func (b *Broker) Health() error {
	if err := b.checkOpen(); err != nil {
		return err
	}
	if err := b.member.Err(); err != nil {
		return b.explain(err)
	}
	if err := b.store.Err(); err != nil {
		return err
	}
	if stalled := b.store.Stalled(); stalled >= b.replicas.Config().DiskTimeout {
		return fmt.Errorf("%w: the disk has not answered for %v", rillog.ErrStorage, stalled.Round(time.Millisecond))
	}
	if b.replicas.Stats().Impaired {
		return fmt.Errorf("%w: calls to the disk keep failing or do not end", rillog.ErrStorage)
	}
	return nil
}
