package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/shutdown"
	"github.com/rillog/rillog/producer"
)

// WorkConfig says how to run jobs. Every field may be left zero.
type WorkConfig struct {
	// Workers is how many handlers run at once, whatever the partitions. The default is 16.
	Workers int
	// Timeout ends a handler's context. The default is 1 minute.
	Timeout time.Duration
	// MaxAttempts is how often a job fails before it goes to the dead letters. The default is 20.
	MaxAttempts int
	// MaxCrashes is how often in a row the process may die with a job running
	// alone, before that job goes to the dead letters. The default is 3.
	MaxCrashes int
	// Backoff is the wait after the first failure, which doubles with each
	// further one. The default is 1 s, or MaxBackoff if that is less.
	Backoff time.Duration
	// MaxBackoff bounds the doubling. The default is 1 hour, or Backoff if that is more.
	MaxBackoff time.Duration
	// Grace is how long running handlers have to finish, at a shutdown or when
	// their partition passes to another process. The default is 10 s.
	Grace time.Duration
	// SessionTimeout (session.timeout.ms) is how long the jobs of a process that
	// died wait for another. The default is 10 s.
	SessionTimeout time.Duration
}

const (
	// flushTimeout bounds the last writes of a partition that is being given up.
	flushTimeout = 15 * time.Second
	mostGrace    = 24 * time.Hour
	// forever is longer than any process lives, and leaves room to add durations.
	forever = 100 * 365 * 24 * time.Hour
)

func (c WorkConfig) settled() (WorkConfig, error) {
	switch {
	case min(c.Workers, c.MaxAttempts, c.MaxCrashes) < 0:
		return c, invalid("Workers, MaxAttempts and MaxCrashes cannot be negative")
	case min(c.Timeout, c.Backoff, c.MaxBackoff, c.Grace, c.SessionTimeout) < 0:
		return c, invalid("Timeout, Backoff, MaxBackoff, Grace and SessionTimeout cannot be negative")
	case c.MaxBackoff > 0 && c.Backoff > c.MaxBackoff:
		return c, invalid("Backoff %v is more than MaxBackoff %v", c.Backoff, c.MaxBackoff)
	case c.Grace > mostGrace:
		return c, invalid("Grace is %v, and the limit is %v", c.Grace, mostGrace)
	}
	c.Workers = cmp.Or(c.Workers, 16)
	c.Timeout = min(cmp.Or(c.Timeout, time.Minute), forever)
	c.MaxAttempts = min(cmp.Or(c.MaxAttempts, 20), maxAttempts)
	c.MaxCrashes = cmp.Or(c.MaxCrashes, 3)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, max(time.Hour, c.Backoff))
	c.Backoff = cmp.Or(c.Backoff, min(time.Second, c.MaxBackoff))
	c.Grace = cmp.Or(c.Grace, 10*time.Second)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 10*time.Second)
	return c, nil
}

// linger is how long a handler has to return once its context has ended.
const linger = 5 * time.Second

// Work runs handler on the queue's jobs until ctx ends or the queue is closed.
// Calls in this and other processes share the jobs.
//
// It then starts no more, gives running handlers WorkConfig.Grace before it ends
// their contexts, records what they did, and returns nil. Such a stop costs no
// job an attempt. It returns an error if it could not record all, if a handler
// ignored its context, or after a failure that waiting cannot mend.
func (q *Queue[T]) Work(ctx context.Context, cfg WorkConfig, handler Handler[T]) error {
	cfg, err := cfg.settled()
	if err == nil && handler == nil {
		err = invalid("the handler is nil")
	}
	if err == nil {
		err = q.enter()
	}
	if err == nil {
		defer q.leave()
		w := &worker{site: newSite(q.conn, q.names, q.wall), cfg: cfg, run: handler.run, logger: q.logger, tenures: map[int32]*tenure{}}
		defer w.client.Close()
		w.open, w.stop = context.WithCancel(ctx)
		defer w.stop()
		defer context.AfterFunc(q.life, w.stop)()
		err = w.work()
	}
	if err != nil {
		return fmt.Errorf("work queue %q: %w", q.name, err)
	}
	return nil
}

// worker is one call of Work: a member of the queue's group, which has a tenure
// for each partition that it is assigned, and one scheduler for them all.
type worker struct {
	*site
	cfg    WorkConfig
	run    runner
	logger *slog.Logger

	producer *producer.Producer
	// member only holds the partitions. Each has a reader of its own, so that a full one holds up no other.
	member    *consumer.Consumer
	scheduler *scheduler

	// open ends when the worker is to take no more jobs.
	open context.Context
	stop context.CancelFunc

	mu      sync.Mutex
	tenures map[int32]*tenure // none is added once open has ended
	err     error
}

func (w *worker) work() (err error) {
	if w.member, err = consumer.New(w.conn, w.membership()); err != nil {
		return err
	}
	if w.producer, err = newProducer(w.conn); err != nil {
		closeReader(w.member)
		return err
	}
	// The member keeps its place while handlers finish, so that nobody else starts their jobs.
	life, end := context.WithCancel(context.WithoutCancel(w.open))
	w.scheduler = newScheduler(w)
	var background sync.WaitGroup
	background.Go(func() { w.scheduler.run(life) })
	background.Go(func() { w.attend(life) })

	<-w.open.Done()
	w.mu.Lock()
	last := slices.Collect(maps.Values(w.tenures))
	w.mu.Unlock()
	for _, t := range last {
		<-t.over
	}
	end()
	background.Wait()

	// What the producer still holds was given up, and a member that cannot leave is timed out.
	_ = w.producer.Close(shutdown.Expired(life))
	leaving, cancel := context.WithTimeout(context.WithoutCancel(life), min(w.cfg.SessionTimeout, flushTimeout))
	defer cancel()
	if err := w.member.Close(leaving); err != nil {
		w.logger.Warn("queue could not leave its group", "error", err)
	}
	if n := w.scheduler.stuck; n > 0 {
		return errors.Join(w.err, fmt.Errorf("%d handlers ignored the end of their contexts, and are still running", n))
	}
	return w.err
}

// fail stops the worker, and makes Work return the first such error.
func (w *worker) fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = cmp.Or(w.err, err)
	w.stop()
}

func (w *worker) membership() consumer.Config {
	return consumer.Config{
		Topics: []string{w.names.jobs}, Group: w.names.group, ClientID: clientID, Logger: w.logger,
		Assignors: []consumer.Assignor{consumer.CooperativeSticky}, Commit: consumer.CommitManual,
		OutOfRange: consumer.ResetLatest, FetchMaxBytes: 1, PartitionMaxBytes: 1,
		SessionTimeout: w.cfg.SessionTimeout, HeartbeatInterval: max(min(w.cfg.SessionTimeout/10, time.Second), time.Millisecond),
		// This is also how long the group waits for a member to give partitions up.
		MaxPollInterval: w.cfg.Grace + linger + flushTimeout + 10*time.Second,
		OnAssign:        w.assign,
		OnRevoke:        func(_ context.Context, tps []consumer.TopicPartition) error { return w.release(tps, false) },
		OnLost:          func(_ context.Context, tps []consumer.TopicPartition) error { return w.release(tps, true) },
	}
}

// attend keeps the member in its group by waiting for records, of which its paused partitions have none.
func (w *worker) attend(ctx context.Context) {
	for ctx.Err() == nil {
		if err := persist(ctx, w.logger, "stay in its group", func() error {
			_, err := w.describe(ctx, w.names.jobs) // the member would wait for a deleted topic in silence
			if err == nil {
				_, err = w.member.Poll(ctx)
			}
			return err
		}); err != nil && ctx.Err() == nil {
			w.fail(err)
			return
		}
	}
}

func (w *worker) assign(_ context.Context, partitions []consumer.TopicPartition) error {
	if err := w.member.Pause(partitions...); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, tp := range partitions {
		if w.open.Err() == nil {
			t := newTenure(w, tp)
			w.tenures[tp.Partition] = t
			go t.serve()
		}
	}
	return nil
}

// release returns when the partitions are no longer worked on.
func (w *worker) release(partitions []consumer.TopicPartition, lost bool) error {
	var ending []*tenure
	w.mu.Lock()
	for _, tp := range partitions {
		if t := w.tenures[tp.Partition]; t != nil {
			ending = append(ending, t)
		}
	}
	w.mu.Unlock()
	for _, t := range ending {
		if t.stopReading(); lost {
			t.abort(errLost)
		}
	}
	for _, t := range ending {
		<-t.over
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, tp := range partitions {
		delete(w.tenures, tp.Partition)
	}
	return nil
}
