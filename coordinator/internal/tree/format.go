package tree

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

// Numbers are signed varints, and a path or data is a length and its bytes.
//
//	log entry: format zxid time {kind path data}...
//	snapshot:  format next-offset zxid {path data czxid mzxid pzxid ctime mtime version cversion}... crc
//
// A sequential node is logged as a plain one, followed by raiseCversion.
// A snapshot's nodes are sorted, so the root and each parent come first. Its
// crc is a big-endian CRC-32C of all before it. The log checks its own entries.
const format = 1

func checksum(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendVarint(b, n)
	}
	return b
}

func appendNode(b []byte, path string, data []byte) []byte {
	b = append(appendNumbers(b, int64(len(path))), path...)
	return append(appendNumbers(b, int64(len(data))), data...)
}

func encodeTxn(t txn) []byte {
	b := appendNumbers(nil, format, t.zxid, t.time)
	for _, op := range t.ops {
		b = appendNode(appendNumbers(b, int64(op.Kind)), op.Path, op.Data)
	}
	return b
}

func decodeTxn(b []byte) (txn, error) {
	r := newReader(b)
	t := txn{zxid: r.number(), time: r.number()}
	for r.more() {
		t.ops = append(t.ops, znode.Op{Kind: znode.Kind(r.number()), Path: string(r.bytes()), Data: bytes.Clone(r.bytes()), Version: znode.AnyVersion})
	}
	return t, r.err
}

// encodeSnapshot records ns as the result of all log entries before next.
func encodeSnapshot(ns *nodes, next int64) []byte {
	b := appendNumbers(nil, format, next, ns.zxid)
	for _, path := range slices.Sorted(maps.Keys(ns.byPath)) {
		n := ns.byPath[path]
		if s := n.stat; s.EphemeralOwner == 0 {
			b = appendNumbers(appendNode(b, path, n.data), s.Czxid, s.Mzxid, s.Pzxid, s.Ctime, s.Mtime, int64(s.Version), int64(s.Cversion))
		}
	}
	return binary.BigEndian.AppendUint32(b, checksum(b))
}

func decodeSnapshot(b []byte) (ns *nodes, next int64, err error) {
	end := len(b) - crc32.Size
	if end < 0 || checksum(b[:end]) != binary.BigEndian.Uint32(b[end:]) {
		return nil, 0, fmt.Errorf("%w: wrong checksum", rillog.ErrCorrupt)
	}
	r := newReader(b[:end])
	ns = newNodes()
	next, ns.zxid = r.number(), r.number()
	for r.more() {
		path := string(r.bytes())
		n := &node{data: bytes.Clone(r.bytes()), stat: znode.Stat{
			Czxid: r.number(), Mzxid: r.number(), Pzxid: r.number(), Ctime: r.number(), Mtime: r.number(),
			Version: int32(r.number()), Cversion: int32(r.number()),
		}}
		if path == znode.Root {
			ns.byPath[path].stat = n.stat
			continue
		}
		if _, err := ns.check([]znode.Op{{Kind: znode.Create, Path: path}}); err != nil {
			return nil, 0, asCorrupt(err)
		}
		ns.link(path, n)
	}
	return ns, next, r.err
}

// asCorrupt reports stored data that is intact but impossible. The cause keeps
// only its text, since its kind would blame the caller.
func asCorrupt(cause error) error { return fmt.Errorf("%w: %s", rillog.ErrCorrupt, cause.Error()) }

// reader returns zeros after its first error.
type reader struct {
	rest []byte
	err  error
}

func newReader(b []byte) *reader {
	r := &reader{rest: b}
	if version := r.number(); version > format {
		r.err = fmt.Errorf("%w: format %d, and this version reads %d", rillog.ErrNewerFormat, version, format)
	} else {
		r.require(version == format)
	}
	return r
}

func (r *reader) more() bool { return r.err == nil && len(r.rest) > 0 }

func (r *reader) require(ok bool) bool {
	if !ok && r.err == nil {
		r.err = fmt.Errorf("%w: malformed field", rillog.ErrCorrupt)
	}
	return r.err == nil
}

func (r *reader) number() int64 {
	n, size := binary.Varint(r.rest)
	if !r.require(size > 0) {
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *reader) bytes() []byte {
	size := r.number()
	if !r.require(size >= 0 && size <= int64(len(r.rest))) {
		return nil
	}
	b := r.rest[:size]
	r.rest = r.rest[size:]
	return b
}
