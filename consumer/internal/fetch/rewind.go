package fetch

import (
	"maps"
	"slices"

	"github.com/rillog/rillog"
)

// RevokedSinceRewind reports whether a partition has left with records read but not
// committed, since the last Rewind. A transaction may hold their results.
func (f *Fetcher) RevokedSinceRewind() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.revokedSinceRewind
}

// Rewind moves the partitions to the offsets that stored gives, and the others back to where reading them began.
func (f *Fetcher) Rewind(stored func([]rillog.TopicPartition) (map[rillog.TopicPartition]CommittedOffset, error)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	cursors := maps.Clone(f.cursors)
	f.mu.Unlock()
	offsets, err := stored(slices.Collect(maps.Keys(cursors)))
	f.mu.Lock()
	if err != nil {
		return err
	}
	for key, c := range cursors {
		if at, ok := offsets[key]; ok && !c.dropped {
			f.resume(key, at)
		} else if c.resolved && !c.dropped {
			f.open(key, Start{Value: c.startOffset, Exact: true})
		}
	}
	f.revokedSinceRewind, f.revokedUncommitted, f.held = false, false, f.held && f.reading
	f.replanFetches()
	return nil
}
