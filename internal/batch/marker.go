package batch

import (
	"math"
)

// Marker ends a producer's transaction on one partition.
type Marker struct {
	ProducerID    int64
	ProducerEpoch int16
	// CoordinatorEpoch is the leader epoch of the coordinator that sent the marker.
	CoordinatorEpoch int32
	Commit           bool
}

// A marker's key is a version and one of these; its value, a version and the coordinator's epoch.
const (
	abortType  = 0
	commitType = 1
)

// Batch encodes the marker as a control batch.
func (m Marker) Batch(timestamp int64) Batch {
	key := []byte{0, 0, 0, abortType}
	if m.Commit {
		key[3] = commitType
	}
	var builder Builder
	Add(&builder, timestamp, key, be.AppendUint32([]byte{0, 0}, uint32(m.CoordinatorEpoch)), nil)
	b, _ := builder.Finish(Producer{m.ProducerID, m.ProducerEpoch, -1}, None, nil) // only a codec can fail
	be.PutUint16(b[attributesAt:], transactionalFlag|controlFlag)
	b.setLengthAndCRC()
	return b
}

// Marker decodes a control batch that ends a transaction. It reports false for any other batch.
func (b Batch) Marker() (Marker, bool) {
	if !b.Control() || b.Codec() != None {
		return Marker{}, false
	}
	var r Record
	records, err := b.Records(nil, math.MaxInt)
	if err != nil || !records.Next(&r) || len(r.Key) < 4 || len(r.Value) < 6 || be.Uint16(r.Key[2:]) > commitType {
		return Marker{}, false
	}
	from := b.Producer()
	return Marker{from.ID, from.Epoch, int32(be.Uint32(r.Value[2:])), be.Uint16(r.Key[2:]) == commitType}, true
}

// SetTransactional makes a finished batch part of its producer's transaction.
func (b Batch) SetTransactional() {
	be.PutUint16(b[attributesAt:], b.attributes()|transactionalFlag)
	b.setLengthAndCRC()
}

// Emptied returns b's header without its records. It still tells a replica the producer's epoch and sequence.
func (b Batch) Emptied() Batch {
	out := append(Batch(nil), b[:HeaderSize]...)
	be.PutUint16(out[attributesAt:], b.attributes()&^(codecMask|deleteHorizonFlag))
	be.PutUint64(out[baseTimestampAt:], math.MaxUint64)
	be.PutUint32(out[countAt:], 0)
	out.setLengthAndCRC()
	return out
}
