package partition

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/rillog/rillog"
)

// ErrRemoved ends a Partition whose replica was moved to another broker, or whose
// topic was deleted. It comes wrapped together with [rillog.ErrNotLeader].
var ErrRemoved = errors.New("the replica was moved to another broker, or its topic was deleted")

// Holder keeps a Partition pointed at the broker's current Replica, which is
// replaced after damage. Calls of Replace and End must not overlap. It is wiring, and may change.
type Holder struct{ partition Partition }

// binding is what a Partition refers to, until replaced is closed.
type binding struct {
	// replica is the last that was opened. It is closed while its successor is awaited.
	replica  *Replica
	ended    error
	replaced chan struct{}
}

// NewHolder begins with a replica.
func NewHolder(r *Replica) *Holder {
	h := new(Holder)
	h.partition.current.Store(&binding{replica: r, replaced: make(chan struct{})})
	return h
}

// Partition returns what is handed to applications.
func (h *Holder) Partition() *Partition { return &h.partition }

// TopicID is that of every replica that the holder has had.
func (h *Holder) TopicID() rillog.TopicID { return h.partition.replica().topicID }

// Replace moves the Partition on to a replica's successor.
func (h *Holder) Replace(r *Replica) { rebind(&h.partition.current, r, nil) }

// End makes the Partition's calls fail for good, also those that are waiting.
func (h *Holder) End(reason error) {
	r := h.partition.replica()
	rebind(&h.partition.current, r, fmt.Errorf("%v: %w", r.name, reason))
}

func rebind(current *atomic.Pointer[binding], r *Replica, ended error) {
	if old := current.Load(); old.ended == nil {
		current.Store(&binding{r, ended, make(chan struct{})})
		close(old.replaced)
	}
}

// snapshot is a Partition's replica and its broker's session at one moment.
type snapshot struct {
	*binding
	brokerEpoch int64
	serving     bool
	// sessionChanged is closed when those two may have changed.
	sessionChanged <-chan struct{}
}

func (p *Partition) snapshot() snapshot {
	s := snapshot{binding: p.current.Load()}
	s.brokerEpoch, s.serving, s.sessionChanged = s.replica.host.hooks.Session()
	return s
}

// watch calls step at once, and again after each change of the replica, its role,
// its high watermark or the broker's session, until step is done or fails, or ctx ends.
// It holds no lock meanwhile, and changes that come during a step cause one more.
func (p *Partition) watch(ctx context.Context, step func(snapshot) (done bool, err error)) error {
	wake, watched := make(chan struct{}, 1), p.replica()
	watched.Watch(wake)
	defer func() { watched.Unwatch(wake) }()
	for ctx.Err() == nil {
		s := p.snapshot()
		if s.replica != watched {
			watched.Unwatch(wake)
			watched = s.replica
			watched.Watch(wake)
		}
		if done, err := step(s); done || err != nil {
			return err
		}
		select {
		case <-wake:
		case <-s.replaced:
		case <-s.sessionChanged:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
