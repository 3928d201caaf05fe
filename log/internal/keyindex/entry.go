// Package keyindex maps the hashes of keys to the places of their records in a segment. New
// entries collect in a [Memory], which is then written as a sorted [Run]; runs are merged into larger ones.
//
// Keys can share a hash, so whoever reads a record must compare its key.
package keyindex

import (
	"encoding/binary"
	"hash/crc32"
	"hash/fnv"
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Entry says where one record is.
type Entry struct {
	Hash uint32
	// Offset counts from the segment's base.
	Offset uint32
	// Position, Size and Checksum are those of the record's own bytes, so that the rest of
	// its batch need not be read. In a compressed batch Size is 0, and Position is the batch's.
	Position, Size, Checksum uint32
	// Timestamp is here because the record holds only its distance from the batch's. So is LogAppendTime.
	Timestamp     int64
	LogAppendTime bool
}

const (
	entrySize = 28
	// logAppendTimeBit is stored in the size, which never reaches it.
	logAppendTimeBit = 1 << 31
)

// Hash is stored, so it must never change.
func Hash(key []byte) uint32 {
	h := fnv.New64a()
	_, _ = h.Write(key) // it cannot fail
	return uint32(mix(h.Sum64()) >> 32)
}

// mix spreads every bit of x over the high bits of the result.
func mix(x uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	x = (x ^ x>>32) * odd
	return (x ^ x>>29) * odd
}

// Checksum is what an Entry holds of a record's bytes.
func Checksum(record []byte) uint32 { return crc32.Checksum(record, castagnoli) }

// sortKey orders entries by hash, and then by offset. It is the first eight bytes of an encoded one.
func sortKey(hash, offset uint32) uint64 { return uint64(hash)<<32 | uint64(offset) }

func (e *Entry) appendTo(buf []byte) []byte {
	size := e.Size
	if e.LogAppendTime {
		size |= logAppendTimeBit
	}
	buf = be.AppendUint64(buf, sortKey(e.Hash, e.Offset))
	buf = be.AppendUint32(be.AppendUint32(be.AppendUint32(buf, e.Position), size), e.Checksum)
	return be.AppendUint64(buf, uint64(e.Timestamp))
}

func decodeEntry(b []byte) Entry {
	size := be.Uint32(b[12:])
	return Entry{
		Hash: be.Uint32(b), Offset: be.Uint32(b[4:]), Position: be.Uint32(b[8:]), Size: size &^ logAppendTimeBit,
		Checksum: be.Uint32(b[16:]), Timestamp: int64(be.Uint64(b[20:])), LogAppendTime: size&logAppendTimeBit != 0,
	}
}

// Span is the run of whole batches, within one segment, that an index covers.
type Span struct {
	// From and Next bound its offsets.
	From, Next int64
	// End is the position after its last batch.
	End int64
	// LastPosition and LastChecksum are its last batch's. They tie a file to the bytes that it was made from.
	LastPosition int64
	LastChecksum uint32
}

// Query selects the entries of one hash whose offsets, counted from the segment's base, are from First to Last.
type Query struct {
	Hash, First, Last uint32
	// Newest asks for the last of them, and not the first.
	Newest bool
}
