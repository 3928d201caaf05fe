package batch

import (
	"encoding/binary"
	"fmt"

	"github.com/rillog/rillog"
)

// Record is one decoded record. Its slices point into the batch, or into the
// fresh buffer that it was decompressed to, and have no spare capacity.
type Record struct {
	Offset    int64
	Timestamp int64 // Unix milliseconds, or -1
	Key       []byte
	Value     []byte
	// HeaderCount is the length of what Headers returns.
	HeaderCount int
	// LogAppendTime says that the broker set the timestamp.
	LogAppendTime bool

	headers []byte // encoded, and checked by Next
	payload []byte // key, value and headers, encoded
}

// Headers decodes a record's headers. It allocates only if there are any.
func Headers(r *Record) []rillog.Header {
	if r.HeaderCount == 0 {
		return nil
	}
	headers := make([]rillog.Header, r.HeaderCount)
	f := fields{buf: r.headers}
	for i := range headers {
		headers[i] = rillog.Header{Key: string(f.bytes()), Value: f.bytes()}
	}
	return headers
}

// Cursor walks the records of one batch. The zero value has none.
type Cursor struct {
	batch Batch
	rest  []byte
	left  int32
	err   error
}

// Records starts a walk, and refuses to decompress to more than limit bytes.
// It does not verify the checksum.
func (b Batch) Records(coder *Coder, limit int) (Cursor, error) {
	records := []byte(b[HeaderSize:])
	if b.Codec() != None && b.Count() != 0 {
		var err error
		if records, err = coder.decompress(b.Codec(), records, limit); err != nil {
			return Cursor{}, fmt.Errorf("batch at offset %d: %w", b.BaseOffset(), err)
		}
	}
	return Cursor{batch: b, rest: records, left: b.Count()}, nil
}

// Next decodes the next record into r. Once it returns false, check Err.
func (c *Cursor) Next(r *Record) bool { return c.decodeFast(r) || c.decode(r) }

func (c *Cursor) decode(r *Record) bool {
	if c.left <= 0 {
		if len(c.rest) > 0 && c.batch.Count() != 0 {
			return c.fail("has bytes after its last record")
		}
		return false
	}
	outer := fields{buf: c.rest}
	body := outer.bytes()
	if len(body) == 0 {
		return c.fail("has fewer records than it claims")
	}
	f := fields{buf: body[1:]}
	r.Timestamp = c.batch.baseTimestamp() + f.varint()
	if r.LogAppendTime = c.batch.LogAppendTime(); r.LogAppendTime {
		r.Timestamp = c.batch.MaxTimestamp()
	}
	delta := f.varint()
	r.Offset = c.batch.BaseOffset() + delta
	r.payload = f.buf
	r.Key = f.bytes()
	r.Value = f.bytes()
	count := f.varint()
	r.headers = f.buf
	for i := int64(0); i < count && !f.bad; i++ {
		if f.bytes() == nil {
			f.bad = true
		}
		f.bytes()
	}
	if f.bad || len(f.buf) > 0 || count < 0 || delta < 0 || delta > int64(c.batch.lastDelta()) {
		return c.fail("has a malformed record")
	}
	r.HeaderCount = int(count)
	c.rest = outer.buf
	c.left--
	return true
}

// decodeFast is Next for the common record: a valid one whose varints take at most three bytes.
// For any other record it returns false and has done nothing.
func (c *Cursor) decodeFast(r *Record) bool {
	if c.left <= 0 || c.batch.LogAppendTime() {
		return false
	}
	buf := c.rest
	size, at := shortVarint(buf, 0)
	end := at + size
	elapsed, at := shortVarint(buf, at+1)
	delta, payloadAt := shortVarint(buf, at)
	key, keyAt := shortVarint(buf, payloadAt)
	value, valueAt := shortVarint(buf, keyAt+max(key, 0))
	valueEnd := valueAt + max(value, 0)
	count, headersAt := shortVarint(buf, valueEnd)
	if at = headersAt; count != 0 {
		at = skipShortHeaders(buf, at, count)
	}
	if at != end || end > len(buf) || key < -1 || value < -1 || delta < 0 || delta > int(c.batch.lastDelta()) {
		return false
	}
	r.Offset, r.Timestamp, r.LogAppendTime = c.batch.BaseOffset()+int64(delta), c.batch.baseTimestamp()+int64(elapsed), false
	r.Key, r.Value, r.HeaderCount, r.headers, r.payload = nil, nil, count, buf[headersAt:end], buf[payloadAt:end:end]
	if key >= 0 {
		r.Key = buf[keyAt : keyAt+key : keyAt+key]
	}
	if value >= 0 {
		r.Value = buf[valueAt:valueEnd:valueEnd]
	}
	c.rest = buf[end:]
	c.left--
	return true
}

// skipShortHeaders returns where count headers at buf[at:] end. If it cannot, that is past the end of buf.
func skipShortHeaders(buf []byte, at, count int) int {
	for ; count > 0 && at < len(buf); count-- {
		key, keyAt := shortVarint(buf, at)
		value, valueAt := shortVarint(buf, keyAt+max(key, 0))
		if key < 0 || value < -1 {
			break
		}
		at = valueAt + max(value, 0)
	}
	if count != 0 {
		return len(buf) + 1
	}
	return at
}

// shortVarint reads up to three bytes at buf[at:]. If it cannot, next is past the end of buf.
func shortVarint(buf []byte, at int) (v, next int) {
	for shift := 0; shift < 21 && at < len(buf); shift += 7 {
		b := int(buf[at])
		at++
		if v |= b & 0x7f << shift; b < 0x80 {
			return v>>1 ^ -(v & 1), at
		}
	}
	return 0, len(buf) + 1
}

// Err is what ended the walk early, if anything did.
func (c *Cursor) Err() error { return c.err }

func (c *Cursor) fail(why string) bool {
	c.err = fmt.Errorf("%w: batch at offset %d %s", rillog.ErrCorrupt, c.batch.BaseOffset(), why)
	c.left, c.rest = 0, nil
	return false
}

// fields reads varints and byte strings. After a malformed one, bad stays set.
type fields struct {
	buf []byte
	bad bool
}

func (f *fields) varint() int64 {
	if len(f.buf) > 0 && f.buf[0] < 0x80 {
		v := int64(f.buf[0])
		f.buf = f.buf[1:]
		return v>>1 ^ -(v & 1)
	}
	v, n := binary.Varint(f.buf)
	if n <= 0 {
		f.bad = true
		return 0
	}
	f.buf = f.buf[n:]
	return v
}

func (f *fields) bytes() []byte {
	n := f.varint()
	if n < 0 || n > int64(len(f.buf)) {
		f.bad = f.bad || n != -1
		return nil
	}
	b := f.buf[:n:n]
	f.buf = f.buf[n:]
	return b
}
