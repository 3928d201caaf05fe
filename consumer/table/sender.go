package table

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/table/protocol"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/client"
)

// sharedBytes bounds the records of the writes that share a request, but for the first.
const sharedBytes = 256 << 10

// write is one Append or Delete on its way, and then its result.
type write struct {
	key      []byte
	expected Version
	// values may be the caller's memory, so their bytes are read only with the sender's mutex held, and before abandoned is set.
	values [][]byte
	// size is the most that its records take.
	size int

	// These are guarded by the sender's mutex.
	abandoned bool
	// sent says that a broker may have it.
	sent bool
	// rival is a write that expects the same of the same key, and left while this one waited.
	rival *write

	done    chan struct{}
	version Version
	err     error
}

func (w *write) finish(version Version, err error) {
	w.version, w.err = version, err
	close(w.done)
}

// defeats reports whether a write that has finished shows its rivals to conflict.
func (w *write) defeats() bool {
	return w.err == ErrConflict || w.err == nil && (w.expected != Absent || w.values[0] != nil) //nolint:errorlint // it is not wrapped yet
}

// sender gathers the concurrent writes to one partition into requests, and has one under way
// at a time. Its goroutine runs only while there are writes.
type sender struct {
	*caller
	life      context.Context
	partition int32

	mu      sync.Mutex
	pending []*write
	closed  bool
	// cause is why the request under way has failed so far.
	cause error
	// idle is nil, or closed when the goroutine ends.
	idle chan struct{}

	// The rest belongs to that goroutine. producer is nil until it has an id, and again once its sequence number is in doubt.
	producer *batch.Producer
	attempts int64
	memory   []byte
}

func (s *sender) submit(ctx context.Context, w *write) (Version, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	for _, v := range w.values {
		w.size += batch.MaxRecordSize(w.key, v, nil)
	}
	if w.size > batch.MaxSize-batch.HeaderSize {
		return 0, fmt.Errorf("%w: the values have %d bytes, and no topic takes more than %d at once", rillog.ErrRecordTooLarge, w.size, batch.MaxSize)
	}
	w.done = make(chan struct{})
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return 0, rillog.ErrClosed
	}
	if s.pending = append(s.pending, w); s.idle == nil {
		s.idle = make(chan struct{})
		go s.run()
	}
	s.mu.Unlock()
	if err := chans.Await(ctx, w.done); err != nil {
		return 0, s.abandon(w, err)
	}
	return w.version, w.err
}

func (s *sender) abandon(w *write, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.abandoned = true; s.cause != nil {
		err = fmt.Errorf("%w, after: %w", err, s.cause)
	}
	if w.sent {
		return client.Unknown(err)
	}
	s.pending = slices.DeleteFunc(s.pending, func(other *write) bool { return other == w })
	return err
}

func (s *sender) run() {
	for writes := s.next(0); writes != nil; writes = s.next(len(writes)) {
		s.deliver(slices.Clone(writes))
	}
}

// next takes the writes of one request, or ends the goroutine. It first gives the callers that were just answered a moment to come back.
func (s *sender) next(answered int) (taken []*write) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = slices.DeleteFunc(s.pending, func(w *write) bool {
		defeated := w.rival != nil && w.rival.defeats()
		if w.rival = nil; defeated {
			w.finish(0, ErrConflict)
		}
		return defeated
	})
	goal := len(s.pending) + answered
	chans.Gather(&s.mu, func() int { return goal - len(s.pending) })
	// The leader checks conditions against its log, so one must wait for an earlier write to its key.
	first, size := make(map[string]*write, len(s.pending)), 0
	s.pending = slices.DeleteFunc(s.pending, func(w *write) bool {
		earlier := first[string(w.key)]
		if earlier != nil && w.expected != Any {
			if earlier.expected == w.expected {
				w.rival = earlier
			}
			return false
		}
		if len(taken) > 0 && size+w.size > sharedBytes || len(taken) == protocol.MaxConditions {
			return false
		}
		if taken, size = append(taken, w), size+w.size; earlier == nil {
			first[string(w.key)] = w
		}
		return true
	})
	if taken == nil {
		close(s.idle)
		s.idle = nil
	}
	return taken
}

// close refuses new writes. Unless it returns nil, that is closed once the others have finished.
func (s *sender) close() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.idle
}
