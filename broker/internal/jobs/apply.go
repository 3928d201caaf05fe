package jobs

import (
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

// Apply implements statelog.Machine. It sees only what stands for the machine's own appends, which are applied already.
func (m *machine) Apply(statelog.Record) error { return m.err }

// apply changes memory to match a record, during the load and afterwards alike. It keeps none of the record's bytes.
// A record that speaks of an unknown job is from before that job was written forward, or ended.
func (m *machine) apply(offset int64, size int, r record) {
	w := weightOf(size)
	m.space.add(offset, w, m.now.Mono)
	switch {
	case r.job != nil && r.job.Plain:
		m.addToBacklog(offset, w)
	case r.job != nil:
		var s summary
		s.summarize(r.job)
		m.applyJob(offset, w, &s)
	case r.leases != nil:
		s := m.session(r.leases.session)
		for i, seq := range r.leases.seqs {
			// A job that is running was leased by this machine, before it wrote the record.
			if e := m.bySeq.get(seq); e != nil && (e.state == protocol.Waiting || e.state == protocol.Delayed) {
				m.lease(e, s, r.leases.tokens[i])
			}
		}
	case r.drop != nil:
		for _, seq := range r.drop.seqs {
			if e := m.bySeq.get(seq); e != nil {
				m.remove(e)
			}
		}
	case r.adopt != nil:
		m.applyAdoption(r.adopt)
	default:
		m.applySetting(offset, w, r.setting)
	}
}

func (m *machine) applyJob(offset int64, w weight, j *summary) {
	m.space.keep(offset, w)
	var e *entry
	if j.seq < offset { // else this is its first record
		if e = m.bySeq.get(j.seq); e == nil && m.covers(j.seq) { // a repair has removed its adoption
			m.applyAdoption(&adoption{to: j.seq + 1, only: true})
			e = m.bySeq.get(j.seq)
		}
	}
	if e == nil {
		e = &entry{seq: j.seq, index: notQueued, lane: m.lanes.acquire(j.lane)}
		if m.bySeq.add(e); j.key != "" {
			e.key = m.acquireKey(m.lastKey.idOf(j.key))
		}
		if j.name != "" {
			m.names.add(j.name, e)
		}
	} else if j.onlyMoves(e) {
		m.space.free(e.at, e.weight)
		e.at, e.weight = offset, w
		return
	} else if m.detach(e); e.lane.id != j.lane {
		old := e.lane
		e.lane = m.lanes.acquire(j.lane)
		m.lanes.release(old)
	}

	e.at, e.weight, e.state, e.when = offset, w, j.state, j.when
	if e.flags &^= started; j.started {
		e.flags |= started
	}
	if j.unique != "" {
		m.uniques.add(j.unique, e)
	} else {
		m.uniques.remove(e)
	}
	switch j.state {
	case protocol.Running, protocol.Stopping:
		m.addLease(e, m.session(j.session), j.lease)
	case protocol.Outgoing:
		m.outbox.add(e, j.destination)
	default:
	}
	if m.place(e); j.state.Finished() {
		m.watches.note(e.seq)
	}
}

// detach takes an entry out of all that its state had put it in, and frees its record.
func (m *machine) detach(e *entry) {
	switch e.state {
	case protocol.Running, protocol.Stopping:
		m.removeLease(e)
	case protocol.Outgoing:
		m.outbox.remove(e)
	default:
	}
	m.displace(e)
	m.space.free(e.at, e.weight)
}

func (m *machine) remove(e *entry) {
	m.detach(e)
	m.forget(e)
}

// expireHistory forgets the jobs that finished before a time, and the oldest beyond a count. That needs no record.
func (m *machine) expireHistory(before int64, most int) {
	for m.finished.len() > most || m.finished.due(before-1) != nil {
		m.remove(m.finished.first())
	}
}
