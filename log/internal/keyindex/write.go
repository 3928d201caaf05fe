package keyindex

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
)

// writer makes a run's file from entries that come in order.
type writer struct {
	*Run
	out      *bufio.Writer
	block    []byte
	lastHash uint32
}

func newWriter(to io.Writer, file io.ReaderAt, span Span, entries, mostHashes int64) *writer {
	r := &Run{footer: footer{Span: span, Version: version}, file: file, filter: newFilter(mostHashes), fences: make([]uint64, 0, entries/blockEntries+1)}
	r.FilterWords = int64(len(r.filter))
	return &writer{Run: r, out: bufio.NewWriterSize(to, 256<<10), block: make([]byte, 0, blockSize)}
}

func (w *writer) add(entry []byte) error {
	if hash := be.Uint32(entry); hash != w.lastHash || w.Entries == 0 {
		w.filter.add(hash)
		w.lastHash = hash
		w.Hashes++
	}
	w.Entries++
	if w.block = append(w.block, entry...); len(w.block) < blockEntries*entrySize {
		return nil
	}
	return w.endBlock()
}

func (w *writer) endBlock() error {
	_, err := w.out.Write(be.AppendUint32(w.block, w.blockChecksum(int64(len(w.fences)), w.block)))
	w.fences, w.block = append(w.fences, be.Uint64(w.block)), w.block[:0]
	return err
}

func (w *writer) finish() (*Run, error) {
	if len(w.block) > 0 {
		_ = w.endBlock() // Flush reports the error
	}
	tail := make([]byte, 0, w.Size()-w.blocksEnd())
	for _, words := range [][]uint64{w.fences, w.filter} {
		for _, word := range words {
			tail = be.AppendUint64(tail, word)
		}
	}
	tail, err := binary.Append(tail, be, &w.footer)
	if err != nil {
		return nil, err
	}
	_, _ = w.out.Write(be.AppendUint32(tail, Checksum(tail))) // Flush reports the error
	return w.Run, w.out.Flush()
}

// Write writes m as a run, which will read its bytes from file. Nothing may be added meanwhile.
func (m *Memory) Write(to io.Writer, file io.ReaderAt, span Span) (*Run, error) {
	w, encoded := newWriter(to, file, span, int64(len(m.entries)), int64(len(m.latest))), make([]byte, 0, entrySize)
	for _, place := range m.sorted() {
		if err := w.add(m.entries[uint32(place)].appendTo(encoded)); err != nil {
			return nil, err
		}
	}
	return w.finish()
}

// mergeInput reads a run from start to end.
type mergeInput struct {
	run       *Run
	buf, rest []byte
	nextBlock int64
}

// exhausted is above every sort key, since offsets have 31 bits.
const exhausted = math.MaxUint64

// peek returns the sort key of the next entry, which is then at the start of rest.
func (in *mergeInput) peek() (key uint64, err error) {
	if len(in.rest) == 0 {
		if in.nextBlock >= in.run.blocks() {
			return exhausted, nil
		}
		if in.rest, err = in.run.readBlocks(in.nextBlock, in.buf); err != nil {
			return 0, &InputError{in.run, err}
		}
		in.nextBlock += chunkBlocks
	}
	return be.Uint64(in.rest), nil
}

// InputError says which of the runs to be merged could not be read.
type InputError struct {
	Run *Run
	Err error
}

func (e *InputError) Error() string { return e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

// Merge writes a few adjacent runs of one segment as one, which will read its bytes from file.
func Merge(to io.Writer, file io.ReaderAt, runs []*Run) (_ *Run, err error) {
	span := runs[len(runs)-1].Span
	span.From = runs[0].From
	inputs, heads := make([]mergeInput, len(runs)), make([]uint64, len(runs))
	var entries, hashes int64
	for i, r := range runs {
		inputs[i] = mergeInput{run: r, buf: make([]byte, chunkBlocks*blockSize)}
		if heads[i], err = inputs[i].peek(); err != nil {
			return nil, err
		}
		entries, hashes = entries+r.Entries, hashes+r.Hashes
	}
	w := newWriter(to, file, span, entries, hashes)
	for {
		least := 0
		for i, head := range heads {
			if head < heads[least] {
				least = i
			}
		}
		if heads[least] == exhausted {
			return w.finish()
		}
		in := &inputs[least]
		if err := w.add(in.rest[:entrySize]); err != nil {
			return nil, err
		}
		in.rest = in.rest[entrySize:]
		if heads[least], err = in.peek(); err != nil {
			return nil, err
		}
	}
}
