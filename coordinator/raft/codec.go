package raft

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"sync"

	"github.com/hashicorp/go-msgpack/v2/codec"

	"github.com/rillog/rillog"
)

// Commands, messages, snapshots and the vote all have one checksummed encoding:
//
//	CRC-32C of the rest (4) | format (1) | MessagePack
//
// Structs are maps, keyed by the names in their codec tags. The library's own
// messages are keyed by its field names, as in its transport. testdata pins both.
// On a connection, a frame is a length (4) and then that many bytes of this encoding.
const (
	format     = 1
	headerSize = 5

	// smallFrame fits the messages of an idle cluster.
	smallFrame = 4 << 10
	// maxFrame fits maxAppend of the largest commands.
	maxFrame   = 16 << 20
	maxAppend  = 16
	maxCommand = 900 << 10
	// A snapshot follows its request in frames of snapshotChunk.
	snapshotChunk = 1 << 20
	maxSnapshot   = 1 << 30
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	msgpack    = &codec.MsgpackHandle{WriteExt: true}
)

// Making an encoder or a decoder costs as much as the heartbeat that it is for.
var (
	encoders = sync.Pool{New: func() any {
		e := new(encoder)
		e.Encoder = codec.NewEncoderBytes(&e.out, msgpack)
		return e
	}}
	decoders = sync.Pool{New: func() any { return codec.NewDecoderBytes([]byte{}, msgpack) }}
)

type encoder struct {
	*codec.Encoder
	out []byte
}

func encodeChecksummed[T any](v *T) []byte { return encodeAfter(0, v) }

// encodeAfter leaves room for a prefix.
func encodeAfter[T any](prefix int, v *T) []byte {
	e, _ := encoders.Get().(*encoder)
	e.ResetBytes(&e.out)
	e.MustEncode(v) // plain data always encodes
	all := append(make([]byte, prefix+headerSize, prefix+headerSize+len(e.out)), e.out...)
	if len(e.out) <= smallFrame {
		encoders.Put(e)
	}
	data := all[prefix:]
	data[4] = format
	binary.BigEndian.PutUint32(data, crc32.Checksum(data[4:], castagnoli))
	return all
}

func decodeChecksummed[T any](data []byte) (*T, error) { return decodeChecksummedInto(new(T), data) }

func decodeChecksummedInto[T any](v *T, data []byte) (*T, error) {
	if len(data) < headerSize || binary.BigEndian.Uint32(data) != crc32.Checksum(data[4:], castagnoli) {
		return nil, fmt.Errorf("%w: wrong checksum", rillog.ErrCorrupt)
	}
	if data[4] != format {
		return nil, fmt.Errorf("%w: format %d", rillog.ErrNewerFormat, data[4])
	}
	d, _ := decoders.Get().(*codec.Decoder)
	d.ResetBytes(data[headerSize:])
	if err := d.Decode(v); err != nil {
		return nil, fmt.Errorf("%w: %w", rillog.ErrCorrupt, err)
	}
	if len(data) <= smallFrame { // it keeps hold of data
		decoders.Put(d)
	}
	return v, nil
}

func writeFrame[T any](w io.Writer, v *T) error {
	frame := encodeAfter(4, v)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	_, err := w.Write(frame)
	return err
}

func readFrame[T any](r io.Reader) (*T, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(head[:]))
	if size > maxFrame {
		return nil, fmt.Errorf("%w: a frame of %d bytes, and the limit is %d", rillog.ErrInvalidRequest, size, maxFrame)
	}
	data, err := readBody(r, size)
	if err != nil {
		return nil, err
	}
	return decodeChecksummed[T](data)
}

func readBody(r io.Reader, size int64) ([]byte, error) {
	if size > smallFrame { // memory grows with what arrives, not with what was announced
		return io.ReadAll(io.LimitReader(r, size))
	}
	data := make([]byte, size)
	_, err := io.ReadFull(r, data)
	return data, err
}
