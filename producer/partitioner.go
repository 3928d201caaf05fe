package producer

import (
	"sync"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
)

// Partitioner picks a partition, from 0 to partitions-1, for a record that has
// no Route. It is called on the sender's goroutine, so concurrently, and must
// not keep the record's slices.
type Partitioner func(rec rillog.Record, partitions int32) int32

// RoundRobin returns a Partitioner that deals each topic's records to its
// partitions in turn, whatever their keys.
func RoundRobin() Partitioner {
	var mu sync.Mutex
	turns := map[string]int32{}
	return func(rec rillog.Record, partitions int32) int32 {
		mu.Lock()
		defer mu.Unlock()
		turn := turns[rec.Topic] % max(partitions, 1)
		turns[rec.Topic] = turn + 1
		return turn
	}
}

// PartitionForKey is the partition that a key goes to by default, the same as
// with Kafka's Java client. It is 0 if partitions is not positive.
func PartitionForKey(key []byte, partitions int32) int32 {
	return kafka.PartitionForKey(key, max(partitions, 1))
}
