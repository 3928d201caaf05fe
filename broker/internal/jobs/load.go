package jobs

import (
	"bytes"
	"cmp"
	"context"
	"sync"

	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

// A load hands loadBlock records at a time from the goroutine that decodes to the one that applies.
// Its loadBlocks are enough for either to go on while the other waits for a processor.
const loadBlock, loadBlocks = 1024, 8

// loaded is a record that is decoded. It is a job of the backlog, which is only counted, another job, or other.
type loaded struct {
	offset  int64
	size    int
	backlog bool
	job     summary
	other   *record
}

// load replays the log. Decoding takes as long as applying, so the two overlap.
func (m *machine) load(ctx context.Context, log statelog.Log) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	decoded, applied := make(chan []loaded, loadBlocks), make(chan []loaded, loadBlocks)
	var err error
	var decoding sync.WaitGroup
	start := m.log.start
	decoding.Go(func() {
		defer close(decoded)
		var b []loaded
		scratch, made := new(protocol.Job), 1
		err = log.Replay(ctx, func(stored statelog.Record) error {
			if stored.Offset < start { // a batch may begin before the log does
				return nil
			}
			if len(b) == loadBlock {
				if decoded <- b; made < loadBlocks {
					b, made = make([]loaded, 0, loadBlock), made+1
				} else {
					b = <-applied
				}
			}
			b = append(b, loaded{offset: stored.Offset, size: len(stored.Value)})
			return b[len(b)-1].decode(stored.Value, scratch)
		})
		if err == nil {
			decoded <- b
		}
	})
	for b := range decoded {
		for i := 0; i < len(b) && m.err == nil; i++ {
			m.applyLoaded(&b[i])
		}
		if m.err != nil {
			cancel()
		}
		applied <- b[:0]
	}
	decoding.Wait()
	return cmp.Or(m.err, err)
}

// decode keeps none of value. After an error, l must not be applied.
func (l *loaded) decode(value []byte, scratch *protocol.Job) error {
	if l.backlog = typeOf(value) == plainRecord && value[0] == logFormat; l.backlog {
		return nil
	}
	r, err := decodeRecord(value, scratch)
	switch {
	case err != nil:
		return err
	case r.job == nil:
		if l.other = new(r); r.setting != nil {
			r.setting.value = bytes.Clone(r.setting.value)
		}
	case r.job.Seq > l.offset:
		return errBadRecord
	default:
		l.job.summarize(r.job)
	}
	return nil
}

func (m *machine) applyLoaded(r *loaded) {
	if m.log.next = r.offset + 1; r.other != nil {
		m.apply(r.offset, r.size, *r.other)
		return
	}
	w := weightOf(r.size)
	m.space.add(r.offset, w, m.now.Mono)
	if r.backlog {
		m.addToBacklog(r.offset, w)
		return
	}
	m.applyJob(r.offset, w, &r.job)
	// The setting of the history may lie further on, so only the highest that it could be applies.
	m.expireHistory(0, protocol.MaxHistoryJobs)
}
