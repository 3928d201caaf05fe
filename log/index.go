package log

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"sort"

	"github.com/rillog/rillog/internal/batch"
)

// The indexes are in Kafka's formats, with offsets relative to the segment's base:
//
//	.index      last offset of a batch i32 | its position i32
//	.timeindex  latest timestamp so far i64 | last offset of the batch that has it i32
//
// They only save time. One that fails its checksum is rebuilt, and if that
// fails too, lookups start at the segment's beginning. So no error in writing
// one is reported. All of this file needs the write lock.
const (
	offsetEntrySize   = 8
	timeEntrySize     = 12
	indexFlushBytes   = 1 << 10
	indexBlockEntries = 256
)

// indexState describes a segment's indexes. Their files have no room for a checksum, so the manifest keeps it.
type indexState struct {
	lastPosition, lastTimestamp int64 // of the last entries
	offsets, times              indexFile
	// checked says that the files are known to match. It is not stored.
	checked bool
}

type indexFile struct {
	size, checksum int64
}

func (f *indexFile) grow(entry []byte) {
	f.size += int64(len(entry))
	f.checksum = int64(crc32.Update(uint32(f.checksum), castagnoli, entry))
}

// indexEntries are the last entries of a segment's indexes, not yet in the files.
type indexEntries struct {
	offsets, times []byte
}

// add accounts for a batch at the segment's end.
func (s *segment) add(b batch.Batch, interval int64, entries *indexEntries) {
	if b.Count() > 0 && b.MaxTimestamp() > s.maxTimestamp {
		s.maxTimestamp, s.maxTimestampAt = b.MaxTimestamp(), b.LastOffset()
	}
	if horizon, ok := b.DeleteHorizon(); ok && (s.horizon == 0 || horizon < s.horizon) {
		s.horizon = horizon
	}
	if x, be := &s.index, binary.BigEndian; s.size-x.lastPosition > interval {
		x.lastPosition = s.size
		entries.offsets = be.AppendUint32(be.AppendUint32(entries.offsets, uint32(b.LastOffset()-s.base)), uint32(s.size))
		x.offsets.grow(entries.offsets[len(entries.offsets)-offsetEntrySize:])
		if s.maxTimestamp > x.lastTimestamp {
			x.lastTimestamp = s.maxTimestamp
			entries.times = be.AppendUint32(be.AppendUint64(entries.times, uint64(s.maxTimestamp)), uint32(s.maxTimestampAt-s.base))
			x.times.grow(entries.times[len(entries.times)-timeEntrySize:])
		}
	}
	s.next, s.size = b.NextOffset(), s.size+int64(len(b))
}

// indexPart is one of a segment's two indexes.
type indexPart struct {
	indexFile
	path    string
	entries []byte
}

func (l *Log) indexParts(s *segment, entries indexEntries) [2]indexPart {
	return [2]indexPart{
		{s.index.offsets, l.path(s.base, offsetSuffix), entries.offsets},
		{s.index.times, l.path(s.base, timeSuffix), entries.times},
	}
}

// writeIndex writes a segment's last entries. It goes round the file cache,
// which would sync them: an index is cheaper to rebuild after a power cut.
func (l *Log) writeIndex(s *segment, entries indexEntries) (ok bool) {
	for _, part := range l.indexParts(s, entries) {
		f, err := l.store.fs.Create(part.path)
		if err != nil {
			return false
		}
		if _, err = f.WriteAt(part.entries, part.size-int64(len(part.entries))); err == nil {
			err = f.Truncate(part.size)
		}
		if closeErr := f.Close(); err != nil || closeErr != nil {
			return false
		}
	}
	return true
}

func (l *Log) trimIndex(s *segment) { l.writeIndex(s, indexEntries{}) }

func (l *Log) flushIndex() {
	if len(l.unflushed.offsets) == 0 {
		return
	}
	active := l.m.active()
	if !l.writeIndex(active, l.unflushed) {
		l.mu.Lock()
		active.index.checked = false
		l.mu.Unlock()
	}
	l.unflushed = indexEntries{l.unflushed.offsets[:0], l.unflushed.times[:0]}
}

// syncIndex saves rebuilding a sealed segment's index after a power cut.
func (l *Log) syncIndex(s *segment) {
	for _, part := range l.indexParts(s, indexEntries{}) {
		if part.size == 0 {
			continue
		}
		if f, err := l.store.fs.Open(part.path); err == nil {
			_, _ = f.Sync(), f.Close()
		}
	}
}

// indexed returns the indexes of the i-th segment, rebuilt if need be, and whether they can be trusted.
func (l *Log) indexed(i int) ([2]indexPart, bool) {
	s, last := &l.m.segments[i], i == len(l.m.segments)-1
	if !s.index.checked {
		if last {
			l.flushIndex()
		}
		state, ok := s.index, l.indexMatches(s)
		if !ok {
			state, ok = l.rebuildIndex(*s)
		}
		if !ok {
			return [2]indexPart{}, false
		}
		state.checked = true
		l.mu.Lock()
		s.index = state
		l.mu.Unlock()
	}
	if last {
		return l.indexParts(s, l.unflushed), true
	}
	return l.indexParts(s, indexEntries{}), true
}

func (l *Log) indexMatches(s *segment) bool {
	for _, part := range l.indexParts(s, indexEntries{}) {
		var found indexFile
		buf := make([]byte, min(part.size, 256<<10))
		for found.size < part.size {
			chunk := buf[:min(int64(len(buf)), part.size-found.size)]
			if l.store.files.ReadAt(part.path, chunk, found.size) != nil {
				return false
			}
			found.grow(chunk)
		}
		if found != part.indexFile {
			return false
		}
	}
	return true
}

func (l *Log) rebuildIndex(s segment) (indexState, bool) {
	l.store.logger.Info("rebuilding an index", "file", l.path(s.base, offsetSuffix))
	fresh, entries := newSegment(s.base, s.created), indexEntries{}
	err := l.scan(l.viewOf(s), 0, s.base, s.next, func(b batch.Batch) error {
		fresh.add(b, l.cfg.IndexBytes, &entries)
		return nil
	})
	l.forgetIndex(&s)
	return fresh.index, err == nil && l.writeIndex(&fresh, entries)
}

func (l *Log) forgetIndex(s *segment) {
	for _, part := range l.indexParts(s, indexEntries{}) {
		l.store.files.Forget(part.path)
	}
}

// lastBefore returns the last entry for which before holds, or nil.
func (l *Log) lastBefore(part indexPart, entrySize int, before func(entry []byte) bool) []byte {
	inFile := int(part.size) - len(part.entries)
	// A block costs little more to read than an entry, and serves the last steps of the search.
	var block []byte
	blockAt, blockSize, failed := -1, indexBlockEntries*entrySize, false
	entry := func(n int) []byte {
		at := n * entrySize
		if at >= inFile {
			return part.entries[at-inFile:][:entrySize]
		}
		if start := at - at%blockSize; start != blockAt {
			block, blockAt = slices.Grow(block[:0], blockSize)[:min(blockSize, inFile-start)], start
			failed = failed || l.store.files.ReadAt(part.path, block, int64(start)) != nil
		}
		return block[at-blockAt:][:entrySize]
	}
	n := sort.Search(int(part.size)/entrySize, func(n int) bool { return !before(entry(n)) })
	if n == 0 {
		return nil
	}
	if found := entry(n - 1); !failed && before(found) {
		return found
	}
	return nil
}

// nearest returns a place in the i-th segment that is not after offset.
func (l *Log) nearest(i int, offset int64) place {
	s, be := &l.m.segments[i], binary.BigEndian
	start := place{s.base, 0}
	parts, ok := l.indexed(i)
	if !ok {
		return start
	}
	entry := l.lastBefore(parts[0], offsetEntrySize, func(e []byte) bool { return s.base+int64(be.Uint32(e)) <= offset })
	if entry == nil {
		return start
	}
	v, h, position := l.viewOf(*s), make(batch.Batch, batch.HeaderSize), int64(be.Uint32(entry[4:]))
	if _, err := l.header(&v, h, position); err != nil || h.LastOffset() != s.base+int64(be.Uint32(entry)) {
		return start
	}
	return place{h.BaseOffset(), position}
}

// earlierThan returns an offset in the i-th segment below which every record is older than timestamp.
func (l *Log) earlierThan(i int, timestamp int64) int64 {
	s, be := &l.m.segments[i], binary.BigEndian
	l.mu.Lock()
	s.index.checked = false // unlike an offset entry, a time entry cannot be checked against its batch
	l.mu.Unlock()
	parts, ok := l.indexed(i)
	if !ok {
		return s.base
	}
	entry := l.lastBefore(parts[1], timeEntrySize, func(e []byte) bool { return int64(be.Uint64(e)) < timestamp })
	if entry == nil {
		return s.base
	}
	return s.base + int64(be.Uint32(entry[8:])) + 1
}
