package queue

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/shutdown"
)

// requestBytes bounds the jobs or outcomes of one request, but for the first.
const requestBytes = 1 << 20

// senderLinger is how long a sender's goroutine waits for more jobs. A new one must grow its stack, which takes a tenth of an enqueue.
const senderLinger = time.Second

// submission is one job on its way, and then its result.
type submission struct {
	// job is encoded, and nil once its caller has taken it back.
	job  []byte
	name string
	id   string
	err  error
}

// batch is the jobs of one request.
type batch struct {
	subs []submission
	size int
	// callers counts those that wait for done.
	callers int
	// fixed says that a broker may have the request, so that no job can be taken back.
	fixed bool
	// cause is why the last attempt failed.
	cause error
	done  chan struct{}
}

// sender gathers the jobs of concurrent calls into requests, and has one under way at a time. The
// queue knows a repeat by the sender's id and the request's serial. Its goroutine ends after senderLinger without jobs.
type sender struct {
	*caller
	id     int64
	life   context.Context
	cancel context.CancelFunc

	// mu also guards the batches.
	mu      sync.Mutex
	pending []*batch
	closed  bool
	// unfinished counts the batches that are pending or under way.
	unfinished int
	// lastLength is the best guess at the next batch's.
	lastLength int
	// idle is nil, or closed when the goroutine ends.
	idle chan struct{}
	// changed gets a signal for a new batch, and for the close.
	changed chan struct{}

	// The rest belongs to that goroutine.
	serial int64
	inbox  inboxWriter
}

func newSender(c *caller) *sender {
	s := &sender{caller: c, id: rand.Int64(), changed: make(chan struct{}, 1)}
	s.life, s.cancel = context.WithCancel(context.Background())
	return s
}

// submit returns a result for each job, which must not be changed, or else an error for all. They fit in one request.
func (s *sender) submit(ctx context.Context, subs ...submission) ([]submission, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	size := 0
	for i := range subs {
		size += len(subs[i].job)
	}
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return nil, rillog.ErrClosed
	}
	if last := len(s.pending) - 1; last < 0 || s.pending[last].size+size > requestBytes || len(s.pending[last].subs)+len(subs) > protocol.MaxBatch {
		s.pending = append(s.pending, &batch{subs: make([]submission, 0, max(len(subs), s.lastLength)), done: make(chan struct{})})
		s.unfinished++
		chans.Nudge(s.changed)
	}
	b := s.pending[len(s.pending)-1]
	first := len(b.subs)
	b.subs, b.size, b.callers = append(b.subs, subs...), b.size+size, b.callers+1
	if s.idle == nil {
		s.idle = make(chan struct{})
		go s.run()
	}
	s.mu.Unlock()

	if err := chans.Await(ctx, b.done); err != nil {
		return nil, s.giveUp(b, first, len(subs), err)
	}
	return b.subs[first : first+len(subs)], nil
}

func (s *sender) giveUp(b *batch, first, n int, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.callers--; b.cause != nil {
		err = fmt.Errorf("%w, after: %w", err, b.cause)
	}
	if b.fixed {
		return client.Unknown(err)
	}
	for i := range n {
		b.subs[first+i].job = nil
	}
	return err
}

func (s *sender) run() {
	linger := time.NewTimer(senderLinger)
	defer linger.Stop()
	for answered := 0; ; {
		b := s.next(answered, linger)
		if b == nil {
			return
		}
		s.serial++
		s.deliver(b)
		answered = len(b.subs)
		s.mu.Lock()
		s.unfinished--
		s.mu.Unlock()
		close(b.done)
	}
}

// next takes the oldest batch, or ends the goroutine. It first gives the callers that were just answered a moment to come back.
func (s *sender) next(answered int, linger *time.Timer) *batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	goal := s.gathered() + answered
	chans.Gather(&s.mu, func() int {
		if len(s.pending) > 1 {
			return 0
		}
		return goal - s.gathered()
	})
	s.awaitJobs(linger)
	if len(s.pending) == 0 {
		close(s.idle)
		s.idle = nil
		return nil
	}
	b := s.pending[0]
	s.pending, s.lastLength = s.pending[1:], len(b.subs)
	return b
}

// awaitJobs needs mu, and lets go of it meanwhile.
func (s *sender) awaitJobs(linger *time.Timer) {
	for expired := false; !expired && len(s.pending) == 0 && !s.closed; {
		s.mu.Unlock()
		linger.Reset(senderLinger)
		select {
		case <-s.changed:
		case <-linger.C:
			expired = true
		case <-s.conn.Dialer().Done():
			expired = true
		}
		s.mu.Lock()
	}
}

func (s *sender) gathered() int {
	if len(s.pending) == 0 {
		return 0
	}
	return len(s.pending[0].subs)
}

var errNoCallers = errors.New("nobody waits for the jobs")

func (s *sender) deliver(b *batch) {
	var live []*submission
	// Answered counts the jobs of live that have their results. Doubt says that the others may have been stored.
	answered, doubt := 0, false
	err := s.client.Retry(s.life, func() error {
		if live = s.fix(b); live == nil {
			return errNoCallers
		}
		notReady := s.inbox.recent()
		if notReady == nil || doubt || answered > 0 {
			req := &protocol.Request{Op: protocol.OpEnqueue, Caller: s.id, Serial: s.serial, Jobs: make([][]byte, len(live)), Positions: s.inbox.unconfirmed()}
			for i, sub := range live {
				req.Jobs[i] = sub.job
			}
			resp, unknown, err := s.attempt(s.life, req)
			answered, doubt = max(answered, settle(live, resp.Receipts)), doubt || unknown
			resp.Release()
			if err == nil {
				s.inbox.confirm()
			}
			if notReady, _ = errors.AsType[*notReadyError](err); notReady == nil || !notReady.useInbox || doubt || answered > 0 {
				s.noteAttempt(b, doubt || answered > 0 || err == nil, err)
				return err
			}
			s.inbox.note(notReady)
		}
		err := s.inbox.write(s.life, s.caller, live)
		if err == nil {
			answered = len(live)
		}
		s.noteAttempt(b, err == nil, err)
		return err
	})
	if s.life.Err() != nil && err != nil {
		err = rillog.ErrClosed
	}
	if err == nil {
		err = fmt.Errorf("%w: the reply does not cover every job", rillog.ErrOutcomeUnknown)
	} else if doubt {
		err = client.Unknown(err)
	}
	for _, sub := range live[min(answered, len(live)):] {
		sub.err = err
	}
}

// fix returns the jobs that their callers have not taken back, or nil if no caller waits.
func (s *sender) fix(b *batch) []*submission {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.callers == 0 {
		return nil
	}
	b.fixed = true
	live := make([]*submission, 0, len(b.subs))
	for i := range b.subs {
		if b.subs[i].job != nil {
			live = append(live, &b.subs[i])
		}
	}
	return live
}

func (s *sender) noteAttempt(b *batch, fixed bool, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b.fixed, b.cause = fixed, cause
}

// settle gives the jobs that the receipts cover their results, and counts them.
func settle(live []*submission, receipts []protocol.Receipt) (n int) {
	for _, r := range receipts {
		seq, notAdded := r.First, r.NotAdded
		for i := 0; i < r.Count && n < len(live); i, n = i+1, n+1 {
			sub := live[n]
			if len(notAdded) == 0 || notAdded[0].Index != i {
				if sub.id = sub.name; sub.id == "" {
					sub.id = protocol.DefaultID(r.Nonce, seq)
				}
				seq++
				continue
			}
			if sub.id, sub.err = notAdded[0].ID, ErrDuplicate; sub.id == "" {
				sub.err = fmt.Errorf("%w: %s", rillog.ErrPolicyViolation, notAdded[0].Refusal)
			}
			notAdded = notAdded[1:]
		}
	}
	return n
}

// close refuses new jobs, and waits for those under way until ctx ends.
func (s *sender) close(ctx context.Context) (err error) {
	ctx, cancel := shutdown.Context(ctx)
	defer cancel()
	s.mu.Lock()
	first, idle, busy := !s.closed, s.idle, s.unfinished > 0
	s.closed = true
	chans.Nudge(s.changed)
	s.mu.Unlock()
	if busy {
		if err = chans.Await(ctx, idle); err != nil {
			s.cancel()
		}
	}
	if idle != nil {
		<-idle
	}
	if first {
		s.cancel()
		s.inbox.close(ctx)
	}
	return err
}
