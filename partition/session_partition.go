package partition

import (
	"sync"

	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/partition/topicconfig"
)

// SessionPartition is one partition in one follower's session, on the leader.
type SessionPartition struct {
	Follower BrokerSession
	Slot     int32
	Queue    *SessionQueue
	Leader   *Replica

	// These belong to whoever serves the session's current request.
	Position Position
	// sentStart, sentWatermark and sentProbe are what the follower was last sent.
	sentStart, sentWatermark, sentProbe int64
	// The throttle lists are long, so their answers are kept for as long as config is current.
	config                             *topicconfig.Config
	leaderThrottled, followerThrottled bool

	// Guarded by the queue's mutex.
	ready, stale bool
}

// SessionQueue holds the partitions of one session that have something to say, so that
// serving a request costs nothing for the rest.
type SessionQueue struct {
	wake chan struct{}

	mu           sync.Mutex
	ready, stale []*SessionPartition
}

// NewSessionQueue returns an empty queue.
func NewSessionQueue() *SessionQueue { return &SessionQueue{wake: make(chan struct{}, 1)} }

// MarkReady queues a partition that needs a reply. It wakes nobody, so that the
// partitions of one produce request travel together: follow it with Flush.
func (f *SessionPartition) MarkReady() { f.Queue.add(f, &f.ready, &f.Queue.ready) }

// markWatermarkMoved queues a partition whose high watermark has moved, which is not worth a reply of its own.
func (f *SessionPartition) markWatermarkMoved() { f.Queue.add(f, &f.stale, &f.Queue.stale) }

func (q *SessionQueue) add(f *SessionPartition, queued *bool, list *[]*SessionPartition) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !*queued {
		*queued, *list = true, append(*list, f)
	}
}

// Flush wakes the session if a partition is ready.
func (q *SessionQueue) Flush() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.ready) > 0 {
		q.Wake()
	}
}

// Wake wakes the session.
func (q *SessionQueue) Wake() {
	chans.Nudge(q.wake)
}

// Woken has a value after a Wake.
func (q *SessionQueue) Woken() <-chan struct{} { return q.wake }

// Take moves the ready partitions to the end of into, and if asked the stale ones too.
func (q *SessionQueue) Take(into []*SessionPartition, stale bool) []*SessionPartition {
	q.mu.Lock()
	defer q.mu.Unlock()
	into = append(into, q.ready...)
	if stale {
		for _, f := range q.stale {
			if f.stale = false; !f.ready {
				into = append(into, f)
			}
		}
		q.stale = nil
	}
	for _, f := range q.ready {
		f.ready = false
	}
	clear(q.ready)
	q.ready = q.ready[:0]
	return into
}
