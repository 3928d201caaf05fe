// Package exhaustive thins out such tests under -short. The race detector makes
// them five times slower, and learns as much from every few of their cases.
package exhaustive

import "testing"

// Step is how far a test moves through its cases: 1, or under -short the given step.
func Step[N int | int32 | int64 | uint64](short N) N {
	if testing.Short() {
		return short
	}
	return 1
}
