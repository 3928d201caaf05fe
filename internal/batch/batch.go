// Package batch reads and writes Kafka's version 2 record batches. A batch is
// encoded once, by the producer; those bytes are stored, copied and served.
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"

	"github.com/rillog/rillog"
)

// Positions of the header's fields. The checksum covers attributesAt onwards.
const (
	baseOffsetAt    = 0
	lengthAt        = 8
	leaderEpochAt   = 12
	magicAt         = 16
	checksumAt      = 17
	attributesAt    = 21
	lastDeltaAt     = 23
	baseTimestampAt = 27
	maxTimestampAt  = 35
	producerIDAt    = 43
	producerEpochAt = 51
	baseSequenceAt  = 53
	countAt         = 57

	// HeaderSize is the size of a batch without records.
	HeaderSize = 61
)

const (
	magic = 2

	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	deleteHorizonFlag = 0x40
)

// MaxSize bounds a batch, both as stored and decompressed.
const MaxSize = 64 << 20

// ErrShort reports bytes that end inside a batch, as a fetch reply's may.
var ErrShort = errors.New("batch is cut short")

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Batch is one encoded batch. Its accessors need only the first HeaderSize bytes.
type Batch []byte

// Peek checks the header at the start of buf and returns the size of its batch.
func Peek(buf []byte) (int, error) {
	if len(buf) > magicAt && buf[magicAt] != magic {
		return 0, fmt.Errorf("%w: batch has format version %d, not %d", rillog.ErrCorrupt, buf[magicAt], magic)
	}
	if len(buf) < HeaderSize {
		return 0, ErrShort
	}
	size := int64(be.Uint32(buf[lengthAt:])) + leaderEpochAt
	if size < HeaderSize || size > MaxSize {
		return 0, fmt.Errorf("%w: batch claims to be %d bytes long", rillog.ErrCorrupt, size)
	}
	return int(size), nil
}

// Next splits the first batch off buf, without verifying it.
func Next(buf []byte) (Batch, []byte, error) {
	size, err := Peek(buf)
	if err != nil {
		return nil, buf, err
	}
	if size > len(buf) {
		return nil, buf, ErrShort
	}
	return Batch(buf[:size:size]), buf[size:], nil
}

// Legacy reports whether buf starts with a message set of format 0 or 1.
func Legacy(buf []byte) bool { return len(buf) > magicAt && buf[magicAt] < magic }

// Verify checks the checksum, which covers neither the base offset nor the leader epoch.
func (b Batch) Verify() error {
	if crc32.Checksum(b[attributesAt:], castagnoli) != b.Checksum() {
		return fmt.Errorf("%w: batch at offset %d fails its checksum", rillog.ErrCorrupt, b.BaseOffset())
	}
	if b.lastDelta() < 0 || b.Count() < 0 {
		return fmt.Errorf("%w: batch at offset %d has a negative count", rillog.ErrCorrupt, b.BaseOffset())
	}
	return nil
}

func (b Batch) attributes() uint16   { return be.Uint16(b[attributesAt:]) }
func (b Batch) lastDelta() int32     { return int32(be.Uint32(b[lastDeltaAt:])) }
func (b Batch) baseTimestamp() int64 { return int64(be.Uint64(b[baseTimestampAt:])) }

// BaseOffset is the first offset that the batch spans.
func (b Batch) BaseOffset() int64 { return int64(be.Uint64(b[baseOffsetAt:])) }

// LastOffset is the last offset that the batch spans, even if compaction removed that record.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.lastDelta()) }

// NextOffset is the base offset of the batch that follows.
func (b Batch) NextOffset() int64 { return b.LastOffset() + 1 }

// LeaderEpoch is the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return int32(be.Uint32(b[leaderEpochAt:])) }

// Checksum is the stored CRC-32C.
func (b Batch) Checksum() uint32 { return be.Uint32(b[checksumAt:]) }

// Codec is the compression of the records.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecMask) }

// LogAppendTime reports whether every record takes MaxTimestamp, which the broker set.
func (b Batch) LogAppendTime() bool { return b.attributes()&logAppendTimeFlag != 0 }

// Transactional reports whether the batch is part of a transaction.
func (b Batch) Transactional() bool { return b.attributes()&transactionalFlag != 0 }

// Control reports whether the batch holds a marker in place of application records.
func (b Batch) Control() bool { return b.attributes()&controlFlag != 0 }

// DeleteHorizon is the time after which compaction may drop the batch's tombstones, if it has set one.
func (b Batch) DeleteHorizon() (int64, bool) {
	return b.baseTimestamp(), b.attributes()&deleteHorizonFlag != 0
}

// MaxTimestamp is the latest record timestamp, in Unix milliseconds, or -1.
func (b Batch) MaxTimestamp() int64 { return int64(be.Uint64(b[maxTimestampAt:])) }

// Count is the number of records.
func (b Batch) Count() int32 { return int32(be.Uint32(b[countAt:])) }

// Producer identifies the batch for deduplication.
func (b Batch) Producer() Producer {
	return Producer{
		ID:       int64(be.Uint64(b[producerIDAt:])),
		Epoch:    int16(be.Uint16(b[producerEpochAt:])),
		Sequence: int32(be.Uint32(b[baseSequenceAt:])),
	}
}

// LastSequence is the sequence number that goes with LastOffset.
func (b Batch) LastSequence() int32 { return AddSequence(b.Producer().Sequence, b.lastDelta()) }

// Place stamps the two fields that the leader owns. The checksum stays valid.
func (b Batch) Place(baseOffset int64, leaderEpoch int32) {
	be.PutUint64(b[baseOffsetAt:], uint64(baseOffset))
	be.PutUint32(b[leaderEpochAt:], uint32(leaderEpoch))
}

// SetProducer renumbers a finished batch.
func (b Batch) SetProducer(p Producer) {
	b.putProducer(p)
	b.setLengthAndCRC()
}

// SetMaxTimestamp corrects the header's latest timestamp. With logAppendTime
// it becomes the timestamp of every record.
func (b Batch) SetMaxTimestamp(millis int64, logAppendTime bool) {
	attributes := b.attributes() &^ logAppendTimeFlag
	if logAppendTime {
		attributes |= logAppendTimeFlag
	}
	be.PutUint16(b[attributesAt:], attributes)
	be.PutUint64(b[maxTimestampAt:], uint64(millis))
	b.setLengthAndCRC()
}

func (b Batch) putProducer(p Producer) {
	be.PutUint64(b[producerIDAt:], uint64(p.ID))
	be.PutUint16(b[producerEpochAt:], uint16(p.Epoch))
	be.PutUint32(b[baseSequenceAt:], uint32(p.Sequence))
}

func (b Batch) setLengthAndCRC() {
	be.PutUint32(b[lengthAt:], uint32(len(b)-leaderEpochAt))
	b[magicAt] = magic
	be.PutUint32(b[checksumAt:], crc32.Checksum(b[attributesAt:], castagnoli))
}

// Producer is a producer's identity and a batch's first sequence number.
type Producer struct {
	ID       int64
	Epoch    int16
	Sequence int32
}

// NoProducer marks a batch that is not idempotent.
func NoProducer() Producer { return Producer{ID: -1, Epoch: -1, Sequence: -1} }

// AddSequence adds n to a sequence number, which wraps from 2^31-1 to 0.
func AddSequence(sequence, n int32) int32 { return int32(uint32(sequence+n) & (1<<31 - 1)) }

// All yields the batches of buf, whose framing the caller has checked.
func All(buf []byte) iter.Seq[Batch] {
	return func(yield func(Batch) bool) {
		for {
			b, rest, err := Next(buf)
			if err != nil || !yield(b) {
				return
			}
			buf = rest
		}
	}
}
