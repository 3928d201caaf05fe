package producer

import (
	"context"

	"github.com/rillog/rillog/internal/wire"
)

// drain is the rillog.Drain by which a closing Conn ends the producer. It counts the records of SendAsync that
// fail meanwhile, and earlier failures that no Flush has returned. Send and Commit report their own.
func (p *Producer) drain(ctx context.Context) (int, error) {
	p.mu.Lock()
	p.refuse(wire.ErrConnClosing)
	if p.txnManager == nil {
		p.draining = true
		p.undelivered.Add(p.unreported.records, p.unreported.err)
	}
	p.mu.Unlock()

	// With no time left nothing is sent: that is how a crash is simulated.
	if ctx.Err() == nil && p.closeTransaction(ctx) == nil {
		_ = p.deliver(ctx) // what it leaves is failed and counted below
	}

	p.mu.Lock()
	for len(p.active) > 0 {
		p.failAll(p.active[0], p.withCause(p.active[0], wire.ErrConnClosing))
	}
	p.stop(wire.ErrConnClosing)
	undelivered := p.undelivered
	p.unlockAndWake()

	// The wait for callbacks is short, since one of them may be what closes the Conn.
	grace, cancel := context.WithTimeout(ctx, closeGrace)
	defer cancel()
	_ = p.awaitCallbacks(grace) // they still run, and the producer's Close waits for them
	return undelivered.Records, undelivered.Cause
}
