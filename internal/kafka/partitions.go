package kafka

import (
	"cmp"
	"iter"

	"github.com/rillog/rillog"
)

// ComparePartitions orders by topic, then by number.
func ComparePartitions(a, b rillog.TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// ByTopic yields each run of partitions that share a topic, as Kafka's messages list them.
func ByTopic(partitions []rillog.TopicPartition) iter.Seq2[string, []int32] {
	return func(yield func(string, []int32) bool) {
		var numbers []int32
		for i, tp := range partitions {
			if numbers = append(numbers, tp.Partition); i+1 < len(partitions) && partitions[i+1].Topic == tp.Topic {
				continue
			}
			if !yield(tp.Topic, numbers) {
				return
			}
			numbers = nil
		}
	}
}

// AppendPartitions undoes one step of ByTopic.
func AppendPartitions(partitions []rillog.TopicPartition, topic string, numbers []int32) []rillog.TopicPartition {
	for _, n := range numbers {
		partitions = append(partitions, rillog.TopicPartition{Topic: topic, Partition: n})
	}
	return partitions
}
