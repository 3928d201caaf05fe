package txn

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/internal/kafka"
)

// State is where a transactional id stands. Its String is Kafka's name for it.
type State = kmsg.TransactionState

// The states that are stored. A prepared transaction is decided, and its markers are being written.
const (
	Empty          = kmsg.TransactionStateEmpty
	Ongoing        = kmsg.TransactionStateOngoing
	PrepareCommit  = kmsg.TransactionStatePrepareCommit
	PrepareAbort   = kmsg.TransactionStatePrepareAbort
	CompleteCommit = kmsg.TransactionStateCompleteCommit
	CompleteAbort  = kmsg.TransactionStateCompleteAbort
)

// Producer is one epoch of a producer id.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer is the Producer of a client that has none.
func NoProducer() Producer { return Producer{-1, -1} }

// Init asks for a transactional id's next epoch, which fences the earlier ones.
type Init struct {
	TransactionalID string
	Timeout         time.Duration
	// Holder is NoProducer for a new instance, and else what the caller has held so far.
	Holder Producer
}

// AddPartitions asks to add partitions to a transaction, or only to verify that they are in it.
type AddPartitions struct {
	TransactionalID string
	ProducerID      int64
	ProducerEpoch   int16
	Partitions      []rillog.TopicPartition
	// Add adds them, and begins the transaction if need be.
	Add bool
	// CoordinatorEpoch is one that has sent a marker. An older coordinator may still consider that transaction open.
	CoordinatorEpoch int32
	// Deadline, if set, ends AddPartitionsAtCoordinator early.
	Deadline time.Time
	// Joined, if set, allows an answer before the partitions have joined durably, and is then filled in.
	Joined *Joined
	then   statelog.Then
}

// End asks to commit or abort.
type End struct {
	TransactionalID string
	Producer
	Commit bool
	// Bump asks for a new epoch, so that nothing late can touch the next transaction.
	Bump bool
}

// Description is the state of a transactional id.
type Description struct {
	TransactionalID string
	Producer
	State   State
	Timeout time.Duration
	// Started is when its last transaction began, in Unix milliseconds, or -1.
	Started int64
	// Partitions lists, in order, those that still lack a marker.
	Partitions []rillog.TopicPartition
}

// Filter chooses transactional ids. An empty list or set matches all.
type Filter struct {
	States    []State
	Producers map[int64]bool
	// OlderThanMs, unless negative, is the age that the last transaction must exceed.
	OlderThanMs int64
}

// coordinatorEpochTag carries a field that Kafka's request lacks.
const coordinatorEpochTag = 10000

func encodeAddPartitions(e AddPartitions) kmsg.AddPartitionsToTxnRequestTransaction {
	asked := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: e.TransactionalID, ProducerID: e.ProducerID, ProducerEpoch: e.ProducerEpoch, VerifyOnly: !e.Add}
	for topic, numbers := range kafka.ByTopic(e.Partitions) {
		asked.Topics = append(asked.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: topic, Partitions: numbers})
	}
	asked.UnknownTags.Set(coordinatorEpochTag, binary.BigEndian.AppendUint32(nil, uint32(e.CoordinatorEpoch)))
	return asked
}

// AddPartitionsOf reads one transaction of an AddPartitionsToTxn request.
func AddPartitionsOf(asked kmsg.AddPartitionsToTxnRequestTransaction) AddPartitions {
	e := AddPartitions{TransactionalID: asked.TransactionalID, ProducerID: asked.ProducerID, ProducerEpoch: asked.ProducerEpoch, Add: !asked.VerifyOnly}
	for _, topic := range asked.Topics {
		e.Partitions = kafka.AppendPartitions(e.Partitions, topic.Topic, topic.Partitions)
	}
	asked.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == coordinatorEpochTag && len(field) == 4 {
			e.CoordinatorEpoch = int32(binary.BigEndian.Uint32(field))
		}
	})
	return e
}
