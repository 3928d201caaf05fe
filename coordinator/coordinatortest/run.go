package coordinatortest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/rillog/rillog/coordinator"
)

// testRun is one test case running on one cluster.
type testRun struct {
	Cluster
	// ctx ends at the first failure, or after Backend.Patience.
	ctx     context.Context
	abort   context.CancelFunc
	handles map[int32]coordinator.Coordinator
	running sync.WaitGroup

	// mu guards the fields below, and what each member has been told.
	mu      sync.Mutex
	failure error
	// changed is closed and replaced at each update.
	changed chan struct{}
	// elections holds every election that was announced, in that order.
	elections []*election
	// clock orders the calls and returns of a history. Time cannot, since it
	// stands still in a bubble.
	clock int64
}

func runCase(parent context.Context, c Cluster, timeout time.Duration, p testCase) error {
	if c.Open == nil || (c.Isolate == nil) != (c.Heal == nil) {
		return errors.New("the Cluster needs Open, and both or neither of Isolate and Heal")
	}
	ctx, cancel := context.WithTimeout(parent, timeout)
	defer cancel()
	r := &testRun{Cluster: c, handles: map[int32]coordinator.Coordinator{}, changed: make(chan struct{})}
	r.ctx, r.abort = ctx, cancel
	r.running.Go(func() {
		defer r.abort()
		r.openAll()
		p.check(r)
	})
	r.running.Wait()

	closing, cancel := context.WithTimeout(parent, timeout)
	defer cancel()
	err := r.closeAll(closing)
	if r.failure != nil {
		return r.failure
	}
	return err
}

// failf records the first failure and ends the calling goroutine.
func (r *testRun) failf(format string, args ...any) {
	r.mu.Lock()
	if r.failure == nil {
		r.failure = fmt.Errorf(format, args...)
	}
	r.abort()
	r.mu.Unlock()
	runtime.Goexit()
}

func (r *testRun) must(what string, err error) {
	if err != nil {
		r.failf("%s: %w", what, err)
	}
}

func (r *testRun) wantError(what string, got, want error) {
	if !errors.Is(got, want) {
		r.failf("%s: got the error %v, want %v", what, got, want)
	}
}

// await waits until holds, which runs under mu, is true.
func (r *testRun) await(what string, holds func() bool) {
	for {
		r.mu.Lock()
		done, changed := holds(), r.changed
		r.mu.Unlock()
		if done {
			return
		}
		select {
		case <-changed:
		case <-r.ctx.Done():
			r.failf("gave up waiting for %s", what)
		}
	}
}

// update runs change under mu, and wakes those who await.
func (r *testRun) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *testRun) tick() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clock++
	return r.clock
}

func (r *testRun) openAll() {
	for id := int32(1); id <= Brokers; id++ {
		handle, err := r.Open(r.ctx, id)
		r.must(fmt.Sprint("open handle ", id), err)
		r.handles[id] = handle
	}
}

func (r *testRun) closeAll(ctx context.Context) (err error) {
	for id := int32(1); id <= Brokers; id++ {
		if handle := r.handles[id]; handle != nil {
			if failed := handle.Close(ctx); failed != nil {
				err = errors.Join(err, fmt.Errorf("close handle %d: %w", id, failed))
			}
		}
	}
	clear(r.handles)
	return err
}
