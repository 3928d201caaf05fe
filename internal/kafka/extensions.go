package kafka

// Rillog's additions to Kafka's requests.
const (
	// ChosenLeaderElection is the type of an unclean ElectLeaders whose ChosenLeaderTag has
	// the broker id. It is a type of its own, so that a broker which would ignore the tag refuses it.
	ChosenLeaderElection = 100
	ChosenLeaderTag      = 10000
	// OfflineReasonTag is text, on a partition of DescribeTopicPartitions.
	OfflineReasonTag = 10000
)

// IfUnsetTag is a tagged field of our own on a resource of IncrementalAlterConfigs.
// It asks for Alteration.IfUnset. Apache Kafka and Level1 brokers pass over it.
const IfUnsetTag = 30000
