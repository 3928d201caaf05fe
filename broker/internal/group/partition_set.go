package group

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
)

// partitionID tells a partition from that of a later topic of the same name.
type partitionID struct {
	topicID rillog.TopicID
	number  int32
}

// partitionSet is never changed once a member has it.
type partitionSet map[partitionID]partitionInfo

type partitionInfo struct {
	topic string
	// since is the member epoch at which the partition was assigned. It is 0 in a target.
	since int32
}

// setOf leaves out the partitions that the image lacks.
func setOf(image *metadata.Image, partitions []rillog.TopicPartition, since int32) partitionSet {
	set := make(partitionSet, len(partitions))
	for _, tp := range partitions {
		if _, ok := image.Partition(tp); ok {
			set[partitionID{image.Topic(tp.Topic).ID, tp.Partition}] = partitionInfo{tp.Topic, since}
		}
	}
	return set
}

func (s partitionSet) has(id partitionID) bool {
	_, ok := s[id]
	return ok
}

// split returns the partitions that other has too, and the rest.
func (s partitionSet) split(other partitionSet) (shared, rest partitionSet) {
	shared, rest = partitionSet{}, partitionSet{}
	for id, info := range s {
		if other.has(id) {
			shared[id] = info
		} else {
			rest[id] = info
		}
	}
	return shared, rest
}

// named lists in order the partitions that the image has.
func (s partitionSet) named(image *metadata.Image) []rillog.TopicPartition {
	partitions := make([]rillog.TopicPartition, 0, len(s))
	for id, info := range s {
		if image.TopicByID(id.topicID) != nil {
			partitions = append(partitions, rillog.TopicPartition{Topic: info.topic, Partition: id.number})
		}
	}
	slices.SortFunc(partitions, kafka.ComparePartitions)
	return partitions
}

func (s partitionSet) byTopic() []TopicPartitions {
	var topics []TopicPartitions
	for _, id := range slices.SortedFunc(maps.Keys(s), func(a, b partitionID) int {
		return cmp.Or(bytes.Compare(a.topicID[:], b.topicID[:]), cmp.Compare(a.number, b.number))
	}) {
		if len(topics) == 0 || topics[len(topics)-1].TopicID != id.topicID {
			topics = append(topics, TopicPartitions{Topic: s[id].topic, TopicID: id.topicID})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, id.number)
	}
	return topics
}

type storedPartitions struct {
	Topic      string  `json:"topic"`
	TopicID    []byte  `json:"topicId"`
	Partitions []int32 `json:"partitions"`
	Since      []int32 `json:"since"`
}

// MarshalJSON names each topic once.
func (s partitionSet) MarshalJSON() ([]byte, error) {
	var topics []storedPartitions
	for _, t := range s.byTopic() {
		stored := storedPartitions{Topic: t.Topic, TopicID: t.TopicID[:], Partitions: t.Partitions}
		for _, number := range t.Partitions {
			stored.Since = append(stored.Since, s[partitionID{t.TopicID, number}].since)
		}
		topics = append(topics, stored)
	}
	return json.Marshal(topics)
}

// UnmarshalJSON undoes MarshalJSON.
func (s *partitionSet) UnmarshalJSON(encoded []byte) error {
	var topics []storedPartitions
	if err := json.Unmarshal(encoded, &topics); err != nil {
		return err
	}
	*s = partitionSet{}
	for _, t := range topics {
		if len(t.TopicID) != len(rillog.TopicID{}) || len(t.Since) != len(t.Partitions) {
			return errors.New("malformed partitions")
		}
		for i, number := range t.Partitions {
			(*s)[partitionID{rillog.TopicID(t.TopicID), number}] = partitionInfo{t.Topic, t.Since[i]}
		}
	}
	return nil
}
