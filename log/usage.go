package log

import "time"

// Used is the size of all segments and indexes, the journal and the checkpoint. It does not ask the disk.
// It is wiring, and may change.
func (s *Store) Used() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	total := s.journal.Size() + s.spare.size() + s.checkpointBytes.Load()
	for _, l := range s.logs {
		l.mu.Lock()
		for i := range l.m.segments {
			seg := &l.m.segments[i]
			total += seg.size + seg.index.offsets.size + seg.index.times.size
		}
		l.mu.Unlock()
		total += l.keyBytes()
	}
	return total
}

// PollDisk must have only one caller. It says for how long some call to the disk
// has at least been under way, and how many calls have failed so far.
// It is wiring, and may change.
func (s *Store) PollDisk(now time.Time) (time.Duration, int64) { return s.monitor.Poll(now) }

// BytesWritten counts what has been written to the store's files since it was opened.
func (s *Store) BytesWritten() int64 { return s.monitor.BytesWritten() }

// Stalled is how long writes and syncs have been under way without one ending.
func (s *Store) Stalled() time.Duration { return s.monitor.Stalled() }

// OnSync has fn told how long each later sync takes. It is wiring, and may change.
func (s *Store) OnSync(fn func(time.Duration)) { s.monitor.OnSync(fn) }
