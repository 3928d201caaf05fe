package jobs

import "github.com/rillog/rillog/consumer/queue/protocol"

// table holds the entries, each where its state says. It does no I/O and reads no clock.
type table struct {
	bySeq          seqIndex
	names, uniques hashIndex
	lanes          lanes
	keys           map[keyID]*key
	// blocking has the keys with jobs that are due and in no lane.
	blocking map[*key]struct{}
	// A job that is done or cancelled is in holding until it gives up its unique key, and then in finished.
	delayed, holding, finished entryQueue
	counts                     [protocol.Outgoing + 1]int64
	// adopted counts the entries that are fromBacklog.
	adopted int
}

func newTable() table {
	return table{
		bySeq: seqIndex{pages: map[int64]*page{}}, names: newHashIndex(named), uniques: newHashIndex(holdsUnique),
		lanes: newLanes(), keys: map[keyID]*key{}, blocking: map[*key]struct{}{},
	}
}

// place files an entry by its state, when and flags, which must not change before displace.
func (t *table) place(e *entry) {
	t.counts[e.state]++
	switch e.state {
	case protocol.Waiting:
		if e.key != nil {
			if e.key.latest = max(e.key.latest, e.when); !t.claim(e) {
				t.holdBack(e)
				return
			}
		}
		t.offer(e)
	case protocol.Delayed, protocol.Running, protocol.Stopping:
		if e.state == protocol.Delayed {
			t.delayed.push(e)
		}
		if e.key != nil && e.is(started) {
			t.claim(e)
		}
	case protocol.Done, protocol.Cancelled:
		t.history(e).push(e)
	case protocol.Dead, protocol.Outgoing:
	}
}

// displace undoes place.
func (t *table) displace(e *entry) {
	t.counts[e.state]--
	if t.dequeue(e); e.key != nil && e.key.head == e {
		t.passOn(e.key)
	}
}

// offer puts a job that no other of its key holds back in its lane.
func (t *table) offer(e *entry) {
	if e.key == nil || !e.key.paused {
		e.lane.ready.push(e)
		e.lane.update()
	}
}

func (t *table) history(e *entry) *entryQueue {
	if e.is(holdsUnique) {
		return &t.holding
	}
	return &t.finished
}

// dequeue takes an entry out of its heap, if it is in one.
func (t *table) dequeue(e *entry) {
	switch {
	case e.index == notQueued:
	case e.is(behindKey):
		e.flags &^= behindKey
		e.key.behind.remove(e)
		t.noteBlocking(e.key)
	case e.state == protocol.Waiting:
		if e.is(fromBacklog) {
			e.flags &^= fromBacklog
			t.adopted--
		}
		e.lane.ready.remove(e)
		e.lane.update()
	case e.state == protocol.Delayed:
		t.delayed.remove(e)
	default:
		t.history(e).remove(e)
	}
}

// move changes the state of a job that is due or running. It keeps its place in its key.
func (t *table) move(e *entry, to protocol.State) {
	t.counts[e.state]--
	t.dequeue(e)
	e.state = to
	t.place(e)
}

// forget removes an entry that has been displaced.
func (t *table) forget(e *entry) {
	t.bySeq.remove(e)
	t.names.remove(e)
	t.uniques.remove(e)
	if t.lanes.release(e.lane); e.key != nil {
		t.releaseKey(e.key)
	}
	e.state, e.lane, e.key = 0, nil, nil // the hash indexes may keep it for a while
}

// promote makes the delayed jobs whose time has come wait, and ends the unique keys that have run out.
func (t *table) promote(now int64) {
	for e := t.delayed.due(now); e != nil; e = t.delayed.due(now) {
		t.move(e, protocol.Waiting)
	}
	for e := t.holding.due(now); e != nil; e = t.holding.due(now) {
		t.holding.remove(e)
		t.uniques.remove(e)
		t.finished.push(e)
	}
}

// oldestWaiting is when the job that has waited longest came due, or else now.
func (t *table) oldestWaiting(now int64) int64 {
	for _, l := range t.lanes.byID {
		if e := l.ready.first(); e != nil {
			now = min(now, e.when)
		}
	}
	for k := range t.blocking {
		if len(k.behind) > 0 {
			now = min(now, k.behind[0].when)
		}
		if k.head != nil && k.head.state == protocol.Waiting {
			now = min(now, k.head.when)
		}
	}
	return now
}
