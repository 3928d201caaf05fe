package fetch

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/rillog/rillog"
)

// unset stands for an offset that there is none of.
const unset = -1

// cursor is the state of reading one partition from one start. A seek replaces it, so
// the responses still in flight for the old one are discarded.
type cursor struct {
	key rillog.TopicPartition
	// position is the next offset to hand to the application, and finished the one after the
	// last record that it has finished. The reader moves both without the lock. Once
	// resolved, startOffset <= finished <= position <= fetchAt.
	position, finished atomic.Int64
	// committedThrough equals position while every record handed over is committed, whatever markers came after.
	committedThrough atomic.Int64

	// The rest is guarded by Fetcher.mu.
	start       Start
	resolved    bool // start has been turned into startOffset
	accepted    bool // the broker has accepted a fetch, so startOffset was in range
	dropped     bool
	startOffset int64
	fetchAt     int64
	committed   int64
	// notDone heads the circular list of records that are not done, or is nil. A seek passes it to
	// the new cursor, so those before startOffset go on holding back the commit.
	notDone *DoneHandle
	// err is in the queue, and stops fetching until the reader takes it.
	err error
	// failedIn is the leader epoch in which err was given.
	failedIn int32
	// resetting is set while start is looked up, to replace a position that is out of range.
	resetting bool

	present     bool // the partition exists, under topicID
	topicID     rillog.TopicID
	source      *source // nil while the leader is unknown
	leaderEpoch int32
	// newLeader, unless nil, was named in an error (KIP-951). It holds while the view has an earlier epoch.
	newLeader *referral
	// follower, unless nil, is the source, and in the consumer's rack (KIP-392). It serves only fetches.
	follower *referral
	// history has the epochs of what was fetched. The leader of validatedIn has the same records.
	history     history
	validatedIn int32
	retries     int // failures in a row that a retry may cure
}

func (c *cursor) resolve(offset int64) {
	c.resolved, c.startOffset, c.fetchAt = true, offset, offset
	c.position.Store(offset)
	c.finished.Store(offset)
	c.committedThrough.Store(offset)
	c.releaseFrom(offset)
}

// finish may race with the reader, and never moves finished back.
func (c *cursor) finish(offset int64) {
	for old := c.finished.Load(); old < offset && !c.finished.CompareAndSwap(old, offset); {
		old = c.finished.Load()
	}
}

// open puts a new cursor in the place of any that the partition has.
func (f *Fetcher) open(key rillog.TopicPartition, start Start) {
	c := &cursor{key: key, start: start, committed: unset, validatedIn: unset}
	if old := f.cursors[key]; old != nil {
		c.notDone, old.notDone = old.notDone, nil
		f.drop(old)
	}
	if start.Exact {
		c.resolve(start.Value)
	}
	f.cursors[key] = c
	f.route(c)
}

func (f *Fetcher) drop(c *cursor) {
	c.dropped = true
	c.source.markChanged(c.key)
	delete(f.cursors, c.key)
	c.releaseFrom(0)
	f.purge(c)
	f.interrupt()
}

// purge takes the cursor's chunks out of the queue.
func (f *Fetcher) purge(c *cursor) {
	c.err = nil
	f.queue = slices.DeleteFunc(f.queue, func(ch chunk) bool {
		if ch.cursor == c {
			f.buffered -= ch.cost()
		}
		return ch.cursor == c
	})
}

// wanted reports whether the application would read the cursor at this offset.
func (f *Fetcher) wanted(c *cursor, offset int64) bool {
	if c.dropped || !c.present || f.paused[c.key] {
		return false
	}
	if f.ends == nil {
		return true
	}
	end, ok := f.ends[c.key]
	return ok && end.topicID == c.topicID && (offset < end.offset || !c.accepted)
}

// SetPaused pauses or resumes partitions, whether or not they are assigned.
func (f *Fetcher) SetPaused(keys []rillog.TopicPartition, paused bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, key := range keys {
		if paused {
			f.paused[key] = true
		} else {
			delete(f.paused, key)
		}
	}
	f.interrupt()
	f.replanFetches()
}

// Seek moves a partition's position, and waits until that is an offset.
func (f *Fetcher) Seek(ctx context.Context, key rillog.TopicPartition, start Start) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.awaitAssignment(ctx); err != nil {
		return err
	}
	if f.cursors[key] == nil && !f.cfg.Assigned { // the partition may be newer than the view
		f.mu.Unlock()
		err := f.Refresh(ctx)
		f.mu.Lock()
		if err != nil {
			return err
		}
	}
	if c := f.cursors[key]; c == nil || !c.present {
		return partitionError(key, fmt.Errorf("not one that this consumer reads: %w", rillog.ErrUnknownTopicOrPartition))
	}
	f.open(key, start)
	f.replanFetches()
	return f.awaitResolved(ctx, func(c *cursor) bool { return c.key == key })
}

// Positions waits for an assignment, and returns the next offset to read in each partition.
func (f *Fetcher) Positions(ctx context.Context) (map[rillog.TopicPartition]int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		if err := f.awaitAssignment(ctx); err != nil {
			return nil, err
		}
		if err := f.awaitResolved(ctx, func(*cursor) bool { return true }); err != nil {
			return nil, err
		}
		if f.assigned {
			break
		}
	}
	positions := make(map[rillog.TopicPartition]int64, len(f.cursors))
	for key, c := range f.cursors {
		if c.present {
			positions[key] = c.position.Load()
		}
	}
	if f.reader.repeat {
		for _, c := range f.reader.delivering {
			if !c.dropped {
				positions[c.key] = c.finished.Load()
			}
		}
	}
	return positions, nil
}

func (f *Fetcher) awaitAssignment(ctx context.Context) error {
	err := f.awaitAsReader(ctx, func() bool { return f.assigned || f.failed != nil || f.reported != nil })
	if err != nil || f.assigned {
		return err
	}
	return f.takeReadError()
}

func (f *Fetcher) awaitResolved(ctx context.Context, concerns func(*cursor) bool) error {
	var failure error
	err := f.await(ctx, func() bool {
		for _, c := range f.cursors {
			if c.present && c.needs() == lookingUp && concerns(c) {
				if failure = c.err; failure == nil {
					failure = f.failed
				}
				return failure != nil
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	return failure
}
