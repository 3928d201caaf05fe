package metadata

import "time"

// Defaults of broker settings, for the packages that apply them and the one that describes them.
const (
	DefaultPartitions            = 1
	DefaultOffsetsPartitions     = 16
	DefaultTransactionPartitions = 16
	DefaultLeaderRebalance       = 5 * time.Minute
	DefaultRetentionCheck        = 30 * time.Second
	DefaultCompactionCheck       = 15 * time.Second
)
