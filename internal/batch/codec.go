package batch

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/rillog/rillog"
)

// Codec is a compression format, by Kafka's number for it.
type Codec int8

// The codecs.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

func (c Codec) String() string {
	if c < None || c > Zstd {
		return fmt.Sprintf("codec %d", int8(c))
	}
	return [...]string{"none", "gzip", "snappy", "lz4", "zstd"}[c]
}

// Coder keeps compressors between uses. The zero value is ready, is safe for
// concurrent use and starts no goroutine.
type Coder struct {
	writers  [Zstd + 1][maxEffort + 1]sync.Pool
	readers  [LZ4 + 1]sync.Pool
	zstdInto sync.Pool
	// reserve, if set, counts the memory of all that goes through unpack.
	reserve ReserveMemory
	// recoding, if set, has a slot for each Recode at once, so that a slow level cannot take all that memory.
	recoding chan struct{}
}

// NewBoundedCoder returns a Coder that bounds the memory that clients can make a broker use: Unpack,
// Inspect, Recode and Filter reserve what they decompress. It recodes at most n batches at a time.
func NewBoundedCoder(n int, reserve ReserveMemory) *Coder {
	return &Coder{reserve: reserve, recoding: make(chan struct{}, n)}
}

// Encoding is a codec with one of Kafka's compression levels for it, or 0 for the default.
type Encoding struct {
	Codec Codec
	Level int
}

const maxEffort = 9

// effort is the nearest level that the codec's library has, from 1 to maxEffort, or 0 for the default.
func (e Encoding) effort() int {
	level := e.Level
	switch {
	case level == 0:
		return 0
	case e.Codec == LZ4:
		level = (level + 1) / 2 // of 17
	case e.Codec == Zstd:
		level = int(zstd.EncoderLevelFromZstd(level))
	}
	return min(max(level, 1), maxEffort)
}

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

func newCompressor(codec Codec, effort int) (compressor, error) {
	switch codec {
	case Gzip:
		return gzip.NewWriterLevel(nil, cmp.Or(effort, gzip.DefaultCompression))
	case LZ4:
		w := lz4.NewWriter(nil)
		levels := [...]lz4.CompressionLevel{lz4.Fast, lz4.Level1, lz4.Level2, lz4.Level3, lz4.Level4, lz4.Level5, lz4.Level6, lz4.Level7, lz4.Level8, lz4.Level9}
		return w, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.CompressionLevelOption(levels[effort]))
	default:
		level := cmp.Or(zstd.EncoderLevel(effort), zstd.SpeedDefault)
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	}
}

// compress may use the memory of dst.
func (c *Coder) compress(codec Codec, dst, src []byte) ([]byte, error) {
	return c.encode(Encoding{Codec: codec}, dst, src)
}

// encode is compress at a chosen level.
func (c *Coder) encode(to Encoding, dst, src []byte) ([]byte, error) {
	codec, effort := to.Codec, to.effort()
	if codec <= None || codec > Zstd {
		return nil, fmt.Errorf("%w: %v", rillog.ErrUnsupportedCompression, codec)
	}
	if codec == Snappy {
		return snappy.Encode(dst, src), nil
	}
	w, ok := c.writers[codec][effort].Get().(compressor)
	if !ok {
		var err error
		if w, err = newCompressor(codec, effort); err != nil {
			return nil, fmt.Errorf("start %v: %w", codec, err)
		}
	}
	defer c.writers[codec][effort].Put(w)
	if z, ok := w.(*zstd.Encoder); ok {
		return z.EncodeAll(src, dst), nil // states the size in the frame, which some clients rely on
	}
	out := bytes.NewBuffer(dst)
	w.Reset(out)
	_, err := w.Write(src)
	if err = errors.Join(err, w.Close()); err != nil {
		return nil, fmt.Errorf("compress with %v: %w", codec, err)
	}
	return out.Bytes(), nil
}

var (
	errOverLimit    = errors.New("over the limit")
	errUnknownCodec = errors.New("unknown codec")
)

func (c *Coder) decompress(codec Codec, src []byte, limit int) (out []byte, err error) {
	switch codec {
	case Snappy:
		out, err = unsnappy(nil, src, limit)
	case Zstd:
		out, err = c.unzstd(src, limit)
	case Gzip, LZ4:
		out, err = c.inflate(codec, src, limit)
	default:
		err = errUnknownCodec
	}
	if err != nil {
		return nil, decompressError(codec, limit, err)
	}
	return out, nil
}

func decompressError(codec Codec, limit int, err error) error {
	switch {
	case errors.Is(err, errUnknownCodec):
		return fmt.Errorf("%w: %v", rillog.ErrUnsupportedCompression, codec)
	case errors.Is(err, errOverLimit):
		return fmt.Errorf("%w: it decompresses to more than %d bytes", rillog.ErrRecordTooLarge, limit)
	default:
		return fmt.Errorf("%w: %v: %w", rillog.ErrCorrupt, codec, err)
	}
}

type decompressor interface {
	io.Reader
	Reset(io.Reader) error
}

type lz4Reader struct{ *lz4.Reader }

func (r lz4Reader) Reset(src io.Reader) error {
	r.Reader.Reset(src)
	return nil
}

// readerOf is for Gzip and LZ4.
func (c *Coder) readerOf(codec Codec, src io.Reader) (decompressor, error) {
	r, ok := c.readers[codec].Get().(decompressor)
	switch {
	case ok:
	case codec == Gzip:
		r = new(gzip.Reader)
	default:
		r = lz4Reader{lz4.NewReader(nil)}
	}
	return r, r.Reset(src)
}

func (c *Coder) inflate(codec Codec, src []byte, limit int) ([]byte, error) {
	r, err := c.readerOf(codec, bytes.NewReader(src))
	if err != nil {
		return nil, err
	}
	out := bytes.NewBuffer(make([]byte, 0, min(4*len(src), limit)+bytes.MinRead))
	if _, err := out.ReadFrom(io.LimitReader(r, int64(limit)+1)); err != nil {
		return nil, err
	}
	if out.Len() > limit {
		return nil, errOverLimit
	}
	c.readers[codec].Put(r)
	return out.Bytes(), nil
}

// Java frames snappy blocks as the xerial library does; other clients send one raw block.
const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeaderSize = 16
)

// unsnappy reads each block's size before it allocates for it.
func unsnappy(out, src []byte, limit int) ([]byte, error) {
	if len(src) < xerialHeaderSize || string(src[:len(xerialMagic)]) != xerialMagic {
		return appendSnappyBlock(out, src, limit)
	}
	for src = src[xerialHeaderSize:]; len(src) > 0; {
		if len(src) < 4 || int64(binary.BigEndian.Uint32(src)) > int64(len(src)-4) {
			return nil, io.ErrUnexpectedEOF
		}
		end := 4 + int(binary.BigEndian.Uint32(src))
		var err error
		if out, err = appendSnappyBlock(out, src[4:end], limit); err != nil {
			return nil, err
		}
		src = src[end:]
	}
	return out, nil
}

func appendSnappyBlock(out, block []byte, limit int) ([]byte, error) {
	n, err := snappy.DecodedLen(block)
	if err != nil {
		return nil, err
	}
	if n > limit-len(out) {
		return nil, errOverLimit
	}
	out = slices.Grow(out, n)
	// Strict, because the lenient decoder takes extensions that other clients cannot read.
	_, err = snappy.DecodeStrict(out[len(out):len(out)+n], block)
	return out[:len(out)+n], err
}
