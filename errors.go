package rillog

import (
	"fmt"

	"github.com/rillog/rillog/internal/base"
)

// Error is a kind of failure. Test for a kind with errors.Is. With errors.As,
// its Code method gives Kafka's error code (-1 where Kafka has none) and its
// Retriable method says whether the same call may succeed later.
type Error = base.Error

// Errors of any call.
var (
	// ErrClosed follows Close, of the receiver or of the Conn under it.
	ErrClosed error = base.ErrClosed
	// ErrUndelivered comes from the Close of a Conn whose producers held records that it
	// could not deliver. The text says how many. The Conn closes all the same.
	ErrUndelivered error = base.ErrUndelivered
	// ErrInvalidConfig reports an unknown setting or an invalid value.
	ErrInvalidConfig error = base.ErrInvalidConfig
	// ErrInvalidRequest reports a call whose arguments make no sense, or that is made where it may not be.
	ErrInvalidRequest error = base.ErrInvalidRequest
	// ErrUnsupportedVersion reports a call that the broker does not offer.
	ErrUnsupportedVersion error = base.ErrUnsupportedVersion
	// ErrPolicyViolation refuses a valid request that the broker's setup rules out,
	// such as a backup in a cluster, or deleting records of a compacted topic.
	ErrPolicyViolation error = base.ErrPolicyViolation
	// ErrTimeout reports that a time limit from the configuration ran out.
	ErrTimeout error = base.ErrTimeout
	// ErrNetwork reports that a broker could not be reached.
	ErrNetwork error = base.ErrNetwork
	// ErrOutcomeUnknown reports a write that may or may not have taken effect.
	// A write that fails without it did not.
	ErrOutcomeUnknown error = base.ErrOutcomeUnknown
)

// Errors of storage.
var (
	// ErrCorrupt reports damage to stored data. Nothing has been deleted.
	ErrCorrupt error = base.ErrCorrupt
	// ErrDiskFull refuses a write. Writes resume when there is room.
	ErrDiskFull error = base.ErrDiskFull
	// ErrStorage reports a failing disk. After a failed sync the directory
	// takes no writes until it is opened again.
	ErrStorage error = base.ErrStorage
	// ErrLocked reports a directory that is already open.
	ErrLocked error = base.ErrLocked
	// ErrNewerFormat reports a directory that this version cannot read.
	ErrNewerFormat error = base.ErrNewerFormat
	// ErrInconsistentClusterID reports a directory or a node that belongs to another
	// cluster than its coordinator's. Nothing has been deleted.
	ErrInconsistentClusterID error = base.ErrInconsistentClusterID
)

// Errors of topics.
var (
	// ErrInvalidTopic reports a name that is illegal or clashes with another.
	ErrInvalidTopic error = base.ErrInvalidTopic
	// ErrTopicExists refuses to create a topic twice.
	ErrTopicExists error = base.ErrTopicExists
	// ErrUnknownTopicOrPartition reports that there is no such topic or partition.
	ErrUnknownTopicOrPartition error = base.ErrUnknownTopicOrPartition
	// ErrInvalidPartitions reports a partition count that is out of range or not an increase.
	ErrInvalidPartitions error = base.ErrInvalidPartitions
	// ErrInvalidReplicationFactor reports more replicas than there are brokers, or a negative count.
	ErrInvalidReplicationFactor error = base.ErrInvalidReplicationFactor
	// ErrNotLeader reports that another broker leads the partition.
	ErrNotLeader error = base.ErrNotLeader
	// ErrLeaderNotAvailable reports that no broker leads the partition.
	ErrLeaderNotAvailable error = base.ErrLeaderNotAvailable
	// ErrTopicDeletionDisabled refuses a deletion on a broker with delete.topic.enable=false.
	ErrTopicDeletionDisabled error = base.ErrTopicDeletionDisabled
)

// Errors of records.
var (
	// ErrRecordTooLarge reports a record over the producer's or the topic's limit.
	ErrRecordTooLarge error = base.ErrRecordTooLarge
	// ErrInvalidRecord reports a record that the topic cannot take, such as one
	// without a key in a compacted topic.
	ErrInvalidRecord error = base.ErrInvalidRecord
	// ErrInvalidTimestamp reports a timestamp too far from the broker's clock.
	ErrInvalidTimestamp error = base.ErrInvalidTimestamp
	// ErrBufferFull reports that a send found no room within max.block.ms.
	ErrBufferFull error = base.ErrBufferFull
	// ErrNotEnoughReplicas refuses a send while fewer than min.insync.replicas are in sync.
	ErrNotEnoughReplicas error = base.ErrNotEnoughReplicas
	// ErrOffsetOutOfRange reports an offset that was removed or is not yet written.
	ErrOffsetOutOfRange error = base.ErrOffsetOutOfRange
)

// Errors of groups.
var (
	// ErrGroupNotFound reports that there is no such group.
	ErrGroupNotFound error = base.ErrGroupNotFound
	// ErrGroupNotEmpty refuses a change that the group's members would undo.
	ErrGroupNotEmpty error = base.ErrGroupNotEmpty
	// ErrRebalanced refuses a commit for a partition that may have gone to another member.
	ErrRebalanced error = base.ErrIllegalGeneration
	// ErrFencedInstanceID ends a static member whose instance id another has taken.
	ErrFencedInstanceID error = base.ErrFencedInstanceID
	// ErrInconsistentGroupProtocol refuses a member that shares no assignor with its group.
	ErrInconsistentGroupProtocol error = base.ErrInconsistentGroupProtocol
)

// Errors of transactions.
var (
	// ErrTransactionAborted reports a transaction that will never commit. It wraps the cause, if there is one.
	ErrTransactionAborted error = base.ErrTxnAborted
	// ErrInvalidTransactionState refuses a call that is out of turn, such as a send outside a transaction.
	ErrInvalidTransactionState error = base.ErrInvalidTxnState
	// ErrInvalidTransactionTimeout reports a timeout over the broker's transaction.max.timeout.ms.
	ErrInvalidTransactionTimeout error = base.ErrInvalidTxnTimeout
	// ErrProducerFenced ends a producer whose transactional id another has taken.
	ErrProducerFenced error = base.ErrProducerFenced
)

// Errors of administration.
var (
	// ErrInvalidReplicaAssignment reports a list of replicas that is empty, or
	// names a broker twice or one that the cluster does not have.
	ErrInvalidReplicaAssignment error = base.ErrInvalidReplicaAssignment
	// ErrPreferredLeaderNotAvailable reports that a partition's first replica is not alive and in sync.
	ErrPreferredLeaderNotAvailable error = base.ErrPreferredLeaderNotAvailable
	// ErrEligibleLeadersNotAvailable reports that an unclean election found no live replica.
	ErrEligibleLeadersNotAvailable error = base.ErrEligibleLeadersNotAvailable
	// ErrTransactionNotFound reports that there is no such transactional id or open transaction.
	ErrTransactionNotFound error = base.ErrTxnIDNotFound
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
