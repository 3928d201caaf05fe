package broker

import (
	"context"
	"fmt"
	"time"
)

// openGrace is how long an Open whose context has ended waits to release what it
// took. After that, as on a stalled disk, the release goes on in the background.
const openGrace = time.Second

// Open locks and recovers the directory, and returns a broker that is ready to
// serve. It is [OpenParts] and then [Join]. The context limits only the opening.
// A directory that is already open gives rillog.ErrLocked.
//
// On a Raft coordinator with peers Open does not wait for them, so that brokers
// can be opened one after another. Call Ready once they all are.
func Open(ctx context.Context, cfg Config) (*Broker, error) {
	b, err := build(ctx, cfg, func(b *Broker, cfg *Config) error {
		// A mistake in the listener's settings must leave no directory behind.
		if err := b.configure(cfg); err != nil {
			if cfg.Coordinator != nil {
				b.running = closers{cfg.Coordinator.Close}
			}
			return err
		}
		parts, err := openParts(ctx, *cfg)
		if err != nil {
			return err
		}
		b.running = parts.closers()
		return b.join(ctx, cfg, parts)
	})
	if err != nil {
		return nil, fmt.Errorf("open broker in %q: %w", cfg.Dir, err)
	}
	return b, nil
}

// Join makes a broker of parts that the application has started, and returns when [Open] would.
// The broker closes the parts with their store and coordinator, also when Join fails.
// A part that another broker has is refused, and stays open.
//
// The parts have their own settings. Unless they come from [OpenParts], a field
// of cfg that belongs to one of them, such as Dir or Partitions, must be zero.
func Join(ctx context.Context, parts Parts, cfg Config) (*Broker, error) {
	b, err := build(ctx, cfg, func(b *Broker, cfg *Config) error {
		unused, err := parts.unused()
		if b.running = unused.closers(); err != nil {
			return err
		}
		if err := b.configure(cfg); err != nil {
			return err
		}
		return b.join(ctx, cfg, parts)
	})
	if err != nil {
		return nil, fmt.Errorf("join a broker's parts: %w", err)
	}
	return b, nil
}

// build runs start on a new broker, and closes what that has started if it fails.
func build(ctx context.Context, cfg Config, start func(*Broker, *Config) error) (*Broker, error) {
	b := newBroker(&cfg)
	return unlessCancelled(ctx, func() (*Broker, error) {
		err := start(b, &cfg)
		if err != nil {
			_ = b.Close(context.WithoutCancel(ctx)) // what it says follows from err
		}
		return b, err
	}, (*Broker).Close)
}

// unlessCancelled gives open a goroutine of its own, since a call to the disk cannot be interrupted.
// What it opens after the caller has gone is closed.
func unlessCancelled[T any](ctx context.Context, open func() (T, error), closeIt func(T, context.Context) error) (T, error) {
	type result struct {
		opened T
		err    error
	}
	done, abandoned := make(chan result), make(chan struct{})
	go func() {
		opened, err := open()
		select {
		case done <- result{opened, err}:
		case <-abandoned:
			if err == nil {
				_ = closeIt(opened, context.WithoutCancel(ctx)) // nobody is left to tell
			}
		}
	}()

	var r result
	select {
	case r = <-done:
	case <-ctx.Done():
		select {
		case r = <-done:
		case <-time.After(openGrace):
			close(abandoned)
			r.err = ctx.Err()
		}
	}
	return r.opened, r.err
}
