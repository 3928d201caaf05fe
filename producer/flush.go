package producer

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rillog/rillog/internal/chans"
)

// flush counts the batches that one Flush still waits for.
type flush struct {
	left int
	done chan struct{}
}

// countDown reports whether that was the last batch.
func (f *flush) countDown() bool {
	if f.left--; f.left == 0 {
		close(f.done)
	}
	return f.left == 0
}

// Flush sends what is lingering, and waits until every record accepted before
// the call has its outcome and its callback has returned. Called from a
// callback, it waits for the outcomes only.
//
// Failures go to callbacks. Flush returns the first failure of a record that
// was sent without one, unless another Flush had returned it before this call.
func (p *Producer) Flush(ctx context.Context) error {
	p.mu.Lock()
	err, unreported := p.refusal, p.unreported
	p.mu.Unlock()
	if err == nil {
		err = p.flush(ctx)
	}
	if err == nil {
		err = p.takeFailure(unreported)
	}
	if err != nil {
		return fmt.Errorf("flush: %w", err)
	}
	return nil
}

func (p *Producer) flush(ctx context.Context) error {
	if err := p.deliver(ctx); err != nil {
		return err
	}
	return p.awaitCallbacks(ctx)
}

// deliver sends what is lingering, and waits for the outcomes of the batches that are queued now.
func (p *Producer) deliver(ctx context.Context) error {
	p.mu.Lock()
	f := &flush{left: len(p.active), done: make(chan struct{})}
	if f.left == 0 {
		close(f.done)
	}
	for _, part := range p.active {
		last := part.queue[len(part.queue)-1]
		last.flushes = append(last.flushes, f)
	}
	p.flushing++
	p.markAllReady()
	p.unlockAndWake()

	err := chans.Await(ctx, f.done)

	p.mu.Lock()
	p.flushing--
	p.mu.Unlock()
	return err
}

// failureReport holds the first failure of a record that was sent without a callback. Every
// Flush and Close that began before one of them returned it shares it.
type failureReport struct {
	err error
	// records counts all such records that have failed.
	records int
}

func (r *failureReport) add(records int32, err error) {
	if records > 0 && err != nil {
		r.err, r.records = cmp.Or(r.err, err), r.records+int(records)
	}
}

func (p *Producer) takeFailure(r *failureReport) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.err != nil && r == p.unreported {
		p.unreported = new(failureReport)
	}
	return r.err
}
