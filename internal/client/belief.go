package client

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
)

// dissentTime is allowed for news to reach most brokers.
const dissentTime = 2 * time.Second

// belief is the newest account of a topic that any broker has given.
//
// Answers carry no version, and a broker that lags looks like one that knows of
// a deletion. But no broker's own view goes back. So an answer that seems older
// is believed only from a witness, or once most brokers have kept giving it.
type belief struct {
	topic  *Topic         // its Err is set after a deletion
	former rillog.TopicID // the id of the topic that had the name before

	witnesses    []int32 // brokers that have given this account
	dissenters   []int32
	dissentSince time.Time

	heard   time.Time
	expires time.Time // of its use without asking again
}

func missing(name string) *Topic {
	return &Topic{Name: name, Err: fmt.Errorf("topic %q: %w", name, rillog.ErrUnknownTopicOrPartition)}
}

func (t *Topic) missing() bool { return errors.Is(t.Err, rillog.ErrUnknownTopicOrPartition) }

// hear weighs an answer from one of so many brokers, and reports whether it is believed.
func (b *belief) hear(answer *Topic, from int32, brokers int, now time.Time) bool {
	b.heard = now
	older, newer := b.compare(answer)
	if older && !slices.Contains(b.witnesses, from) {
		if len(b.dissenters) == 0 {
			b.dissentSince = now
		}
		b.dissenters = including(b.dissenters, from)
		if len(b.dissenters) <= brokers/2 || now.Sub(b.dissentSince) < dissentTime {
			return false
		}
	}
	if older || newer {
		b.witnesses, b.dissenters = nil, nil
	}
	if b.topic.Err == nil && (answer.Err != nil || answer.ID != b.topic.ID) {
		b.former = b.topic.ID
	}
	b.topic, b.witnesses = answer, including(b.witnesses, from)
	b.dissenters = slices.DeleteFunc(b.dissenters, func(id int32) bool { return id == from })
	return true
}

// compare calls older whatever may be older.
func (b *belief) compare(answer *Topic) (older, newer bool) {
	known := b.topic
	switch {
	case known.Err != nil:
		return answer.Err == nil && answer.ID == b.former && b.former != (rillog.TopicID{}), answer.Err == nil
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
