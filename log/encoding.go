package log

import (
	"encoding/binary"
	"fmt"

	"github.com/rillog/rillog"
)

// codec reads or writes varints, so that one function gives each layout both ways.
type codec struct {
	buf          []byte
	reading, bad bool
}

func (c *codec) ints(fields ...*int64) {
	for _, f := range fields {
		if !c.reading {
			c.buf = binary.AppendVarint(c.buf, *f)
			continue
		}
		v, n := binary.Varint(c.buf)
		if n <= 0 {
			c.bad = true
			return
		}
		*f, c.buf = v, c.buf[n:]
	}
}

// count codes a length, which on reading cannot exceed the bytes that are left.
func (c *codec) count(n int) int {
	v := int64(n)
	if c.ints(&v); c.reading && (c.bad || v < 0 || v > int64(len(c.buf))) {
		c.bad = true
		return 0
	}
	return int(v)
}

// bytes reads without copying.
func (c *codec) bytes(b *[]byte) {
	if n := c.count(len(*b)); c.reading {
		*b, c.buf = c.buf[:n], c.buf[n:]
	} else {
		c.buf = append(c.buf, *b...)
	}
}

func (c *codec) text(s *string) {
	b := []byte(*s)
	c.bytes(&b)
	*s = string(b)
}

func codeList[T segment | epochStart | manifest](c *codec, list *[]T, code func(*T, *codec)) {
	n := c.count(len(*list))
	for i := 0; i < n && !c.bad; i++ {
		if c.reading {
			var zero T
			*list = append(*list, zero)
		}
		code(&(*list)[i], c)
	}
}

func (s *segment) code(c *codec) {
	x := &s.index
	c.ints(&s.base, &s.next, &s.size, &s.maxTimestamp, &s.maxTimestampAt, &s.created, &s.modified, &s.horizon,
		&x.lastPosition, &x.lastTimestamp, &x.offsets.size, &x.offsets.checksum, &x.times.size, &x.times.checksum)
}

func (e *epochStart) code(c *codec) { c.ints(&e.epoch, &e.offset) }

func (m *manifest) code(c *codec) {
	c.ints(&m.id, &m.revision, &m.generation, (*int64)(&m.pendingOp), &m.swapped, &m.start, &m.compacted, &m.syncedSize, &m.summaryEnd)
	c.ints(&m.purged, &m.purges, &m.watermark, (*int64)(&m.flags), &m.fallbackEnd, &m.syncedEnd)
	c.text(&m.name)
	c.text(&m.owner)
	c.bytes(&m.summary)
	c.bytes(&m.fallback)
	codeList(c, &m.segments, (*segment).code)
	codeList(c, &m.epochs, (*epochStart).code)
	if c.reading {
		m.summary, m.fallback = append([]byte(nil), m.summary...), append([]byte(nil), m.fallback...)
		c.bad = c.bad || !m.plausible()
	}
}

// plausible checks what the rest of the package takes for granted of a manifest.
func (m *manifest) plausible() bool {
	if checkName(m.name) != nil || m.start < 0 || m.pendingOp < opNone || m.pendingOp > opRemoved {
		return false
	}
	for i, s := range m.segments {
		contiguous := i == 0 && s.base <= m.start || i > 0 && s.base == m.segments[i-1].next
		if !contiguous || s.base < 0 || s.next < s.base || min(s.size, s.index.offsets.size, s.index.times.size) < 0 {
			return false
		}
	}
	return true
}

// The kinds of journal entry.
const (
	entryManifest int64 = iota + 1
	entryData
	entryTrim
)

// dataEntry says that a log's last segment is synced up to position, and has
// data after that. A large write leaves an entry without data, as its mark.
type dataEntry struct {
	id, generation, position int64
	watermark, end           int64
	data                     []byte
}

// appendHead encodes all but the data itself.
func (e *dataEntry) appendHead(buf []byte) []byte {
	for _, v := range [...]int64{entryData, e.id, e.generation, e.position, e.watermark, e.end, int64(len(e.data))} {
		buf = binary.AppendVarint(buf, v)
	}
	return buf
}

func encodeManifestEntry(m *manifest) []byte {
	c := codec{buf: binary.AppendVarint(nil, entryManifest)}
	m.code(&c)
	return c.buf
}

func (e *trimEntry) code(c *codec) { c.ints(&e.id, &e.revision, &e.start, &e.kept, &e.syncedSize) }

func encodeTrimEntry(m *manifest) []byte {
	c := codec{buf: binary.AppendVarint(nil, entryTrim)}
	e := trimEntry{id: m.id, revision: m.revision, start: m.start, kept: int64(len(m.segments)), syncedSize: m.syncedSize}
	e.code(&c)
	return c.buf
}

// manifests holds the latest manifest of each log, by id.
type manifests map[int64]manifest

func (latest manifests) note(m manifest) {
	if m.revision > latest[m.id].revision {
		latest[m.id] = m
	}
}

// noteTrim skips an entry that the checkpoint is already past.
func (latest manifests) noteTrim(e trimEntry) (ok bool) {
	m, known := latest[e.id]
	if !known || e.revision != m.revision+1 {
		return true
	}
	if ok = e.apply(&m); ok {
		latest[e.id] = m
	}
	return ok
}

// walkEntries decodes one commit, and brings latest up to date. A data entry's
// bytes are valid only during its call.
func walkEntries(entries []byte, latest manifests, onData func(dataEntry) error) error {
	c := codec{buf: entries, reading: true}
	for len(c.buf) > 0 && !c.bad {
		var kind int64
		switch c.ints(&kind); kind {
		case entryManifest:
			var m manifest
			if m.code(&c); !c.bad {
				latest.note(m)
			}
		case entryTrim:
			var e trimEntry
			e.code(&c)
			c.bad = c.bad || !latest.noteTrim(e)
		case entryData:
			var e dataEntry
			c.ints(&e.id, &e.generation, &e.position, &e.watermark, &e.end)
			c.bytes(&e.data)
			if c.bad = c.bad || e.position < 0; c.bad {
				break
			}
			if err := onData(e); err != nil {
				return err
			}
		default:
			c.bad = true
		}
	}
	if c.bad {
		return fmt.Errorf("%w: the journal has a malformed entry", rillog.ErrCorrupt)
	}
	return nil
}
