package queue

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

const (
	// leaderlessSessions is for how many session timeouts handlers go on without a leader.
	leaderlessSessions = 3
	// clockInterval is how often a worker with a Config.Clock tells the queue the time.
	clockInterval = 100 * time.Millisecond
	// idleWait is how long a poll waits that need not be a heartbeat.
	idleWait = 30 * time.Second
	// leaveAttempts bounds the tries to end a session that has nothing to record. It times out by itself.
	leaveAttempts = 3
	// quietFailures is how long polls may fail before that is logged. A change of leader takes less.
	quietFailures = 2 * time.Second
)

// session is the worker's side of one. The worker's mutex guards it.
type session struct {
	id, serial int64
	joined     bool
	// sameProcess is from the answer to the last poll.
	sameProcess bool
	// leaving says that a Leave may have arrived.
	leaving bool
	// seen is the highest lease that was received.
	seen int64
	// outcomes stay until a poll that carried them is answered.
	outcomes []protocol.Outcome
	// waiting says that a poll may be waiting in the broker, and has not been woken.
	waiting bool
}

func newSession() session { return session{id: rand.Int64()} }

// pollUntilLeft returns nil once the session has ended with all its outcomes recorded.
func (w *worker) pollUntilLeft() error {
	leaderless := time.AfterFunc(forever, func() {
		if w.hasRuns() {
			w.stalls.Warn("queue ends its handlers, since it has found no leader and others may be given their jobs")
			w.update(w.interruptAll)
		}
	})
	defer leaderless.Stop()
	var trouble streak
	for timeouts, leaves := 0, 0; ; {
		req := w.nextPoll()
		// A poll that is given up is a heartbeat too, but a large reply must get through in the end.
		ctx, cancel := context.WithTimeout(w.polling, time.Duration(req.WaitMillis)*time.Millisecond+w.cfg.SessionTimeout/3<<min(timeouts/2, 4))
		resp, unknown, err := w.polls.attempt(ctx, req)
		late := err != nil && ctx.Err() != nil
		cancel()
		if err == nil || errcode.IsAny(err, rillog.ErrDiskFull, rillog.ErrCoordinatorLoading) {
			leaderless.Reset(leaderlessSessions * w.cfg.SessionTimeout)
		}
		left := w.finishPoll(req, resp, unknown, err)
		resp.Release()
		if req.Poll.Leave && len(req.Poll.Outcomes) == 0 {
			leaves++
		}
		switch {
		case left || leaves == leaveAttempts:
			return nil
		case w.polling.Err() != nil:
			return context.Canceled
		case err == nil:
			timeouts = 0
			trouble.end(w)
			continue
		case late:
			timeouts++
			w.polls.client.Forget(w.polls.log)
		case !mayPass(err):
			return err
		}
		chans.Sleep(w.polling, min(retryBackoff.Delay(trouble.add(w, err)), w.cfg.SessionTimeout/10))
	}
}

func mayPass(err error) bool {
	return client.Retriable(err) || !errors.Is(err, rillog.ErrClosed) &&
		errcode.IsAny(err, rillog.ErrOutcomeUnknown, rillog.ErrTimeout, rillog.ErrDiskFull, rillog.ErrStorage, rillog.ErrCorrupt, rillog.ErrUnknownServer)
}

// streak is a run of failed polls, which is logged once, and again when it ends.
type streak struct {
	failures int
	began    time.Time
	logged   bool
}

func (s *streak) add(w *worker, err error) (failures int) {
	if s.failures++; s.failures == 1 {
		s.began = time.Now()
	}
	if notReady, _ := errors.AsType[*notReadyError](err); !s.logged && (notReady != nil && notReady.useInbox || time.Since(s.began) >= quietFailures) {
		s.logged = true
		w.stalls.Warn("worker gets no jobs, and keeps trying", "error", err)
	}
	return s.failures - 1
}

func (s *streak) end(w *worker) {
	if s.logged {
		w.stalls.Info("worker gets jobs again", "after", time.Since(s.began).Round(time.Millisecond))
	}
	*s = streak{}
}

func (w *worker) nextPoll() *protocol.Request {
	w.mu.Lock()
	defer w.mu.Unlock()
	chans.Gather(&w.mu, func() int { return w.busy - w.stuck })
	n := 0
	for size := 0; n < min(len(w.outcomes), protocol.MaxBatch) && (size < requestBytes); n++ {
		size += w.outcomes[n].Size()
	}
	w.serial++
	req := &protocol.Request{Op: protocol.OpPoll, Caller: w.id, Serial: w.serial, Poll: protocol.Poll{Outcomes: w.outcomes[:n:n], Seen: w.seen}}
	if !w.stopping {
		req.Poll.Idle = w.cfg.Workers - w.busy
	}
	switch {
	case w.stopping && len(w.runs) == 0 && n == len(w.outcomes):
		req.Poll.Leave = true
	case !w.joined:
		req.Poll.Worker = w.describe()
	case n == len(w.outcomes):
		wait := w.cfg.SessionTimeout / 3
		if w.sameProcess && len(w.runs) == 0 {
			wait = max(wait, idleWait)
		}
		if w.polls.clock != nil {
			wait = min(wait, clockInterval)
		}
		req.WaitMillis, w.waiting = wait.Milliseconds(), true
	}
	return req
}

// finishPoll acts on a poll's answer, and reports whether the session has been left.
func (w *worker) finishPoll(req *protocol.Request, resp *protocol.Response, unknown bool, err error) (left bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting, w.sameProcess = false, resp.SameProcess; err != nil {
		w.leaving = w.leaving || req.Poll.Leave && unknown
		return false
	}
	if resp.SessionGone {
		// An earlier Leave, whose reply was lost, may be what ended it.
		if jobs := len(w.runs) + len(w.outcomes); jobs > 0 && !w.leaving {
			w.stalls.Warn("worker's session has ended, so its jobs may run again elsewhere", "jobs", jobs)
			if w.stopping {
				w.lost += jobs
			}
		}
		w.interruptAll()
		w.session = newSession()
		return req.Poll.Leave
	}
	w.joined, w.outcomes = true, slices.Delete(w.outcomes, 0, len(req.Poll.Outcomes))
	now := time.Now()
	for _, l := range resp.Leases {
		if l.Token <= w.seen {
			continue
		}
		if w.seen = l.Token; w.stopping || w.busy >= w.cfg.Workers || slices.Contains(resp.Revoked, l.Token) {
			w.outcomes = append(w.outcomes, protocol.Outcome{Lease: l.Token, Verdict: protocol.Release})
		} else {
			w.start(l, now)
		}
	}
	if len(resp.Revoked) > 0 {
		for r := range w.runs {
			if r.session == w.id && slices.Contains(resp.Revoked, r.lease) {
				w.interrupt(r)
			}
		}
	}
	return req.Poll.Leave
}
