package log

import (
	"cmp"
	"slices"
	"sort"
)

// manifest says what a log's directory must hold. The journal records one at
// each roll, truncation, deletion and compaction, and the checkpoint one for each log.
type manifest struct {
	id          int64
	name, owner string
	// revision orders a log's manifests. At 0 the log has never been stored.
	revision int64
	// generation rises when the last segment changes identity or loses data.
	// Replay skips data of other generations.
	generation int64
	pendingOp  fileOp
	swapped    int64 // base of the segment that opSwap moves into place

	start int64
	// compacted is the first offset that compaction has not yet covered.
	compacted int64
	// purged is past the last tombstone or marker that compaction dropped, and purges counts the times it did.
	purged, purges int64
	// watermark is, as stored, the application's offset below which no truncation is expected.
	watermark int64
	flags     lossFlags
	// segments are contiguous, and only the last is written. As stored, the
	// last is a prefix known to be synced in its file; loading scans on from there.
	segments []segment
	// syncedSize is the size that the last segment must have once the journal is
	// replayed. Invalid bytes below it are damage; above it, a torn tail.
	syncedSize int64
	// epochs is the history of leader epochs, which batch checksums do not cover.
	epochs []epochStart

	// syncedEnd is, as stored, the offset at which the synced bytes end. It says what a damaged log has held.
	syncedEnd int64
	// summary is the application's digest of all below summaryEnd.
	summary    []byte
	summaryEnd int64
	// fallback is an earlier one, kept while the summary reaches past the watermark.
	fallback    []byte
	fallbackEnd int64
}

// lossFlags records reasons to think that a log lacks records that it once had.
type lossFlags int64

const (
	// flagUnsynced is stored before the first write that opts out of syncing, and removed by a clean close.
	flagUnsynced lossFlags = 1 << iota
	flagDamaged
)

// fileOp is work on the files that a manifest calls for. The manifest commits
// first, so recovery can finish the work; a second one records that it is done.
type fileOp int64

const (
	opNone     fileOp = iota
	opTruncate        // cut the last segment to its size, and remove unlisted ones
	opSwap            // move a compacted segment into place, and remove unlisted ones
	opRemove          // remove the directory
	opRemoved         // the directory was removed, and its name is free
)

type epochStart struct {
	epoch, offset int64
}

func (m *manifest) clone() manifest {
	c := *m
	c.segments, c.epochs = slices.Clone(m.segments), slices.Clone(m.epochs)
	return c
}

// active is the segment being written, or nil before the first append.
func (m *manifest) active() *segment {
	if len(m.segments) == 0 {
		return nil
	}
	return &m.segments[len(m.segments)-1]
}

func (m *manifest) end() int64 {
	if s := m.active(); s != nil {
		return s.next
	}
	return m.start
}

// holding is the index of the segment that holds offset, which must be in the log.
func (m *manifest) holding(offset int64) int {
	return sort.Search(len(m.segments), func(i int) bool { return m.segments[i].next > offset })
}

func (m *manifest) find(base int64) (int, bool) {
	return slices.BinarySearchFunc(m.segments, base, func(s segment, base int64) int { return cmp.Compare(s.base, base) })
}

// lastEpoch is the newest leader epoch, or -1.
func (m *manifest) lastEpoch() int64 {
	if len(m.epochs) == 0 {
		return -1
	}
	return m.epochs[len(m.epochs)-1].epoch
}

// epochIndex is the index of the epoch in force at offset, or -1.
func epochIndex(epochs []epochStart, offset int64) int {
	return sort.Search(len(epochs), func(i int) bool { return epochs[i].offset > offset }) - 1
}

func epochAt(epochs []epochStart, offset int64) int32 {
	if i := epochIndex(epochs, offset); i >= 0 {
		return int32(epochs[i].epoch)
	}
	return -1
}
