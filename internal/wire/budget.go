package wire

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog/internal/chans"
)

const (
	// unbudgetedBytes is the memory that each connection may hold outside the budget,
	// so that heartbeats and other small requests never wait for it.
	unbudgetedBytes = 64 << 10
	// evictAfter is how long a connection may go unanswered while it holds
	// memory that others wait for. Then it is closed.
	evictAfter = time.Second
)

var errEvicted = errors.New("it held request memory that others were waiting for")

// budget bounds the memory that all connections' requests and responses hold.
// A request reserves its memory whole before it is read, so two never wait for
// each other. A response is counted once it exists, and may overdraw.
type budget struct {
	limit int64

	mu      sync.Mutex
	used    int64                 // the sum of every account's excess
	holders map[*account]struct{} // accounts with an excess
	waiters []*waiter             // smallest first, so that a large request does not block the queue
}

// account is the memory that one connection holds. The budget's mutex guards its fields.
type account struct {
	budget *budget
	// evict ends the connection, which then gives back what it holds. It does not block.
	evict func(error)

	held    int64
	since   time.Time // when the excess began, or the connection was last answered
	evicted bool
}

type waiter struct {
	account *account
	size    int64
	granted chan struct{}
}

func newBudget(limit int64) *budget {
	return &budget{limit: limit, holders: map[*account]struct{}{}}
}

// excess is the part of what a connection holds that counts against the budget.
func excess(held int64) int64 { return max(0, held-unbudgetedBytes) }

// reserve waits until size more bytes fit. A size above the limit fits when
// nothing else is held, and a size of zero when the budget is not overdrawn.
func (a *account) reserve(ctx context.Context, size int64) error {
	b := a.budget
	b.mu.Lock()
	if a.fits(size) {
		a.add(size)
		b.mu.Unlock()
		return nil
	}
	w := &waiter{a, size, make(chan struct{})}
	at, _ := slices.BinarySearchFunc(b.waiters, size+1, func(w *waiter, size int64) int { return cmp.Compare(w.size, size) })
	b.waiters = slices.Insert(b.waiters, at, w)
	b.mu.Unlock()

	tick := time.NewTicker(evictAfter / 4)
	defer tick.Stop()
	for {
		for _, victim := range b.pickEvictions(w) {
			victim.evict(errEvicted)
		}
		select {
		case <-w.granted:
			return nil
		case <-tick.C:
		case <-ctx.Done():
			return b.withdraw(w, ctx.Err())
		}
	}
}

// withdraw returns err, unless the waiter got its memory after all.
func (b *budget) withdraw(w *waiter, err error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	at := slices.Index(b.waiters, w)
	if at < 0 {
		return nil
	}
	b.waiters = slices.Delete(b.waiters, at, at+1)
	return err
}

// pickEvictions picks the connections to close so that w fits, those that have gone
// longest unanswered first. It picks none unless w is the first waiter.
func (b *budget) pickEvictions(w *waiter) (picked []*account) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiters) == 0 || b.waiters[0] != w {
		return nil
	}
	// grant usually follows a release, but the last request granted may be in a long poll.
	if b.grant(); chans.Closed(w.granted) {
		return nil
	}
	short := b.used + min(w.size, b.limit) - b.limit
	var overdue []*account
	for a := range b.holders {
		if a.evicted {
			short -= excess(a.held)
		} else if a != w.account && time.Since(a.since) >= evictAfter {
			overdue = append(overdue, a)
		}
	}
	slices.SortFunc(overdue, func(x, y *account) int { return x.since.Compare(y.since) })
	for _, a := range overdue {
		if short <= 0 {
			break
		}
		a.evicted, short, picked = true, short-excess(a.held), append(picked, a)
	}
	return picked
}

// overdraw counts a response even past the limit, as its memory is already allocated.
func (a *account) overdraw(size int64) {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.add(size)
}

// release gives memory back. An answer also restarts the connection's evictAfter.
func (a *account) release(size int64, answered bool) {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if a.add(-size); answered && excess(a.held) > 0 {
		a.since = time.Now()
	}
	b.grant()
}

// grant serves the waiters that fit. Of those that wait to make a response it
// serves one, as there is no telling how much each will take.
func (b *budget) grant() {
	responding := false
	b.waiters = slices.DeleteFunc(b.waiters, func(w *waiter) bool {
		if !w.account.fits(w.size) || w.size == 0 && responding {
			return false
		}
		responding = responding || w.size == 0
		w.account.add(w.size)
		close(w.granted)
		return true
	})
}

func (a *account) fits(size int64) bool {
	b := a.budget
	after := b.used - excess(a.held) + excess(a.held+size)
	if size == 0 {
		return after <= b.limit || b.used == excess(a.held)
	}
	return after <= b.limit || after == b.used || b.used == 0
}

func (a *account) add(size int64) {
	b := a.budget
	before, after := excess(a.held), excess(a.held+size)
	a.held += size
	b.used += after - before
	switch {
	case before == 0 && after > 0:
		a.since = time.Now()
		b.holders[a] = struct{}{}
	case before > 0 && after == 0:
		delete(b.holders, a)
	}
}
