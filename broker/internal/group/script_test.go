package group

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
)

const (
	session   = 10 * time.Second
	rebalance = time.Minute
	day       = 24 * time.Hour
)

var (
	orders = rillog.TopicPartition{Topic: "orders"}
	audit  = rillog.TopicPartition{Topic: "audit"}
)

// script drives a machine by hand, as its log and its clock.
type script struct {
	t      require.TestingT
	env    *environment
	m      *machine
	now    statelog.Time
	topics map[string]rillog.TopicID
	log    []statelog.Record
	queue  []statelog.Write
	// stalled keeps writes in the queue, and refusal fails them.
	stalled bool
	refusal error
}

func newScript(t require.TestingT, cfg Config) *script {
	s := &script{t: t, now: statelog.Time{Mono: time.Unix(1, 0), Wall: 1e12},
		topics: map[string]rillog.TopicID{"orders": {1}, "audit": {2}}}
	ids := 0
	s.env = &environment{
		Config: cfg.WithDefaults(), logger: slog.New(slog.DiscardHandler), process: newProcess(1),
		topicID: func(tp rillog.TopicPartition) (rillog.TopicID, bool) {
			id, ok := s.topics[tp.Topic]
			return id, ok && tp.Partition >= 0
		},
		hasMetadata: func() bool { return s.topics != nil },
		unique:      func() string { ids++; return fmt.Sprint(ids) },
	}
	s.env.groupCounter = &groupCounter{limit: s.env.MaxCount, logger: s.env.logger, led: func() []int32 { return []int32{0, 1} }}
	s.reload()
	return s
}

func (s *script) load(log []statelog.Record) *machine {
	m := newMachine(s.env, 0)
	if s.env.OffsetsInCoordinator { // the keys are loaded first, and each has only its last value
		keys := compact(slices.DeleteFunc(slices.Clone(log), func(r statelog.Record) bool { return !isNonTxnOffset(r) }), false)
		log = append(keys, slices.DeleteFunc(slices.Clone(log), isNonTxnOffset)...)
	}
	for _, r := range log {
		require.NoError(s.t, m.Apply(r))
	}
	m.Start(s.now)
	return m
}

func (s *script) reload() {
	s.m, s.queue = s.load(s.log), nil
	s.flush()
}

func (s *script) flush() {
	for s.queue = append(s.queue, s.m.Writes()...); !s.stalled && len(s.queue) > 0; {
		s.finishWrite()
	}
}

func (s *script) finishWrite() {
	w, err := s.queue[0], s.refusal
	if len(w.Records) == 0 {
		err = nil
	}
	if err == nil {
		for _, r := range w.Records {
			s.log = append(s.log, r)
			require.NoError(s.t, s.m.Apply(r))
		}
	}
	w.Done(err)
	s.queue = append(s.queue[1:], s.m.Writes()...)
}

func (s *script) resume() {
	s.stalled = false
	s.flush()
}

// pass wakes the machine only at the deadlines that it asks for.
func (s *script) pass(d time.Duration) {
	for end := s.now.Mono.Add(d); s.now.Mono.Before(end); {
		next := statelog.Earlier(s.m.Deadline(), end)
		step := max(next.Sub(s.now.Mono), 0)
		s.now = statelog.Time{Mono: s.now.Mono.Add(step), Wall: s.now.Wall + step.Milliseconds()}
		s.m.Advance(s.now)
		s.flush()
	}
}

// beat passes time while members send heartbeats.
func (s *script) beat(d time.Duration, members ...Membership) {
	for step := session / 2; d > 0; d -= step {
		for _, c := range members {
			_ = s.m.heartbeat(c)
		}
		s.pass(min(step, d))
	}
}

// answer is the reply to one request.
type answer[R any] struct {
	t     require.TestingT
	given bool
	value R
	err   error
}

func ask[R any](s *script, request func(reply func(R, error))) *answer[R] {
	a := &answer[R]{t: s.t}
	request(func(value R, err error) {
		require.False(s.t, a.given, "a request was answered twice")
		a.given, a.value, a.err = true, value, err
	})
	s.flush()
	return a
}

func (a *answer[R]) ok() R {
	require.NoError(a.t, a.failure())
	return a.value
}

func (a *answer[R]) failure() error {
	require.True(a.t, a.given, "the request is still parked")
	return a.err
}

func subscription(topics ...string) []byte {
	return (&kmsg.ConsumerMemberMetadata{Version: 3, Topics: topics}).AppendTo(nil)
}

func offering(names ...string) func(*Join) {
	return func(j *Join) {
		j.Protocols = nil
		for _, name := range names {
			j.Protocols = append(j.Protocols, Protocol{Name: name, Metadata: subscription("orders")})
		}
	}
}

func instance(id string) func(*Join) { return func(j *Join) { j.InstanceID = &id } }

func (s *script) join(memberID string, edits ...func(*Join)) *answer[Joined] {
	req := Join{Group: "g", Identity: Identity{MemberID: memberID}, ClientID: "client", ClientHost: "192.0.2.1",
		SessionTimeout: session, RebalanceTimeout: rebalance, ProtocolType: consumerProtocol}
	offering("range")(&req)
	for _, edit := range edits {
		edit(&req)
	}
	return ask(s, func(reply func(Joined, error)) { s.m.join(req, reply) })
}

func claim(j Joined) Membership {
	return Membership{Group: "g", Identity: Identity{MemberID: j.MemberID}, Generation: j.Generation}
}

func staticMembership(j Joined, instanceID string) Membership {
	c := claim(j)
	c.InstanceID = &instanceID
	return c
}

// outsider commits without being a member.
var outsider = Membership{Group: "g", Generation: -1}

// sync gives each member its own id as its assignment, if j is the leader's.
func (s *script) sync(j Joined) *answer[Synced] {
	req := Sync{Membership: claim(j), Assignments: map[string][]byte{}}
	for _, mb := range j.Members {
		req.Assignments[mb.MemberID] = []byte(mb.MemberID)
	}
	return ask(s, func(reply func(Synced, error)) { s.m.sync(req, reply) })
}

// alone makes a stable group of one.
func (s *script) alone(edits ...func(*Join)) Joined {
	j := s.join("", edits...).ok()
	s.sync(j).ok()
	return j
}

// joinPair brings two members up to the sync.
func (s *script) joinPair() (leader, follower Joined) {
	first := s.alone()
	second := s.join("")
	return s.join(first.MemberID).ok(), second.ok()
}

// pair makes a stable group of two.
func (s *script) pair() (leader, follower Joined) {
	leader, follower = s.joinPair()
	s.sync(leader).ok()
	s.sync(follower).ok()
	return leader, follower
}

func (s *script) leave(who ...Identity) *answer[[]error] {
	return ask(s, func(reply func([]error, error)) { s.m.leave("g", who, reply) })
}

func (s *script) send(req Commit) *answer[[]error] {
	return ask(s, func(reply func([]error, error)) { s.m.commit(req, reply) })
}

func commitOf(c Membership, tp rillog.TopicPartition, offset int64) Commit {
	return Commit{Membership: c, Offsets: []Offset{{TopicPartition: tp, Offset: offset}}}
}

func (s *script) commit(c Membership, tp rillog.TopicPartition, offset int64) error {
	a := s.send(commitOf(c, tp, offset))
	if err := a.failure(); err != nil {
		return err
	}
	return a.value[0]
}

func (s *script) fetch(partitions ...rillog.TopicPartition) *answer[[]Offset] {
	return ask(s, func(reply func([]Offset, error)) { s.m.fetch("g", partitions, false, reply) })
}

func (s *script) wantOffset(tp rillog.TopicPartition, want int64) {
	require.Equal(s.t, want, s.fetch(tp).ok()[0].Offset)
}

func (s *script) deleteGroup() *answer[struct{}] {
	return ask(s, func(reply func(struct{}, error)) { s.m.deleteGroup("g", reply) })
}

func (s *script) deleteOffsets(partitions ...rillog.TopicPartition) *answer[[]error] {
	return ask(s, func(reply func([]error, error)) { s.m.deleteOffsets("g", partitions, reply) })
}

func (s *script) wantState(want State, members int) {
	d := s.m.describe("g")
	require.Equal(s.t, want, d.State)
	require.Len(s.t, d.Members, members)
}

// compact keeps the last record of each key.
func compact(log []statelog.Record, keepTombstones bool) []statelog.Record {
	var kept []statelog.Record
	seen := map[string]bool{}
	for _, r := range slices.Backward(log) {
		if !seen[string(r.Key)] && (r.Value != nil || keepTombstones) {
			kept = append(kept, r)
		}
		seen[string(r.Key)] = true
	}
	slices.Reverse(kept)
	return kept
}
