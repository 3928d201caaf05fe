package batch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/rillog/rillog/internal/pool"
)

// ReserveMemory waits until that many bytes may be used, and counts them until release is called.
type ReserveMemory func(ctx context.Context, bytes int64) (release func(), err error)

const (
	// firstGuess is how many times its size a batch is at first taken to unpack to.
	firstGuess = 16
	// lz4Blocks is what a reader takes for the largest blocks of LZ4, whatever they hold.
	lz4Blocks = 8 << 20
	// maxZstdWindow is what level 22 declares, and the most that libzstd reads by default. It takes no memory here.
	maxZstdWindow = 128 << 20
)

// Unpack shows use the batch's records, which are valid only until it returns. What they
// take counts against a bounded Coder until then, so use must not call Unpack.
func (c *Coder) Unpack(ctx context.Context, b Batch, use func(Cursor) error) error {
	return c.unpack(ctx, b, 1, use)
}

// unpack is for a use that holds as many copies of the records. Their size is not known
// beforehand, so it tries ever larger buffers, and holds none while it waits for the next.
func (c *Coder) unpack(ctx context.Context, b Batch, copies int64, use func(Cursor) error) error {
	src := []byte(b[HeaderSize:])
	if b.Codec() == None || b.Count() == 0 {
		return use(Cursor{batch: b, rest: src, left: b.Count()})
	}
	for size := firstBuffer(b.Codec(), src); ; size = min(4*size, MaxSize) {
		if fits, err := c.unpackWithin(ctx, b, size, copies, use); fits {
			return err
		}
	}
}

// firstBuffer is the size of the first buffer that src is tried in.
func firstBuffer(codec Codec, src []byte) int64 {
	size := firstGuess * int64(len(src))
	if h := new(zstd.Header); codec == Zstd && h.Decode(src) == nil && h.HasFCS {
		size = int64(min(h.FrameContentSize, MaxSize))
	}
	return min(pool.Capacity(size), MaxSize)
}

// unpackWithin reports false only if a larger size may do.
func (c *Coder) unpackWithin(ctx context.Context, b Batch, size, copies int64, use func(Cursor) error) (fits bool, err error) {
	if c.reserve != nil {
		cost := size * copies
		if b.Codec() == LZ4 {
			cost += lz4Blocks
		}
		release, err := c.reserve(ctx, cost)
		if err != nil {
			return true, err
		}
		defer release()
	}
	buf := pool.Get(size)
	defer buf.Release()
	records, err := c.decompressInto(b.Codec(), buf.Bytes, b[HeaderSize:])
	switch {
	case errors.Is(err, errOverLimit) && size < MaxSize:
		return false, nil
	case err != nil:
		return true, fmt.Errorf("batch at offset %d: %w", b.BaseOffset(), decompressError(b.Codec(), MaxSize, err))
	}
	return true, use(Cursor{batch: b, rest: records, left: b.Count()})
}

// decompressInto uses no more of dst than its length.
func (c *Coder) decompressInto(codec Codec, dst, src []byte) ([]byte, error) {
	switch codec {
	case Snappy:
		return unsnappy(dst[:0], src, len(dst))
	case Zstd:
		return c.unzstdInto(dst, src)
	case Gzip, LZ4:
		return c.inflateInto(codec, dst, src)
	default:
		return nil, errUnknownCodec
	}
}

// unzstd returns memory that the caller keeps.
func (c *Coder) unzstd(src []byte, limit int) ([]byte, error) {
	for size := firstBuffer(Zstd, src); ; size *= 4 {
		buf := pool.Get(min(size, int64(limit)))
		out, err := c.unzstdInto(buf.Bytes, src)
		if err == nil {
			out = bytes.Clone(out)
		}
		if buf.Release(); !errors.Is(err, errOverLimit) || size >= int64(limit) {
			return out, err
		}
	}
}

// unzstdInto needs no window beside dst. A stream would allocate whatever the frame asks for.
func (c *Coder) unzstdInto(dst, src []byte) (out []byte, err error) {
	d, ok := c.zstdInto.Get().(*zstd.Decoder)
	if !ok {
		d, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow),
			zstd.WithDecoderLowmem(true), zstd.WithDecodeAllCapLimit(true))
		if err != nil {
			return nil, err
		}
	}
	// A block that crosses the end of dst fails with an error like that of a corrupt one.
	const maxBlock = 128 << 10
	out, err = d.DecodeAll(src, dst[:0:len(dst)])
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || err != nil && len(out)+maxBlock >= len(dst) {
		return nil, errOverLimit
	}
	if err == nil {
		c.zstdInto.Put(d)
	}
	return out, err
}

func (c *Coder) inflateInto(codec Codec, dst, src []byte) ([]byte, error) {
	r, err := c.readerOf(codec, bytes.NewReader(src))
	if err != nil {
		return nil, err
	}
	// Not io.ReadFull, whose error for a short stream is also the one for a stream that was cut.
	for n := 0; ; {
		into := dst[n:]
		if len(into) == 0 {
			into = make([]byte, 1)
		}
		read, err := r.Read(into)
		switch n += read; {
		case n > len(dst):
			return nil, errOverLimit
		case err == io.EOF: //nolint:errorlint // a wrapped one is a stream that was cut
			c.readers[codec].Put(r)
			return dst[:n], nil
		case err != nil:
			return nil, err
		}
	}
}
