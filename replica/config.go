package replica

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/rillog/rillog"
)

// Config holds the settings of one broker's replicas. The zero value is ready to use.
type Config struct {
	// MaxLag (replica.lag.time.max.ms) is how long a follower may go without
	// catching up before it leaves the ISR. Zero means 10 seconds.
	MaxLag time.Duration
	// MaxLagRecords (replica.lag.max.messages) also removes a follower that is
	// more than this many records behind. Zero means no limit.
	MaxLagRecords int64
	// FetchWait (replica.fetch.wait.max.ms) is how long an idle follower's fetch
	// waits, and so how late it may learn the high watermark. Zero means 500 ms.
	FetchWait time.Duration
	// DiskTimeout (disk.timeout.ms) is how long a call to the disk may take before
	// the broker gives up its replicated partitions. Zero means 20 seconds.
	DiskTimeout time.Duration
	// RetentionCheckInterval is the time between passes of retention. Zero means 30 seconds.
	RetentionCheckInterval time.Duration
	// CompactionCheckInterval is the time between passes of compaction. Zero means 15 seconds.
	CompactionCheckInterval time.Duration
	// Logger hears of damage, truncations and what retention removes. Nil discards that.
	Logger *slog.Logger
}

// The defaults of a Config.
const (
	DefaultMaxLag                  = 10 * time.Second
	DefaultFetchWait               = 500 * time.Millisecond
	DefaultDiskTimeout             = 20 * time.Second
	DefaultRetentionCheckInterval  = 30 * time.Second
	DefaultCompactionCheckInterval = 15 * time.Second
)

func (c Config) check() error {
	return cmp.Or(
		notNegative("MaxLag", c.MaxLag),
		notNegative("MaxLagRecords", c.MaxLagRecords),
		notNegative("FetchWait", c.FetchWait),
		notNegative("DiskTimeout", c.DiskTimeout),
		notNegative("RetentionCheckInterval", c.RetentionCheckInterval),
		notNegative("CompactionCheckInterval", c.CompactionCheckInterval),
	)
}

func notNegative[N ~int64](field string, value N) error {
	if value < 0 {
		return fmt.Errorf("%w: replica.Config.%s is %v, and must not be negative", rillog.ErrInvalidConfig, field, value)
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.MaxLag = cmp.Or(c.MaxLag, DefaultMaxLag)
	c.FetchWait = cmp.Or(c.FetchWait, DefaultFetchWait)
	c.DiskTimeout = cmp.Or(c.DiskTimeout, DefaultDiskTimeout)
	c.RetentionCheckInterval = cmp.Or(c.RetentionCheckInterval, DefaultRetentionCheckInterval)
	c.CompactionCheckInterval = cmp.Or(c.CompactionCheckInterval, DefaultCompactionCheckInterval)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c
}
