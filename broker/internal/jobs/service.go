package jobs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/replica"
)

// Host is the broker that a Service runs in.
type Host struct {
	Logger     *slog.Logger
	View       *metadata.View
	Replicas   *replica.Manager
	Controller controller.Caller
	Dialer     rillog.Dialer
	Disk       Disk
	// MaxTransactionTimeout is the longest that a forwarder may ask for.
	MaxTransactionTimeout time.Duration
	// Clock gives the time of day. Nil means time.Now.
	Clock func() time.Time
}

// Service serves the queues whose logs this broker leads. It is safe for concurrent use, and runs nothing while there are none.
type Service struct {
	host Host
	// conn is for the clients that read inboxes and forward follow-ups.
	conn   rillog.Conn
	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup

	mu      sync.RWMutex
	leaders map[string]*leader
}

// New must precede the broker's first roles. It takes only values from ctx.
func New(ctx context.Context, host Host) *Service {
	s := &Service{host: host, conn: wire.NewConn(undrained{host.Dialer}), leaders: map[string]*leader{}}
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	host.Replicas.Observe(kafka.QueueLogPrefix, s.lead)
	return s
}

// undrained keeps a closing broker from waiting for its forwarders, whose records are safe in their queues.
type undrained struct{ rillog.Dialer }

func (undrained) OnClose(rillog.Drain) (func(), error) { return func() {}, nil }

func (s *Service) lead(change replica.Leadership) {
	queue, _ := kafka.QueueOfLog(change.Topic)
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.leaders[queue]
	if s.ctx.Err() != nil || l == nil && !change.Leading {
		return
	}
	if l == nil {
		l = newLeader(s, queue)
		s.leaders[queue] = l
		defer s.work.Go(l.run)
	}
	if l.runtime.Lead(change); !change.Leading {
		l.cancel()
		delete(s.leaders, queue)
	}
}

// Close stops every queue, which answers all calls that still wait.
func (s *Service) Close(context.Context) error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.work.Wait()
	return nil
}

// Call queues a request behind earlier ones. A response may come beside an error.
func (s *Service) Call(ctx context.Context, raw *protocol.Request, may wire.Authorize) statelog.Wait[*protocol.Response] {
	req, err := prepare(raw, may)
	if err != nil {
		return statelog.Refuse[*protocol.Response](err)
	}
	if req.Op == protocol.OpOpen {
		return func(ctx context.Context) (*protocol.Response, error) { return s.open(ctx, req.Queue, req.Create) }
	}
	s.mu.RLock()
	l := s.leaders[req.Queue]
	s.mu.RUnlock()
	if l == nil {
		return statelog.Refuse[*protocol.Response](fmt.Errorf("%s: %w", kafka.QueueLog(req.Queue), rillog.ErrNotLeader))
	}
	wait := statelog.Call(ctx, l.runtime, 0, func(m *machine, reply func(decision, error)) { m.serve(req, reply) })
	return func(ctx context.Context) (*protocol.Response, error) {
		d, err := wait(ctx)
		if doubt := l.confirm(ctx, req.Op, d); doubt != nil {
			return nil, doubt
		}
		switch {
		case ctx.Err() != nil && (req.Op == protocol.OpPoll || req.Op == protocol.OpWatch):
			// Its connection is gone, and jobs that were leased to it would wait for the session to time out.
			l.tell(func(m *machine) { m.endWait(req.Caller, req.Serial, true) })
		case errors.Is(err, rillog.ErrNotCoordinator):
			err = fmt.Errorf("%w: the queue was unloaded before it answered", rillog.ErrTimeout) // which leaves the outcome open
		}
		return d.resp, err
	}
}
