package rillog

import "fmt"

const (
	noCode      = -1
	storageCode = 56
)

// byCode is filled while the package initializes and only read afterwards.
var byCode = map[int16]*Error{}

func kafkaError(code int16, retriable bool, text string) *Error {
	byCode[code] = &Error{code: code, retriable: retriable, text: text}
	return byCode[code]
}

// ErrorForCode returns the kind that one of Kafka's error codes stands for, other than 0.
func ErrorForCode(code int16) *Error {
	if kind, ok := byCode[code]; ok {
		return kind
	}
	return &Error{code: code, text: fmt.Sprintf("Kafka error code %d", code)}
}

// The rest of Kafka's errors, most of which the clients deal with by themselves.
var (
	ErrUnknownServer                error = kafkaError(-1, false, "unexpected broker error")
	ErrBrokerNotAvailable           error = kafkaError(8, true, "broker is not available")
	ErrReplicaNotAvailable          error = kafkaError(9, true, "replica is not available")
	ErrStaleControllerEpoch         error = kafkaError(11, false, "a newer controller exists")
	ErrOffsetMetadataTooLarge       error = kafkaError(12, false, "offset metadata is too large")
	ErrCoordinatorLoading           error = kafkaError(14, true, "coordinator is loading")
	ErrCoordinatorNotAvailable      error = kafkaError(15, true, "coordinator is not available")
	ErrNotCoordinator               error = kafkaError(16, true, "broker is not the coordinator")
	ErrRecordListTooLarge           error = kafkaError(18, false, "batch is larger than a segment")
	ErrNotEnoughReplicasAfterAppend error = kafkaError(20, true, "written to too few replicas")
	ErrInvalidRequiredAcks          error = kafkaError(21, false, "invalid acks")
	ErrInvalidGroupID               error = kafkaError(24, false, "invalid group id")
	ErrUnknownMemberID              error = kafkaError(25, false, "unknown group member")
	ErrInvalidSessionTimeout        error = kafkaError(26, false, "invalid session timeout")
	ErrRebalanceInProgress          error = kafkaError(27, false, "group is rebalancing")
	ErrInvalidCommitOffsetSize      error = kafkaError(28, false, "offset commit is too large")
	ErrUnsupportedSASLMechanism     error = kafkaError(33, false, "unsupported SASL mechanism")
	ErrIllegalSASLState             error = kafkaError(34, false, "request is out of turn in authentication")
	ErrNotController                error = kafkaError(41, true, "broker is not the controller")
	ErrUnsupportedForMessageFormat  error = kafkaError(43, false, "unsupported message format")
	ErrOutOfOrderSequence           error = kafkaError(45, false, "sequence number is out of order")
	ErrDuplicateSequence            error = kafkaError(46, false, "duplicate sequence number")
	ErrInvalidProducerEpoch         error = kafkaError(47, false, "producer epoch is stale")
	ErrInvalidProducerIDMapping     error = kafkaError(49, false, "producer id does not match")
	ErrConcurrentTransactions       error = kafkaError(51, true, "the last transaction is still ending")
	ErrTxnCoordinatorFenced         error = kafkaError(52, false, "a newer transaction coordinator exists")
	ErrOperationNotAttempted        error = kafkaError(55, false, "not attempted, as another part failed")
	ErrLogDirNotFound               error = kafkaError(57, false, "unknown data directory")
	ErrUnknownProducerID            error = kafkaError(59, false, "unknown producer id")
	ErrReassignmentInProgress       error = kafkaError(60, false, "a reassignment is in progress")
	ErrFetchSessionNotFound         error = kafkaError(70, true, "unknown fetch session")
	ErrInvalidFetchSessionEpoch     error = kafkaError(71, true, "invalid fetch session epoch")
	ErrFencedLeaderEpoch            error = kafkaError(74, true, "leader epoch is stale")
	ErrUnknownLeaderEpoch           error = kafkaError(75, true, "leader epoch is newer than the broker's")
	ErrUnsupportedCompression       error = kafkaError(76, false, "unsupported compression")
	ErrStaleBrokerEpoch             error = kafkaError(77, false, "broker epoch is stale")
	ErrOffsetNotAvailable           error = kafkaError(78, true, "offset is not available yet")
	ErrMemberIDRequired             error = kafkaError(79, false, "member id is required")
	ErrGroupMaxSizeReached          error = kafkaError(81, false, "group is full, or is new and its broker has too many groups: raise group.max.size, or delete unused groups or raise group.max.count")
	ErrElectionNotNeeded            error = kafkaError(84, false, "election is not needed")
	ErrNoReassignmentInProgress     error = kafkaError(85, false, "no reassignment is in progress")
	ErrGroupSubscribedToTopic       error = kafkaError(86, false, "group is subscribed to the topic")
	ErrUnstableOffsetCommit         error = kafkaError(88, true, "an offset commit is pending")
	ErrThrottlingQuotaExceeded      error = kafkaError(89, true, "quota is exceeded")
	ErrDuplicateResource            error = kafkaError(92, false, "resource is named twice")
	ErrUnacceptableCredential       error = kafkaError(93, false, "unacceptable credential")
	ErrInvalidUpdateVersion         error = kafkaError(95, false, "version has changed")
	ErrUnknownTopicID               error = kafkaError(100, true, "unknown topic id")
	ErrDuplicateBrokerID            error = kafkaError(101, false, "broker id is in use")
	ErrInconsistentTopicID          error = kafkaError(103, true, "topic id does not match")
	ErrIneligibleReplica            error = kafkaError(107, false, "replica may not join the ISR")
	ErrFencedMemberEpoch            error = kafkaError(110, false, "member epoch is fenced")
	ErrUnreleasedInstanceID         error = kafkaError(111, false, "a member that has not left has this instance id")
	ErrUnsupportedAssignor          error = kafkaError(112, false, "the broker has no such assignor")
	ErrStaleMemberEpoch             error = kafkaError(113, false, "member epoch is stale")
	ErrTxnAbortable                 error = kafkaError(120, false, "transaction must be aborted")
	ErrInvalidRegularExpression     error = kafkaError(128, false, "invalid regular expression")
	ErrMismatchedEndpointType       error = kafkaError(114, false, "endpoint type does not match")
)
