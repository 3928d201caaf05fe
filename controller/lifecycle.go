package controller

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/chans"
)

var errEngineClosed = fmt.Errorf("controller: %w", rillog.ErrClosed)

// Start checks cfg and returns an engine on coord. The engine joins the cluster
// once it is part of a broker. The context does not limit its lifetime: Close it.
func Start(ctx context.Context, coord coordinator.Coordinator, cfg Config) (*Engine, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	if coord == nil {
		return nil, fmt.Errorf("%w: a controller needs a coordinator", rillog.ErrInvalidConfig)
	}
	if cfg = cfg.clone(); cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	e := &Engine{coord: coord, cfg: cfg, queue: make(chan queued, queueCapacity), attached: make(chan none), stopped: make(chan none),
		failures: make(chan error, 1), leaving: make(chan coordinator.Session, 1),
		cluster: newCluster(cfg.TopicDefaults), timings: timings{}}
	e.lifetime, e.stop = context.WithCancel(context.WithoutCancel(ctx))
	e.membership, e.endMembership = context.WithCancelCause(e.lifetime)
	// Until Attach says whether the broker has data, the coordinator must not form a new cluster.
	coordinator.Describe(coord).ReportBrokerState(coordinator.BrokerOpening)
	return e, nil
}

// Coordinator returns the one that Start was given.
func (e *Engine) Coordinator() coordinator.Coordinator { return e.coord }

// Config returns the one that Start was given, with a Logger that is not nil.
func (e *Engine) Config() Config { return e.cfg.clone() }

// Attach makes the broker a member of the cluster and a candidate for controller,
// and waits for neither. An engine serves one broker, once.
func (e *Engine) Attach(host Host) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.lifetime.Err() != nil:
		return errEngineClosed
	case chans.Closed(e.attached):
		return fmt.Errorf("%w: the controller already belongs to broker %d", rillog.ErrInvalidConfig, e.host.Self.ID)
	}
	e.host = host
	e.retry, e.rebalance, e.tokenExpiry = stoppedTimer(), stoppedTimer(), stoppedTimer()
	close(e.attached)
	e.running.Go(e.keepJoined)
	go func() {
		e.runEventLoop()
		e.running.Wait()
		close(e.stopped)
	}()
	return nil
}

// Attached reports whether the engine has been given to a broker.
func (e *Engine) Attached() bool { return chans.Closed(e.attached) }

func stoppedTimer() *time.Timer {
	t := time.NewTimer(time.Hour)
	t.Stop()
	return t
}

// Ready waits until the broker has its first image. If the broker is the
// controller, it also waits for the work that a crash interrupted.
func (e *Engine) Ready(ctx context.Context) error {
	for changed := (<-chan none)(e.attached); ; {
		if chans.Closed(e.attached) {
			var image *metadata.Image
			if image, changed = e.host.View.Watch(); image.ControllerID != metadata.NoBroker {
				return e.awaitRecovery(ctx)
			}
		}
		select {
		case <-changed:
		case err := <-e.failures:
			e.failReady(err) // for the next caller
			return err
		case <-ctx.Done():
			return fmt.Errorf("wait for a controller: %w", ctx.Err())
		case <-e.lifetime.Done():
			return errEngineClosed
		}
	}
}

// awaitRecovery lets a broker that is the controller finish what a crash
// interrupted, so that the names of deleted topics are free. A step that fails is
// left to the retry timer.
func (e *Engine) awaitRecovery(ctx context.Context) error {
	if e.host.View.Image().ControllerID != e.host.Self.ID {
		return nil
	}
	if _, err := submit(ctx, e, "resume", (*activeController).awaitBacklog); err != nil && (ctx.Err() != nil || e.lifetime.Err() != nil) {
		return e.interruption(ctx)
	}
	return nil
}

// Close stops the engine and leaves the cluster. The coordinator stays open.
// Close may be called more than once, and on an engine that has no broker.
func (e *Engine) Close(ctx context.Context) error {
	e.mu.Lock()
	e.stop()
	e.mu.Unlock()
	if !chans.Closed(e.attached) {
		return nil
	}
	defer e.host.View.End(errEngineClosed)
	if err := chans.Await(ctx, e.stopped); err != nil {
		return fmt.Errorf("stop the controller: %w", err)
	}
	select {
	case session := <-e.leaving:
		return session.Close(ctx)
	default:
		return nil
	}
}
