package txn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/log"
)

const (
	// markerWait is how long a request waits for markers. They rarely take as long,
	// so a producer rarely has to back off and ask again.
	markerWait = time.Second
	// maxWaiters bounds the requests that wait for one transactional id.
	maxWaiters = 256
)

// machine decides for the transactional ids of one partition. It is a statelog.Machine.
type machine struct {
	Config
	logger *slog.Logger
	// epoch is the partition's leader epoch, which fences the markers of earlier coordinators.
	epoch int32
	// send starts one attempt to write markers. Its outcome comes back through delivered.
	send func(delivery)
	// appendMarkers runs beside the machine, between the append of a decision and its commit.
	// What it returns waits for those markers, and lists the partitions that still lack one.
	appendMarkers func(context.Context, delivery, log.Barrier) (await func() []rillog.TopicPartition)

	ids    map[string]*transaction
	writes []statelog.Write
	// sending counts the attempts under way, and backlog holds those that wait for room.
	sending int
	backlog []*transaction

	now, started statelog.Time
	// timed holds the ids that have a deadline, and wake is no later than the first of those.
	timed           map[string]*transaction
	wake, nextSweep time.Time
	// nextEviction keeps the retries of refused producers from evicting more.
	nextEviction time.Time
}

// transaction is a transactional id, with its transaction of the moment.
type transaction struct {
	id string
	// stored is what the log holds, or nil. Only Apply changes it.
	stored *entry
	// writing is set while a record is under way. There is one at a time, so a failed one needs no undoing.
	writing bool
	waiters []waiter

	// unmarked lists the partitions of a prepared transaction that still lack its marker.
	unmarked []rillog.TopicPartition
	failures int
	// due is when to act without a request: to time out, to send markers again, or to store the completion.
	due time.Time
}

// waiter is a request that waits for a write or for markers.
type waiter struct {
	run, giveUp func()
	until       time.Time
	// adds is the request, if it is an AddPartitions.
	adds *AddPartitions
}

func (t *transaction) busy() bool { return t.writing || len(t.unmarked) > 0 }

// current is stored, except that a transaction is complete as soon as it has all its
// markers. Only a later record relies on that, and until then a reload just repeats them.
func (t *transaction) current() entry {
	if t.stored.prepared() && len(t.unmarked) == 0 {
		return t.stored.completed()
	}
	return *t.stored
}

func newMachine(cfg Config, logger *slog.Logger, epoch int32) *machine {
	return &machine{Config: cfg, logger: logger, epoch: epoch, ids: map[string]*transaction{}, timed: map[string]*transaction{}}
}

func (m *machine) ensure(id string) *transaction {
	if m.ids[id] == nil {
		m.ids[id] = &transaction{id: id}
	}
	return m.ids[id]
}

func (m *machine) Apply(r statelog.Record) error {
	if r.Ending != nil {
		return nil
	}
	id, e, err := decode(r)
	if err != nil {
		return err
	}
	t := m.ensure(id)
	if t.stored = e; e == nil && !t.writing {
		delete(m.ids, id)
	}
	return nil
}

// Start takes up the transactions that the last coordinator left open or half ended.
func (m *machine) Start(now statelog.Time) {
	m.now, m.started, m.nextSweep = now, now, now.Mono.Add(m.IDExpiryCheckInterval)
	for _, id := range slices.Sorted(maps.Keys(m.ids)) {
		t := m.ids[id]
		switch e := t.stored; {
		case e.prepared():
			m.startMarking(t, e.partitions)
		case e.state == Ongoing:
			elapsed := min(max(now.Wall-e.started, 0), e.timeout.Milliseconds())
			t.due = now.Mono.Add(e.timeout - time.Duration(elapsed)*time.Millisecond)
		}
		m.reschedule(t)
	}
}

func (m *machine) Advance(now statelog.Time) {
	m.now = now
	if now.Due(m.wake) {
		m.wake = time.Time{}
		for _, id := range slices.Sorted(maps.Keys(m.timed)) {
			t := m.timed[id]
			t.waiters = slices.DeleteFunc(t.waiters, func(w waiter) bool {
				if now.Due(w.until) {
					w.giveUp()
				}
				return now.Due(w.until)
			})
			if now.Due(t.due) && !t.writing {
				t.due = time.Time{}
				m.onDeadline(t)
			}
			m.reschedule(t)
		}
	}
	if now.Due(m.nextSweep) {
		m.nextSweep = now.Mono.Add(m.IDExpiryCheckInterval)
		m.sweep()
	}
}

func (m *machine) Deadline() time.Time {
	if len(m.ids) == 0 {
		return time.Time{}
	}
	return statelog.Earlier(m.wake, m.nextSweep)
}

func (m *machine) Writes() []statelog.Write {
	writes := m.writes
	m.writes = nil
	return writes
}

// reschedule follows every change to an id. It runs the requests that need wait no longer,
// and schedules the id's timers or forgets it.
func (m *machine) reschedule(t *transaction) {
	for !t.busy() && len(t.waiters) > 0 {
		w := t.waiters[0]
		t.waiters = slices.Delete(t.waiters, 0, 1)
		w.run()
	}
	var next time.Time
	if !t.writing {
		next = t.due
	}
	for _, w := range t.waiters {
		next = statelog.Earlier(next, w.until)
	}
	if delete(m.timed, t.id); !next.IsZero() {
		m.timed[t.id], m.wake = t, statelog.Earlier(m.wake, next)
	}
	if t.stored == nil && !t.writing {
		delete(m.ids, t.id)
	}
}

// enqueue runs a request after the id's earlier ones, once no write or marker is outstanding.
func (m *machine) enqueue(t *transaction, adds *AddPartitions, refuse func(error), run func()) {
	giveUp := func() { refuse(fmt.Errorf("%w: transactional id %q", rillog.ErrConcurrentTransactions, t.id)) }
	if len(t.waiters) >= maxWaiters {
		giveUp()
		return
	}
	t.waiters = append(t.waiters, waiter{run, giveUp, m.now.Mono.Add(markerWait), adds})
	m.reschedule(t)
}

// store replaces an id's entry, or with nil removes it. The error that done gets is fit for a client.
func (m *machine) store(t *transaction, e *entry, done func(error)) { m.storeThen(t, e, nil, done) }

func (m *machine) storeThen(t *transaction, e *entry, then statelog.Then, done func(error)) {
	if e != nil {
		e.updated = max(m.now.Wall, m.now.Steady(m.started))
	}
	t.writing = true
	r := record(t.id, e)
	r.Then = then
	m.writes = append(m.writes, statelog.Write{Records: []statelog.Record{r}, Done: func(err error) {
		t.writing = false
		if errors.Is(err, rillog.ErrRecordTooLarge) {
			done(fmt.Errorf("%w: the transaction has too many partitions: %w", rillog.ErrInvalidRequest, err))
		} else {
			done(statelog.CoordinatorError(err))
		}
		m.reschedule(t)
	}})
}

func (m *machine) describe(id string) (Description, error) {
	t := m.ids[id]
	if t == nil || t.stored == nil {
		return Description{}, fmt.Errorf("%w: %q", rillog.ErrTransactionNotFound, id)
	}
	e := t.current()
	if e.prepared() {
		e.partitions = t.unmarked
	}
	return Description{TransactionalID: id, Producer: e.Producer, State: e.state, Timeout: e.timeout, Started: e.started, Partitions: e.partitions}, nil
}

func (m *machine) list(f Filter) (found []Description) {
	for _, id := range slices.Sorted(maps.Keys(m.ids)) {
		d, err := m.describe(id)
		switch {
		case err != nil, len(f.States) > 0 && !slices.Contains(f.States, d.State), len(f.Producers) > 0 && !f.Producers[d.ID]:
		case f.OlderThanMs < 0 || d.Started >= 0 && m.now.Wall-d.Started > f.OlderThanMs:
			found = append(found, d)
		}
	}
	return found
}
