package kafka

// The types of group, as ListGroups names them.
const (
	ClassicGroup  = "classic"
	ConsumerGroup = "consumer"
)

// The protocols that a member of a consumer group may speak, as ConsumerGroupDescribe numbers them.
const (
	ClassicMember  int8 = 0
	ConsumerMember int8 = 1
)

// The versions from which requests about offsets name topics by id.
const (
	FirstOffsetCommitByID    = 10
	FirstOffsetFetchByID     = 10
	FirstTxnOffsetCommitByID = 6
)

// FirstBatchedOffsetFetch is the version from which OffsetFetch asks about a list of groups.
const FirstBatchedOffsetFetch = 8
