package batch

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/rillog/rillog/internal/base"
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
	writers, readers [Zstd + 1]sync.Pool
	// inspecting, if set, has a slot for each Inspect that may decompress at once.
	inspecting chan struct{}
}

// NewBoundedCoder returns a Coder whose Inspect decompresses at most n batches
// at a time, which bounds the memory that clients can make a broker use.
func NewBoundedCoder(n int) *Coder { return &Coder{inspecting: make(chan struct{}, n)} }

// compressor may use the memory of dst. As a function it links only those
// methods of a library's writer that it calls, which an interface would not.
type compressor func(dst, src []byte) ([]byte, error)

func newCompressor(codec Codec) (compressor, error) {
	switch codec {
	case Gzip:
		// The standard one: klauspost's is faster, but adds over 100 KB to every program.
		return streaming(gzip.NewWriter(nil)), nil
	case LZ4:
		w := lz4.NewWriter(nil)
		return streaming(w), w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
	default:
		z, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		// EncodeAll states the size in the frame, which some clients rely on.
		return func(dst, src []byte) ([]byte, error) { return z.EncodeAll(src, dst), nil }, err
	}
}

type writer interface {
	io.WriteCloser
	Reset(io.Writer)
}

func streaming(w writer) compressor {
	return func(dst, src []byte) ([]byte, error) {
		out := bytes.NewBuffer(dst)
		w.Reset(out)
		_, err := w.Write(src)
		err = errors.Join(err, w.Close())
		return out.Bytes(), err
	}
}

// compress may use the memory of dst.
func (c *Coder) compress(codec Codec, dst, src []byte) ([]byte, error) {
	if codec <= None || codec > Zstd {
		return nil, fmt.Errorf("%w: %v", base.ErrUnsupportedCompression, codec)
	}
	if codec == Snappy {
		return snappy.Encode(dst, src), nil
	}
	w, ok := c.writers[codec].Get().(compressor)
	if !ok {
		var err error
		if w, err = newCompressor(codec); err != nil {
			return nil, fmt.Errorf("start %v: %w", codec, err)
		}
	}
	defer c.writers[codec].Put(w)
	out, err := w(dst, src)
	if err != nil {
		return nil, fmt.Errorf("compress with %v: %w", codec, err)
	}
	return out, nil
}

var errOverLimit = errors.New("over the limit")

func (c *Coder) decompress(codec Codec, src []byte, limit int) (out []byte, err error) {
	switch codec {
	case Snappy:
		out, err = unsnappy(src, limit)
	case Gzip, LZ4, Zstd:
		out, err = c.inflate(codec, src, limit)
	default:
		return nil, fmt.Errorf("%w: %v", base.ErrUnsupportedCompression, codec)
	}
	switch {
	case errors.Is(err, errOverLimit):
		return nil, fmt.Errorf("%w: it decompresses to more than %d bytes", base.ErrRecordTooLarge, limit)
	case err != nil:
		return nil, fmt.Errorf("%w: %v: %w", base.ErrCorrupt, codec, err)
	}
	return out, nil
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

func newDecompressor(codec Codec) (decompressor, error) {
	switch codec {
	case Gzip:
		return new(gzip.Reader), nil
	case LZ4:
		return lz4Reader{lz4.NewReader(nil)}, nil
	default:
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxSize), zstd.WithDecoderLowmem(true))
	}
}

func (c *Coder) inflate(codec Codec, src []byte, limit int) ([]byte, error) {
	r, ok := c.readers[codec].Get().(decompressor)
	if !ok {
		var err error
		if r, err = newDecompressor(codec); err != nil {
			return nil, err
		}
	}
	if err := r.Reset(bytes.NewReader(src)); err != nil {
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
func unsnappy(src []byte, limit int) ([]byte, error) {
	if len(src) < xerialHeaderSize || string(src[:len(xerialMagic)]) != xerialMagic {
		return appendSnappyBlock(nil, src, limit)
	}
	var out []byte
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
