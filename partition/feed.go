package partition

import (
	"sync"

	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/partition/topicconfig"
)

// Feed is one partition in one follower's session, on the leader.
type Feed struct {
	Follower BrokerSession
	Slot     int32
	Queue    *Queue
	Leader   *Replica

	// These belong to whoever serves the session's current request.
	Position Position
	// ToldStart and ToldWatermark are what the follower was last sent.
	ToldStart, ToldWatermark int64
	// The throttle lists are long, so their answers are kept for as long as Config is current.
	Config                             *topicconfig.Config
	LeaderThrottled, FollowerThrottled bool

	// Guarded by the queue's mutex.
	ready, stale bool
}

// Queue holds the feeds of one session that have something to say, so that
// serving a request costs nothing for the rest.
type Queue struct {
	wake chan struct{}

	mu           sync.Mutex
	ready, stale []*Feed
}

// NewQueue returns an empty queue.
func NewQueue() *Queue { return &Queue{wake: make(chan struct{}, 1)} }

// Ready queues a feed that needs a reply. It wakes nobody, so that the
// partitions of one produce request travel together: follow it with Flush.
func (f *Feed) Ready() { f.Queue.add(f, &f.ready, &f.Queue.ready) }

// Stale queues a feed whose high watermark has moved, which is not worth a reply of its own.
func (f *Feed) Stale() { f.Queue.add(f, &f.stale, &f.Queue.stale) }

func (q *Queue) add(f *Feed, queued *bool, list *[]*Feed) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !*queued {
		*queued, *list = true, append(*list, f)
	}
}

// Flush wakes the session if a feed is ready.
func (q *Queue) Flush() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.ready) > 0 {
		q.Wake()
	}
}

// Wake wakes the session.
func (q *Queue) Wake() {
	chans.Nudge(q.wake)
}

// Woken has a value after a Wake.
func (q *Queue) Woken() <-chan struct{} { return q.wake }

// Take moves the ready feeds to the end of into, and if asked the stale ones too.
func (q *Queue) Take(into []*Feed, stale bool) []*Feed {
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
