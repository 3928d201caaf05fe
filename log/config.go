package log

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/log/internal/keyindex"
)

// StoreConfig configures a Store.
type StoreConfig struct {
	// Logger hears of recoveries and of failures in the background. Nil is silent.
	Logger *slog.Logger
	// MaxOpenFiles bounds the segment and index files held open. Zero means 512, or a quarter
	// of the process's limit if that is less. Fewer are held when descriptors run out.
	MaxOpenFiles int
	// DecompressBytes bounds the memory in which compaction, and a broker on this store,
	// decompress batches. One that needs more goes alone. Zero means 128 MiB.
	DecompressBytes int64
	// FS holds the directory. Nil means the operating system's.
	FS rillog.FS
	// Clock gives the time of day, for timestamps and retention. Nil means time.Now.
	Clock func() time.Time
}

func (c StoreConfig) openFiles(descriptorLimit int) int {
	const most = 512
	return cmp.Or(c.MaxOpenFiles, min(most, (cmp.Or(descriptorLimit, 4*most)+3)/4))
}

// Config configures a Log. The zero value is durable.
type Config struct {
	// SegmentBytes (segment.bytes) is the size at which a new segment begins. Zero means 1 GiB.
	// Segments are at most a thirty-second of the volume, or 1 MiB if that is more.
	SegmentBytes int64
	// SegmentAge (segment.ms) is the age at which a new segment begins. Zero means 7 days.
	SegmentAge time.Duration
	// IndexBytes (index.interval.bytes) is the data between index entries. Zero means 4 KiB.
	IndexBytes int64
	// MaxIndexBytes (segment.index.bytes) is the size of an index at which a new segment begins. Zero means 10 MiB.
	MaxIndexBytes int64

	// FlushMessages (flush.messages) above 1 opts out of durability: appends
	// return once the operating system has them, and a sync starts after this
	// many records. They then survive a crash of the process, but not of the machine.
	FlushMessages int64
	// FlushInterval (flush.ms) above 0 also opts out, unless FlushMessages is 1.
	// A sync starts this long after an unsynced append.
	FlushInterval time.Duration

	// Owner is stored with a new log, and must match whenever it is opened.
	Owner string
	// Essential lets small appends use the space that is held back for a full
	// disk. It is for the metadata that deletions depend on.
	Essential bool
}

func (c Config) withDefaults() (Config, error) {
	switch {
	case c.SegmentBytes < 0 || c.SegmentBytes > math.MaxInt32:
		return c, fmt.Errorf("%w: SegmentBytes is %d, and must be from 0 to %d", rillog.ErrInvalidConfig, c.SegmentBytes, math.MaxInt32)
	case c.SegmentAge < 0 || c.IndexBytes < 0 || c.MaxIndexBytes < 0 || c.FlushMessages < 0 || c.FlushInterval < 0:
		return c, fmt.Errorf("%w: SegmentAge, IndexBytes, MaxIndexBytes, FlushMessages and FlushInterval cannot be negative", rillog.ErrInvalidConfig)
	}
	c.SegmentBytes = cmp.Or(c.SegmentBytes, 1<<30)
	c.SegmentAge = cmp.Or(c.SegmentAge, 7*24*time.Hour)
	c.IndexBytes = cmp.Or(c.IndexBytes, 4<<10)
	c.MaxIndexBytes = cmp.Or(c.MaxIndexBytes, 10<<20)
	if c.FlushMessages == 0 {
		c.FlushMessages = 1
		if c.FlushInterval > 0 {
			c.FlushMessages = math.MaxInt64
		}
	}
	return c, nil
}

func (c Config) optedOut() bool { return c.FlushMessages > 1 }

// tuning holds the thresholds that tests lower to reach rare paths.
type tuning struct {
	direct       int   // an append of this size skips the journal
	tail         int   // journalled bytes that a log holds back from its file
	journalBytes int64 // the most in the journal before a checkpoint
	appendBytes  int64 // appended by any path, before a checkpoint; bounds what recovery scans
	// The index by key writes a file after so many records, or bytes of the log. That bounds its memory, and what loading it scans.
	keyEntries int
	keyBytes   int64
	hash       func(key []byte) uint32
}

// journalFor is how much of the journal is used before a checkpoint. A short one
// is soon written over, which is cheaper than growing it, and soon replayed. But
// a checkpoint costs more with each log.
func (s *Store) journalFor(logs int) int64 {
	return min(s.journalLimit, 4<<20+int64(logs)*(512<<10))
}

func defaultTuning() tuning {
	return tuning{direct: 128 << 10, tail: 64 << 10, journalBytes: 64 << 20, appendBytes: 128 << 20,
		keyEntries: 16 << 10, keyBytes: 16 << 20, hash: keyindex.Hash}
}
