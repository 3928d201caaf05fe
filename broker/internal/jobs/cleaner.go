package jobs

import (
	"fmt"
	"time"

	"github.com/rillog/rillog/consumer/queue/protocol"
)

const (
	// leastGain is the space that is worth writing live records forward for.
	leastGain = 1 << 20
	// moveCost is the further space that each of them must free while jobs keep coming. Without it,
	// the small records that hold unique keys would be moved many times for each large job.
	moveCost = 256
	// The records of the last settleTime, up to settleBytes, are left where they are, since most will soon be garbage.
	settleTime  = 2 * time.Second
	settleBytes = 32 << 20
	// trimBytes of garbage at the head are deleted at once, and less at the next housekeeping.
	trimBytes = 8 << 20
	// tightTime is for how long after the disk was full more is moved for less, since it will soon be full again.
	tightTime = time.Minute
)

// cleaner gives space back: it writes the live records at the log's head forward, and has the head deleted.
type cleaner struct {
	// target is the offset below which live records are to be moved, and plannedAt the bytes ever written when it was chosen.
	target, plannedAt int64
	// moved ends the last step, which must commit before the next.
	moved int64
	// trimmed is the log's start, as the trimming goroutine has reported it, and trimmedBytes the space dropped by then.
	trimmed, trimmedBytes int64
	// trim, unless nil, gives that goroutine its next offset.
	trim func(int64, error)
	// overdue asks for a new plan and a trim, however little has changed.
	overdue    bool
	tightUntil time.Time
}

// awaitTrim takes the offset that the log was last deleted up to, and answers with a higher one.
func (m *machine) awaitTrim(trimmed int64, reply func(int64, error)) {
	m.cleaner.trimmed, m.cleaner.trim = max(m.cleaner.trimmed, trimmed), reply
}

func (m *machine) cleaning() bool { return m.cleaner.target > m.space.floor(m.log.next) }

func (m *machine) clean() {
	c, full := &m.cleaner, m.env.disk.Full()
	if full {
		c.tightUntil = m.now.Mono.Add(tightTime)
	}
	if written := m.space.total + m.space.dropped; c.overdue || written-c.plannedAt >= leastGain/4 {
		c.plannedAt = written
		m.plan(m.now.Mono.Before(c.tightUntil))
	}
	// On a full disk each step waits for the space of the one before.
	if m.cleaning() && m.mayWrite() && c.moved <= m.committed && (!full || c.trimmed >= m.space.floor(m.log.next)) {
		m.noteRefusal(m.moveHead(full))
		c.moved = m.log.next
		m.wakeAt(m.now.Mono)
	}
	floor := m.space.floor(m.log.next)
	if c.trim != nil && floor > c.trimmed && (c.overdue || full || m.space.dropped-c.trimmedBytes >= trimBytes) {
		answer(m, c.trim, floor, nil)
		c.trim, c.trimmedBytes = nil, m.space.dropped
	}
	c.overdue = false
}

// plan moves only what frees more than it writes, unless space is tight.
func (m *machine) plan(tight bool) {
	c, s := &m.cleaner, &m.space
	s.floor(m.log.next)
	spare, recordCost := int64(settleBytes), int64(0)
	if tight {
		spare = leastGain
	} else if m.now.Mono.Sub(m.lastAdded) < idleInterval {
		recordCost = moveCost
	}
	to, gain := s.bestCut(m.log.next, m.now.Mono.Add(-settleTime), spare, recordCost)
	garbage := s.total - s.live
	switch {
	case tight && garbage >= leastGain && gain < leastGain && (garbage >= s.live/8 || m.env.disk.ReserveLow()):
		// The garbage lies behind live records, and only moving them all frees it.
		if !m.cleaning() {
			c.target = m.log.next
		}
	case gain >= leastGain || tight && gain > 0:
		c.target = to
	case !tight:
		c.target = 0
	}
}

// moveHead writes the live records of the first region forward. On a full disk it forgets finished jobs instead.
func (m *machine) moveHead(full bool) error {
	to := m.space.end(0, m.log.next)
	m.space.sealed = m.space.sealed || to == m.log.next
	if m.backlog.count > 0 && m.backlog.next < to {
		if m.entries() >= m.env.maxEntries {
			m.cleaner.target = 0
			return nil
		}
		if err := m.write(record{adopt: &adoption{to: to}}); err != nil {
			return err
		}
	}
	d, live := m.draft(essential), m.space.liveInHead()
	jobs := borrowJobs(len(live))
	defer returnJobs(jobs)
	for i, offset := range live {
		switch e := m.entryAt(offset, m.valueAt(offset)); {
		case m.err != nil:
			return m.err
		case e == nil:
			if r := m.recordAt(offset); r.setting != nil {
				if s := m.settings[r.setting.settingKey]; s != nil && s.at == offset {
					d.add(r)
				}
			}
		case full && (e.state == protocol.Done || e.state == protocol.Cancelled) && !e.is(holdsUnique):
			m.remove(e)
		default:
			d.put(m.peek(e, &(*jobs)[i]))
		}
		if err := d.writeIfFull(); err != nil {
			return err
		}
	}
	if err := d.write(); err != nil {
		return err
	}
	if live := m.space.regions[0].live; live != 0 {
		m.fail(fmt.Errorf("%d bytes below offset %d count as live after they were moved", live, to))
	}
	return nil
}
