package batch

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/pool"
)

// Builder encodes one batch. The zero value is ready to use.
type Builder struct {
	buf           []byte
	count         int32
	baseTimestamp int64
	maxTimestamp  int64
}

// Reset starts a new batch in the memory of buf, which may be nil.
func (b *Builder) Reset(buf []byte) { *b = Builder{buf: buf[:0]} }

// Move continues the batch in the memory of buf.
func (b *Builder) Move(buf []byte) { b.buf = append(buf[:0], b.buf...) }

// Count is the number of records added.
func (b *Builder) Count() int { return int(b.count) }

// Size is the size of the batch so far, before compression.
func (b *Builder) Size() int { return max(len(b.buf), HeaderSize) }

// recordOverhead is the most that a record's length, attributes, timestamp and offset take.
const recordOverhead = 5 + 1 + 10 + 5

// MaxRecordSize is the most by which Add can grow a batch.
func MaxRecordSize(key, value []byte, headers []rillog.Header) int {
	return recordOverhead + payloadSize(key, value, headers)
}

// SizeAlone is the exact size of an uncompressed batch of just this record.
func SizeAlone(key, value []byte, headers []rillog.Header) int {
	body := 3 + payloadSize(key, value, headers)
	return HeaderSize + varintSize(int64(body)) + body
}

func payloadSize(key, value []byte, headers []rillog.Header) int {
	size := bytesSize(len(key)) + bytesSize(len(value)) + varintSize(int64(len(headers)))
	for _, h := range headers {
		size += bytesSize(len(h.Key)) + bytesSize(len(h.Value))
	}
	return size
}

// Add copies a record into b. The timestamp is in Unix milliseconds.
func Add(b *Builder, timestamp int64, key, value []byte, headers []rillog.Header) {
	if b.count == 0 {
		b.buf = append(b.buf[:0], make([]byte, HeaderSize)...)
		b.baseTimestamp, b.maxTimestamp = timestamp, timestamp
	}
	buf := appendPrefix(b.buf, timestamp-b.baseTimestamp, int64(b.count), payloadSize(key, value, headers))
	buf = appendBytes(appendBytes(buf, key), value)
	buf = binary.AppendVarint(buf, int64(len(headers)))
	for _, h := range headers {
		buf = append(binary.AppendVarint(buf, int64(len(h.Key))), h.Key...)
		buf = appendBytes(buf, h.Value)
	}
	b.buf = buf
	b.count++
	b.maxTimestamp = max(b.maxTimestamp, timestamp)
}

// MarkTransactional is Batch.SetTransactional before Finish, which spares a second checksum.
// The builder must hold a record.
func (b *Builder) MarkTransactional() {
	be.PutUint16(b.buf[attributesAt:], Batch(b.buf).attributes()|transactionalFlag)
}

// Finish completes a batch of at least one record, in the builder's memory.
// Records that the codec does not shrink stay uncompressed. The coder may be
// nil with None.
func (b *Builder) Finish(p Producer, codec Codec, coder *Coder) (Batch, error) {
	out := Batch(b.buf)
	out.Place(0, -1)
	be.PutUint32(out[lastDeltaAt:], uint32(b.count-1))
	be.PutUint64(out[baseTimestampAt:], uint64(b.baseTimestamp))
	be.PutUint64(out[maxTimestampAt:], uint64(b.maxTimestamp))
	be.PutUint32(out[countAt:], uint32(b.count))
	out.putProducer(p)
	return out.pack(codec, coder)
}

// pack compresses the plain records of b in place, and sets its length and checksum.
func (b Batch) pack(codec Codec, coder *Coder) (Batch, error) {
	attributes := b.attributes() &^ codecMask
	if codec != None {
		records := b[HeaderSize:]
		scratch := pool.Get(int64(len(records)))
		defer scratch.Release()
		packed, err := coder.compress(codec, scratch.Bytes[:0], records)
		if err != nil {
			return nil, err
		}
		if len(packed) < len(records) {
			b = append(b[:HeaderSize], packed...)
			attributes |= uint16(codec)
		}
	}
	be.PutUint16(b[attributesAt:], attributes)
	b.setLengthAndCRC()
	return b, nil
}

// appendPrefix writes what precedes a record's key, and makes room for the rest.
func appendPrefix(buf []byte, timestampDelta, offsetDelta int64, payload int) []byte {
	body := 1 + varintSize(timestampDelta) + varintSize(offsetDelta) + payload
	buf = slices.Grow(buf, varintSize(int64(body))+body)
	buf = append(binary.AppendVarint(buf, int64(body)), 0)
	return binary.AppendVarint(binary.AppendVarint(buf, timestampDelta), offsetDelta)
}

func appendBytes(buf, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(buf, -1)
	}
	return append(binary.AppendVarint(buf, int64(len(b))), b...)
}

func bytesSize(n int) int { return varintSize(int64(n)) + n }

func varintSize(v int64) int { return (bits.Len64(uint64(v<<1^v>>63)|1) + 6) / 7 }
