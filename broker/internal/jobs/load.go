package jobs

import (
	"bytes"
	"cmp"
	"context"
	"sync"

	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

// loadBlock is how many records are handed from the goroutine that decodes to the one that applies.
const loadBlock = 256

// loaded is a record that is decoded, but for one of the backlog, which is only counted.
type loaded struct {
	record
	offset  int64
	size    int
	backlog bool
}

// loadedBlock's jobs point into memory that is gone, so only their strings and numbers may be read.
type loadedBlock struct {
	records []loaded
	jobs    [loadBlock]protocol.Job
}

// load replays the log. Decoding takes as long as applying, so the two overlap.
func (m *machine) load(ctx context.Context, log statelog.Log) error {
	const blocks = 4
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	decoded, applied := make(chan *loadedBlock, blocks), make(chan *loadedBlock, blocks)
	var err error
	var decoding sync.WaitGroup
	start := m.log.start
	decoding.Go(func() {
		defer close(decoded)
		b, made := new(loadedBlock), 1
		err = log.Replay(ctx, func(stored statelog.Record) error {
			if stored.Offset < start { // a batch may begin before the log does
				return nil
			}
			if len(b.records) == loadBlock {
				if decoded <- b; made < blocks {
					b, made = new(loadedBlock), made+1
				} else {
					b = <-applied
				}
			}
			return b.add(&stored)
		})
		decoded <- b
	})
	for b := range decoded {
		for i := 0; i < len(b.records) && m.err == nil; i++ {
			m.applyLoaded(&b.records[i])
		}
		if m.err != nil {
			cancel()
		}
		b.records = b.records[:0]
		applied <- b
	}
	decoding.Wait()
	return cmp.Or(m.err, err)
}

func (b *loadedBlock) add(stored *statelog.Record) (err error) {
	r := loaded{offset: stored.Offset, size: len(stored.Value), backlog: typeOf(stored.Value) == plainRecord && stored.Value[0] == logFormat}
	if !r.backlog {
		if r.record, err = decodeRecord(stored.Value, &b.jobs[len(b.records)]); err != nil {
			return err
		}
	}
	if r.job != nil && r.job.Seq > r.offset {
		return errBadRecord
	}
	if r.setting != nil {
		r.setting.value = bytes.Clone(r.setting.value)
	}
	b.records = append(b.records, r)
	return nil
}

func (m *machine) applyLoaded(r *loaded) {
	if m.log.next = r.offset + 1; r.backlog {
		w := weightOf(r.size)
		m.space.add(r.offset, w, m.now.Mono)
		m.addToBacklog(r.offset, w)
		return
	}
	m.apply(r.offset, r.size, r.record)
	// The setting of the history may lie further on, so only the highest that it could be applies.
	m.expireHistory(0, protocol.MaxHistoryJobs)
}
