package base

const noCode = -1

// byCode is filled while the package initializes and only read afterwards.
var byCode = map[int16]*Error{}

func kafka(code int16, retriable bool, text string) *Error {
	byCode[code] = &Error{code: code, retriable: retriable, text: text}
	return byCode[code]
}

// Kinds that Kafka's protocol has a code for.
var (
	ErrUnknownServer                = kafka(-1, false, "unexpected broker error")
	ErrOffsetOutOfRange             = kafka(1, false, "offset is out of range")
	ErrCorrupt                      = kafka(2, false, "data is corrupt")
	ErrUnknownTopicOrPartition      = kafka(3, true, "unknown topic or partition")
	ErrLeaderNotAvailable           = kafka(5, true, "partition has no leader")
	ErrNotLeader                    = kafka(6, true, "broker does not lead the partition")
	ErrTimeout                      = kafka(7, true, "request timed out")
	ErrBrokerNotAvailable           = kafka(8, true, "broker is not available")
	ErrReplicaNotAvailable          = kafka(9, true, "replica is not available")
	ErrRecordTooLarge               = kafka(10, false, "record is too large")
	ErrStaleControllerEpoch         = kafka(11, false, "a newer controller exists")
	ErrOffsetMetadataTooLarge       = kafka(12, false, "offset metadata is too large")
	ErrNetwork                      = kafka(13, true, "connection failed")
	ErrCoordinatorLoading           = kafka(14, true, "coordinator is loading")
	ErrCoordinatorNotAvailable      = kafka(15, true, "coordinator is not available")
	ErrNotCoordinator               = kafka(16, true, "broker is not the coordinator")
	ErrInvalidTopic                 = kafka(17, false, "invalid topic")
	ErrRecordListTooLarge           = kafka(18, false, "batch is larger than a segment")
	ErrNotEnoughReplicas            = kafka(19, true, "too few replicas are in sync")
	ErrNotEnoughReplicasAfterAppend = kafka(20, true, "written to too few replicas")
	ErrInvalidRequiredAcks          = kafka(21, false, "invalid acks")
	ErrIllegalGeneration            = kafka(22, false, "group has a newer generation")
	ErrInconsistentGroupProtocol    = kafka(23, false, "group members share no protocol")
	ErrInvalidGroupID               = kafka(24, false, "invalid group id")
	ErrUnknownMemberID              = kafka(25, false, "unknown group member")
	ErrInvalidSessionTimeout        = kafka(26, false, "invalid session timeout")
	ErrRebalanceInProgress          = kafka(27, false, "group is rebalancing")
	ErrInvalidCommitOffsetSize      = kafka(28, false, "offset commit is too large")
	ErrTopicAuthorizationFailed     = kafka(29, false, "not authorized for the topic")
	ErrGroupAuthorizationFailed     = kafka(30, false, "not authorized for the group")
	ErrClusterAuthorizationFailed   = kafka(31, false, "not authorized for the cluster")
	ErrInvalidTimestamp             = kafka(32, false, "timestamp is out of range")
	ErrUnsupportedSASLMechanism     = kafka(33, false, "unsupported SASL mechanism")
	ErrIllegalSASLState             = kafka(34, false, "request is out of turn in authentication")
	ErrUnsupportedVersion           = kafka(35, false, "unsupported request version")
	ErrTopicExists                  = kafka(36, false, "topic already exists")
	ErrInvalidPartitions            = kafka(37, false, "invalid number of partitions")
	ErrInvalidReplicationFactor     = kafka(38, false, "invalid replication factor")
	ErrInvalidReplicaAssignment     = kafka(39, false, "invalid replica assignment")
	ErrInvalidConfig                = kafka(40, false, "invalid configuration")
	ErrNotController                = kafka(41, true, "broker is not the controller")
	ErrInvalidRequest               = kafka(42, false, "invalid request")
	ErrUnsupportedForMessageFormat  = kafka(43, false, "unsupported message format")
	ErrPolicyViolation              = kafka(44, false, "refused by policy")
	ErrOutOfOrderSequence           = kafka(45, false, "sequence number is out of order")
	ErrDuplicateSequence            = kafka(46, false, "duplicate sequence number")
	ErrInvalidProducerEpoch         = kafka(47, false, "producer epoch is stale")
	ErrInvalidTxnState              = kafka(48, false, "invalid transaction state")
	ErrInvalidProducerIDMapping     = kafka(49, false, "producer id does not match")
	ErrInvalidTxnTimeout            = kafka(50, false, "transaction timeout is out of range")
	ErrConcurrentTransactions       = kafka(51, true, "the last transaction is still ending")
	ErrTxnCoordinatorFenced         = kafka(52, false, "a newer transaction coordinator exists")
	ErrTxnIDAuthorizationFailed     = kafka(53, false, "not authorized for the transactional id")
	ErrSecurityDisabled             = kafka(54, false, "authorization is turned off")
	ErrOperationNotAttempted        = kafka(55, false, "not attempted, as another part failed")
	ErrStorage                      = kafka(56, true, "storage failed")
	ErrLogDirNotFound               = kafka(57, false, "unknown data directory")
	ErrAuthenticationFailed         = kafka(58, false, "authentication failed")
	ErrUnknownProducerID            = kafka(59, false, "unknown producer id")
	ErrReassignmentInProgress       = kafka(60, false, "a reassignment is in progress")
	ErrGroupNotEmpty                = kafka(68, false, "group has members")
	ErrGroupNotFound                = kafka(69, false, "unknown group")
	ErrFetchSessionNotFound         = kafka(70, true, "unknown fetch session")
	ErrInvalidFetchSessionEpoch     = kafka(71, true, "invalid fetch session epoch")
	ErrTopicDeletionDisabled        = kafka(73, false, "topic deletion is turned off")
	ErrFencedLeaderEpoch            = kafka(74, true, "leader epoch is stale")
	ErrUnknownLeaderEpoch           = kafka(75, true, "leader epoch is newer than the broker's")
	ErrUnsupportedCompression       = kafka(76, false, "unsupported compression")
	ErrStaleBrokerEpoch             = kafka(77, false, "broker epoch is stale")
	ErrOffsetNotAvailable           = kafka(78, true, "offset is not available yet")
	ErrMemberIDRequired             = kafka(79, false, "member id is required")
	ErrPreferredLeaderNotAvailable  = kafka(80, true, "preferred leader is not available")
	ErrGroupMaxSizeReached          = kafka(81, false, "group is full, or is new and its broker has too many groups: raise group.max.size, or delete unused groups or raise group.max.count")
	ErrFencedInstanceID             = kafka(82, false, "another member has this instance id")
	ErrEligibleLeadersNotAvailable  = kafka(83, true, "no eligible leader is available")
	ErrElectionNotNeeded            = kafka(84, false, "election is not needed")
	ErrNoReassignmentInProgress     = kafka(85, false, "no reassignment is in progress")
	ErrGroupSubscribedToTopic       = kafka(86, false, "group is subscribed to the topic")
	ErrInvalidRecord                = kafka(87, false, "invalid record")
	ErrUnstableOffsetCommit         = kafka(88, true, "an offset commit is pending")
	ErrThrottlingQuotaExceeded      = kafka(89, true, "quota is exceeded")
	ErrProducerFenced               = kafka(90, false, "a newer producer has taken over")
	ErrResourceNotFound             = kafka(91, false, "unknown resource")
	ErrDuplicateResource            = kafka(92, false, "resource is named twice")
	ErrUnacceptableCredential       = kafka(93, false, "unacceptable credential")
	ErrInvalidUpdateVersion         = kafka(95, false, "version has changed")
	ErrUnknownTopicID               = kafka(100, true, "unknown topic id")
	ErrDuplicateBrokerID            = kafka(101, false, "broker id is in use")
	ErrInconsistentTopicID          = kafka(103, true, "topic id does not match")
	ErrInconsistentClusterID        = kafka(104, false, "cluster id does not match")
	ErrTxnIDNotFound                = kafka(105, false, "unknown transactional id")
	ErrIneligibleReplica            = kafka(107, false, "replica may not join the ISR")
	ErrTxnAbortable                 = kafka(120, false, "transaction must be aborted")
	ErrMismatchedEndpointType       = kafka(114, false, "endpoint type does not match")
)

// byName is like byCode.
var byName = map[string]*Error{}

func named(code int16, name, text string) *Error {
	byName[name] = &Error{code: code, name: name, text: text}
	return byName[name]
}

// Kinds of our own. Those that cross the wire travel under Kafka's nearest code
// and their name. A name is part of the protocol, while a text may be reworded.
var (
	ErrClosed         = &Error{code: noCode, text: "already closed"}
	ErrUndelivered    = &Error{code: noCode, text: "records were not delivered"}
	ErrBufferFull     = &Error{code: noCode, retriable: true, text: "producer buffer is full"}
	ErrLocked         = named(noCode, nameLocked, "directory is in use")
	ErrNewerFormat    = named(noCode, nameNewerFormat, "data is from a newer version of Rillog")
	ErrOutcomeUnknown = named(noCode, nameOutcomeUnknown, "outcome is unknown")
	ErrDiskFull       = named(ErrStorage.code, nameDiskFull, "disk is full")
)

// These never change: brokers and clients of every release match them.
const (
	nameLocked         = "directory is in use"
	nameNewerFormat    = "data is from a newer version of Rillog"
	nameOutcomeUnknown = "outcome is unknown"
	nameDiskFull       = "disk is full"
)

// spelledOut lists the kinds that Decode recognizes by their name in a message.
var spelledOut = []*Error{ErrDiskFull, ErrOutcomeUnknown}
