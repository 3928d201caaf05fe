package statelog

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/rillog/rillog"
)

const (
	// maxQueuedBytes bounds the writes that wait for a commit to begin. Past it,
	// further writes are refused.
	maxQueuedBytes = 32 << 20
	// writeOverhead makes small writes count towards that bound too.
	writeOverhead = 256
	// commitTimeout ends the wait for a stalled disk, and with it every wait in the machine.
	commitTimeout = 20 * time.Second
)

// writer runs one commit at a time, beside the machine. The writes decided
// meanwhile form the next, and so share a sync.
type writer struct {
	logger *slog.Logger
	// commits feeds the goroutine, which answers each on committed. It is kept
	// between commits, since a new one would have to grow its stack each time.
	commits   chan *commit
	committed chan struct{}
	// overdue runs while a commit does.
	overdue *time.Timer
	cancel  context.CancelFunc

	queue       []queued
	queuedBytes int
	current     *commit
	// failing keeps a full disk from filling the logger too.
	failing bool
}

type queued struct {
	Write
	// refusal is reported in the write's turn, to keep the order of Done calls.
	refusal error
}

type commit struct {
	writes []queued
	// refused and err may be read once it is committed.
	refused []error
	err     error
}

// startWriter closes stopped once the writer is closed and its last commit has returned.
func startWriter(ctx context.Context, log Log, logger *slog.Logger, stopped chan<- struct{}) *writer {
	w := &writer{logger: logger, commits: make(chan *commit, 1), committed: make(chan struct{}, 1), overdue: time.NewTimer(commitTimeout)}
	w.overdue.Stop()
	ctx, w.cancel = context.WithCancel(ctx)
	go func() {
		defer close(stopped)
		for c := range w.commits {
			records := make([][]Record, len(c.writes))
			for i, write := range c.writes {
				records[i] = write.Records
			}
			c.refused, c.err = log.Commit(ctx, records)
			w.committed <- struct{}{}
		}
	}()
	return w
}

func (w *writer) take(m Machine) {
	for _, write := range m.Writes() {
		q := queued{Write: write}
		if w.queuedBytes >= maxQueuedBytes {
			q.Records, q.refusal = nil, fmt.Errorf("%w: too many writes wait for the disk", rillog.ErrCoordinatorNotAvailable)
		}
		w.queuedBytes += writeOverhead
		for _, r := range q.Records {
			w.queuedBytes += len(r.Key) + len(r.Value)
		}
		w.queue = append(w.queue, q)
	}
}

// flush begins a commit of the queue, unless one is under way.
func (w *writer) flush() {
	if w.current != nil || len(w.queue) == 0 {
		return
	}
	w.current, w.queue, w.queuedBytes = &commit{writes: w.queue}, nil, 0
	w.overdue.Reset(commitTimeout)
	w.commits <- w.current
}

// finish applies the commit that has returned. After an error the machine may
// differ from the log.
func (w *writer) finish(m Machine) error {
	c := w.current
	if c.err != nil {
		return c.err
	}
	for i, write := range c.writes {
		if len(write.Records) > 0 {
			write.refusal = c.refused[i]
			w.report(write.refusal)
		}
		if write.refusal == nil {
			for _, r := range write.Records {
				if err := m.Apply(r); err != nil {
					return err
				}
			}
		}
		write.Done(write.refusal)
	}
	w.overdue.Stop()
	w.current = nil
	return nil
}

func (w *writer) report(refusal error) {
	if refusal != nil && !w.failing {
		w.logger.Warn("cannot write to the partition", "error", refusal)
	}
	w.failing = refusal != nil
}

// close gives up on the current commit, without waiting for it.
func (w *writer) close() {
	w.overdue.Stop()
	w.cancel()
	close(w.commits)
}
