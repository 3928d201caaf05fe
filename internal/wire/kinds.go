package wire

import (
	"iter"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kind is what is true of every request with one key.
//
// A new kind needs a row in kinds, a route in package api and, unless it is
// BrokersOnly, a rule in package auth. Without the rule it is refused.
type Kind struct {
	key kmsg.Key
	// served is what a broker advertises.
	served versions
	// spoken is the highest version that our clients fill in. Later ones move or
	// replace fields, as ids replace names in Produce, so a newer broker does not raise it.
	spoken int16
	// transactionsV2, unless 0, is the version by which a client says that it follows KIP-890.
	transactionsV2 int16
	flags          Flags
	// name is set where kmsg has none. Users see it in Stats and the metrics.
	name string
	// index is the row's place in kinds, or -1 for a key without a row.
	index int
}

type versions struct{ lowest, highest int16 }

// Flags say who may send a kind of request, and how a server treats it.
type Flags uint16

const (
	// BeforeLogin is served to a connection that has not authenticated.
	BeforeLogin Flags = 1 << iota
	// BeforeJoin is served while the broker is not in its cluster.
	BeforeJoin
	// BrokersOnly is a private request that no client may send. It may use a connection past max.connections.
	BrokersOnly
	// ReadOnly changes nothing, whatever its fields say.
	ReadOnly

	// private is one of Rillog's own requests, whose handler decodes the body.
	private
	// control has a size limit and a memory budget of its own, so that clients cannot hold up the controller.
	control
	// pipelined is not held to queryDepth. It is a write that gains from sharing
	// a sync, or it builds its response only when that is next to be written.
	pipelined
	// carriesBatches may fill socket.request.max.bytes, and is read into pooled memory.
	carriesBatches
	// carriesJobs may fill socket.request.max.bytes too, and its handler may keep the bytes.
	carriesJobs
	// readsLog waits for room in the memory budget before it builds its response.
	readsLog
	// pooledResponse is received into pooled memory, which the caller releases.
	pooledResponse
	// altersUsers is answered even if it revokes its own connection's login.
	altersUsers
)

// kinds has a row for each request that a broker serves, in order of key. Only indexKinds writes to it.
var kinds = [...]Kind{
	// Produce 0 to 2 are refused, but librdkafka compresses only if they are advertised.
	{key: kmsg.Produce, served: versions{0, 13}, spoken: 11, transactionsV2: 12, flags: pipelined | carriesBatches},
	{key: kmsg.Fetch, served: versions{4, 18}, spoken: 18, flags: ReadOnly | pipelined | readsLog},
	{key: kmsg.ListOffsets, served: versions{1, 11}, spoken: 11, flags: ReadOnly},
	{key: kmsg.Metadata, served: versions{0, 13}, spoken: 12},
	{key: kmsg.OffsetCommit, served: versions{2, 10}, spoken: 9, flags: pipelined},
	{key: kmsg.OffsetFetch, served: versions{1, 10}, spoken: 7, flags: ReadOnly},
	{key: kmsg.FindCoordinator, served: versions{0, 6}, spoken: 6},
	{key: kmsg.JoinGroup, served: versions{0, 9}, spoken: 9},
	{key: kmsg.Heartbeat, served: versions{0, 4}, spoken: 4},
	{key: kmsg.LeaveGroup, served: versions{0, 5}, spoken: 5},
	{key: kmsg.SyncGroup, served: versions{0, 5}, spoken: 5},
	{key: kmsg.DescribeGroups, served: versions{0, 6}, spoken: 5, flags: ReadOnly},
	{key: kmsg.ListGroups, served: versions{0, 5}, spoken: 5, flags: ReadOnly},
	{key: kmsg.SASLHandshake, served: versions{0, 1}, spoken: 1, flags: BeforeLogin | BeforeJoin},
	{key: kmsg.ApiVersions, served: versions{0, 5}, spoken: 3, flags: BeforeLogin | BeforeJoin | ReadOnly},
	{key: kmsg.CreateTopics, served: versions{0, 7}, spoken: 7},
	{key: kmsg.DeleteTopics, served: versions{0, 6}, spoken: 5},
	{key: kmsg.DeleteRecords, served: versions{0, 2}, spoken: 2},
	{key: kmsg.InitProducerID, served: versions{0, 5}, spoken: 5},
	{key: kmsg.OffsetForLeaderEpoch, served: versions{2, 4}, spoken: 4, flags: ReadOnly},
	{key: kmsg.AddPartitionsToTxn, served: versions{0, 5}, spoken: 3},
	{key: kmsg.AddOffsetsToTxn, served: versions{0, 4}, spoken: 4},
	{key: kmsg.EndTxn, served: versions{0, 5}, spoken: 4, transactionsV2: 5},
	{key: kmsg.WriteTxnMarkers, served: versions{0, 2}, spoken: 2},
	{key: kmsg.TxnOffsetCommit, served: versions{0, 6}, spoken: 4, transactionsV2: 5},
	{key: kmsg.DescribeACLs, served: versions{1, 3}, spoken: 3, flags: ReadOnly},
	{key: kmsg.CreateACLs, served: versions{1, 3}, spoken: 3},
	{key: kmsg.DeleteACLs, served: versions{1, 3}, spoken: 3},
	{key: kmsg.DescribeConfigs, served: versions{0, 4}, spoken: 4, flags: ReadOnly},
	{key: kmsg.AlterConfigs, served: versions{0, 2}, spoken: 2},
	{key: kmsg.DescribeLogDirs, served: versions{0, 5}, spoken: 5, flags: ReadOnly},
	{key: kmsg.SASLAuthenticate, served: versions{0, 2}, spoken: 2, flags: BeforeLogin},
	{key: kmsg.CreatePartitions, served: versions{0, 3}, spoken: 3},
	{key: kmsg.CreateDelegationToken, served: versions{1, 3}, spoken: 3},
	{key: kmsg.RenewDelegationToken, served: versions{1, 2}, spoken: 2},
	{key: kmsg.ExpireDelegationToken, served: versions{1, 2}, spoken: 2},
	{key: kmsg.DescribeDelegationToken, served: versions{1, 3}, spoken: 3, flags: ReadOnly},
	{key: kmsg.DeleteGroups, served: versions{0, 3}, spoken: 2},
	{key: kmsg.ElectLeaders, served: versions{0, 2}, spoken: 2},
	{key: kmsg.IncrementalAlterConfigs, served: versions{0, 1}, spoken: 1},
	{key: kmsg.AlterPartitionAssignments, served: versions{0, 1}, spoken: 0},
	{key: kmsg.ListPartitionReassignments, served: versions{0, 0}, spoken: 0, flags: ReadOnly},
	{key: kmsg.OffsetDelete, served: versions{0, 0}, spoken: 0},
	{key: kmsg.DescribeClientQuotas, served: versions{0, 1}, spoken: 1, flags: ReadOnly},
	{key: kmsg.AlterClientQuotas, served: versions{0, 1}, spoken: 1},
	{key: kmsg.DescribeUserSCRAMCredentials, served: versions{0, 0}, spoken: 0, flags: ReadOnly},
	{key: kmsg.AlterUserSCRAMCredentials, served: versions{0, 0}, spoken: 0, flags: altersUsers},
	{key: kmsg.DescribeCluster, served: versions{0, 2}, spoken: 2, flags: ReadOnly},
	{key: kmsg.DescribeProducers, served: versions{0, 0}, spoken: 0, flags: ReadOnly},
	{key: kmsg.DescribeTransactions, served: versions{0, 0}, spoken: 0, flags: ReadOnly},
	{key: kmsg.ListTransactions, served: versions{0, 2}, spoken: 2, flags: ReadOnly},
	{key: kmsg.ConsumerGroupHeartbeat, served: versions{0, 1}, spoken: 1},
	{key: kmsg.ConsumerGroupDescribe, served: versions{0, 1}, spoken: 1, flags: ReadOnly},
	{key: kmsg.ListConfigResources, served: versions{0, 1}, spoken: 1, flags: ReadOnly},
	{key: kmsg.DescribeTopicPartitions, served: versions{0, 0}, spoken: 0, flags: ReadOnly},
	// This is always refused, but librdkafka reports that only if it is advertised.
	{key: kmsg.ShareGroupHeartbeat, served: versions{1, 1}, spoken: 1, flags: ReadOnly},

	{key: kmsg.Key(KeyCommand), name: "ControllerCommand", flags: private | BeforeJoin | BrokersOnly | control},
	{key: kmsg.Key(KeyControllerRequest), name: "ControllerRequest", flags: private | BeforeJoin | BrokersOnly | control},
	{key: kmsg.Key(KeyReplicate), name: "Replicate", flags: private | BeforeJoin | BrokersOnly | pooledResponse},
	{key: kmsg.Key(KeyBackup), name: "Backup", flags: private | BeforeJoin},
	{key: kmsg.Key(KeyQueue), name: "Queue", flags: private | pipelined | carriesJobs},
	{key: kmsg.Key(KeyQueueQuery), name: "QueueQuery", flags: private | ReadOnly},
	{key: kmsg.Key(KeyTable), name: "Table", flags: private | pipelined | carriesJobs},
	{key: kmsg.Key(KeyTableQuery), name: "TableQuery", flags: private | ReadOnly | pipelined | readsLog},
}

// KindCount is the number of kinds that a broker serves.
const KindCount = len(kinds)

// Every request is looked up several times, so these are slices by key and not a map.
var kafkaKinds, privateKinds = indexKinds()

var unknownKind = Kind{key: -1, index: -1}

func indexKinds() (kafka, own []*Kind) {
	for i := range kinds {
		k := &kinds[i]
		k.index = i
		byKey, at := &kafka, k.Key()
		if at >= firstPrivateKey {
			byKey, at = &own, at-firstPrivateKey
		}
		for len(*byKey) <= int(at) {
			*byKey = append(*byKey, &unknownKind)
		}
		(*byKey)[at] = k
	}
	return kafka, own
}

// KindOf is never nil. The Kind of a key without a row is not Known, and has no flags.
func KindOf(key int16) *Kind {
	byKey := kafkaKinds
	if key >= firstPrivateKey {
		byKey, key = privateKinds, key-firstPrivateKey
	}
	if key < 0 || int(key) >= len(byKey) {
		return &unknownKind
	}
	return byKey[key]
}

// Kinds yields those that a broker serves, in order of key.
func Kinds() iter.Seq[*Kind] {
	return func(yield func(*Kind) bool) {
		for i := range kinds {
			if !yield(&kinds[i]) {
				return
			}
		}
	}
}

// Known reports whether the kind has a row.
func (k *Kind) Known() bool { return k.index >= 0 }

// Index numbers the Known kinds from 0 to KindCount-1.
func (k *Kind) Index() int { return k.index }

// Key is the request's API key.
func (k *Kind) Key() int16 { return k.key.Int16() }

// Name is Kafka's, or ours for a private request.
func (k *Kind) Name() string {
	if k.name != "" {
		return k.name
	}
	return k.key.Name()
}

// Served is the range of versions that a broker advertises.
func (k *Kind) Served() (lowest, highest int16) { return k.served.lowest, k.served.highest }

// Is reports whether the kind has the flag.
func (k *Kind) Is(flag Flags) bool { return k.flags&flag != 0 }

// newRequest returns nil for a key that is neither Kafka's nor ours.
func newRequest(key int16) kmsg.Request {
	if IsPrivate(key) {
		return &Private{Kind: key}
	}
	return kmsg.RequestForKey(key)
}
