package txn

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
)

// errNeedsID asks for a request to be made again with a spare producer id, which a machine cannot wait for.
var errNeedsID = errors.New("a new producer id is needed")

func unknownID(id string) error {
	return fmt.Errorf("%w: transactional id %q is unknown, or has expired", rillog.ErrInvalidProducerIDMapping, id)
}

// init gives the caller an epoch that nobody has used. Spare is a new producer id, or -1.
func (m *machine) init(req Init, spare int64, reply func(Producer, error)) {
	refuse := func(err error) { reply(NoProducer(), err) }
	if req.Timeout <= 0 || req.Timeout > m.MaxTimeout {
		refuse(fmt.Errorf("%w: it is %v, and transaction.max.timeout.ms allows %v", rillog.ErrInvalidTransactionTimeout, req.Timeout, m.MaxTimeout))
		return
	}
	if m.ids[req.TransactionalID] == nil && len(m.ids) >= maxIDs {
		m.makeRoom()
		refuse(fmt.Errorf("%w: its partition has %d transactional ids, which is the limit", rillog.ErrCoordinatorNotAvailable, maxIDs))
		return
	}
	t := m.ensure(req.TransactionalID)
	m.enqueue(t, nil, refuse, func() {
		next := entry{Producer: Producer{spare, 0}, state: Empty, timeout: req.Timeout, started: -1, previous: req.Holder, nextID: -1}
		if t.stored != nil {
			switch e := t.current(); {
			case req.Holder != NoProducer() && req.Holder != e.Producer && req.Holder != e.previous:
				refuse(e.fenced(req.Holder))
				return
			case e.state == Ongoing:
				m.decide(t, fence(e, req.Holder), func(err error) {
					if err != nil {
						refuse(err)
						return
					}
					m.init(req, spare, reply)
				})
				return
			case req.Holder != NoProducer() && req.Holder == e.previous && e.Epoch != lastEpoch:
				reply(e.Producer, nil)
				return
			case e.Epoch < lastEpoch-1:
				next.Producer = Producer{e.ID, e.Epoch + 1}
			}
		}
		if next.ID < 0 {
			refuse(errNeedsID)
			return
		}
		m.store(t, &next, func(err error) {
			if err != nil {
				refuse(err)
				return
			}
			t.due = time.Time{}
			reply(next.Producer, nil)
		})
	})
}

// fence aborts an open transaction at a higher epoch, which only the given producer may take up.
func fence(e entry, previous Producer) entry {
	e.state, e.previous, e.bumped = PrepareAbort, previous, true
	e.Epoch = min(e.Epoch, lastEpoch-1) + 1
	return e
}

// addPartitions answers with an error for each partition, or one for all.
func (m *machine) addPartitions(req AddPartitions, reply func([]error, error)) {
	if req.CoordinatorEpoch > m.epoch {
		reply(nil, fmt.Errorf("%w: its epoch is %d, and %d has sent a marker", rillog.ErrNotCoordinator, m.epoch, req.CoordinatorEpoch))
		return
	}
	t := m.ensure(req.TransactionalID)
	m.enqueue(t, &req, func(err error) { reply(nil, err) }, func() {
		if t.stored == nil {
			reply(nil, unknownID(t.id))
			return
		}
		e := t.current()
		if err := e.check(Producer{req.ProducerID, req.ProducerEpoch}); err != nil {
			reply(nil, err)
			return
		}
		errs, missing := make([]error, len(req.Partitions)), false
		for i, tp := range req.Partitions {
			if !e.has(tp) {
				errs[i], missing = rillog.ErrTxnAbortable, true
			}
		}
		if !missing || !req.Add {
			reply(errs, nil)
			return
		}
		clear(errs)
		begins := e.state != Ongoing
		if begins {
			e.state, e.started, e.previous, e.bumped = Ongoing, m.now.Wall, NoProducer(), false
		}
		e.partitions = slices.Concat(e.partitions, req.Partitions)
		// Several leaders ask at once when a transaction begins, and can share a write.
		for _, w := range t.waiters {
			if w.adds == nil || !w.adds.Add || e.check(Producer{w.adds.ProducerID, w.adds.ProducerEpoch}) != nil {
				break
			}
			e.partitions = append(e.partitions, w.adds.Partitions...)
		}
		slices.SortFunc(e.partitions, kafka.ComparePartitions)
		e.partitions = slices.Compact(e.partitions)
		m.storeThen(t, &e, req.then, func(err error) {
			if err == nil && begins {
				t.due = m.now.Mono.Add(e.timeout)
			}
			reply(errs, err)
		})
	})
}

// end answers with the producer of the next transaction. The decision is final once it
// is stored, but the answer waits a little for the markers, so that a commit can be read at once.
func (m *machine) end(req End, spare int64, reply func(Producer, error)) {
	refuse := func(err error) { reply(NoProducer(), err) }
	t := m.ensure(req.TransactionalID)
	confirm := func() {
		successor := t.stored.successor()
		answer := func() { reply(successor, nil) }
		if len(t.waiters) >= maxWaiters {
			answer()
			return
		}
		t.waiters = slices.Insert(t.waiters, 0, waiter{run: answer, giveUp: answer, until: m.now.Mono.Add(markerWait)})
	}
	if len(t.unmarked) > 0 && t.stored.endedBy(req) && t.stored.committed() == req.Commit {
		confirm()
		m.reschedule(t)
		return
	}
	m.enqueue(t, nil, refuse, func() {
		if t.stored == nil {
			refuse(unknownID(t.id))
			return
		}
		e := t.current()
		if e.endedBy(req) {
			if e.committed() != req.Commit {
				refuse(fmt.Errorf("%w: the transaction has ended in state %v", rillog.ErrInvalidTransactionState, e.state))
			} else if e.Epoch == lastEpoch {
				// It timed out in its id's last epoch, and the producer needs one to go on with.
				m.init(Init{req.TransactionalID, e.timeout, req.Producer}, spare, reply)
			} else {
				reply(e.Producer, nil)
			}
			return
		}
		e, err := e.ending(req, spare)
		if err != nil {
			refuse(err)
			return
		}
		m.decide(t, e, func(err error) {
			if err != nil {
				refuse(err)
				return
			}
			confirm()
		})
	})
}

// endedBy reports whether the request is for the transaction that was last decided.
func (e entry) endedBy(req End) bool {
	switch {
	case e.state == Empty || e.state == Ongoing:
		return false
	case req.Bump:
		return req.Producer == e.previous && e.previous != NoProducer() && (e.Epoch != lastEpoch || !e.prepared() || e.nextID >= 0)
	}
	return req.Producer == e.Producer && !e.bumped
}

// ending returns the decision that a request asks for.
func (e entry) ending(req End, spare int64) (entry, error) {
	if err := e.check(req.Producer); err != nil {
		return e, err
	}
	// A producer that bumps may abort without knowing whether its transaction began.
	if e.state != Ongoing && (req.Commit || !req.Bump) {
		return e, fmt.Errorf("%w: no transaction is open", rillog.ErrInvalidTransactionState)
	}
	if e.state, e.bumped = PrepareAbort, req.Bump; req.Commit {
		e.state = PrepareCommit
	}
	if !req.Bump {
		return e, nil
	}
	e.previous = e.Producer
	if e.Epoch++; e.Epoch == lastEpoch {
		if e.nextID = spare; spare < 0 {
			return e, errNeedsID
		}
	}
	return e, nil
}
