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
	// newRequest is nil for a key without a row. kmsg.RequestForKey would link a decoder for each request that is never read.
	newRequest func() kmsg.Request
	// key is set by indexKinds.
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
	{newRequest: of(kmsg.NewPtrProduceRequest), served: versions{0, 13}, spoken: 11, transactionsV2: 12, flags: pipelined | carriesBatches},
	{newRequest: of(kmsg.NewPtrFetchRequest), served: versions{4, 18}, spoken: 18, flags: ReadOnly | pipelined | readsLog},
	{newRequest: of(kmsg.NewPtrListOffsetsRequest), served: versions{1, 11}, spoken: 11, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrMetadataRequest), served: versions{0, 13}, spoken: 12},
	{newRequest: of(kmsg.NewPtrOffsetCommitRequest), served: versions{2, 10}, spoken: 9, flags: pipelined},
	{newRequest: of(kmsg.NewPtrOffsetFetchRequest), served: versions{1, 10}, spoken: 7, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrFindCoordinatorRequest), served: versions{0, 6}, spoken: 6},
	{newRequest: of(kmsg.NewPtrJoinGroupRequest), served: versions{0, 9}, spoken: 9},
	{newRequest: of(kmsg.NewPtrHeartbeatRequest), served: versions{0, 4}, spoken: 4},
	{newRequest: of(kmsg.NewPtrLeaveGroupRequest), served: versions{0, 5}, spoken: 5},
	{newRequest: of(kmsg.NewPtrSyncGroupRequest), served: versions{0, 5}, spoken: 5},
	{newRequest: of(kmsg.NewPtrDescribeGroupsRequest), served: versions{0, 6}, spoken: 5, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrListGroupsRequest), served: versions{0, 5}, spoken: 5, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrSASLHandshakeRequest), served: versions{0, 1}, spoken: 1, flags: BeforeLogin | BeforeJoin},
	{newRequest: of(kmsg.NewPtrApiVersionsRequest), served: versions{0, 5}, spoken: 3, flags: BeforeLogin | BeforeJoin | ReadOnly},
	{newRequest: of(kmsg.NewPtrCreateTopicsRequest), served: versions{0, 7}, spoken: 7},
	{newRequest: of(kmsg.NewPtrDeleteTopicsRequest), served: versions{0, 6}, spoken: 5},
	{newRequest: of(kmsg.NewPtrDeleteRecordsRequest), served: versions{0, 2}, spoken: 2},
	{newRequest: of(kmsg.NewPtrInitProducerIDRequest), served: versions{0, 5}, spoken: 5},
	{newRequest: of(kmsg.NewPtrOffsetForLeaderEpochRequest), served: versions{2, 4}, spoken: 4, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrAddPartitionsToTxnRequest), served: versions{0, 5}, spoken: 3},
	{newRequest: of(kmsg.NewPtrAddOffsetsToTxnRequest), served: versions{0, 4}, spoken: 4},
	{newRequest: of(kmsg.NewPtrEndTxnRequest), served: versions{0, 5}, spoken: 4, transactionsV2: 5},
	{newRequest: of(kmsg.NewPtrWriteTxnMarkersRequest), served: versions{0, 2}, spoken: 2},
	{newRequest: of(kmsg.NewPtrTxnOffsetCommitRequest), served: versions{0, 6}, spoken: 4, transactionsV2: 5},
	{newRequest: of(kmsg.NewPtrDescribeACLsRequest), served: versions{1, 3}, spoken: 3, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrCreateACLsRequest), served: versions{1, 3}, spoken: 3},
	{newRequest: of(kmsg.NewPtrDeleteACLsRequest), served: versions{1, 3}, spoken: 3},
	{newRequest: of(kmsg.NewPtrDescribeConfigsRequest), served: versions{0, 4}, spoken: 4, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrAlterConfigsRequest), served: versions{0, 2}, spoken: 2},
	{newRequest: of(kmsg.NewPtrDescribeLogDirsRequest), served: versions{0, 5}, spoken: 5, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrSASLAuthenticateRequest), served: versions{0, 2}, spoken: 2, flags: BeforeLogin},
	{newRequest: of(kmsg.NewPtrCreatePartitionsRequest), served: versions{0, 3}, spoken: 3},
	{newRequest: of(kmsg.NewPtrCreateDelegationTokenRequest), served: versions{1, 3}, spoken: 3},
	{newRequest: of(kmsg.NewPtrRenewDelegationTokenRequest), served: versions{1, 2}, spoken: 2},
	{newRequest: of(kmsg.NewPtrExpireDelegationTokenRequest), served: versions{1, 2}, spoken: 2},
	{newRequest: of(kmsg.NewPtrDescribeDelegationTokenRequest), served: versions{1, 3}, spoken: 3, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrDeleteGroupsRequest), served: versions{0, 3}, spoken: 2},
	{newRequest: of(kmsg.NewPtrElectLeadersRequest), served: versions{0, 2}, spoken: 2},
	{newRequest: of(kmsg.NewPtrIncrementalAlterConfigsRequest), served: versions{0, 1}, spoken: 1},
	{newRequest: of(kmsg.NewPtrAlterPartitionAssignmentsRequest), served: versions{0, 1}, spoken: 0},
	{newRequest: of(kmsg.NewPtrListPartitionReassignmentsRequest), served: versions{0, 0}, spoken: 0, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrOffsetDeleteRequest), served: versions{0, 0}, spoken: 0},
	{newRequest: of(kmsg.NewPtrDescribeClientQuotasRequest), served: versions{0, 1}, spoken: 1, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrAlterClientQuotasRequest), served: versions{0, 1}, spoken: 1},
	{newRequest: of(kmsg.NewPtrDescribeUserSCRAMCredentialsRequest), served: versions{0, 0}, spoken: 0, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrAlterUserSCRAMCredentialsRequest), served: versions{0, 0}, spoken: 0, flags: altersUsers},
	{newRequest: of(kmsg.NewPtrDescribeClusterRequest), served: versions{0, 2}, spoken: 2, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrDescribeProducersRequest), served: versions{0, 0}, spoken: 0, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrDescribeTransactionsRequest), served: versions{0, 0}, spoken: 0, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrListTransactionsRequest), served: versions{0, 2}, spoken: 2, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrConsumerGroupHeartbeatRequest), served: versions{0, 1}, spoken: 1},
	{newRequest: of(kmsg.NewPtrConsumerGroupDescribeRequest), served: versions{0, 1}, spoken: 1, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrListConfigResourcesRequest), served: versions{0, 1}, spoken: 1, flags: ReadOnly},
	{newRequest: of(kmsg.NewPtrDescribeTopicPartitionsRequest), served: versions{0, 0}, spoken: 0, flags: ReadOnly},
	// This is always refused, but librdkafka reports that only if it is advertised.
	{newRequest: of(kmsg.NewPtrShareGroupHeartbeatRequest), served: versions{1, 1}, spoken: 1, flags: ReadOnly},

	{newRequest: privateOf(KeyCommand), name: "ControllerCommand", flags: private | BeforeJoin | BrokersOnly | control},
	{newRequest: privateOf(KeyControllerRequest), name: "ControllerRequest", flags: private | BeforeJoin | BrokersOnly | control},
	{newRequest: privateOf(KeyReplicate), name: "Replicate", flags: private | BeforeJoin | BrokersOnly | pooledResponse},
	{newRequest: privateOf(KeyBackup), name: "Backup", flags: private | BeforeJoin},
	{newRequest: privateOf(KeyQueue), name: "Queue", flags: private | pipelined | carriesJobs | pooledResponse},
	{newRequest: privateOf(KeyQueueQuery), name: "QueueQuery", flags: private | ReadOnly},
	{newRequest: privateOf(KeyTable), name: "Table", flags: private | pipelined | carriesJobs},
	{newRequest: privateOf(KeyTableQuery), name: "TableQuery", flags: private | ReadOnly | pipelined | readsLog},
}

func of[R kmsg.Request](newRequest func() R) func() kmsg.Request {
	return func() kmsg.Request { return newRequest() }
}

func privateOf(key int16) func() kmsg.Request {
	return func() kmsg.Request { return &Private{Kind: key} }
}

// KindCount is the number of kinds that a broker serves.
const KindCount = len(kinds)

// Every request is looked up several times, so these are slices by key and not a map.
var kafkaKinds, privateKinds = indexKinds()

var unknownKind = Kind{key: -1, index: -1}

func indexKinds() (kafka, own []*Kind) {
	for i := range kinds {
		k := &kinds[i]
		k.index, k.key = i, kmsg.Key(k.newRequest().Key())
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
