package main

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// warmUpShare is the part of a run's length that is added in front, untimed.
	warmUpShare = 20
	// pacedSenders bounds the sends in flight at a fixed rate. Later ones wait,
	// and that counts as latency.
	pacedSenders = 1024
)

// timedLoad is a load of any length.
type timedLoad func(ctx context.Context, st store, sent *tally, length time.Duration) (float64, error)

// warmed runs l briefly for nothing, and then for its figure.
func (b *bench) warmed(l timedLoad) load {
	return func(ctx context.Context, st store, sent *tally) (float64, error) {
		if _, err := l(ctx, st, sent, b.duration/warmUpShare); err != nil {
			return 0, err
		}
		return l(ctx, st, sent, b.duration)
	}
}

// countdown ends a run without a clock reading for each record.
type countdown struct {
	start time.Time
	over  atomic.Bool
}

func startCountdown(length time.Duration) *countdown {
	c := &countdown{start: time.Now()}
	time.AfterFunc(length, func() { c.over.Store(true) })
	return c
}

// rate is in thousands a second.
func (c *countdown) rate(records uint64) float64 {
	return float64(records) / time.Since(c.start).Seconds() / 1000
}

func microsecondsSince(t time.Time) float64 { return time.Since(t).Seconds() * 1e6 }

// medianLatency has one sender wait for each send.
func medianLatency(ctx context.Context, st store, sent *tally, length time.Duration) (float64, error) {
	p := sent.generator()
	defer p.commit()
	var latencies []float64
	for run := startCountdown(length); p.count == 0 || !run.over.Load() && ctx.Err() == nil; {
		value, start := p.next(), time.Now()
		if err := st.send(ctx, value); err != nil {
			return 0, err
		}
		latencies = append(latencies, microsecondsSince(start))
	}
	return median(latencies), ctx.Err()
}

// waitingSenders gives the rate of n senders that each wait for each send.
func waitingSenders(n int) timedLoad {
	return func(ctx context.Context, st store, sent *tally, length time.Duration) (float64, error) {
		before, run := sent.count.Load(), startCountdown(length)
		defer context.AfterFunc(ctx, func() { run.over.Store(true) })()
		var senders errgroup.Group
		for range n {
			senders.Go(func() (err error) {
				p := sent.generator()
				defer p.commit()
				for err == nil && (p.count == 0 || !run.over.Load()) {
					err = st.send(ctx, p.next())
				}
				return err
			})
		}
		if err := senders.Wait(); err != nil {
			return 0, err
		}
		return run.rate(sent.count.Load() - before), ctx.Err()
	}
}

// pacedTail gives the 99th percentile of latency at a fixed rate, timed from
// when each send was due, so that a stall counts against all that it delays.
func pacedTail(perSecond int) timedLoad {
	return func(ctx context.Context, st store, sent *tally, length time.Duration) (float64, error) {
		gap := time.Second / time.Duration(perSecond)
		total := int(length/gap) + 1
		due := make(chan time.Time, total)
		latencies := make([][]float64, pacedSenders)
		var senders errgroup.Group
		for i := range latencies {
			p := sent.generator()
			senders.Go(func() error {
				defer p.commit()
				for at := range due {
					if err := st.send(ctx, p.next()); err != nil {
						return err
					}
					latencies[i] = append(latencies[i], microsecondsSince(at))
				}
				return nil
			})
		}
		for i, at := 0, time.Now(); i < total && ctx.Err() == nil; i, at = i+1, at.Add(gap) {
			time.Sleep(time.Until(at))
			due <- at
		}
		close(due)
		if err := senders.Wait(); err != nil {
			return 0, err
		}
		return quantile(slices.Concat(latencies...), 0.99), ctx.Err()
	}
}

// bulkRate gives the rate of one sender that does not wait, up to the last acknowledgement.
func bulkRate(ctx context.Context, st store, sent *tally, length time.Duration) (float64, error) {
	p, run := sent.generator(), startCountdown(length)
	defer p.commit()
	err := st.(bulkStore).sendAll(ctx, func() []byte {
		if run.over.Load() && p.count > 0 {
			return nil
		}
		return p.next()
	})
	return run.rate(p.count), err
}
