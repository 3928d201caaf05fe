package partition

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log"
)

// errDamagedCopy sends a client to another replica, while this one is replaced.
var errDamagedCopy = fmt.Errorf("%w: its copy is damaged", rillog.ErrNotLeader)

// checkDamage looks at the error of a read. If that is damage and another replica
// has the records, this one stops leading, and its caller is sent elsewhere.
func (p *Replica) checkDamage(err error) error {
	if !errors.Is(err, rillog.ErrCorrupt) {
		return err
	}
	p.mu.Lock()
	role, closed := p.role, p.closeErr != nil
	p.mu.Unlock()
	if closed || len(role.Replicas) <= 1 {
		return err
	}
	defer p.host.hooks.Damaged(Ref{TopicPartition: p.name, TopicID: p.topicID}, err)
	if OnlyCopy(role, p.host.brokerID) {
		return err
	}
	p.fence()
	return fmt.Errorf("%v: %w", p.name, errDamagedCopy)
}

// ProducerStateErr is why the producers' state could not be read from the log, or nil.
func (p *Replica) ProducerStateErr() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.producersErr
}

// Unreadable reports whether the files are why the producers' state could not be read. It is wiring, and may change.
func (p *Replica) Unreadable() bool {
	err := p.ProducerStateErr()
	return err != nil && !interrupted(err)
}

// ResumeReplay reads the producers' state again if the last try was interrupted. It is wiring, and may change.
func (p *Replica) ResumeReplay(ctx context.Context) error {
	if p.checkReplayed() == nil {
		return nil
	}
	return p.retryProducers(ctx)
}

// checkReplayed fails, retriably, while an interrupted replay has left the producers' state incomplete.
func (p *Replica) checkReplayed() error {
	if err := p.ProducerStateErr(); interrupted(err) {
		return err
	}
	return nil
}

// interrupted reports whether a read failed for a cause that says nothing of the files.
func interrupted(err error) bool {
	return vfs.IsOutOfFiles(err) || errors.Is(err, errReplayCancelled)
}

// Scrub reads the whole log, in any role, and returns the first damage. A replica
// that has any goes the way of one whose reader met it.
func (p *Replica) Scrub(ctx context.Context, pace log.Pace) error {
	err := p.host.store.Scrub(ctx, p.name.String(), pace)
	_ = p.checkDamage(err) // its wording is for clients
	return err
}
