package metadata

import (
	"cmp"
	"sync/atomic"

	"github.com/rillog/rillog"
)

// View is what one broker knows: the latest image, and its own membership. Reading it never waits.
type View struct {
	current    atomic.Pointer[published[*Image]]
	membership atomic.Pointer[published[Membership]]
	// draft is the first image while awaited names topics that it still lacks.
	draft   *Image
	awaited map[string]bool
}

type published[T any] struct {
	value    T
	replaced chan struct{}
}

func publish[T any](value T) *published[T] { return &published[T]{value, make(chan struct{})} }

// NewView starts with an image that has no brokers, topics or controller.
func NewView() *View {
	v := new(View)
	v.current.Store(publish(&Image{ControllerID: NoBroker, Level: Level1}))
	v.membership.Store(publish(Membership{}))
	return v
}

// Image returns the latest image.
func (v *View) Image() *Image { return v.current.Load().value }

// Watch returns the latest image, and a channel that is closed when there is a newer one.
func (v *View) Watch() (*Image, <-chan struct{}) {
	p := v.current.Load()
	return p.value, p.replaced
}

// Exists reports whether the cluster has the partition.
func (v *View) Exists(tp rillog.TopicPartition) bool {
	_, ok := v.Image().Partition(tp)
	return ok
}

// Apply publishes the next image, but holds back the first until it has every
// topic. Calls must not overlap.
func (v *View) Apply(controller int32, d Delta) {
	if len(d.Brokers) > 1 {
		v.changeMembership(func(m *Membership) { m.HasPeers = true })
	}
	old := v.current.Load()
	next := cmp.Or(v.draft, old.value).with(controller, d)
	if d.Full && old.value.ControllerID == NoBroker {
		v.awaited = make(map[string]bool, len(d.Pending))
		for _, name := range d.Pending {
			v.awaited[name] = true
		}
	}
	for name := range d.Topics {
		delete(v.awaited, name)
	}
	if v.draft = nil; len(v.awaited) > 0 {
		v.draft = next
		return
	}
	v.current.Store(publish(next))
	close(old.replaced)
}
