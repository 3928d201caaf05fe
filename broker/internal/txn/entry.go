package txn

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/internal/kafka"
)

// lastEpoch is never given to a producer, so that one is left to fence it with.
const lastEpoch = math.MaxInt16

// entry is all that is stored of a transactional id.
type entry struct {
	Producer
	state      State
	timeout    time.Duration
	partitions []rillog.TopicPartition // sorted
	// started and updated are in Unix milliseconds.
	started, updated int64
	// previous is the current producer's id and epoch before the last bump, whose reply it
	// may have missed. It is NoProducer once the producer has used the new ones.
	previous Producer
	// nextID takes over from an exhausted id when the prepared transaction completes, or is -1.
	nextID int64
	// bumped says that the decision raised the epoch.
	bumped bool
}

func (e entry) prepared() bool { return e.state == PrepareCommit || e.state == PrepareAbort }

func (e entry) committed() bool { return e.state == PrepareCommit || e.state == CompleteCommit }

func (e entry) has(tp rillog.TopicPartition) bool {
	_, found := slices.BinarySearchFunc(e.partitions, tp, kafka.ComparePartitions)
	return found
}

// successor is the producer of the next transaction.
func (e entry) successor() Producer {
	if e.nextID >= 0 {
		return Producer{e.nextID, 0}
	}
	return e.Producer
}

// completed is a prepared entry once its markers are written.
func (e entry) completed() entry {
	state := CompleteAbort
	if e.committed() {
		state = CompleteCommit
	}
	e.Producer, e.state, e.partitions, e.nextID = e.successor(), state, nil, -1
	return e
}

// check says why a request from p may not act on the transaction.
func (e entry) check(p Producer) error {
	switch {
	case p == e.Producer && p.Epoch != lastEpoch:
		return nil
	case p.ID != e.ID && p.ID != e.previous.ID:
		return fmt.Errorf("%w: the transactional id has producer %d, not %d", rillog.ErrInvalidProducerIDMapping, e.ID, p.ID)
	}
	return e.fenced(p)
}

func (e entry) fenced(p Producer) error {
	return fmt.Errorf("%w: producer %d at epoch %d holds the transactional id, not %d at %d", rillog.ErrProducerFenced, e.ID, e.Epoch, p.ID, p.Epoch)
}

// The records are Kafka's.
const (
	keyVersion   = 0
	valueVersion = 1
	// bumpedVersion is the transaction.version under which markers have a higher epoch than their records.
	bumpedVersion = 2
	// previousEpochTag lets a bump be retried at another coordinator. Kafka keeps
	// that in memory only, and skips tags that it does not know.
	previousEpochTag = 10000
)

// record removes the id if e is nil.
func record(id string, e *entry) statelog.Record {
	key := kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: id}
	if e == nil {
		return statelog.Record{Key: key.AppendTo(nil)}
	}
	value := kmsg.TxnMetadataValue{
		Version: valueVersion, ProducerID: e.ID, ProducerEpoch: e.Epoch, TimeoutMillis: int32(e.timeout.Milliseconds()), State: e.state,
		LastUpdateTimestamp: e.updated, StartTimestamp: e.started, PreviousProducerID: e.previous.ID, NextProducerID: e.nextID, NextProducerEpoch: -1,
	}
	for topic, numbers := range kafka.ByTopic(e.partitions) {
		value.Topics = append(value.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: numbers})
	}
	if e.bumped {
		value.ClientTransactionVersion = bumpedVersion
	}
	if e.previous != NoProducer() {
		value.UnknownTags.Set(previousEpochTag, binary.BigEndian.AppendUint16(nil, uint16(e.previous.Epoch)))
	}
	return statelog.Record{Key: key.AppendTo(nil), Value: value.AppendTo(nil)}
}

// decode undoes record.
func decode(r statelog.Record) (string, *entry, error) {
	var (
		key   kmsg.TxnMetadataKey
		value kmsg.TxnMetadataValue
	)
	if err := key.ReadFrom(r.Key); err != nil {
		return "", nil, fmt.Errorf("%w: key of a transaction record: %w", rillog.ErrCorrupt, err)
	}
	if key.Version > keyVersion || len(r.Value) >= 2 && binary.BigEndian.Uint16(r.Value) > valueVersion {
		return "", nil, fmt.Errorf("%w: a transaction record has an unknown version", rillog.ErrNewerFormat)
	}
	if r.Value == nil {
		return key.TransactionalID, nil, nil
	}
	if err := value.ReadFrom(r.Value); err != nil {
		return "", nil, fmt.Errorf("%w: record of transactional id %q: %w", rillog.ErrCorrupt, key.TransactionalID, err)
	}
	if value.State < Empty || value.State > CompleteAbort {
		return "", nil, fmt.Errorf("%w: transactional id %q is stored in state %d", rillog.ErrCorrupt, key.TransactionalID, value.State)
	}
	e := &entry{
		Producer: Producer{value.ProducerID, value.ProducerEpoch}, state: value.State, timeout: time.Duration(value.TimeoutMillis) * time.Millisecond,
		started: value.StartTimestamp, updated: value.LastUpdateTimestamp,
		previous: NoProducer(), nextID: value.NextProducerID, bumped: value.ClientTransactionVersion >= bumpedVersion,
	}
	for _, topic := range value.Topics {
		e.partitions = kafka.AppendPartitions(e.partitions, topic.Topic, topic.Partitions)
	}
	slices.SortFunc(e.partitions, kafka.ComparePartitions)
	value.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == previousEpochTag && len(field) == 2 {
			e.previous = Producer{value.PreviousProducerID, int16(binary.BigEndian.Uint16(field))}
		}
	})
	return key.TransactionalID, e, nil
}
