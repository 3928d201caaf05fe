package jobs

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

// class says whether a full disk refuses a write.
type class bool

const (
	// essential writes finish, lease and move jobs. They may use the disk's reserve, since they are what frees space.
	essential class = false
	addsWork  class = true
)

// draft is the next batch. Nothing else may be written while it has records, whose offsets it has given out.
type draft struct {
	m       *machine
	class   class
	records []record
	size    int

	// The rest is what the limits and the order must know of the jobs that are not applied yet.
	nonce               int64
	added               int
	uniques             map[string]string
	latestKeyed         int64
	kinds, destinations map[string]bool
}

func (m *machine) draft(c class) *draft { return &draft{m: m, class: c} }

// write is a draft of essential records.
func (m *machine) write(records ...record) error {
	d := m.draft(essential)
	for _, r := range records {
		d.add(r)
	}
	return d.write()
}

// offset is that of the next record.
func (d *draft) offset() int64 { return d.m.log.next + int64(len(d.records)) }

func (d *draft) add(r record) {
	const smallRecord = 64
	d.records = append(d.records, r)
	switch {
	case r.job != nil:
		d.size += r.job.Size()
	case r.setting != nil:
		d.size += smallRecord + len(r.setting.name) + len(r.setting.value)
	case r.leases != nil:
		d.size += smallRecord + 4*len(r.leases.seqs)
	default:
		d.size += smallRecord
	}
}

// put adds a job's record. The job must not change before the write.
func (d *draft) put(j *protocol.Job) { d.add(record{job: j}) }

// writeIfFull is for records that need not be stored together.
func (d *draft) writeIfFull() error {
	if d.size < protocol.ChunkSize {
		return nil
	}
	return d.write()
}

// write appends the records, all or none, applies them, and empties the draft.
// They hold only once they are committed, which every answer waits for.
func (d *draft) write() error {
	m, records, size := d.m, d.records, d.size
	*d = draft{m: m, class: d.class}
	if m.err != nil || len(records) == 0 {
		return m.err
	}
	if d.class == addsWork {
		if err := m.env.disk.checkFollowers(); err != nil {
			return err
		}
	}
	b, err := m.log.append(records, size, bool(d.class), m.now.Wall)
	if err != nil {
		if errors.Is(err, rillog.ErrOutcomeUnknown) {
			m.fail(err)
		}
		return err
	}
	for i, r := range records {
		if r.job != nil {
			m.countJob(b.first+int64(i), r.job)
		}
		m.apply(b.first+int64(i), len(b.values[i]), r)
	}
	if m.lastWrite = m.now.Mono; d.class == addsWork {
		m.lastAdded = m.now.Mono
	}
	return m.err
}

// valueAt is empty if the record cannot be read, which fails the machine.
func (m *machine) valueAt(offset int64) []byte {
	value, err := m.log.value(offset)
	m.fail(err)
	return value
}

// recordAt is zero if there is none to be read. Its job is valid until the next call.
func (m *machine) recordAt(offset int64) record {
	value := m.valueAt(offset)
	if value == nil {
		return record{}
	}
	r, err := decodeRecord(value, &m.scratch)
	m.fail(err)
	return r
}

// storedJob is an entry's record, encoded. It has the job's attempts and arguments, but may lag in its state.
func (m *machine) storedJob(e *entry) []byte {
	value := m.valueOf(e)
	if !holdsJob(value) {
		m.fail(fmt.Errorf("offset %d: %w", e.at, errBadRecord))
		return nil
	}
	return value[recordHead:]
}

// read returns an entry's job as it is now, in memory of its own.
func (m *machine) read(e *entry) *protocol.Job {
	return m.decodeInto(new(protocol.Job), e, bytes.Clone(m.storedJob(e)))
}

// peek is read into j, whose byte slices must be neither changed nor kept beyond the turn.
func (m *machine) peek(e *entry, j *protocol.Job) *protocol.Job {
	return m.decodeInto(j, e, m.storedJob(e))
}

func (m *machine) decodeInto(j *protocol.Job, e *entry, stored []byte) *protocol.Job {
	if j.Decode(stored) != nil || j.Seq != e.seq {
		m.fail(fmt.Errorf("offset %d: %w", e.at, errBadRecord))
	}
	j.State, j.Started = e.state, e.is(started)
	if l := m.leases[e]; l != nil {
		j.Session, j.Lease = l.session.id, l.token
	}
	return j
}
