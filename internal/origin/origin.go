// Package origin records when a group that starts at the latest offsets began,
// and what existed then. Kafka keeps neither, so both go into the metadata of
// the group's offsets, where every later member finds them.
package origin

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"

	"github.com/rillog/rillog/internal/client"
)

// Origin is the beginning of a group. The zero value is an unknown one.
type Origin struct {
	// Began is in Unix milliseconds.
	Began int64
	// Topics is a Bloom filter of the topics that existed then. It is nil if it was lost.
	Topics []byte
}

const (
	// bytesPerTopic makes the filter wrong about one new topic in three million.
	bytesPerTopic = 4
	minFilter     = 32
	// maxFilter leaves encoded Metadata within the 4,096 bytes that brokers allow by default.
	maxFilter = 2048
)

// New returns the origin of a group that began beside these topics.
func New(began int64, existing []*client.Topic) Origin {
	filter := make([]byte, min(max(bytesPerTopic*len(existing), minFilter), maxFilter))
	for _, topic := range existing {
		for at, bit := range bits(topic, len(filter)) {
			filter[at] |= bit
		}
	}
	return Origin{Began: began, Topics: filter}
}

// bits includes the topic's id, so that one which is created again is a new one.
func bits(topic *client.Topic, size int) iter.Seq2[int, byte] {
	sum := sha256.Sum256(append(topic.ID[:len(topic.ID):len(topic.ID)], topic.Name...))
	return func(yield func(int, byte) bool) {
		for i := 0; i < len(sum); i += 2 {
			if n := int(binary.BigEndian.Uint16(sum[i:])) % (8 * size); !yield(n/8, 1<<(n%8)) {
				return
			}
		}
	}
}

// Known reports whether o is not the zero value.
func (o Origin) Known() bool { return o.Began != 0 }

// Age says whether a topic is older than its group.
type Age int8

// The ages.
const (
	Newer  Age = iota
	Older      // it existed when the group began
	Unsure     // the filter is lost or crowded
)

// AgeOf compares a topic with the group.
func (o Origin) AgeOf(topic *client.Topic) Age {
	if len(o.Topics) == 0 {
		return Unsure
	}
	for at, bit := range bits(topic, len(o.Topics)) {
		if o.Topics[at]&bit == 0 {
			return Newer
		}
	}
	if len(o.Topics) >= maxFilter {
		return Unsure
	}
	return Older
}

// Or returns the earlier of two origins, and of equal ones that which has its filter.
func (o Origin) Or(other Origin) Origin {
	if other.Supersedes(o) {
		return other
	}
	return o
}

// Supersedes reports whether other.Or(o) is o.
func (o Origin) Supersedes(other Origin) bool {
	return !other.Known() || o.Known() && (o.Began < other.Began || o.Began == other.Began && len(other.Topics) == 0)
}
