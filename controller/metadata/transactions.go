package metadata

import (
	"github.com/rillog/rillog"
)

// Enlistment asks a coordinator whether partitions are part of a transaction.
type Enlistment struct {
	TransactionalID string
	ProducerID      int64
	ProducerEpoch   int16
	Partitions      []rillog.TopicPartition
	// Add makes them part of it, and begins it if need be.
	Add bool
	// CoordinatorEpoch is one that has sent a marker. An older coordinator may still take that transaction for open.
	CoordinatorEpoch int32
}
