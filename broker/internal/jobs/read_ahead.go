package jobs

import (
	"bytes"

	"github.com/rillog/rillog/consumer/queue/protocol"
)

// readAheadBytes bounds the copies of all lanes, and laneReadAhead those that one read makes.
const readAheadBytes, laneReadAhead = 8 << 20, 16 << 10

// readAhead holds copies of single records. Tenants take turns, so each lane of a backlog is at its own place
// in the log. The cache has room for a few such places, and beyond those each job would cost the read of a batch.
type readAhead struct {
	values map[int64][]byte
	bytes  int
}

// valueOf is valueAt for an entry's record.
func (m *machine) valueOf(e *entry) []byte {
	if m.log.cache.find(e.at) != nil {
		return m.valueAt(e.at)
	}
	if value := m.ahead.values[e.at]; value != nil {
		return value
	}
	value := m.valueAt(e.at)
	if b := m.log.cache.find(e.at); b != nil && m.err == nil {
		m.copyLane(e, b)
	}
	return value
}

// copyLane keeps the jobs of e's lane that are due, from e on in its batch.
func (m *machine) copyLane(e *entry, b *cachedBatch) {
	const copyCost = 64
	a := &m.ahead
	if a.values == nil || a.bytes >= readAheadBytes {
		*a = readAhead{values: map[int64][]byte{}}
	}
	limit := a.bytes + min(laneReadAhead, readAheadBytes/2/max(len(m.lanes.byID), 1))
	for i := e.at - b.first; i < int64(len(b.values)) && a.bytes+len(b.values[i]) <= limit; i++ {
		offset, value := b.first+i, b.values[i]
		if next := m.entryAt(offset, value); next != nil && next.lane == e.lane && (next.state == protocol.Waiting || next.running()) {
			a.values[offset], a.bytes = bytes.Clone(value), a.bytes+len(value)+copyCost
		}
	}
}

// entryAt returns the entry whose latest record this is, or nil.
func (m *machine) entryAt(offset int64, value []byte) *entry {
	if holdsJob(value) {
		if e := m.bySeq.get(protocol.SeqOf(value[recordHead:])); e != nil && e.at == offset {
			return e
		}
	}
	return nil
}
