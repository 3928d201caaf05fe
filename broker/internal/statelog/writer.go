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
	log    Log
	logger *slog.Logger
	// idle is closed when the latest commit has returned.
	idle chan struct{}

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
	writes  []queued
	timeout *time.Timer
	cancel  context.CancelFunc
	// refused and err may be read once the writer is idle.
	refused []error
	err     error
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
func (w *writer) flush(ctx context.Context) {
	if w.current != nil || len(w.queue) == 0 {
		return
	}
	c := &commit{writes: w.queue, timeout: time.NewTimer(commitTimeout)}
	ctx, c.cancel = context.WithCancel(ctx)
	records := make([][]Record, len(c.writes))
	for i, write := range c.writes {
		records[i] = write.Records
	}
	log, idle := w.log, make(chan struct{})
	w.current, w.idle, w.queue, w.queuedBytes = c, idle, nil, 0
	go func() {
		defer close(idle)
		c.refused, c.err = log.Commit(ctx, records)
	}()
}

func (w *writer) committed() <-chan struct{} {
	if w.current == nil {
		return nil
	}
	return w.idle
}

func (w *writer) overdue() <-chan time.Time {
	if w.current == nil {
		return nil
	}
	return w.current.timeout.C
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
	w.release()
	return nil
}

func (w *writer) report(refusal error) {
	if refusal != nil && !w.failing {
		w.logger.Warn("cannot write to the partition", "error", refusal)
	}
	w.failing = refusal != nil
}

// release lets go of the current commit, without waiting for it.
func (w *writer) release() {
	if c := w.current; c != nil {
		c.timeout.Stop()
		c.cancel()
		w.current = nil
	}
}
