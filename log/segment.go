package log

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	logSuffix       = ".log"
	offsetSuffix    = ".index"
	timeSuffix      = ".timeindex"
	compactedSuffix = ".compacted" // a segment that is yet to replace others
	copyingSuffix   = ".copying"   // a copy to be set aside, not yet whole
	fullScanSuffix  = ".holed"     // empty: its segment was written past its end, so its size proves nothing
)

// segment describes a segment's files, or a prefix of them. Its batches cover
// the offsets from base up to next without a gap.
type segment struct {
	base, next int64
	size       int64
	// maxTimestamp is the latest record's, or -1; maxTimestampAt ends its batch.
	maxTimestamp, maxTimestampAt int64
	created, modified            int64 // wall time
	// horizon is the earliest time at which compaction can drop a tombstone here, or 0.
	horizon int64
	index   indexState
}

func newSegment(base, now int64) segment {
	return segment{base: base, next: base, maxTimestamp: -1, created: now, modified: now,
		index: indexState{lastTimestamp: -1, checked: true}}
}

// newest is the time by which retention and compaction judge the segment.
func (s *segment) newest() int64 {
	if s.maxTimestamp < 0 {
		return s.modified
	}
	return s.maxTimestamp
}

func (l *Log) path(base int64, suffix string) string {
	return filepath.Join(l.dir, fmt.Sprintf("%020d%s", base, suffix))
}

// parseFileName splits the name of one of a segment's files.
func parseFileName(name string) (base int64, suffix string, ok bool) {
	digits, _, _ := strings.Cut(name, ".")
	n, err := strconv.ParseUint(digits, 10, 63)
	if err != nil || len(digits) != 20 {
		return 0, "", false
	}
	switch suffix = name[len(digits):]; suffix {
	case logSuffix, offsetSuffix, timeSuffix, compactedSuffix, copyingSuffix, fullScanSuffix:
		return int64(n), suffix, true
	}
	// The files of the index by key have a middle part.
	if last := filepath.Ext(suffix); last != suffix && (last == keysSuffix || last == keyingSuffix) {
		return int64(n), last, true
	}
	return 0, "", false
}
