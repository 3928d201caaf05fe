// Package jobs runs the job queues whose logs this broker leads.
//
// A queue is one state machine over one log. It decides, appends without waiting for a sync, applies
// what it appended, and answers once that is committed. So an enqueue, its lease and another job's outcome
// can share a commit, and no caller learns of anything that could be undone. After a write whose
// outcome is unknown, or a failed read, the machine is thrown away and loaded again.
package jobs

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/partition"
)

const (
	// retryAfterRefusal is the pause before the machine repeats a write of its own that was refused.
	retryAfterRefusal = 250 * time.Millisecond
	// clockCheck is how soon a wait notices that the wall clock has jumped.
	clockCheck = 10 * time.Second
)

// Disk says how much room the broker has.
type Disk interface {
	// Full reports whether writes that add work are refused.
	Full() bool
	// ReserveLow reports whether essential writes have used most of the room that is kept for them.
	ReserveLow() bool
}

// environment is all that a machine knows of its broker.
type environment struct {
	queue  string
	logger *slog.Logger
	host   rillog.Host
	disk   replicatedDisk
	// brokerEpoch reports false for a broker that is not in the cluster.
	brokerEpoch func(id int32) (int64, bool)
	// forward is told, without blocking, of a topic that has follow-ups waiting.
	forward    func(topic string)
	maxEntries int
}

// machine is one queue during one leader epoch.
type machine struct {
	env   *environment
	log   store
	ahead readAhead
	// committed is the offset below which the log is known to be committed, and awaited that of the last write handed over.
	committed, awaited int64
	// answers wait for the commit of all that is appended so far.
	answers  []func(error)
	gatherer gatherer
	// err is why memory may differ from the log.
	err error

	now statelog.Time
	// callerClock, unless 0, replaces the wall clock. A worker last gave it at callerClockAt.
	callerClock   int64
	callerClockAt time.Time
	// wake is when flush has more to do, retryAt ends the pause after a refusal, and tidyAt is the next housekeeping.
	wake, retryAt, tidyAt time.Time
	// lastAdded is the time of the last write that added work.
	lastWrite, lastAdded, sweptAt time.Time

	table
	backlog       backlog
	space         space
	cleaner       cleaner
	settings      map[settingKey]*setting
	settingCounts [settingTypes]int
	config        config
	// notReady is the answer to callers until config.moved.
	notReady protocol.Response

	workers
	watches   watches
	schedules schedules
	outbox    outbox
	activity  activity
	// scratch holds the job of the last record that was read.
	scratch protocol.Job
	lastKey lastKey
}

func newMachine(env *environment, log store) *machine {
	return &machine{
		env: env, log: log, table: newTable(), backlog: backlog{taken: map[int64]bool{}}, settings: map[settingKey]*setting{},
		notReady:  protocol.Response{Waiting: "the queue is reading its inbox"},
		workers:   newWorkers(),
		watches:   watches{watched: map[int64]int{}},
		schedules: schedules{byName: map[string]*schedule{}},
		outbox:    outbox{byTopic: map[string]*destination{}, of: map[*entry]*destination{}},
	}
}

// fail does nothing for nil.
func (m *machine) fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

// Start implements statelog.Machine.
func (m *machine) Start(now statelog.Time) {
	m.now, m.lastWrite = now, now.Mono
	m.log.next = m.log.replica.Offsets().End
	m.committed, m.awaited, m.cleaner.trimmed = m.log.next, m.log.next, m.log.start
	for _, s := range m.settings {
		s.written = now.Mono
	}
	m.startSessions()
	m.outbox.start(m.env.forward)
}

// Advance implements statelog.Machine.
func (m *machine) Advance(now statelog.Time) {
	m.now = now
	m.promote(m.wall())
	m.expireHistory(m.wall()-m.config.historyMillis(), protocol.MaxHistoryJobs)
}

// wall is the time of day by which jobs come due.
func (m *machine) wall() int64 {
	if m.callerClock != 0 {
		return m.callerClock
	}
	return m.now.Wall
}

// useClock follows the clock of a test. A caller without one brings back the broker's, unless a worker keeps giving one.
func (m *machine) useClock(req *protocol.Request) {
	if req.Clock != 0 && req.Op == protocol.OpPoll {
		m.callerClockAt = m.now.Mono
	}
	if req.Clock != m.callerClock && (req.Clock != 0 || m.now.Mono.Sub(m.callerClockAt) >= time.Second) {
		m.callerClock = req.Clock
		m.Advance(m.now)
	}
}

// Deadline implements statelog.Machine.
func (m *machine) Deadline() time.Time { return m.wake }

// wakeAt has flush run again by a time, unless that is zero.
func (m *machine) wakeAt(at time.Time) {
	if soonest := m.now.Mono.Add(time.Millisecond); !at.IsZero() && at.Before(soonest) {
		at = soonest
	}
	m.wake = statelog.Earlier(m.wake, at)
}

func (m *machine) wakeAtWall(millis int64) {
	m.wakeAt(m.now.Mono.Add(time.Duration(min(millis-m.wall(), clockCheck.Milliseconds())) * time.Millisecond))
}

func (m *machine) mayWrite() bool { return m.err == nil && !m.now.Mono.Before(m.retryAt) }

// noteRefusal takes the result of an essential write that no caller asked for.
func (m *machine) noteRefusal(err error) {
	if err == nil || m.err != nil {
		return
	}
	if m.now.Mono.Sub(m.retryAt) > time.Minute {
		m.env.logger.Warn("queue starts no jobs while its log refuses writes", "error", err)
	}
	m.retryAt = m.now.Mono.Add(retryAfterRefusal)
}

// flush does all that follows from the calls that have run, and from the time.
func (m *machine) flush() {
	m.wake = time.Time{}
	m.expireSessions()
	if m.config.moved {
		m.fireSchedules()
		m.dispatch()
	}
	m.answerPolls()
	m.answerWatches()
	m.tidy()
	m.clean()
	m.planHousekeeping()
	if e := m.delayed.first(); e != nil {
		m.wakeAtWall(e.when)
	}
	if !m.mayWrite() {
		m.wakeAt(m.retryAt)
	}
}

// Writes implements statelog.Machine. It ends a turn.
func (m *machine) Writes() []statelog.Write {
	m.flush()
	m.log.cache.recycle()
	// Last, so that it overlaps the commit.
	defer m.expireHistory(0, m.config.historyJobs())
	end := m.log.next
	// One commit is under way at a time. A failure is handed over at once, for Apply to return.
	if m.err == nil {
		if end == m.committed {
			m.takeAnswers()(nil)
			return nil
		}
		if until := m.gatherer.until(m.now.Mono); m.awaited > m.committed || !until.IsZero() {
			m.wakeAt(until)
			return nil
		}
	}
	m.awaited = end
	m.gatherer.commitBegins(m.now.Mono)
	m.log.replica.StartCommit()
	send := m.takeAnswers()
	return []statelog.Write{{Records: []statelog.Record{{Appended: &partition.Appended{Next: end, LeaderEpoch: m.log.epoch}}}, Done: func(err error) {
		if m.awaited = m.committed; err == nil {
			m.awaited, m.committed = end, end
		}
		m.gatherer.commitEnded(m.now.Mono)
		send(err)
	}}}
}

func (m *machine) takeAnswers() (send func(error)) {
	answers := m.answers
	m.answers = nil
	return func(err error) {
		for _, each := range answers {
			each(err)
		}
	}
}

// answer replies once all that the machine has done so far is committed.
func answer[R any](m *machine, reply func(R, error), value R, err error) {
	m.answers = append(m.answers, func(failure error) {
		if failure != nil {
			var none R
			reply(none, fmt.Errorf("%w: %w", rillog.ErrTimeout, failure))
			return
		}
		reply(value, err)
	})
}
