package broker

import (
	"time"

	"github.com/rillog/rillog/broker/internal/disk"
)

// Storage bounds the broker's use of its disk, and governs the checking of what it holds.
type Storage struct {
	// BudgetBytes (disk.budget.bytes) is the most that the partitions, the journal and
	// the coordinator's files may take together. Writes beyond it get
	// rillog.ErrDiskFull. Zero means no limit.
	BudgetBytes int64
	// MinFreeBytes (disk.min.free.bytes) is what writes must leave free on the
	// file system. Zero means 512 MiB, or a twentieth of it if that is less.
	MinFreeBytes int64
	// ScrubInterval (disk.scrub.interval.ms) is the pause between two readings
	// of all data in search of damage. Zero means 24 hours. The first begins
	// 10 minutes after Open, or after this pause if that is shorter.
	ScrubInterval time.Duration
	// ScrubRate (disk.scrub.bytes.per.second) bounds that reading. Zero means 8 MiB a second.
	ScrubRate int64
	// DisableScrub leaves damage for readers to find (disk.scrub.enable=false).
	DisableScrub bool
}

func (s Storage) withDefaults() Storage { return Storage(disk.Settings(s).WithDefaults()) }
