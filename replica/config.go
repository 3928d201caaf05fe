package replica

import (
	"log/slog"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// Config is what the replicas need to know of the broker that holds them.
type Config struct {
	BrokerID int32
	Dir      string
	Logger   *slog.Logger
	// RetentionCheckInterval and CompactionCheckInterval are the times between passes. Zero takes the default.
	RetentionCheckInterval, CompactionCheckInterval time.Duration
	// Removed, unless nil, hears of what retention removes from the partitions led here. It must not block.
	Removed func(partition.Removal)

	// The rest is needed only for partitions with several replicas.
	View    *metadata.View
	Dialer  rillog.Dialer
	Reports Reports
	// MaxLag is replica.lag.time.max.ms, and FetchWait replica.fetch.wait.max.ms.
	// DiskTimeout is how long a call to the disk may take. Zero takes the default.
	MaxLag, FetchWait, DiskTimeout time.Duration
	// MaxBehind is replica.lag.max.messages, or zero for no limit.
	MaxBehind int64
}

// The defaults of a Host.
const (
	DefaultMaxLag      = 10 * time.Second
	DefaultFetchWait   = 500 * time.Millisecond
	DefaultDiskTimeout = 20 * time.Second
)
