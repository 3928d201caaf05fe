package partition

import (
	"context"

	"github.com/rillog/rillog/log"
)

// Scrub reads the whole log, in any role, and returns the first damage. A replica
// that has any goes the way of one whose reader met it.
func (p *Replica) Scrub(ctx context.Context, pace log.Pace) error {
	err := p.store.Scrub(ctx, p.name.String(), pace)
	_ = p.inspect(err) // its wording is for clients
	return err
}
