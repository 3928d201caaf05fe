package client

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
)

// propagationTime is how long a change may take to reach most brokers.
const propagationTime = 2 * time.Second

// topicState is the newest metadata of a topic that any broker has given.
//
// Metadata responses carry no version, and a broker that lags looks like one that knows of a deletion. But no
// broker's own view goes back. So a response that seems older is accepted only from a broker that had
// confirmed this state, or once most brokers have given it for propagationTime.
type topicState struct {
	topic    *Topic         // its Err is set after a deletion
	formerID rillog.TopicID // the id of the topic that had the name before

	confirmedBy      []int32 // brokers that have returned this state
	disagreeing      []int32
	disagreeingSince time.Time

	updatedAt time.Time
	expires   time.Time // until when Cached returns it
}

func missing(name string) *Topic {
	return &Topic{Name: name, Err: fmt.Errorf("topic %q: %w", name, rillog.ErrUnknownTopicOrPartition)}
}

func (t *Topic) missing() bool { return errors.Is(t.Err, rillog.ErrUnknownTopicOrPartition) }

// update applies a response from one of so many brokers, and reports whether it was accepted.
func (b *topicState) update(answer *Topic, from int32, brokers int, now time.Time) bool {
	b.updatedAt = now
	older, newer := b.compare(answer)
	if older && !slices.Contains(b.confirmedBy, from) {
		if len(b.disagreeing) == 0 {
			b.disagreeingSince = now
		}
		b.disagreeing = including(b.disagreeing, from)
		if len(b.disagreeing) <= brokers/2 || now.Sub(b.disagreeingSince) < propagationTime {
			return false
		}
	}
	if older || newer {
		b.confirmedBy, b.disagreeing = nil, nil
	}
	if b.topic.Err == nil && (answer.Err != nil || answer.ID != b.topic.ID) {
		b.formerID = b.topic.ID
	}
	b.topic, b.confirmedBy = answer, including(b.confirmedBy, from)
	b.disagreeing = slices.DeleteFunc(b.disagreeing, func(id int32) bool { return id == from })
	return true
}

// compare relates a response to the known state. Older includes a deletion and a
// new topic id, which a lagging broker would also show.
func (b *topicState) compare(answer *Topic) (older, newer bool) {
	known := b.topic
	switch {
	case known.Err != nil:
		return answer.Err == nil && answer.ID == b.formerID && b.formerID != (rillog.TopicID{}), answer.Err == nil
	case answer.Err != nil || answer.ID != known.ID || len(answer.Partitions) < len(known.Partitions):
		return true, false
	}
	newer = len(answer.Partitions) > len(known.Partitions)
	for i, was := range known.Partitions {
		if epoch := answer.Partitions[i].LeaderEpoch; epoch >= 0 {
			older, newer = older || epoch < was.LeaderEpoch, newer || epoch > was.LeaderEpoch
		}
	}
	return older, newer
}

func including(ids []int32, id int32) []int32 {
	if id < 0 || slices.Contains(ids, id) {
		return ids
	}
	return append(ids, id)
}
