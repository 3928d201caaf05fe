package keyindex

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sort"
	"sync"
)

// A run's file, in which all numbers are big-endian:
//
//	blocks   32 entries each, the last maybe fewer, and a CRC-32C of them
//	fences   the first 8 bytes of each block
//	filter   u64 words
//	footer   the fields of footer | CRC-32C of the fences, the filter and those fields
//
//	entry    hash u32 | offset u32 | position u32 | size u32 | record's CRC-32C u32 | timestamp i64
//
// A block's checksum starts from its number and the run's span, so one that is out of place fails it.
const (
	version      = 1
	blockEntries = 32
	blockSize    = blockEntries*entrySize + crc32.Size
	footerSize   = 64
	// chunkBlocks is how many blocks are read at a time by whoever reads them all.
	chunkBlocks = 32
)

type footer struct {
	Span
	// Hashes counts the distinct ones.
	Entries, Hashes, FilterWords int64
	Version                      uint32
}

// ErrDamaged reports a file that is of no use, as one of another version is too.
var ErrDamaged = errors.New("the index by key fails its checksum")

// Run is an index in a file. It keeps a filter and the blocks' first keys in memory, and never changes.
type Run struct {
	footer
	file   io.ReaderAt
	fences []uint64
	filter filter
}

// Open reads what a Run keeps in memory.
func Open(file io.ReaderAt, size int64) (*Run, error) {
	r, tail := &Run{file: file}, make([]byte, footerSize+crc32.Size)
	if size < int64(len(tail)) {
		return nil, ErrDamaged
	}
	if _, err := file.ReadAt(tail, size-int64(len(tail))); err != nil {
		return nil, err
	}
	if _, err := binary.Decode(tail, be, &r.footer); err != nil || r.Version != version ||
		r.Entries < 0 || r.Entries > size || r.Hashes < 0 || r.Hashes > r.Entries || r.FilterWords < 1 || r.FilterWords > size || r.Size() != size {
		return nil, ErrDamaged
	}
	raw := make([]byte, size-r.blocksEnd()-crc32.Size)
	if _, err := file.ReadAt(raw, r.blocksEnd()); err != nil {
		return nil, err
	}
	if Checksum(raw) != be.Uint32(tail[footerSize:]) {
		return nil, ErrDamaged
	}
	words := make([]uint64, r.blocks()+r.FilterWords)
	for i := range words {
		words[i] = be.Uint64(raw[8*i:])
	}
	r.fences, r.filter = words[:r.blocks()], words[r.blocks():]
	return r, nil
}

func (f *footer) blocks() int64    { return (f.Entries + blockEntries - 1) / blockEntries }
func (f *footer) blocksEnd() int64 { return f.Entries*entrySize + f.blocks()*crc32.Size }

// Size is that of the file.
func (f *footer) Size() int64 {
	return f.blocksEnd() + 8*(f.blocks()+f.FilterWords) + footerSize + crc32.Size
}

func (f *footer) blockChecksum(number int64, entries []byte) uint32 {
	seed := mix(mix(uint64(f.From)^uint64(f.LastChecksum)<<32) + uint64(number))
	return crc32.Update(uint32(seed>>32), castagnoli, entries)
}

// readBlocks reads as many blocks from the first on as buf holds, and returns their entries without the checksums.
func (r *Run) readBlocks(first int64, buf []byte) ([]byte, error) {
	buf = buf[:min(int64(len(buf)), r.blocksEnd()-first*blockSize)]
	if _, err := r.file.ReadAt(buf, first*blockSize); err != nil {
		return nil, err
	}
	entries, number := buf[:0], first
	for block := range slices.Chunk(buf, blockSize) {
		own := block[:len(block)-crc32.Size]
		if r.blockChecksum(number, own) != be.Uint32(block[len(own):]) {
			return nil, fmt.Errorf("%w, in block %d", ErrDamaged, number)
		}
		entries, number = append(entries, own...), number+1
	}
	return entries, nil
}

var blockBuffers = sync.Pool{New: func() any { return new([blockSize]byte) }}

// MayHold is false if the run has no entry with the hash. It does not read the file.
func (r *Run) MayHold(hash uint32) bool { return r.filter.mayHold(hash) }

// Find returns some of the entries that q selects, in order of offset, and in the memory of into. They are the
// first ones, or with q.Newest the last. Unless more is set, there are no others; if it is, there is at least one.
func (r *Run) Find(q Query, into []Entry) (_ []Entry, more bool, err error) {
	into = into[:0]
	first, last := sortKey(q.Hash, q.First), sortKey(q.Hash, q.Last)
	target := first
	if q.Newest {
		target = last
	}
	// This is the last block that begins at or before the target, or -1.
	block, found := slices.BinarySearch(r.fences, target)
	if !found {
		block--
	}
	if !q.Newest {
		block = max(block, 0)
	}
	buf, _ := blockBuffers.Get().(*[blockSize]byte)
	defer blockBuffers.Put(buf)
	for ; block >= 0 && block < len(r.fences) && r.fences[block] <= last; block++ {
		entries, err := r.readBlocks(int64(block), buf[:])
		if err != nil {
			return nil, false, err
		}
		at := entrySize * sort.Search(len(entries)/entrySize, func(i int) bool { return be.Uint64(entries[i*entrySize:]) >= first })
		for ; at < len(entries) && be.Uint64(entries[at:]) <= last; at += entrySize {
			into = append(into, decodeEntry(entries[at:]))
		}
		if q.Newest {
			return into, len(into) > 0 && r.fences[block] > first, nil
		}
		if len(into) > 0 {
			return into, block+1 < len(r.fences) && r.fences[block+1] <= last, nil
		}
	}
	return into, false, nil
}

// Check reads every block. It tells progress of the bytes that it has read, and stops at its error.
func (r *Run) Check(progress func(bytes int) error) error {
	buf := make([]byte, chunkBlocks*blockSize)
	for first := int64(0); first < r.blocks(); first += chunkBlocks {
		entries, err := r.readBlocks(first, buf)
		if err == nil {
			err = progress(len(entries))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
