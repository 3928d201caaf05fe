package jobs

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/internal/backoff"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/internal/kafka"
)

// callTimeout bounds one attempt of the work around a machine.
const callTimeout = 15 * time.Second

var retryBackoff = backoff.Exponential{First: 10 * time.Millisecond, Max: time.Second}

// leader runs one queue for as long as this broker leads its log: the machine, and the goroutines that
// wait on its behalf. Those are callers like any other, so the machine may be loaded again under them.
type leader struct {
	*Service
	queue   string
	log     rillog.TopicPartition
	logger  *slog.Logger
	runtime *statelog.Runtime[*machine]
	ctx     context.Context
	cancel  context.CancelFunc
	helpers sync.WaitGroup

	// forwarding guards forwarders, which holds by topic the channel that wakes each.
	forwarding sync.Mutex
	forwarders map[string]chan struct{}
}

func newLeader(s *Service, queue string) *leader {
	l := &leader{
		Service: s, queue: queue, log: rillog.TopicPartition{Topic: kafka.QueueLog(queue)},
		logger: s.host.Logger.With("queue", queue), forwarders: map[string]chan struct{}{},
	}
	l.ctx, l.cancel = context.WithCancel(s.ctx)
	env := &environment{
		queue: queue, logger: l.logger, host: s.host.Dialer.Host(), disk: l.disk(), forward: l.forward, maxEntries: defaultMaxEntries,
		brokerEpoch: func(id int32) (int64, bool) {
			b, alive := s.host.View.Image().Broker(id)
			return b.Epoch, alive
		},
	}
	replicas := statelog.OnReplicas(s.host.Replicas, clock.Of(s.host.Clock))
	l.runtime = statelog.New(l.ctx, statelog.Config[*machine]{
		Topic: l.log.Topic, Logger: l.logger, Clock: s.host.Clock,
		New: func(_, epoch int32) *machine {
			m := newMachine(env, store{ctx: l.ctx, epoch: epoch, cache: newCache()})
			p, err := s.host.Replicas.Partition(l.log)
			if m.fail(err); err == nil {
				m.log.replica, m.log.start = p, p.Offsets().Start
			}
			return m
		},
		Replay: func(ctx context.Context, m *machine, log statelog.Log) error { return m.load(ctx, log) },
		Open:   func(_, epoch int32) (statelog.Log, error) { return replicas.Log(l.log, epoch) },
	})
	return l
}

func (l *leader) run() {
	l.helpers.Go(func() { l.persist("read its inbox", l.readInbox) })
	l.helpers.Go(func() { l.persist("delete the start of its log", l.trim) })
	<-l.ctx.Done()
	_ = l.runtime.Close(context.WithoutCancel(l.ctx)) // it fails only when its context ends
	l.helpers.Wait()
}

// ask runs a function on the machine, and returns its result once all before it is committed.
func ask[R any](ctx context.Context, l *leader, op func(*machine) (R, error)) (R, error) {
	return statelog.Call(ctx, l.runtime, 0, func(m *machine, reply func(R, error)) {
		value, err := op(m)
		answer(m, reply, value, err)
	})(ctx)
}

// do is ask without a result.
func (l *leader) do(ctx context.Context, op func(*machine) error) error {
	_, err := ask(ctx, l, func(m *machine) (struct{}, error) { return struct{}{}, op(m) })
	return err
}

// tell runs a function on the machine, if that is loaded soon, and does not wait for it.
func (l *leader) tell(op func(*machine)) {
	ctx, cancel := context.WithTimeout(l.ctx, time.Second)
	defer cancel()
	statelog.Call(ctx, l.runtime, 0, func(m *machine, reply func(struct{}, error)) {
		op(m)
		reply(struct{}{}, nil)
	})
}

// persist runs try until it succeeds or the leadership ends. Failures that last are logged once.
func (l *leader) persist(what string, try func() error) {
	const patience = 5 * time.Second
	var failingSince time.Time
	for failures, logged := 0, false; ; failures++ {
		began := time.Now()
		err := try()
		if err == nil || l.ctx.Err() != nil {
			return
		}
		if failures == 0 || time.Since(began) > 2*callTimeout {
			failures, logged, failingSince = 0, false, time.Now()
		}
		if !logged && time.Since(failingSince) >= patience {
			logged = true
			l.logger.Warn("queue cannot "+what+", and keeps trying", "error", err)
		}
		if !retryBackoff.Sleep(l.ctx, failures) {
			return
		}
	}
}

// trim deletes the log's head as the machine allows. It returns only with an error.
func (l *leader) trim() error {
	for trimmed := int64(0); ; {
		floor, err := statelog.Call(l.ctx, l.runtime, 0, func(m *machine, reply func(int64, error)) { m.awaitTrim(trimmed, reply) })(l.ctx)
		if err != nil {
			return err
		}
		p, err := l.host.Replicas.Partition(l.log)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(l.ctx, callTimeout)
		err = p.DeleteOwn(ctx, floor)
		if cancel(); err != nil {
			return err
		}
		trimmed = floor
	}
}
