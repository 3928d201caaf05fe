package fetch

import (
	"slices"
	"time"

	"github.com/rillog/rillog/internal/chans"
)

// followerLease is how long a cursor reads a follower before it asks the leader again.
const followerLease = 5 * time.Minute

// referral is a broker that a reply told the consumer to turn to.
type referral struct {
	broker, leaderEpoch int32
	at                  time.Time
}

// route gives the cursor to the source for its leader in the view, or for the broker that it was referred to.
func (f *Fetcher) route(c *cursor) {
	old, oldEpoch, oldID := c.source, c.leaderEpoch, c.topicID
	defer func() {
		if old == c.source && oldEpoch == c.leaderEpoch && oldID == c.topicID {
			return
		}
		old.markChanged(c.key)
		c.source.markChanged(c.key)
		if old != nil && old.cancel != nil {
			old.cancel() // the broker may never answer, even if it leads again
		}
	}()
	if c.present = f.view.Has(c.key); !c.present {
		f.retryLater(c)
		return
	}
	topic := f.view.Topics[c.key.Topic]
	partition := topic.Partitions[c.key.Partition]
	broker := partition.Leader.ID
	c.topicID, c.leaderEpoch = topic.ID, partition.LeaderEpoch
	if r := c.newLeader; r != nil && r.leaderEpoch > c.leaderEpoch {
		broker, c.leaderEpoch = r.broker, r.leaderEpoch
	}
	if broker < 0 {
		f.retryLater(c)
		return
	}
	if r := c.follower; r != nil && r.leaderEpoch == c.leaderEpoch && slices.Contains(partition.ISR, r.broker) && time.Since(r.at) < followerLease {
		broker = r.broker
	} else {
		c.follower = nil
	}
	c.source = f.sourceFor(broker)
}

// retryLater leaves a cursor for refreshLoop to route again, by the view alone, after a pause that grows.
func (f *Fetcher) retryLater(c *cursor) {
	c.source.markChanged(c.key)
	c.source, c.newLeader, c.follower = nil, nil, nil
	c.retries++
	chans.Nudge(f.needLeader)
}

// reroute is route after a reply. The new source may be waiting in a fetch that lacks the cursor.
func (s *source) reroute(c *cursor) {
	s.f.route(c)
	s.rerouted = true
}
