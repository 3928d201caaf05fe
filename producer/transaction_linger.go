package producer

import "time"

// transactionLinger stands in for a Linger of 0 in a transaction. Its records count only once Commit has sent
// them all, and a request that left early would make the others wait for a sync of their own to join.
const transactionLinger = 5 * time.Millisecond

// linger is how long a batch that is not full waits for more records.
func (p *Producer) linger() time.Duration {
	if p.cfg.Linger == 0 && p.txnManager != nil {
		return transactionLinger
	}
	return p.cfg.Linger
}

// endTransactionLinger keeps transactionLinger from delaying a Send. What else is queued goes with it. It needs mu.
func (p *Producer) endTransactionLinger() {
	if p.cfg.Linger > 0 {
		return
	}
	for _, part := range p.active {
		if b := part.open; b != nil && !b.due {
			b.due = true
			p.markReady(part)
		}
	}
}
