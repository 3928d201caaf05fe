package group

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/controller/metadata"
)

// environment is everything that a machine learns other than by message.
type environment struct {
	Config
	logger *slog.Logger
	image  func() *metadata.Image
	// topicID gives the id of the topic that has a partition, if there is one.
	topicID func(rillog.TopicPartition) (rillog.TopicID, bool)
	// hasLog is Host.HasLog.
	hasLog func(rillog.TopicPartition, rillog.TopicID) bool
	// hasMetadata reports whether the broker has metadata, so that a topic which topicID lacks is deleted.
	hasMetadata func() bool
	// unique returns a string that it has never returned before.
	unique func() string
	// process is the client host of members in this process.
	process      process
	groupCounter *groupCounter
}

// machine decides for the groups of one partition. It is a statelog.Machine.
type machine struct {
	*environment
	partition int32
	groups    map[string]*group
	// transactions holds, by producer id, those with offsets pending here.
	transactions map[int64]openTransaction
	writes       []statelog.Write
	// These two are for offsets.storage=coordinator. order numbers the latest commit, and
	// keysUnderWay counts by key the unfinished writes to the coordinator.
	order        int64
	keysUnderWay map[string]int

	now, started statelog.Time
	// timed holds the groups that may have a deadline, and wake is no later than
	// the first of those.
	timed     map[string]*group
	wake      time.Time
	nextSweep time.Time
}

func newMachine(env *environment, partition int32) *machine {
	env.groupCounter.set(partition, 0)
	return &machine{
		environment: env, partition: partition, groups: map[string]*group{}, timed: map[string]*group{},
		transactions: map[int64]openTransaction{}, keysUnderWay: map[string]int{},
	}
}

// create is ensure for a client's request, which may not take the broker past its limit of groups.
func (m *machine) create(id string) (*group, error) {
	if m.groups[id] == nil {
		if err := m.groupCounter.admit(m.partition, id, m.now.Mono); err != nil {
			return nil, err
		}
	}
	return m.ensure(id), nil
}

func (m *machine) ensure(id string) *group {
	g := m.groups[id]
	if g == nil {
		g = newGroup(id)
		m.groups[id] = g
	}
	return g
}

// Start gives every stored member a full session in which to find the coordinator.
func (m *machine) Start(now statelog.Time) {
	m.now, m.started = now, now
	m.nextSweep = now.Mono.Add(m.OffsetsRetentionCheckInterval)
	for _, id := range slices.Sorted(maps.Keys(m.groups)) {
		g := m.groups[id]
		if g.consumers != nil {
			m.startSessions(g)
		} else {
			g.restore(now.Mono)
		}
		// A member that lived in this broker's last process died with it, and its
		// replacement need not wait for the session to end.
		died := g.removeIf(func(mb *member) bool { return mb.InstanceID == nil && m.process.isEarlierRun(mb.clientHost) })
		downgraded := len(g.members) > 0 && g.stored.Leader == nil
		if died || downgraded || len(g.members) > m.MaxSize {
			m.rebalance(g, "members changed while the group was unloaded")
		}
		m.reschedule(g)
	}
	m.dropAbandoned()
	m.groupCounter.set(m.partition, len(m.groups))
	m.groupCounter.warnIfNear(now.Mono)
}

func (m *machine) Advance(now statelog.Time) {
	m.now = now
	if m.due(m.wake) {
		m.wake = time.Time{}
		for _, id := range slices.Sorted(maps.Keys(m.timed)) {
			g := m.timed[id]
			if !g.frozen {
				m.fireTimers(g)
			}
			m.reschedule(g)
		}
	}
	if m.due(m.nextSweep) {
		m.nextSweep = now.Mono.Add(m.OffsetsRetentionCheckInterval)
		m.sweep()
		m.groupCounter.warnIfNear(now.Mono)
	}
}

func (m *machine) Deadline() time.Time {
	if len(m.groups) == 0 {
		return time.Time{}
	}
	return statelog.Earlier(m.wake, m.nextSweep)
}

func (m *machine) Writes() []statelog.Write {
	writes := m.writes
	m.writes = nil
	return writes
}

func (m *machine) due(t time.Time) bool { return m.now.Due(t) }

func (m *machine) after(d time.Duration) time.Time { return m.now.Mono.Add(d) }

// reschedule follows every change to a group, other than a session's extension. It
// schedules the group's timers, or forgets the group.
func (m *machine) reschedule(g *group) {
	if m.groups[g.id] != g {
		return
	}
	delete(m.timed, g.id)
	if g.unused() {
		delete(m.groups, g.id)
		m.groupCounter.set(m.partition, len(m.groups))
		return
	}
	next := statelog.Earlier(g.deadline, g.retryAt)
	for _, mb := range g.members {
		next = statelog.Earlier(next, mb.sessionEnd())
	}
	if g.retryAt.IsZero() {
		for _, s := range g.sessions {
			next = statelog.Earlier(next, s.end())
		}
	}
	for _, expires := range g.pendingMembers {
		next = statelog.Earlier(next, expires)
	}
	if !next.IsZero() && !g.frozen {
		m.timed[g.id] = g
		m.wake = statelog.Earlier(m.wake, next)
	}
}

// maxDeferred bounds the requests that wait for one frozen group.
const maxDeferred = 4096

// change runs a request that may change a group, once the group is not frozen.
// The group that it gets is nil if there is none.
func change[R any](m *machine, id string, reply func(R, error), request func(*group)) {
	g := m.groups[id]
	switch {
	case g == nil || !g.frozen:
		request(g)
		if g = m.groups[id]; g != nil {
			m.reschedule(g)
		}
	case len(g.deferred) < maxDeferred:
		g.deferred = append(g.deferred, func() { change(m, id, reply, request) })
	default:
		fail(reply, fmt.Errorf("%w: too many requests wait for group %q", rillog.ErrCoordinatorNotAvailable, id))
	}
}

func fail[R any](reply func(R, error), err error) {
	var none R
	reply(none, err)
}

// write asks for records to be stored. The error that done gets is fit for a client.
func (m *machine) write(g *group, records []statelog.Record, done func(error)) {
	g.writes++
	m.enqueue(records, func(err error) {
		g.writes--
		done(clientError(err))
		m.reschedule(g)
	})
}

// enqueue calls done after all earlier writes, also if there are no records.
func (m *machine) enqueue(records []statelog.Record, done func(error)) {
	m.countKeys(records, +1)
	m.writes = append(m.writes, statelog.Write{Records: records, Done: func(err error) {
		m.countKeys(records, -1)
		done(err)
	}})
}

func (m *machine) countKeys(records []statelog.Record, sign int) {
	if !m.OffsetsInCoordinator || len(records) == 0 || !isNonTxnOffset(records[0]) {
		return
	}
	for _, r := range records {
		key := string(r.Key)
		if m.keysUnderWay[key] += sign; m.keysUnderWay[key] == 0 {
			delete(m.keysUnderWay, key)
		}
	}
}

// freeze defers changes to a group until the returned function has run done.
func (m *machine) freeze(g *group, done func(error)) func(error) {
	g.frozen = true
	return func(err error) {
		g.frozen = false
		done(err)
		deferred := g.deferred
		g.deferred = nil
		m.reschedule(g)
		for _, request := range deferred {
			request()
		}
	}
}

// afterWrites runs done once the group's writes so far have succeeded or failed.
func (m *machine) afterWrites(g *group, done func()) {
	if g == nil || g.writes == 0 {
		done()
		return
	}
	m.write(g, nil, func(error) { done() })
}

// clientError says why a write was refused, in terms that group clients act on.
func clientError(err error) error {
	switch {
	case errors.Is(err, rillog.ErrInvalidProducerEpoch), errors.Is(err, rillog.ErrInvalidTransactionState):
		return err
	case errors.Is(err, rillog.ErrRecordTooLarge), errors.Is(err, rillog.ErrRecordListTooLarge):
		return fmt.Errorf("%w: %w", rillog.ErrInvalidCommitOffsetSize, err)
	}
	return statelog.CoordinatorError(err)
}

func (m *machine) describe(id string) Description {
	g := m.groups[id]
	if g == nil || g.consumers != nil {
		return Description{Group: id, State: Dead}
	}
	d := Description{Group: id, Type: Classic, State: g.state, ProtocolType: g.protocolType, Members: g.describe(g.state == Stable)}
	if g.state == Stable {
		d.Protocol = g.protocol
	}
	return d
}

// list leaves out the members.
func (m *machine) list() []Description {
	all := make([]Description, 0, len(m.groups))
	for _, id := range slices.Sorted(maps.Keys(m.groups)) {
		g := m.groups[id]
		d := Description{Group: id, Type: Classic, State: g.currentState(), ProtocolType: g.protocolType}
		if g.consumers != nil {
			d.Type, d.ProtocolType = Consumer, consumerProtocol
		}
		all = append(all, d)
	}
	return all
}
