package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
)

// A frame is one commit:
//
//	tag u64 | number u64 | payload size u32 | payload CRC u32 | header CRC u32 | payload
//
// The tag is the directory's random salt XOR the file's sequence number. So
// neither a frame from the file's earlier use nor a record that imitates one
// can pass. Numbers rise by one across files.
const headerSize = 28

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func putFrameHeader(frame []byte, tag, number uint64) {
	be.PutUint64(frame, tag)
	be.PutUint64(frame[8:], number)
	be.PutUint32(frame[16:], uint32(len(frame)-headerSize))
	be.PutUint32(frame[20:], crc32.Checksum(frame[headerSize:], castagnoli))
	be.PutUint32(frame[24:], crc32.Checksum(frame[:24], castagnoli))
}

func validHeader(h []byte, tag uint64) bool {
	return len(h) >= headerSize && be.Uint64(h) == tag && be.Uint32(h[24:]) == crc32.Checksum(h[:24], castagnoli)
}

func frameNumber(h []byte) uint64 { return be.Uint64(h[8:]) }

// readFrame returns the next frame in the memory of buf, or nil if what comes
// next, within left bytes, is not a whole valid frame.
func readFrame(r io.Reader, left int64, tag uint64, buf []byte) ([]byte, error) {
	if left < headerSize {
		return nil, nil
	}
	buf = slices.Grow(buf[:0], headerSize)[:headerSize]
	if _, err := io.ReadFull(r, buf); err != nil {
		return nil, err
	}
	size := int64(be.Uint32(buf[16:]))
	if !validHeader(buf, tag) || size > left-headerSize {
		return nil, nil
	}
	buf = slices.Grow(buf, int(size))[:headerSize+size]
	if _, err := io.ReadFull(r, buf[headerSize:]); err != nil {
		return nil, err
	}
	if be.Uint32(buf[20:]) != crc32.Checksum(buf[headerSize:], castagnoli) {
		return nil, nil
	}
	return buf, nil
}

// hasFrameAfter reports whether a frame numbered above number begins anywhere
// from a position on. Such a frame was written only once all before it were synced.
func hasFrameAfter(f io.ReaderAt, from, size int64, tag, number uint64) (bool, error) {
	const chunk = 32 << 10
	buf := make([]byte, chunk+headerSize)
	needle := be.AppendUint64(nil, tag)
	for ; from < size; from += chunk {
		n, err := f.ReadAt(buf, from)
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		for rest := buf[:n]; ; rest = rest[1:] {
			i := bytes.Index(rest, needle)
			if i < 0 {
				break
			}
			if rest = rest[i:]; validHeader(rest, tag) && frameNumber(rest) > number {
				return true, nil
			}
		}
	}
	return false, nil
}
