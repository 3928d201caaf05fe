package partition

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/rillog/rillog/log"
)

// alone reports whether a commit of this broker's journal is all that commits a record.
func (r Role) alone() bool { return len(r.Replicas) <= 1 && r.Config.Durable() }

// Barrier lets writes to this broker's other partitions depend on an append, and still share its commit.
// There is one only if that commit is all that the append needs.
func (p *Replica) Barrier(a Appended) (log.Barrier, bool) {
	if role := p.Role(); !role.alone() || role.LeaderEpoch != a.LeaderEpoch {
		return log.Barrier{}, false
	}
	return p.log.Barrier(), true
}

// SharesCommit reports whether a write of that many bytes, after a barrier, is likely to wait for no sync.
func (p *Replica) SharesCommit(size int) bool {
	role := p.Role()
	return role.alone() && !p.log.WriteWaits(size, role.LeaderEpoch)
}

// passBarrier waits for a barrier's commit if a follower or a consumer could otherwise see the write before it.
// It needs the append lock, which keeps the role as it is.
func (p *Replica) passBarrier(ctx context.Context, after log.Barrier) error {
	if after == (log.Barrier{}) || p.Role().alone() {
		return nil
	}
	return after.Wait(ctx)
}

// leaveAlone makes good what barriers have promised, before a role in which the journal is no longer
// all that counts. It needs the append lock.
func (p *Replica) leaveAlone(ctx context.Context, old, role Role) error {
	if o := p.log.Offsets(); !old.alone() || role.alone() || o.Durable == o.End {
		return nil
	}
	return p.log.Sync(ctx)
}

// Overlap runs side by side those writes of one request that wait for syncs of their own, as a partition's
// first does. It is for one goroutine, and its zero value is ready. It is wiring, and may change.
type Overlap struct {
	running *overlapped // nil until it is needed
}

type overlapped struct {
	writes sync.WaitGroup
	busy   map[*Replica]bool
	// panicked has a write's panic and its stack.
	panicked atomic.Pointer[string]
}

// Wants reports whether the next write, of that many bytes, is one for Go. Either way it keeps the partition's writes in order.
func (o *Overlap) Wants(p *Replica, size int) bool {
	if o.running != nil && o.running.busy[p] {
		o.Wait()
	}
	return p.log.WriteWaits(size, p.Role().LeaderEpoch)
}

// Go starts a write to p. If the broker runs as many as it may, it makes the write itself.
func (o *Overlap) Go(p *Replica, write func()) {
	select {
	case p.host.overlapping <- struct{}{}:
	default:
		write()
		return
	}
	if o.running == nil {
		o.running = &overlapped{busy: map[*Replica]bool{}}
	}
	running := o.running
	running.busy[p] = true
	running.writes.Go(func() {
		defer func() {
			if value := recover(); value != nil {
				running.panicked.Store(new(fmt.Sprintf("%v\n%s", value, debug.Stack())))
			}
			<-p.host.overlapping
		}()
		write()
	})
}

// Wait returns once every write has. It passes on a write's panic, which a server confines to the request's connection.
func (o *Overlap) Wait() {
	running := o.running
	if running == nil {
		return
	}
	running.writes.Wait()
	o.running = nil
	if value := running.panicked.Load(); value != nil {
		panic(*value)
	}
}
