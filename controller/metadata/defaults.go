package metadata

import "time"

// The times between checks that a zero in Config stands for.
const (
	DefaultRetentionCheck  = 30 * time.Second
	DefaultCompactionCheck = 15 * time.Second
)
