package raft

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"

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

func encodeChecksummed[T any](v *T) []byte {
	buf := bytes.NewBuffer(make([]byte, headerSize, 256))
	codec.NewEncoder(buf, msgpack).MustEncode(v) // plain data always encodes
	data := buf.Bytes()
	data[4] = format
	binary.BigEndian.PutUint32(data, crc32.Checksum(data[4:], castagnoli))
	return data
}

func decodeChecksummed[T any](data []byte) (*T, error) { return decodeChecksummedInto(new(T), data) }

func decodeChecksummedInto[T any](v *T, data []byte) (*T, error) {
	if len(data) < headerSize || binary.BigEndian.Uint32(data) != crc32.Checksum(data[4:], castagnoli) {
		return nil, fmt.Errorf("%w: wrong checksum", rillog.ErrCorrupt)
	}
	if data[4] != format {
		return nil, fmt.Errorf("%w: format %d", rillog.ErrNewerFormat, data[4])
	}
	if err := codec.NewDecoderBytes(data[headerSize:], msgpack).Decode(v); err != nil {
		return nil, fmt.Errorf("%w: %w", rillog.ErrCorrupt, err)
	}
	return v, nil
}

func writeFrame[T any](w io.Writer, v *T) error {
	data := encodeChecksummed(v)
	_, err := w.Write(append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(data)), uint32(len(data))), data...))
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
	// Memory grows with what arrives, not with what was announced.
	data, err := io.ReadAll(io.LimitReader(r, size))
	if err != nil {
		return nil, err
	}
	return decodeChecksummed[T](data)
}
