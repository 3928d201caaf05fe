package batch

import (
	"hash/crc32"
	"sort"
)

// StretchBytes is about how much of a batch one checksum of an Outline covers.
const StretchBytes = 8 << 10

// Outline divides a verified batch into stretches of whole records, each with its own
// checksum, so that some of the records can be read again, and checked, without the rest.
type Outline struct {
	header    [HeaderSize]byte
	stretches []stretch
}

// stretch says where some records end: in the batch's bytes, in its records, and in its offsets.
type stretch struct {
	end, count, lastDelta int32
	checksum              uint32
}

// OutlineOf returns nil if the batch is compressed, malformed, or too small to gain by one.
func OutlineOf(b Batch) *Outline {
	if b.Codec() != None || b.Control() || b.Count() < 2 || len(b) < 2*StretchBytes {
		return nil
	}
	o := &Outline{header: [HeaderSize]byte(b), stretches: make([]stretch, 0, len(b)/StretchBytes+1)}
	var record Record
	records, start := Cursor{batch: b, rest: b[HeaderSize:], left: b.Count()}, HeaderSize
	for last := b.BaseOffset() - 1; records.Next(&record); last = record.Offset {
		if record.Offset <= last {
			return nil
		}
		if end := len(b) - len(records.rest); end-start >= StretchBytes || records.left == 0 {
			o.stretches = append(o.stretches, stretch{
				end: int32(end), count: b.Count() - records.left, lastDelta: int32(record.Offset - b.BaseOffset()),
				checksum: crc32.Checksum(b[start:end], castagnoli),
			})
			start = end
		}
	}
	if records.Err() != nil {
		return nil
	}
	o.stretches[len(o.stretches)-1].lastDelta = b.lastDelta() // compaction may have taken the last records
	return o
}

// Header is the header of the whole batch. It must not be changed.
func (o *Outline) Header() Batch { return o.header[:] }

// Footprint is about how much memory the Outline takes.
func (o *Outline) Footprint() int { return 192 + 16*cap(o.stretches) }

// Excerpt makes a batch of the stretch with an offset, which must be in the batch, and of as many more as fit in
// maxBytes. It looks like what compaction leaves, and its NextOffset is where to read on.
//
// Read must fill a buffer from a position in the whole batch. Excerpt returns nil if that fails, or gives other bytes.
func (o *Outline) Excerpt(offset int64, maxBytes int, read func(buf []byte, position int64) error) Batch {
	delta := offset - o.Header().BaseOffset()
	first := sort.Search(len(o.stretches), func(i int) bool { return int64(o.stretches[i].lastDelta) >= delta })
	before, last := stretch{end: HeaderSize}, first
	if first > 0 {
		before = o.stretches[first-1]
	}
	for last+1 < len(o.stretches) && HeaderSize+int(o.stretches[last+1].end-before.end) <= maxBytes {
		last++
	}
	b := make(Batch, HeaderSize+o.stretches[last].end-before.end)
	unchecked, start := b[copy(b, o.header[:]):], before.end
	if read(unchecked, int64(start)) != nil {
		return nil
	}
	for _, s := range o.stretches[first : last+1] {
		if crc32.Checksum(unchecked[:s.end-start], castagnoli) != s.checksum {
			return nil
		}
		unchecked, start = unchecked[s.end-start:], s.end
	}
	be.PutUint32(b[countAt:], uint32(o.stretches[last].count-before.count))
	be.PutUint32(b[lastDeltaAt:], uint32(o.stretches[last].lastDelta))
	b.setLengthAndCRC()
	return b
}
