package metadata

import (
	"strconv"
	"strings"

	"github.com/rillog/rillog"
)

// The keys are those that Kafka kept in ZooKeeper.
const (
	ClusterIDKey   = "/cluster/id"
	ProducerIDsKey = "/latest_producer_id_block"
	// ConsumersPrefix begins the keys of groups that keep offsets in the coordinator.
	ConsumersPrefix = "/consumers/"
	// ReassignmentKey and PreferredElectionKey hold an operator's request until it is taken up.
	ReassignmentKey      = "/admin/reassign_partitions"
	PreferredElectionKey = "/admin/preferred_replica_election"

	topicsPrefix        = "/brokers/topics/"
	settingsPrefix      = "/config/topics/"
	deletionsPrefix     = "/admin/delete_topics/"
	reelectionsPrefix   = "/brokers/reelections/" // ours
	registrationsPrefix = "/brokers/known/"       // ours
)

// AssignmentKey holds an Assignment. A topic exists while this key does.
func AssignmentKey(topic string) string { return topicsPrefix + topic }

// SettingsKey holds a topic's Settings.
func SettingsKey(topic string) string { return settingsPrefix + topic }

// DeletionKey exists while a topic is being deleted.
func DeletionKey(topic string) string { return deletionsPrefix + topic }

// StateKey holds a PartitionState.
func StateKey(tp rillog.TopicPartition) string {
	return topicsPrefix + tp.Topic + "/partitions/" + strconv.Itoa(int(tp.Partition)) + "/state"
}

// ReelectionKey holds a broker's latest Reelection.
func ReelectionKey(broker int32) string { return reelectionsPrefix + strconv.Itoa(int(broker)) }

// RegistrationKey holds a Registration, from the broker's first join on.
func RegistrationKey(broker int32) string { return registrationsPrefix + strconv.Itoa(int(broker)) }

// KeyKind says what a key holds.
type KeyKind int

// The kinds of key. Those of other versions and other programs are KindUnknown.
const (
	KindUnknown KeyKind = iota
	KindClusterID
	KindProducerIDs
	KindAssignment
	KindSettings
	KindDeletion
	KindState
	KindReelection
	KindConsumer
	KindRegistration
	KindShared
	KindReassignment
	KindPreferredElection
)

// ParseKey also returns the topic and partition that the key is about, as far
// as it names them. For a registration, the partition is the broker's id.
func ParseKey(key string) (KeyKind, rillog.TopicPartition) {
	path := strings.Split(key, "/")
	last := len(path) - 1
	switch {
	case key == ClusterIDKey:
		return KindClusterID, rillog.TopicPartition{}
	case key == ProducerIDsKey:
		return KindProducerIDs, rillog.TopicPartition{}
	case key == ReassignmentKey:
		return KindReassignment, rillog.TopicPartition{}
	case key == PreferredElectionKey:
		return KindPreferredElection, rillog.TopicPartition{}
	case IsShared(key):
		return KindShared, rillog.TopicPartition{}
	case last == 3 && strings.HasPrefix(key, registrationsPrefix):
		if broker, ok := parsePartition("", path[3]); ok {
			return KindRegistration, broker
		}
	case strings.HasPrefix(key, ConsumersPrefix):
		if last == 5 && path[3] == "offsets" {
			tp, _ := parsePartition(path[4], path[5])
			return KindConsumer, tp
		}
		return KindConsumer, rillog.TopicPartition{}
	case last == 3 && strings.HasPrefix(key, topicsPrefix):
		return KindAssignment, rillog.TopicPartition{Topic: path[3]}
	case last == 3 && strings.HasPrefix(key, settingsPrefix):
		return KindSettings, rillog.TopicPartition{Topic: path[3]}
	case last == 3 && strings.HasPrefix(key, deletionsPrefix):
		return KindDeletion, rillog.TopicPartition{Topic: path[3]}
	case last == 3 && strings.HasPrefix(key, reelectionsPrefix):
		return KindReelection, rillog.TopicPartition{}
	case last == 6 && strings.HasPrefix(key, topicsPrefix) && path[4] == "partitions" && path[6] == "state":
		if tp, ok := parsePartition(path[3], path[5]); ok {
			return KindState, tp
		}
	}
	return KindUnknown, rillog.TopicPartition{}
}

// parsePartition takes only the one spelling that StateKey writes.
func parsePartition(topic, partition string) (rillog.TopicPartition, bool) {
	n, err := strconv.ParseInt(partition, 10, 32)
	if err != nil || n < 0 || strconv.FormatInt(n, 10) != partition {
		return rillog.TopicPartition{}, false
	}
	return rillog.TopicPartition{Topic: topic, Partition: int32(n)}, true
}
