package fetch

import "github.com/rillog/rillog"

// Mark is an offset to commit for one partition.
type Mark struct {
	Key     rillog.TopicPartition
	TopicID rillog.TopicID
	Offset  int64
	Epoch   int32   // of the record before Offset, or -1
	cursor  *cursor // nil before the partition is assigned
}

func (c *cursor) mark(offset int64) Mark {
	return Mark{Key: c.key, TopicID: c.topicID, Offset: offset, Epoch: c.epochBefore(offset), cursor: c}
}

// Finished marks the end of the finished records, where that is not yet committed.
func (f *Fetcher) Finished() []Mark {
	return f.marks(func(c *cursor) (int64, bool) {
		offset := c.finishedPrefix()
		return offset, offset != c.committed
	})
}

// AllFinished marks the end of the finished records, committed or not.
func (f *Fetcher) AllFinished() []Mark {
	return f.marks(func(c *cursor) (int64, bool) { return c.finishedPrefix(), true })
}

// Handed marks every position, and counts the records before it as finished.
func (f *Fetcher) Handed() []Mark {
	return f.marks(func(c *cursor) (int64, bool) {
		offset := c.handed.Load()
		c.finish(offset)
		return offset, true
	})
}

// At marks the given offsets, of those partitions that are being read. With
// finish, one that covers all that was handed over counts that as finished.
func (f *Fetcher) At(offsets map[rillog.TopicPartition]int64, finish bool) []Mark {
	f.mu.Lock()
	defer f.mu.Unlock()
	var marks []Mark
	for key, offset := range offsets {
		if c := f.cursors[key]; c != nil && c.present {
			marks = append(marks, c.mark(offset))
			if handed := c.handed.Load(); finish && offset >= handed {
				c.finish(handed)
			}
		}
	}
	return marks
}

func (f *Fetcher) marks(offsetOf func(*cursor) (int64, bool)) []Mark {
	f.mu.Lock()
	defer f.mu.Unlock()
	var marks []Mark
	for _, c := range f.cursors {
		if c.present && c.resolved {
			if offset, ok := offsetOf(c); ok {
				marks = append(marks, c.mark(offset))
			}
		}
	}
	return marks
}

// Committed records that marks have been stored.
func (f *Fetcher) Committed(marks []Mark) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range marks {
		if m.cursor != nil {
			m.cursor.committed = m.Offset
			m.cursor.clean.Store(m.Offset)
		}
	}
}

// Release lets go of the records held since the last read ended. It reports,
// once, whether partitions have left since then with records read but not committed.
func (f *Fetcher) Release() (forfeited bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	unfinished := false
	for _, c := range f.reader.lent {
		unfinished = unfinished || !c.dropped && c.finished.Load() < c.handed.Load()
	}
	if !f.reading && !unfinished {
		f.held = false
		f.cond.Broadcast()
	}
	forfeited, f.forfeited = f.forfeited, false
	return forfeited
}

// Claimed is the committed offset of the current chunk's partition, as far as
// this pass through it has committed.
func (r *Reader) Claimed() int64 {
	r.f.mu.Lock()
	defer r.f.mu.Unlock()
	return r.cursor.committed
}

// Claim marks an offset in the current chunk's partition, unless reading it has ended.
func (r *Reader) Claim(offset int64) []Mark {
	r.f.mu.Lock()
	defer r.f.mu.Unlock()
	if r.cursor.dropped || r.f.failed != nil {
		return nil
	}
	return []Mark{r.cursor.mark(offset)}
}
