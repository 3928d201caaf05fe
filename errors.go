package rillog

import (
	"fmt"
)

// Error is a kind of failure. Test for a kind with errors.Is, and get it with errors.As.
type Error struct {
	code      int16
	retriable bool
	text      string
}

func (e *Error) Error() string { return e.text }

// Code is Kafka's error code, or -1 for a kind that Kafka lacks.
func (e *Error) Code() int16 { return e.code }

// Retriable reports whether the same call may succeed later, unchanged.
func (e *Error) Retriable() bool { return e.retriable }

// Errors of any call.
var (
	// ErrClosed follows Close, of the receiver or of the Conn under it.
	ErrClosed error = &Error{code: noCode, text: "already closed"}
	// ErrUndelivered comes from the Close of a Conn whose producers held records that it
	// could not deliver. The text says how many. The Conn closes all the same.
	ErrUndelivered error = &Error{code: noCode, text: "records were not delivered"}
	// ErrInvalidConfig reports an unknown setting or an invalid value.
	ErrInvalidConfig error = kafkaError(40, false, "invalid configuration")
	// ErrInvalidRequest reports a call whose arguments make no sense, or that is made where it may not be.
	ErrInvalidRequest error = kafkaError(42, false, "invalid request")
	// ErrUnsupportedVersion reports a call that the broker does not offer.
	ErrUnsupportedVersion error = kafkaError(35, false, "unsupported request version")
	// ErrPolicyViolation refuses a valid request that the broker's setup rules out,
	// such as a backup in a cluster, or deleting records of a compacted topic.
	ErrPolicyViolation error = kafkaError(44, false, "refused by policy")
	// ErrTimeout reports that a time limit from the configuration ran out.
	ErrTimeout error = kafkaError(7, true, "request timed out")
	// ErrNetwork reports that a broker could not be reached.
	ErrNetwork error = kafkaError(13, true, "connection failed")
	// ErrOutcomeUnknown reports a write that may or may not have taken effect.
	// A write that fails without it did not.
	ErrOutcomeUnknown error = &Error{code: noCode, text: "outcome is unknown"}
)

// Errors of storage.
var (
	// ErrCorrupt reports damage to stored data. Nothing has been deleted.
	ErrCorrupt error = kafkaError(2, false, "data is corrupt")
	// ErrDiskFull refuses a write. Writes resume when there is room.
	ErrDiskFull error = &Error{code: storageCode, text: "disk is full"}
	// ErrStorage reports a failing disk. After a failed sync the directory
	// takes no writes until it is opened again.
	ErrStorage error = kafkaError(storageCode, true, "storage failed")
	// ErrLocked reports a directory that is already open.
	ErrLocked error = &Error{code: noCode, text: "directory is in use"}
	// ErrNewerFormat reports a directory that this version cannot read.
	ErrNewerFormat error = &Error{code: noCode, text: "data is from a newer version of Rillog"}
	// ErrInconsistentClusterID reports a directory or a node that belongs to another
	// cluster than its coordinator's. Nothing has been deleted.
	ErrInconsistentClusterID error = kafkaError(104, false, "cluster id does not match")
)

// Errors of topics.
var (
	// ErrInvalidTopic reports a name that is illegal or clashes with another.
	ErrInvalidTopic error = kafkaError(17, false, "invalid topic")
	// ErrTopicExists refuses to create a topic twice.
	ErrTopicExists error = kafkaError(36, false, "topic already exists")
	// ErrUnknownTopicOrPartition reports that there is no such topic or partition.
	ErrUnknownTopicOrPartition error = kafkaError(3, true, "unknown topic or partition")
	// ErrInvalidPartitions reports a partition count that is out of range or not an increase.
	ErrInvalidPartitions error = kafkaError(37, false, "invalid number of partitions")
	// ErrInvalidReplicationFactor reports more replicas than there are brokers, or a negative count.
	ErrInvalidReplicationFactor error = kafkaError(38, false, "invalid replication factor")
	// ErrNotLeader reports that another broker leads the partition.
	ErrNotLeader error = kafkaError(6, true, "broker does not lead the partition")
	// ErrLeaderNotAvailable reports that no broker leads the partition.
	ErrLeaderNotAvailable error = kafkaError(5, true, "partition has no leader")
	// ErrTopicDeletionDisabled refuses a deletion on a broker with delete.topic.enable=false.
	ErrTopicDeletionDisabled error = kafkaError(73, false, "topic deletion is turned off")
)

// Errors of records.
var (
	// ErrRecordTooLarge reports a record over the producer's or the topic's limit.
	ErrRecordTooLarge error = kafkaError(10, false, "record is too large")
	// ErrInvalidRecord reports a record that the topic cannot take, such as one
	// without a key in a compacted topic.
	ErrInvalidRecord error = kafkaError(87, false, "invalid record")
	// ErrInvalidTimestamp reports a timestamp too far from the broker's clock.
	ErrInvalidTimestamp error = kafkaError(32, false, "timestamp is out of range")
	// ErrBufferFull reports that a send found no room within max.block.ms.
	ErrBufferFull error = &Error{code: noCode, retriable: true, text: "producer buffer is full"}
	// ErrNotEnoughReplicas refuses a send while fewer than min.insync.replicas are in sync.
	ErrNotEnoughReplicas error = kafkaError(19, true, "too few replicas are in sync")
	// ErrOffsetOutOfRange reports an offset that was removed or is not yet written.
	ErrOffsetOutOfRange error = kafkaError(1, false, "offset is out of range")
)

// Errors of groups.
var (
	// ErrGroupNotFound reports that there is no such group.
	ErrGroupNotFound error = kafkaError(69, false, "unknown group")
	// ErrGroupNotEmpty refuses a change that the group's members would undo.
	ErrGroupNotEmpty error = kafkaError(68, false, "group has members")
	// ErrRebalanced refuses a commit for a partition that may have gone to another member.
	ErrRebalanced error = kafkaError(22, false, "group has a newer generation")
	// ErrFencedInstanceID ends a static member whose instance id another has taken.
	ErrFencedInstanceID error = kafkaError(82, false, "another member has this instance id")
	// ErrInconsistentGroupProtocol refuses a member that shares no assignor with its group.
	ErrInconsistentGroupProtocol error = kafkaError(23, false, "group members share no protocol")
)

// Errors of transactions.
var (
	// ErrTransactionAborted reports a transaction that will never commit. It wraps the cause, if there is one.
	ErrTransactionAborted error = &Error{code: noCode, text: "transaction is aborted"}
	// ErrInvalidTransactionState refuses a call that is out of turn, such as a send outside a transaction.
	ErrInvalidTransactionState error = kafkaError(48, false, "invalid transaction state")
	// ErrInvalidTransactionTimeout reports a timeout over the broker's transaction.max.timeout.ms.
	ErrInvalidTransactionTimeout error = kafkaError(50, false, "transaction timeout is out of range")
	// ErrProducerFenced ends a producer whose transactional id another has taken.
	ErrProducerFenced error = kafkaError(90, false, "a newer producer has taken over")
)

// Errors of administration.
var (
	// ErrInvalidReplicaAssignment reports a list of replicas that is empty, or
	// names a broker twice or one that the cluster does not have.
	ErrInvalidReplicaAssignment error = kafkaError(39, false, "invalid replica assignment")
	// ErrPreferredLeaderNotAvailable reports that a partition's first replica is not alive and in sync.
	ErrPreferredLeaderNotAvailable error = kafkaError(80, true, "preferred leader is not available")
	// ErrEligibleLeadersNotAvailable reports that an unclean election found no live replica.
	ErrEligibleLeadersNotAvailable error = kafkaError(83, true, "no eligible leader is available")
	// ErrTransactionNotFound reports that there is no such transactional id or open transaction.
	ErrTransactionNotFound error = kafkaError(105, false, "unknown transactional id")
)

// TruncationError reports that a partition has lost records before a consumer's
// position, as an unclean election can cause. It matches ErrOffsetOutOfRange.
type TruncationError struct {
	Topic     string
	Partition int32
	// Offset is the first at which the log differs from what was read.
	Offset int64
}

func (e *TruncationError) Error() string {
	return fmt.Sprintf("a new leader has cut the log back to offset %d", e.Offset)
}

func (e *TruncationError) Unwrap() error { return ErrOffsetOutOfRange }
