package log

import (
	"context"
	"slices"
	"time"
)

// Retention says which of a log's oldest segments may go.
type Retention struct {
	// Before removes the segments whose newest record is older. One that holds a record
	// dated in the future counts from its last write. Zero removes none by time.
	Before time.Time
	// Bytes removes segments for as long as this much would be left. Zero removes none by size.
	Bytes int64
}

// Removal is what retention took: the offsets from From up to To, in segments of that many Bytes.
type Removal struct {
	From, To, Bytes int64
}

// Expire removes whole segments from the log's start, but never a record at
// keep or later. It is safe while others read, and works on a full disk.
func (l *Log) Expire(ctx context.Context, r Retention, keep int64) error {
	_, err := l.RemoveExpired(ctx, r, keep)
	return err
}

// RemoveExpired is [Log.Expire], and says what is known to be gone, also beside an error.
func (l *Log) RemoveExpired(ctx context.Context, r Retention, keep int64) (Removal, error) {
	if err := l.clampFutureTimes(ctx); err != nil {
		return Removal{}, err
	}
	now := l.store.wall()
	l.mu.Lock()
	due := l.m.expired(r, keep, now) > l.m.start
	l.mu.Unlock()
	if !due {
		return Removal{}, nil
	}
	removed := make(chan Removal, 1) // the work may outlast the call
	err := l.change(ctx, func() error {
		start, size := l.m.start, l.m.size()
		err := l.deleteBefore(l.m.expired(r, keep, now))
		removed <- Removal{From: start, To: l.m.start, Bytes: size - l.m.size()}
		return err
	})
	select {
	case gone := <-removed:
		return gone, err
	default:
		return Removal{}, err
	}
}

// expired returns the start that r leaves the log with.
func (m *manifest) expired(r Retention, keep, now int64) int64 {
	start, left, before := m.start, m.size(), r.Before.UnixMilli()
	for i := range m.segments {
		s := &m.segments[i]
		left -= s.size
		old := !r.Before.IsZero() && s.agesFrom(max(now, before)) < before
		spare := r.Bytes > 0 && left >= r.Bytes
		if s.size == 0 || s.next > keep || !old && !spare {
			break
		}
		start = s.next
	}
	return start
}

// agesFrom is the time of the segment's newest record, or of its last write while that record is
// dated after now. The earlier of the two would not do: the clock may have been behind at the write.
func (s *segment) agesFrom(now int64) int64 {
	if s.maxTimestamp > now {
		return s.modified
	}
	return s.newest()
}

// clampFutureTimes is for segments that were written while the broker's own clock was ahead, so that
// both of their times are in the future. They were written by now, and age from here on.
func (l *Log) clampFutureTimes(ctx context.Context) error {
	now := l.store.wall()
	ahead := func(s segment) bool { return s.maxTimestamp > now && s.modified > now }
	l.mu.Lock()
	wanted := slices.ContainsFunc(l.m.segments, ahead)
	l.mu.Unlock()
	if !wanted {
		return nil
	}
	return l.exclusively(ctx, func() error {
		now = l.store.wall() // a write may have come first
		l.mu.Lock()
		defer l.mu.Unlock()
		for i := range l.m.segments {
			if s := &l.m.segments[i]; ahead(*s) {
				s.created, s.modified = min(s.created, now), now
				l.store.changed.Store(true)
			}
		}
		return nil
	})
}
