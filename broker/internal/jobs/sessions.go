package jobs

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/inbox"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

const (
	maxSessions = 10_000
	// hostGrace is how long a worker has to show that it lives, once the broker in its process has left the cluster.
	hostGrace = 2 * time.Second
	// lateness is how far past a deadline the machine may run before it blames its own stall for a missed poll.
	lateness = 250 * time.Millisecond
)

// workers is the sessions and their leases.
type workers struct {
	sessions map[int64]*session
	leases   map[*entry]*lease
	// polling has the sessions whose polls wait, oldest first.
	polling []*session
	// draining is the session that takes no jobs, so that it can run a suspect alone.
	draining *session
	// woken holds, by caller, the serial of a wait that was ended before it arrived.
	woken map[int64]int64
	pacer pacer
}

func newWorkers() workers {
	return workers{sessions: map[int64]*session{}, leases: map[*entry]*lease{}, woken: map[int64]int64{}}
}

// session is one call of Work.
type session struct {
	id int64
	protocol.Worker
	leases map[int64]*lease
	// lastToken is the highest that it was given. Suspects and revoked count among its leases.
	lastToken         int64
	suspects, revoked int
	// untold says that it has not been sent its latest revocation.
	untold bool

	// serial is that of its last poll, which is held in poll until it is decided, and counted in unanswered until it is sent.
	serial     int64
	poll       *poll
	unanswered int
	deadline   time.Time
	// excused says that the deadline was moved for a stall, doubted that it was brought forward, and expired that it has passed.
	excused, doubted, expired bool
	// hostEpoch is the last known broker epoch of its host: 0 before the first look, and -1 while it is absent.
	hostEpoch int64
}

func (s *session) timeout() time.Duration { return time.Duration(s.TimeoutMillis) * time.Millisecond }

func (s *session) name() string { return strconv.FormatInt(s.id, 10) }

// session makes one if need be, since during the load a lease may come before its session's record.
func (m *machine) session(id int64) *session {
	s := m.sessions[id]
	if s == nil {
		s = &session{id: id, leases: map[int64]*lease{}}
		m.sessions[id] = s
	}
	return s
}

func (m *machine) applySession(name string, present bool) {
	id, _ := strconv.ParseInt(name, 10, 64)
	s := m.session(id)
	if present {
		s.Worker = protocol.Worker{}
		m.get(sessionSetting, name, &s.Worker)
		return
	}
	// Leases outlast their session while endSession writes, and where a repair removed records.
	if s.expired = true; len(s.leases) == 0 {
		delete(m.sessions, id)
	}
	if m.draining == s {
		m.draining = nil
	}
}

// startSessions gives each its full time, but for those that ended with an earlier life of this broker.
func (m *machine) startSessions() {
	for _, s := range m.sessions {
		s.deadline = m.now.Mono.Add(s.timeout())
	}
	m.expireEarlierRuns(m.env.host)
	m.checkHosts()
	m.pacer.at = m.now.Mono
}

func (m *machine) expireEarlierRuns(host rillog.Host) {
	for _, s := range m.sessions {
		s.expired = s.expired || s.Run != 0 && s.Broker == host.Broker && s.Run != host.Run
	}
}

// checkHosts hurries the sessions whose brokers have left the cluster or joined it again. Such a broker may only have been cut off.
func (m *machine) checkHosts() {
	for _, s := range m.sessions {
		if s.Run == 0 || s.Run == m.env.host.Run {
			continue
		}
		epoch, alive := m.env.brokerEpoch(s.Broker)
		if epoch++; !alive {
			epoch = -1
		}
		if epoch != s.hostEpoch && (s.hostEpoch > 0 || !alive) {
			if limit := m.now.Mono.Add(hostGrace); limit.Before(s.deadline) {
				s.deadline, s.doubted = limit, true
			}
			m.endWait(s.id, s.serial, true)
		}
		s.hostEpoch = epoch
	}
}

// join stores a new session.
func (m *machine) join(id int64, w *protocol.Worker) (*session, error) {
	if len(m.sessions) >= maxSessions {
		return nil, fmt.Errorf("%w: the queue has its limit of %d calls of Work", rillog.ErrPolicyViolation, maxSessions)
	}
	if err := m.write(set(sessionSetting, strconv.FormatInt(id, 10), w)); err != nil {
		return nil, err
	}
	s := m.sessions[id]
	s.deadline = m.now.Mono.Add(s.timeout())
	if w.Run != 0 {
		m.expireEarlierRuns(rillog.Host{Broker: w.Broker, Run: w.Run})
		s.expired = false
		if epoch, alive := m.env.brokerEpoch(w.Broker); alive {
			s.hostEpoch = epoch + 1
		}
	}
	return s, nil
}

func (m *machine) expireSessions() {
	for _, s := range m.sessions {
		if s.poll == nil && s.unanswered == 0 && !s.expired {
			if late := m.now.Mono.Sub(s.deadline); late > lateness && !s.excused {
				s.deadline, s.excused = m.now.Mono.Add(s.timeout()/2), true
			}
			if s.expired = m.now.Due(s.deadline); !s.expired {
				m.wakeAt(s.deadline)
			}
		}
		if s.expired && m.mayWrite() {
			held := len(s.leases)
			err := m.endSession(s, m.crashed)
			if m.noteRefusal(err); err == nil && held > 0 {
				m.env.logger.Warn("a worker's session has ended, and its jobs go to others", "jobs", held, "session_timeout", s.timeout())
			}
		}
	}
}

// endSession has settle decide what becomes of each job that the session was running.
func (m *machine) endSession(s *session, settle func(*session, *protocol.Job)) error {
	m.dropPoll(s, &protocol.Response{SessionGone: true})
	d := m.draft(essential)
	if s.expired && len(s.leases) > 0 {
		// A change of leader may keep only the first of these writes, and a worker hears of a lost job only by the end of its session.
		d.add(unset(sessionSetting, s.name()))
	}
	for _, l := range s.leasesAbove(0) {
		j := m.takeBack(l, new(protocol.Job))
		if j.State == protocol.Waiting {
			settle(s, j)
		}
		d.put(j)
		if err := d.writeIfFull(); err != nil {
			return err
		}
	}
	d.add(unset(sessionSetting, s.name()))
	return d.write()
}

// crashed counts a run whose end was never recorded. The first few cost no attempt, and later ones
// do, since the job then ran alone.
func (m *machine) crashed(s *session, j *protocol.Job) {
	j.Crashes++
	own := j.Crashes - inbox.FreeCrashes
	if own <= 0 {
		return
	}
	j.Attempts++
	i := slices.IndexFunc(s.Kinds, func(k protocol.Kind) bool { return k.Name == j.Kind })
	if i >= 0 && (own >= s.MaxCrashes || j.Attempts >= s.Kinds[i].MaxAttempts) {
		j.State, j.Finished = protocol.Dead, m.wall()
		j.Error = fmt.Sprintf("its process died or lost its session %d times in a row while the job ran, the last %d with no other job running", j.Crashes, own)
		m.env.logger.Error("job failed, and goes to the dead letters", "job", j.ID(), "attempts", j.Attempts, "error", j.Error)
	}
}
