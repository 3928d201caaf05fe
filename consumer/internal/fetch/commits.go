package fetch

import "github.com/rillog/rillog"

// OffsetCommit is an offset to commit for one partition.
type OffsetCommit struct {
	Key     rillog.TopicPartition
	TopicID rillog.TopicID
	Offset  int64
	Epoch   int32   // of the record before Offset, or -1
	cursor  *cursor // nil before the partition is assigned
}

func (c *cursor) offsetCommit(offset int64) OffsetCommit {
	return OffsetCommit{Key: c.key, TopicID: c.topicID, Offset: offset, Epoch: c.epochBefore(offset), cursor: c}
}

// Finished returns the offset after each partition's finished records, where that is not yet committed.
func (f *Fetcher) Finished() []OffsetCommit {
	return f.collectCommits(func(c *cursor) (int64, bool) {
		offset := c.finishedPrefix()
		return offset, offset != c.committed
	})
}

// AllFinished is Finished, and includes the offsets that are committed already.
func (f *Fetcher) AllFinished() []OffsetCommit {
	return f.collectCommits(func(c *cursor) (int64, bool) { return c.finishedPrefix(), true })
}

// FinishDelivered counts all records handed over as finished, and returns every position.
func (f *Fetcher) FinishDelivered() []OffsetCommit {
	return f.collectCommits(func(c *cursor) (int64, bool) {
		offset := c.position.Load()
		c.finish(offset)
		return offset, true
	})
}

// At returns commits of the given offsets, for those partitions that are being read. With
// finish, one that covers all that was handed over counts that as finished.
func (f *Fetcher) At(offsets map[rillog.TopicPartition]int64, finish bool) []OffsetCommit {
	f.mu.Lock()
	defer f.mu.Unlock()
	var commits []OffsetCommit
	for key, offset := range offsets {
		if c := f.cursors[key]; c != nil && c.present {
			commits = append(commits, c.offsetCommit(offset))
			if position := c.position.Load(); finish && offset >= position {
				c.finish(position)
			}
		}
	}
	return commits
}

func (f *Fetcher) collectCommits(offsetOf func(*cursor) (int64, bool)) []OffsetCommit {
	f.mu.Lock()
	defer f.mu.Unlock()
	var commits []OffsetCommit
	for _, c := range f.cursors {
		if c.present && c.resolved {
			if offset, ok := offsetOf(c); ok {
				commits = append(commits, c.offsetCommit(offset))
			}
		}
	}
	return commits
}

// Committed records that the group has stored these offsets.
func (f *Fetcher) Committed(commits []OffsetCommit) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range commits {
		if m.cursor != nil {
			m.cursor.committed = m.Offset
			m.cursor.committedThrough.Store(m.Offset)
		}
	}
}

// Release lets go of the records held since the last read ended. It reports,
// once, whether partitions have left since then with records read but not committed.
func (f *Fetcher) Release() (revokedUncommitted bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	unfinished := false
	for _, c := range f.reader.delivering {
		unfinished = unfinished || !c.dropped && c.finished.Load() < c.position.Load()
	}
	if !f.reading && !unfinished {
		f.held = false
		f.cond.Broadcast()
	}
	revokedUncommitted, f.revokedUncommitted = f.revokedUncommitted, false
	return revokedUncommitted
}

// LastCommitted is the committed offset of the current chunk's partition, as far as
// this pass through it has committed.
func (r *Reader) LastCommitted() int64 {
	r.f.mu.Lock()
	defer r.f.mu.Unlock()
	return r.cursor.committed
}

// CommitAt returns a commit of an offset in the current chunk's partition, or none if reading that has ended.
func (r *Reader) CommitAt(offset int64) []OffsetCommit {
	r.f.mu.Lock()
	defer r.f.mu.Unlock()
	if r.cursor.dropped || r.f.failed != nil {
		return nil
	}
	return []OffsetCommit{r.cursor.offsetCommit(offset)}
}
