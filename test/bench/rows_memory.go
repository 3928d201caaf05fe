package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"runtime/metrics"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rillog/rillog/broker"
)

// idleMemory runs all its pairs at once. They mostly wait, and nothing is timed.
func (b *bench) idleMemory(ctx context.Context) ([]row, error) {
	size := slices.Min(b.sizes)
	figures := map[string][]float64{}
	children, ctx := errgroup.WithContext(ctx)
	for _, s := range []spec{specOf(kindRillog, size, b.idle), specOf(kindJetStream, size, b.idle)} {
		if b.skips(s) {
			continue
		}
		results := make([]float64, b.pairs)
		figures[s.Kind] = results
		for pair := range results {
			children.Go(func() error {
				return b.inNewDir(s, func(s spec) error {
					// The default of 12 s outlasts JetStream's write cache.
					r, err := runChild(ctx, job{Task: taskIdle, Spec: s, Length: 4 * b.duration})
					results[pair] = r.Figure
					return err
				})
			})
		}
	}
	if err := children.Wait(); err != nil {
		return nil, err
	}
	return []row{{
		title: fmt.Sprintf("Memory per idle partition, at %d", b.idle), peer: "a JetStream stream", unit: "KiB", size: size,
		ours: figures[kindRillog], theirs: figures[kindJetStream], floor: atMost(0.5), goal: atMost(0.1),
	}}, nil
}

// measureIdle writes a record to each partition and lets them rest. It charges
// them with all that the process has gained, the store's fixed costs included.
func measureIdle(ctx context.Context, j job, tell func(report) error) error {
	before := liveBytes()
	return j.Spec.with(ctx, func(st store) error {
		sent := newTally(j.Spec.Size)
		p := sent.generator()
		for range j.Spec.Partitions {
			if err := st.send(ctx, p.next()); err != nil {
				return err
			}
		}
		p.commit()
		time.Sleep(j.Length)
		each := (liveBytes() - before) / float64(j.Spec.Partitions) / 1024
		if err := sent.check(ctx, st); err != nil {
			return err
		}
		return tell(report{Figure: each})
	})
}

// liveBytes is the reachable heap and the goroutines' stacks.
func liveBytes() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool takes two to empty
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}

// unreadHeap sends over TCP to a broker in a child process, once.
func (b *bench) unreadHeap(ctx context.Context) ([]row, error) {
	var peak report
	s := specOf(kindRillog, slices.Max(b.sizes), 16)
	err := b.inNewDir(s, func(s spec) error {
		c, err := startChild(ctx, job{Task: taskServe, Spec: s})
		if err != nil {
			return err
		}
		if peak, err = b.fillOverTCP(ctx, c, s); err != nil {
			return errors.Join(err, c.kill())
		}
		return c.finish()
	})
	if err != nil {
		return nil, err
	}
	return []row{{
		title: fmt.Sprintf("Peak heap with %d MB unread", b.unreadMB), unit: "MiB", size: s.Size,
		ours: []float64{peak.Figure}, floor: atMost(128), goal: atMost(64),
	}}, nil
}

func (b *bench) fillOverTCP(ctx context.Context, c *child, s spec) (peak report, err error) {
	serving, err := c.next()
	if err != nil {
		return peak, err
	}
	st, err := dialRillog(ctx, serving.Addr, s)
	if err != nil {
		return peak, err
	}
	defer func() { err = errors.Join(err, st.close(ctx)) }()
	sent := newTally(s.Size)
	p := sent.generator()
	if err := st.sendAll(ctx, p.upTo(recordsIn(b.unreadMB, s.Size))); err != nil {
		return peak, err
	}
	p.commit()
	if peak, err = c.ask(); err != nil {
		return peak, err
	}
	return peak, sent.check(ctx, st)
}

// serve reports a broker's address and, when asked, the most heap it has had in
// use, garbage included.
func serve(ctx context.Context, j job, asked <-chan struct{}, tell func(report) error) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	b, err := broker.Open(ctx, broker.Config{Dir: j.Spec.Dir, Listener: listener})
	if err != nil {
		return err
	}
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/unused:bytes"}}
	tick := time.Tick(5 * time.Millisecond)
	var peak uint64
	for err = tell(report{Addr: b.Addr()}); err == nil && ctx.Err() == nil; {
		metrics.Read(samples)
		peak = max(peak, samples[0].Value.Uint64()+samples[1].Value.Uint64())
		select {
		case <-asked:
			err = tell(report{Figure: float64(peak) / (1 << 20)})
		case <-tick:
		}
	}
	return errors.Join(err, b.Close(context.WithoutCancel(ctx)))
}
