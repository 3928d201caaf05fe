package queue

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
)

// oversizeRest is the wait of a job that no topic will take a copy of.
const oversizeRest = time.Hour

// launch runs the handlers of the jobs whose attempts are durable.
func (s *scheduler) launch(d *desk, now time.Time) {
	launched := 0
	for _, e := range d.cleared {
		if d.reading.Err() != nil {
			d.book.refund(e)
		} else if s.running < s.w.cfg.Workers {
			s.running++
			d.runs[e] = now.Add(s.w.cfg.Timeout + linger)
			go s.w.run.call(d.handling, s.w.cfg.Timeout, &e.job, e.attempt(), s.reporter(d, e))
		} else {
			break
		}
		launched++
	}
	d.cleared = slices.Delete(d.cleared, 0, launched)
}

// reporter returns what the handler's goroutine calls with its outcome.
func (s *scheduler) reporter(d *desk, e *entry) func(*failure) {
	deadline := d.runs[e] // tells this run from a later one of the same job
	return func(f *failure) {
		interrupted := f != nil && d.handling.Err() != nil
		s.post(func() {
			if s.running--; d.runs[e].Equal(deadline) {
				s.conclude(d, e, f, interrupted)
			} else {
				s.stuck--
			}
		})
	}
}

// abandon fails a job whose handler does not return. That keeps its worker, so goroutines stay bounded.
func (s *scheduler) abandon(d *desk, e *entry) {
	s.stuck++
	s.w.logger.Error("queue gave up a handler that ignores its context", "job", e.job.id, "stuck", s.stuck, "workers", s.w.cfg.Workers)
	s.conclude(d, e, &failure{text: fmt.Sprintf("timed out after %v, and the handler did not return", s.w.cfg.Timeout)}, d.handling.Err() != nil)
}

func (s *scheduler) abandonAll(d *desk) {
	for e := range d.runs {
		s.abandon(d, e)
	}
}

func (s *scheduler) conclude(d *desk, e *entry, f *failure, interrupted bool) {
	delete(d.runs, e)
	switch {
	case f == nil:
		d.book.end(e)
	case interrupted || d.writing.Err() != nil:
		d.book.refund(e)
	case f.permanent || e.attempt() >= s.w.cfg.MaxAttempts:
		s.bury(d, e, f.text)
	default:
		s.retry(d, e, f)
	}
}

func (s *scheduler) retry(d *desk, e *entry, f *failure) {
	delay, now := f.delay, s.w.wall()
	if !f.directed {
		delay = s.w.cfg.backoff(e.attempt())
	}
	s.w.logger.Warn("job failed, and will be retried", "job", e.job.id, "attempt", e.attempt(), "after", delay, "error", f.text)
	job := e.job
	job.attempts, job.due = e.attempt(), dueAfter(now, delay)
	// A job that another client made too large might not fit back into the jobs topic.
	if len(job.key) > 0 || job.size() > maxJobSize {
		d.book.rest(e, job.due)
		d.wake(job.due)
		return
	}
	s.copyOut(d, e, job.onward(s.w.names, now))
}

func (s *scheduler) bury(d *desk, e *entry, cause string) {
	s.w.logger.Error("job failed, and goes to the dead letters", "job", e.job.id, "attempts", e.attempt(), "error", cause)
	job := e.job
	job.attempts = e.attempt()
	s.copyOut(d, e, job.buried(s.w.names, s.w.wall(), cause))
}

// copyOut ends a job once its copy is durable. A crash in between leaves both.
func (s *scheduler) copyOut(d *desk, e *entry, rec rillog.Record) {
	d.book.move(e, leaving)
	d.copying++
	d.spawn(func() error {
		err := persist(d.writing, d.logger, "move a failed job", func() error {
			_, err := d.producer.Send(d.writing, rec)
			return err
		})
		if err != nil && !errors.Is(err, rillog.ErrRecordTooLarge) {
			return err
		}
		s.post(func() {
			if d.copying--; err == nil {
				d.book.end(e)
				return
			}
			s.w.logger.Error("failed job is too large to move, and stays where it is", "job", e.job.id, "error", err)
			d.book.rest(e, dueAfter(s.w.wall(), oversizeRest))
			d.wake(e.retryAt)
		})
		return nil
	})
}
