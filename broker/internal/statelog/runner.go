package statelog

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/backoff"
	"github.com/rillog/rillog/replica"
)

const (
	// maxCalls bounds the queue of calls. When it is full, Call waits.
	maxCalls = 256
	// loadWait is how long calls wait for a load before they fail with
	// ErrCoordinatorLoading. Most loads are shorter, and cost the client no retry.
	loadWait = 500 * time.Millisecond
	// createTimeout bounds a client's wait for the controller to create the topic.
	createTimeout = 10 * time.Second
)

// loadBackoff is the pause before a failed load is tried again.
var loadBackoff = backoff.Exponential{First: 100 * time.Millisecond, Max: 10 * time.Second}

type call[M Machine] struct {
	run  func(M)
	fail func(error)
}

// runner loads and runs the machine of one partition, during one leader epoch.
type runner[M Machine] struct {
	runtime          *Runtime[M]
	partition, epoch int32
	name             rillog.TopicPartition
	logger           *slog.Logger
	ctx              context.Context
	cancel           context.CancelFunc
	calls            chan *call[M]
	stopped          chan struct{}

	// The rest belongs to the goroutine in run.

	// unanswered holds the calls that have run and are not answered yet.
	unanswered map[*call[M]]struct{}
	// writing is closed when the latest writer has stopped. At first that is
	// when the runner before this one has stopped.
	writing chan struct{}
}

func newRunner[M Machine](r *Runtime[M], l replica.Leadership) *runner[M] {
	name := rillog.TopicPartition{Topic: r.cfg.Topic, Partition: l.Partition}
	s := &runner[M]{
		runtime: r, partition: l.Partition, epoch: l.LeaderEpoch, name: name,
		logger:     r.cfg.Logger.With("partition", name.String(), "epoch", l.LeaderEpoch),
		calls:      make(chan *call[M], maxCalls),
		stopped:    make(chan struct{}),
		unanswered: map[*call[M]]struct{}{},
		writing:    make(chan struct{}),
	}
	close(s.writing)
	s.ctx, s.cancel = context.WithCancel(r.ctx)
	return s
}

func (s *runner[M]) now() Time { return Time{Mono: time.Now(), Wall: s.runtime.wall()} }

// markAnswered marks c as answered, and reports whether this is its first answer.
func (s *runner[M]) markAnswered(c *call[M]) bool {
	_, ok := s.unanswered[c]
	delete(s.unanswered, c)
	return ok
}

func (s *runner[M]) run() {
	defer close(s.stopped)
	for s.ctx.Err() == nil {
		m, log, ok := s.awaitLoad()
		if !ok {
			break
		}
		if err := s.serve(m, log); s.ctx.Err() == nil {
			s.logger.Warn("outcome of a write is unknown; loading the partition again", "error", err)
		}
		for c := range s.unanswered {
			c.fail(rillog.ErrNotCoordinator)
		}
		clear(s.unanswered)
	}
	<-s.writing
}

// awaitLoad loads the partition until that succeeds or the epoch ends. Calls fail if it takes long.
func (s *runner[M]) awaitLoad() (m M, log Log, ok bool) {
	loaded := make(chan struct{})
	go func() {
		defer close(loaded)
		// A commit that was given up on may still add to the log.
		<-s.writing
		for try := 0; s.ctx.Err() == nil; try++ {
			var err error
			if m, log, err = s.load(); err == nil || s.ctx.Err() != nil {
				return
			}
			s.logger.Error("cannot load the partition", "error", err, "retry_in", loadBackoff.Delay(try))
			loadBackoff.Sleep(s.ctx, try)
		}
	}()
	var calls chan *call[M]
	waited := time.After(loadWait)
	for {
		select {
		case <-loaded:
			return m, log, s.ctx.Err() == nil
		case <-waited:
			calls = s.calls
		case c := <-calls:
			c.fail(fmt.Errorf("%w: %s", rillog.ErrCoordinatorLoading, s.name))
		}
	}
}

func (s *runner[M]) load() (M, Log, error) {
	m := s.runtime.cfg.New(s.partition, s.epoch)
	log, err := s.runtime.cfg.Open(s.partition, s.epoch)
	if replay := s.runtime.cfg.Replay; err == nil && replay != nil {
		err = replay(s.ctx, m, log)
	} else if err == nil {
		err = log.Replay(s.ctx, m.Apply)
	}
	if loaded := s.runtime.cfg.Loaded; err == nil && loaded != nil {
		err = loaded(s.ctx, m)
	}
	return m, log, err
}

// serve runs a loaded machine until the epoch ends, or the machine can no longer
// be trusted to match the log.
func (s *runner[M]) serve(m M, log Log) error {
	s.writing = make(chan struct{})
	w := startWriter(s.ctx, log, s.logger, s.writing)
	defer w.close()
	timer := time.NewTimer(time.Hour) // until there is a deadline; not 0, for the reason in chans.Sleep
	defer timer.Stop()
	var armed time.Time

	m.Start(s.now())
	m.Advance(s.now())
	for {
		w.take(m)
		w.flush()
		if deadline := m.Deadline(); !deadline.IsZero() && !deadline.Equal(armed) {
			armed = deadline
			timer.Reset(time.Until(deadline))
		}
		select {
		case <-s.ctx.Done():
			return s.ctx.Err()
		case <-timer.C:
			armed = time.Time{}
			m.Advance(s.now())
		case c := <-s.calls:
			m.Advance(s.now())
			// Calls that arrived together share a commit.
			for waiting := len(s.calls); ; waiting-- {
				s.unanswered[c] = struct{}{}
				c.run(m)
				if waiting == 0 {
					break
				}
				c = <-s.calls
			}
		case <-w.overdue.C:
			return fmt.Errorf("%w: not committed within %v", rillog.ErrTimeout, commitTimeout)
		case <-w.committed:
			m.Advance(s.now())
			if err := w.finish(m); err != nil {
				return err
			}
		}
	}
}
