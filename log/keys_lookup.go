package log

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log/internal/keyindex"
)

// KeyedRecord is a record that was found by its key. Its memory is the caller's. It is wiring, and may change.
type KeyedRecord struct {
	Offset int64
	// Timestamp is in Unix milliseconds, or -1.
	Timestamp     int64
	LogAppendTime bool
	Value         []byte
	Headers       []rillog.Header
}

// Latest returns a key's last record, which may not be durable yet. It needs [Log.IndexKeys]. It is wiring, and may change.
func (l *Log) Latest(ctx context.Context, key []byte) (_ KeyedRecord, found bool, err error) {
	s := keySearch{key: key, newest: true}
	if err := l.search(ctx, &s); err != nil || len(s.found) == 0 {
		return KeyedRecord{}, false, err
	}
	return s.found[0], true, nil
}

// History returns a key's records from an offset on, oldest first. It stops once they have about maxBytes,
// and then says that there may be more. It needs [Log.IndexKeys]. It is wiring, and may change.
func (l *Log) History(ctx context.Context, key []byte, from int64, maxBytes int) (_ []KeyedRecord, more bool, err error) {
	s := keySearch{key: key, from: from, maxBytes: maxBytes}
	if err := l.search(ctx, &s); err != nil {
		return nil, false, err
	}
	return s.found, s.done(), nil
}

// keySearch is one lookup.
type keySearch struct {
	key    []byte
	newest bool
	// from is the lowest offset that is still wanted.
	from     int64
	maxBytes int

	found []KeyedRecord
	size  int
	// reading is the offset of the record that was last asked of a segment.
	reading int64
}

// keyedOverhead is what a record counts for beside its bytes.
const keyedOverhead = 64

func (s *keySearch) done() bool { return len(s.found) > 0 && (s.newest || s.size >= s.maxBytes) }

// errRecordMismatch says that a record is not what the index expects. Either of them may be damaged.
var errRecordMismatch = fmt.Errorf("%w, or a record differs from its entry", keyindex.ErrDamaged)

// maxRebuilds ends a lookup whose index is damaged again as fast as it is built.
const maxRebuilds = 1000

func (l *Log) search(ctx context.Context, s *keySearch) error {
	k, err := l.keyIndex()
	if err != nil {
		return err
	}
	for from, rebuilds := s.from, 0; ; {
		st, at, err := k.pinCurrent(ctx)
		if err != nil {
			return err
		}
		s.from, s.found, s.size = max(from, at.start), s.found[:0], 0
		failed, err := k.searchParts(ctx, st.beforeGap(), s)
		if l.unpin(); !isKeyDamage(err) {
			return vfs.Classify(err)
		}
		if errors.Is(err, errRecordMismatch) {
			// If it is the segment that is damaged, the index still serves the other keys.
			if _, err := l.Read(ctx, Range{From: s.reading, To: s.reading + 1}); err != nil && !errors.Is(err, rillog.ErrOffsetOutOfRange) {
				return err
			}
		}
		if rebuilds++; rebuilds > maxRebuilds {
			return fmt.Errorf("%w: %s keeps failing: %s", rillog.ErrStorage, l.keyPath(failed.file()), err.Error())
		}
		if err := k.discard(ctx, st.rewrites, failed, err); err != nil && !errors.Is(err, errRewritten) {
			return err
		}
	}
}

// searchParts needs the log pinned. With an error it returns the part that gave it.
func (k *keyIndex) searchParts(ctx context.Context, parts []*keyPart, s *keySearch) (*keyPart, error) {
	parts = parts[sort.Search(len(parts), func(i int) bool { return parts[i].Next > s.from }):]
	hash, entries := k.log.store.tuning.hash(s.key), make([]keyindex.Entry, 0, 16)
	for i := 0; i < len(parts) && !s.done(); i++ {
		p := parts[i]
		if s.newest {
			p = parts[len(parts)-1-i]
		}
		if p.run == nil || p.run.MayHold(hash) {
			if err := k.searchPart(ctx, p, s, hash, entries); err != nil {
				return p, err
			}
		}
	}
	return nil, nil
}

func (k *keyIndex) searchPart(ctx context.Context, p *keyPart, s *keySearch, hash uint32, entries []keyindex.Entry) (err error) {
	q := keyindex.Query{Hash: hash, First: uint32(max(s.from, p.From) - p.base), Last: uint32(p.Next - 1 - p.base), Newest: s.newest}
	// A compressed batch gives all its records with the key at once.
	unpacked := int64(-1)
	for more := true; more; {
		if p.run == nil {
			entries, more = p.memory.Find(q, entries)
		} else if entries, more, err = p.run.Find(q, entries); err != nil {
			return err
		}
		if s.newest {
			slices.Reverse(entries)
		}
		for _, e := range entries {
			switch s.reading = p.base + int64(e.Offset); {
			case e.Size > 0:
				err = k.readRecord(p, e, s)
			case int64(e.Position) != unpacked:
				unpacked, err = int64(e.Position), k.readCompressed(ctx, p, e, s)
			}
			if err != nil || s.done() || s.newest && e.Offset == q.First {
				return err
			}
			if s.newest {
				q.Last = e.Offset - 1
			} else {
				q.First = e.Offset + 1
			}
		}
	}
	return nil
}

func (k *keyIndex) readRecord(p *keyPart, e keyindex.Entry, s *keySearch) error {
	if e.Size > batch.MaxSize {
		return errRecordMismatch
	}
	raw := make([]byte, e.Size)
	if err := k.log.readAt(&view{file: p.segmentPath}, raw, int64(e.Position)); err != nil {
		return asMismatch(err)
	}
	var r batch.Record
	if keyindex.Checksum(raw) != e.Checksum || !batch.DecodeRecord(raw, &r) {
		return errRecordMismatch
	}
	if bytes.Equal(r.Key, s.key) {
		s.add(KeyedRecord{s.reading, e.Timestamp, e.LogAppendTime, r.Value, batch.Headers(&r)})
	}
	return nil
}

func (k *keyIndex) readCompressed(ctx context.Context, p *keyPart, e keyindex.Entry, s *keySearch) error {
	v, b := &view{segment: segment{size: p.End}, file: p.segmentPath}, make(batch.Batch, batch.HeaderSize)
	size, err := k.log.header(v, b, int64(e.Position))
	if err == nil {
		b = make(batch.Batch, size)
		err = k.log.readAt(v, b, int64(e.Position))
	}
	if err != nil {
		return asMismatch(err)
	}
	if b.Verify() != nil {
		return errRecordMismatch
	}
	return k.log.store.indexing.coder.Unpack(ctx, b, func(records batch.Cursor) error {
		var r, last batch.Record
		matches := false // the base offset is outside the checksum
		for records.Next(&r) {
			matches = matches || r.Offset == s.reading && r.Timestamp == e.Timestamp && k.log.store.tuning.hash(r.Key) == e.Hash
			if r.Offset < s.from || !bytes.Equal(r.Key, s.key) {
				continue
			}
			if last = r; !s.newest && !s.done() {
				s.add(copyRecord(&r))
			}
		}
		if s.newest && last.Key != nil {
			s.add(copyRecord(&last))
		}
		if records.Err() == nil && !matches {
			return errRecordMismatch
		}
		return records.Err()
	})
}

func asMismatch(err error) error {
	if errors.Is(err, rillog.ErrCorrupt) {
		return errRecordMismatch
	}
	return err
}

func copyRecord(r *batch.Record) KeyedRecord {
	headers := batch.Headers(r)
	for i := range headers {
		headers[i].Value = bytes.Clone(headers[i].Value)
	}
	return KeyedRecord{r.Offset, r.Timestamp, r.LogAppendTime, bytes.Clone(r.Value), headers}
}

func (s *keySearch) add(r KeyedRecord) {
	s.found, s.size = append(s.found, r), s.size+keyedOverhead+len(s.key)+len(r.Value)
	for _, h := range r.Headers {
		s.size += keyedOverhead + len(h.Key) + len(h.Value)
	}
}
