package log

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

// patch is a segment's bytes from a position on, which its file may lack.
type patch struct {
	at   int64
	data []byte
}

// segmentReader reads a segment as recovery would leave it. Bytes that nothing holds read as zeros.
type segmentReader struct {
	file     io.ReaderAt
	fileSize int64
	patches  []patch
	size     int64

	window   []byte
	windowAt int64
}

// peek returns up to n bytes, which are valid until the next call.
func (s *segmentReader) peek(at int64, n int) ([]byte, error) {
	end := min(at+int64(n), s.size)
	if at >= end {
		return nil, nil
	}
	if at < s.windowAt || end > s.windowAt+int64(len(s.window)) {
		size := int(min(max(int64(n), scanBytes), s.size-at))
		s.window, s.windowAt = slices.Grow(s.window[:0], size)[:size], at
		stored := max(0, min(int64(size), s.fileSize-at))
		if clear(s.window[stored:]); stored > 0 {
			if got, err := s.file.ReadAt(s.window[:stored], at); int64(got) < stored {
				s.window = s.window[:0]
				return nil, err
			}
		}
		for _, p := range s.patches {
			if from, to := max(at, p.at), min(at+int64(size), p.at+int64(len(p.data))); from < to {
				copy(s.window[from-at:], p.data[from-p.at:to-p.at])
			}
		}
	}
	return s.window[at-s.windowAt : end-s.windowAt], nil
}

// damagedRange is a part of a segment without a batch that can be trusted.
type damagedRange struct {
	position, size int64
	first, next    int64
	cause          string
}

// segmentScan goes through a segment, and finds the good batches on both sides of any damage.
type segmentScan struct {
	*segmentReader
	m *manifest
	// stored is the segment as listed. If it is open, more batches may follow
	// that, and invalid bytes from syncedSize on are a torn tail. The offset there is syncedEnd.
	stored                segment
	open                  bool
	syncedSize, syncedEnd int64
	// newEpochs lets batches add to the history, whose last entries may be lost.
	newEpochs bool
}

func (s *segmentScan) run(ctx context.Context, good func(batch.Batch) error, bad func(damagedRange) error) error {
	position, offset := int64(0), s.stored.base
	for position < s.size && (s.open || offset < s.stored.next) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		b, invalid, err := s.batchAt(position, offset, offset)
		if err != nil {
			return err
		}
		if invalid == nil {
			if epoch := int64(b.LeaderEpoch()); epoch > s.m.lastEpoch() {
				s.m.epochs = append(s.m.epochs, epochStart{epoch, offset})
			}
			position, offset = position+int64(len(b)), b.NextOffset()
			if err := good(b); err != nil {
				return err
			}
			continue
		}
		if s.open && position >= s.syncedSize {
			return nil
		}
		resume, err := s.resync(ctx, position, offset)
		if err != nil {
			return err
		}
		if resume.position < 0 {
			return bad(s.damagedToEnd(position, offset, invalid.Error()))
		}
		if err := bad(damagedRange{position: position, size: resume.position - position, first: offset, next: resume.offset, cause: invalid.Error()}); err != nil {
			return err
		}
		position, offset = resume.position, resume.offset
	}
	switch {
	case offset < s.stored.next || s.open && position < s.syncedSize:
		return bad(s.damagedToEnd(position, offset, fmt.Sprintf("the file has %d bytes, and %d were synced", s.size, s.syncedSize)))
	case position < s.size:
		return bad(damagedRange{position: position, size: s.size - position, first: offset, next: offset, cause: "there are bytes after the last batch"})
	}
	return nil
}

func (s *segmentScan) damagedToEnd(position, offset int64, cause string) damagedRange {
	return damagedRange{position: position, size: max(s.size, s.syncedSize) - position, first: offset, next: max(offset, s.stored.next, s.syncedEnd), cause: cause}
}

// batchAt returns the batch at a position if it is valid and begins at an offset from lowest to highest, or else why it is not.
func (s *segmentScan) batchAt(position, lowest, highest int64) (b batch.Batch, invalid, err error) {
	if b, err = s.peek(position, batch.HeaderSize); err != nil {
		return nil, nil, err
	}
	size, invalid := batch.Peek(b)
	if invalid != nil {
		return nil, invalid, nil
	}
	offset, epoch := b.BaseOffset(), b.LeaderEpoch()
	isNew := s.newEpochs && int64(epoch) > s.m.lastEpoch() && epochIndex(s.m.epochs, offset) == len(s.m.epochs)-1
	switch listed := epochAt(s.m.epochs, offset); {
	case offset < lowest || offset > highest:
		return nil, misplaced(b, lowest), nil
	case epoch != listed && !isNew:
		return nil, fmt.Errorf("batch at offset %d has leader epoch %d, not %d", offset, epoch, listed), nil
	case int64(size) > s.size-position:
		return nil, batch.ErrShort, nil
	}
	if b, err = s.peek(position, size); err != nil {
		return nil, nil, err
	}
	if invalid = b.Verify(); invalid == nil && !s.open && b.NextOffset() > s.stored.next {
		invalid = fmt.Errorf("batch at offset %d reaches past the segment's end at %d", offset, s.stored.next)
	}
	return b, invalid, nil
}

// resync finds the first good batch after the damaged one. Its position is -1 if there is none.
func (s *segmentScan) resync(ctx context.Context, position, offset int64) (place, error) {
	// A record can hold the bytes of a batch, so the damaged batch's own length goes first.
	header, err := s.peek(position, batch.HeaderSize)
	if err != nil {
		return place{}, err
	}
	if size, invalid := batch.Peek(header); invalid == nil {
		next := batch.Batch(header).NextOffset()
		if _, invalid, err := s.batchAt(position+int64(size), max(next, offset), next); err != nil || invalid == nil {
			return place{next, position + int64(size)}, err
		}
	}
	for at := position + 1; at+batch.HeaderSize <= s.size; at++ {
		if at%scanBytes == 0 && ctx.Err() != nil {
			return place{}, context.Cause(ctx)
		}
		if header, err = s.peek(at, batch.HeaderSize); err != nil {
			return place{}, err
		}
		if found := batch.Batch(header).BaseOffset(); found > offset && found-s.stored.base <= math.MaxInt32 && !batch.Legacy(header) {
			if ok, err := s.confirmedAt(at, found); ok || err != nil {
				return place{found, at}, err
			}
		}
	}
	return place{position: -1}, nil
}

// confirmedAt reports whether a valid batch lies at a position, and what follows
// it confirms its offset, which its checksum does not cover.
func (s *segmentScan) confirmedAt(position, offset int64) (bool, error) {
	b, invalid, err := s.batchAt(position, offset, offset)
	if invalid != nil || err != nil {
		return false, err
	}
	end, next := position+int64(len(b)), b.NextOffset()
	if end == s.stored.size || !s.open && end == s.size {
		return next == s.stored.next, nil
	}
	if s.open && end >= s.syncedSize {
		return end > s.syncedSize || next == s.syncedEnd, nil
	}
	after, err := s.peek(end, batch.HeaderSize)
	return len(after) == batch.HeaderSize && batch.Batch(after).BaseOffset() == next, err
}

// asError is for damage that is not to be passed over.
func (h damagedRange) asError(file string) error {
	return (&view{file: file}).damage(h.position, errors.New(withoutKind(h.cause)))
}

func withoutKind(problem string) string {
	return strings.TrimPrefix(problem, rillog.ErrCorrupt.Error()+": ")
}
