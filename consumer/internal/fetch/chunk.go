package fetch

import (
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

// chunkOverhead stands for the reply that a small chunk keeps alive.
const chunkOverhead = 512

// chunk is one partition's part of a reply: whole, verified batches, or an error.
type chunk struct {
	cursor  *cursor
	data    []byte
	next    int64 // the offset after data
	aborted []abortedTxn
	err     error
}

func (ch chunk) cost() int { return cap(ch.data) + chunkOverhead }

func (f *Fetcher) enqueue(ch chunk) {
	f.queue = append(f.queue, ch)
	f.buffered += ch.cost()
}

func (f *Fetcher) dequeue() chunk {
	ch := f.queue[0]
	f.queue[0] = chunk{}
	if len(f.queue) == 1 {
		f.queue = f.queue[:0] // keeps its memory for the next chunk
	} else {
		f.queue = f.queue[1:]
	}
	// Only the chunk that makes room wakes the sources, as each then looks at every cursor.
	full := f.buffered >= int(f.cfg.MaxBytes)
	if f.buffered -= ch.cost(); full && f.buffered < int(f.cfg.MaxBytes) {
		f.cond.Broadcast()
	}
	return ch
}

// validBatches returns the valid batches at the start of a reply to a fetch from an offset,
// and the offset that follows them. Damage after valid batches is left for the next fetch
// to meet, so that the records before it are read first.
func validBatches(data []byte, from int64, verified bool) (valid []byte, next int64, err error) {
	next = from
	size := 0
	for size < len(data) {
		var b batch.Batch
		if b, err = validBatch(data[size:], next, size == 0, verified); err != nil {
			break
		}
		size, next = size+len(b), max(next, b.NextOffset())
	}
	switch {
	case next > from:
		return data[:size], next, nil
	case err == nil && size > 0:
		return nil, from, fmt.Errorf("%w: the broker sent only earlier records", rillog.ErrCorrupt)
	case errors.Is(err, batch.ErrShort): // Apache Kafka cuts replies at the byte limit
		return nil, from, nil
	}
	return nil, from, err
}

func validBatch(data []byte, next int64, first, verified bool) (batch.Batch, error) {
	b, _, err := batch.Next(data)
	if err == nil && !verified {
		err = b.Verify()
	}
	if err != nil {
		return nil, err
	}
	// The checksum leaves out the base offset. Gaps are legal, after compaction.
	if b.BaseOffset() < 0 || b.NextOffset() < 0 || !first && b.BaseOffset() < next {
		return nil, fmt.Errorf("%w: a batch claims offset %d, before %d", rillog.ErrCorrupt, b.BaseOffset(), next)
	}
	return b, nil
}
