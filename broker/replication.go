package broker

import (
	"cmp"
	"time"

	"github.com/rillog/rillog/replica"
)

// Replication governs how replicas copy each other.
type Replication struct {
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
}

func (r Replication) withDefaults() Replication {
	r.MaxLag = cmp.Or(r.MaxLag, replica.DefaultMaxLag)
	r.FetchWait = cmp.Or(r.FetchWait, replica.DefaultFetchWait)
	r.DiskTimeout = cmp.Or(r.DiskTimeout, replica.DefaultDiskTimeout)
	return r
}
