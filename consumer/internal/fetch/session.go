package fetch

import (
	"slices"
	"time"

	"github.com/rillog/rillog"
)

// sessionPause is how long a source does without a session after the broker had no room for all its partitions.
const sessionPause = time.Minute

// session is what one broker has been asked to fetch. If it keeps a fetch session (KIP-227), that holds from one
// request to the next, and each names only what differs. Otherwise the session restarts after every request.
type session struct {
	// id is 0 if the broker has none. epoch is that of the next request, and 0 for one that names everything.
	id, epoch int32
	// asked changes on the source's goroutine, with Fetcher.mu held.
	asked map[rillog.TopicPartition]position
	// forgotten are the partitions that the planned request takes out of the session.
	forgotten []partitionQuery
	// names has the topics in asked.
	names       map[rillog.TopicID]string
	pausedUntil time.Time

	// changed has every partition for which the source may have something new to ask, so
	// that planning a request costs nothing for the rest. It is guarded by Fetcher.mu.
	changed map[rillog.TopicPartition]struct{}
}

// position is what a request says of one partition.
type position struct {
	cursor      *cursor
	topicID     rillog.TopicID
	leaderEpoch int32
	at          int64
}

func (c *cursor) fetchPosition() position { return position{c, c.topicID, c.leaderEpoch, c.fetchAt} }

func (p position) query() partitionQuery {
	return partitionQuery{cursor: p.cursor, key: p.cursor.key, topicID: p.topicID, leaderEpoch: p.leaderEpoch, at: p.at}
}

func newSession() session {
	return session{
		asked: map[rillog.TopicPartition]position{}, names: map[rillog.TopicID]string{}, changed: map[rillog.TopicPartition]struct{}{},
	}
}

func (s *session) incremental() bool { return s.epoch > 0 }

// markChanged may be called on a nil source.
func (s *source) markChanged(key rillog.TopicPartition) {
	if s != nil {
		s.changed[key] = struct{}{}
	}
}

// restart makes the next request name everything. That also closes the broker's old session.
func (s *session) restart() {
	for key := range s.asked {
		s.changed[key] = struct{}{}
	}
	clear(s.asked)
	clear(s.names)
	s.epoch, s.forgotten = 0, nil
}

// askAgain makes the next request name a partition, even at the same offset.
func (s *session) askAgain(key rillog.TopicPartition) {
	if p, ok := s.asked[key]; ok {
		p.at = unset
		s.asked[key] = p
	}
}

// findChanges fills queries and forgotten. It reports false if the session must restart.
func (s *source) findChanges() bool {
	s.queries, s.forgotten = s.queries[:0], s.forgotten[:0]
	for key := range s.changed {
		c := s.f.cursors[key]
		switch was, asked := s.asked[key]; {
		case c == nil || c.source != s || !s.f.fetchable(c):
			if asked {
				s.forgotten = append(s.forgotten, was.query())
			}
		case asked && was.topicID != c.topicID: // by name, a request cannot both forget a partition and add it
			return false
		case was != c.fetchPosition():
			s.queries = append(s.queries, c.query(c.fetchAt))
		}
	}
	slices.SortFunc(s.queries, compareQueries)
	slices.SortFunc(s.forgotten, compareQueries)
	const spareNames = 64 // of topics that have left
	return len(s.forgotten) <= maxFetchPartitions && len(s.names) <= len(s.asked)+spareNames
}

// noteAsked makes the plan the session's state. The partitions that were left out stay changed.
func (s *source) noteAsked(leftOut []partitionQuery) {
	const reused = 64 // a map that was once large stays slow to go through
	if len(s.changed) > reused {
		s.changed = map[rillog.TopicPartition]struct{}{}
	}
	clear(s.changed)
	for i := range leftOut {
		s.markChanged(leftOut[i].key)
	}
	for i := range s.forgotten {
		delete(s.asked, s.forgotten[i].key)
	}
	for i := range s.queries {
		q := &s.queries[i]
		s.asked[q.key], s.names[q.topicID] = q.cursor.fetchPosition(), q.key.Topic
	}
}
