package partition

// LossResult answers one replica of a report that it may have lost records.
type LossResult struct {
	// Code is Kafka's error code. Any but 0 means that nothing was committed,
	// since the controller has no such partition.
	Code int16 `json:"Code"`
	// PartitionEpoch is that of the first state without the replica. Roles from
	// before it are stale.
	PartitionEpoch int32 `json:"PartitionEpoch"`
}
