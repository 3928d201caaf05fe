package log

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

const (
	// scanBytes is how much a scan reads at a time.
	scanBytes = 1 << 20
	// largeBatch is the size from which a read pays for a look at the next
	// header, to save reading most of a batch that does not fit.
	largeBatch = 32 << 10
)

// view is a segment as it was at one moment. It stays valid while its user
// holds the write lock or is counted as a reader.
type view struct {
	segment
	file   string
	epochs []epochStart
}

func (l *Log) viewOf(s segment) view {
	if active := l.m.active(); active != nil && active.base == s.base {
		return view{s, l.activePath, l.m.epochs}
	}
	return view{s, l.path(s.base, logSuffix), l.m.epochs}
}

func (v *view) damage(position int64, cause error) error {
	if errors.Is(cause, rillog.ErrCorrupt) {
		return fmt.Errorf("%s at byte %d: %w", v.file, position, cause)
	}
	return fmt.Errorf("%s at byte %d: %w: %s", v.file, position, rillog.ErrCorrupt, cause.Error())
}

// readAt fills buf from the file and the tail.
func (l *Log) readAt(v *view, buf []byte, at int64) error {
	l.mu.Lock()
	if len(l.tail) > 0 && v.file == l.activePath {
		from, to := max(at, l.tailAt), min(at+int64(len(buf)), l.tailAt+int64(len(l.tail)))
		if from < to {
			copy(buf[from-at:], l.tail[from-l.tailAt:to-l.tailAt])
			clear(buf[to-at:]) // only a load on a full disk looks past the tail
			buf = buf[:from-at]
		}
	}
	l.mu.Unlock()
	if len(buf) == 0 {
		return nil
	}
	err := l.store.files.ReadAt(v.file, buf, at)
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		return v.damage(at, errors.New("the file is short or missing"))
	}
	return err
}

// header reads the header at a position, and returns its batch's size.
func (l *Log) header(v *view, h batch.Batch, position int64) (int64, error) {
	if v.size-position < batch.HeaderSize {
		return 0, v.damage(position, batch.ErrShort)
	}
	if err := l.readAt(v, h[:batch.HeaderSize], position); err != nil {
		return 0, err
	}
	size, err := batch.Peek(h)
	if err == nil && int64(size) > v.size-position {
		err = batch.ErrShort
	}
	if err != nil {
		return 0, v.damage(position, err)
	}
	return int64(size), nil
}

// span is a request for the batches from a position on.
type span struct {
	position int64
	offset   int64 // that the first batch must have
	limit    int64 // no batch that starts here or later is wanted
	maxBytes int64
	strict   bool // return nothing if the first batch is over maxBytes
}

// extent decides how many bytes to read.
func (l *Log) extent(v *view, s span) (int64, error) {
	h := make(batch.Batch, batch.HeaderSize)
	size, err := l.header(v, h, s.position)
	if err != nil || size > s.maxBytes && s.strict {
		return 0, err
	}
	total, most := size, min(s.maxBytes, v.size-s.position)
	for h.NextOffset() < s.limit && total < most {
		if size < largeBatch {
			return most, nil
		}
		// A bad header is left for the read that starts at it to report.
		if size, _ = l.header(v, h, s.position+total); size == 0 || total+size > most {
			break
		}
		total += size
	}
	return total, nil
}

// fetch reads whole, verified batches, into buf if they fit. It stops before
// damage, and reports it only when it comes first.
func (l *Log) fetch(v *view, s span, buf []byte) (batches []byte, next int64, err error) {
	size, err := l.extent(v, s)
	if size == 0 {
		return nil, s.offset, err
	}
	if int64(cap(buf)) < size {
		buf = make([]byte, size)
	}
	return l.fill(v, s, buf[:size])
}

// fill is fetch, once the extent is known.
func (l *Log) fill(v *view, s span, buf []byte) (batches []byte, next int64, err error) {
	if err := l.readAt(v, buf, s.position); err != nil {
		return nil, s.offset, err
	}
	good, next := 0, s.offset
	for good < len(buf) && next < s.limit {
		var b batch.Batch
		if b, _, err = batch.Next(buf[good:]); err == nil {
			err = v.verify(b, next)
		}
		if err != nil {
			break
		}
		good, next = good+len(b), b.NextOffset()
	}
	if good == 0 && err != nil {
		return nil, next, v.damage(s.position, err)
	}
	return buf[:good], next, nil
}

// verify checks every byte of a batch: those outside its checksum against the manifest.
func (v *view) verify(b batch.Batch, offset int64) error {
	if b.BaseOffset() != offset {
		return misplaced(b, offset)
	}
	if err := b.Verify(); err != nil {
		return err
	}
	if b.NextOffset() > v.next {
		return fmt.Errorf("batch at offset %d reaches past the segment's end at %d", offset, v.next)
	}
	if epoch := epochAt(v.epochs, offset); b.LeaderEpoch() != epoch {
		return fmt.Errorf("batch at offset %d has leader epoch %d, not %d", offset, b.LeaderEpoch(), epoch)
	}
	return nil
}

func misplaced(b batch.Batch, offset int64) error {
	return fmt.Errorf("batch has offset %d where %d belongs", b.BaseOffset(), offset)
}

// scan visits a segment's batches from a position on, up to limit. A batch is valid only during its call.
func (l *Log) scan(v view, position, offset, limit int64, visit func(batch.Batch) error) error {
	var buf []byte
	for position < v.size && offset < limit {
		var err error
		buf = slices.Grow(buf[:0], int(min(scanBytes, v.size-position)))
		if buf, offset, err = l.fetch(&v, span{position: position, offset: offset, limit: limit, maxBytes: scanBytes}, buf); err != nil {
			return err
		}
		for b := range batch.All(buf) {
			if err := visit(b); err != nil {
				return err
			}
		}
		position += int64(len(buf))
	}
	return nil
}
