package partition

import (
	"runtime"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log"
)

// Host is what the replicas on one broker share. It is wiring, and may change.
type Host struct {
	store    *log.Store
	brokerID int32
	hooks    Hooks
	coder    *batch.Coder
	now      func() time.Time
	// overlapping holds a token for each write that an Overlap runs.
	overlapping chan struct{}
	waiters     sync.Pool
}

// Hooks connect replicas to their broker. They must all be set, and must
// neither block nor call a replica. It is wiring, and may change.
type Hooks struct {
	// ScheduleReview asks for a call of ReviewISR, soon or at once.
	ScheduleReview func(tp rillog.TopicPartition, urgent bool)
	// Damaged reports damage that a read has found.
	Damaged func(ref Ref, cause error)
	// Session gives the broker epoch, and whether the broker may serve clients.
	// The channel is closed when either may have changed.
	Session func() (brokerEpoch int64, serving bool, changed <-chan struct{})
}

// NewHost returns the host of a broker's replicas, whose logs are in store.
func NewHost(store *log.Store, brokerID int32, hooks Hooks) *Host {
	return &Host{
		store: store, brokerID: brokerID, hooks: hooks, coder: batch.NewBoundedCoder(runtime.GOMAXPROCS(0), store.ReserveMemory), now: store.Clock(),
		overlapping: make(chan struct{}, store.MaxOverlap()),
	}
}
