package broker

import (
	"cmp"
	"math"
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

func (r Replication) check() error {
	return cmp.Or(
		notNegative("replica.lag.time.max.ms", r.MaxLag),
		notNegative("replica.lag.max.messages", r.MaxLagRecords),
		notNegative("replica.fetch.wait.max.ms", r.FetchWait),
		notNegative("disk.timeout.ms", r.DiskTimeout),
	)
}

func (r Replication) withDefaults() Replication {
	r.MaxLag = cmp.Or(r.MaxLag, replica.DefaultMaxLag)
	r.FetchWait = cmp.Or(r.FetchWait, replica.DefaultFetchWait)
	r.DiskTimeout = cmp.Or(r.DiskTimeout, replica.DefaultDiskTimeout)
	return r
}

func replicationProperties() []property {
	const ms = time.Millisecond
	return []property{
		{"replica.lag.time.max.ms", duration(ms, 1, func(c *Config) *time.Duration { return &c.Replication.MaxLag })},
		{"replica.lag.max.messages", number(0, math.MaxInt64, func(c *Config) *int64 { return &c.Replication.MaxLagRecords })},
		{"replica.fetch.wait.max.ms", duration(ms, 1, func(c *Config) *time.Duration { return &c.Replication.FetchWait })},
		{"disk.timeout.ms", duration(ms, 1, func(c *Config) *time.Duration { return &c.Replication.DiskTimeout })},
	}
}
