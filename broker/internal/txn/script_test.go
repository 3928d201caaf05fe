package txn

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/partition"
)

const timeout = time.Minute

var (
	orders = rillog.TopicPartition{Topic: "orders"}
	audit  = rillog.TopicPartition{Topic: "audit"}
)

// script drives a machine by hand, as its log, its clock and the partitions' leaders.
type script struct {
	t      *testing.T
	m      *machine
	now    statelog.Time
	log    []statelog.Record
	queue  []statelog.Write
	nextID int64
	// stalled keeps writes in the queue, and refusal fails them.
	stalled bool
	refusal error

	attempts []delivery
	markers  map[rillog.TopicPartition][]partition.MarkerRequest
	down     map[rillog.TopicPartition]bool
}

func newScript(t *testing.T) *script {
	s := &script{t: t, now: statelog.Time{Mono: time.Unix(1, 0), Wall: 1e12}, nextID: 100, m: new(machine),
		markers: map[rillog.TopicPartition][]partition.MarkerRequest{}, down: map[rillog.TopicPartition]bool{}}
	s.failOver()
	return s
}

func (s *script) failOver() {
	s.m, s.queue, s.attempts = newMachine(Config{}.WithDefaults(), slog.New(slog.DiscardHandler), s.m.epoch+1), nil, nil
	s.m.send = func(d delivery) { s.attempts = append(s.attempts, d) }
	for _, r := range s.log {
		require.NoError(s.t, s.m.Apply(r))
	}
	s.m.Start(s.now)
	s.flush()
}

func (s *script) flush() {
	for {
		switch s.queue = append(s.queue, s.m.Writes()...); {
		case len(s.attempts) > 0:
			d := s.attempts[0]
			s.attempts = s.attempts[1:]
			var left []rillog.TopicPartition
			for _, tp := range d.partitions {
				if s.down[tp] {
					left = append(left, tp)
				} else {
					s.markers[tp] = append(s.markers[tp], d.MarkerRequest)
				}
			}
			s.m.delivered(d.transactionalID, left, nil)
		case len(s.queue) > 0 && !s.stalled:
			w := s.queue[0]
			if s.queue = s.queue[1:]; s.refusal == nil {
				s.log = append(s.log, w.Records[0])
				require.NoError(s.t, s.m.Apply(w.Records[0]))
			}
			w.Done(s.refusal)
		default:
			return
		}
	}
}

// pass wakes the machine only at the deadlines that it asks for.
func (s *script) pass(d time.Duration) {
	for end := s.now.Mono.Add(d); s.now.Mono.Before(end); {
		step := max(statelog.Earlier(s.m.Deadline(), end).Sub(s.now.Mono), 0)
		s.now = statelog.Time{Mono: s.now.Mono.Add(step), Wall: s.now.Wall + step.Milliseconds()}
		s.m.Advance(s.now)
		s.flush()
	}
}

// answer is the reply to one request.
type answer[R any] struct {
	t     *testing.T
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
	a.t.Helper()
	a.fails(nil)
	return a.value
}

func (a *answer[R]) fails(want error) {
	a.t.Helper()
	require.True(a.t, a.given, "the request is still parked")
	require.ErrorIs(a.t, a.err, want)
}

func (s *script) spare() int64 {
	s.nextID++
	return s.nextID
}

func (s *script) init(holder Producer) *answer[Producer] {
	return ask(s, func(reply func(Producer, error)) { s.m.init(Init{"id", timeout, holder}, s.spare(), reply) })
}

func (s *script) addPartitions(p Producer, add bool, partitions ...rillog.TopicPartition) *answer[[]error] {
	req := AddPartitions{TransactionalID: "id", ProducerID: p.ID, ProducerEpoch: p.Epoch, Partitions: partitions, Add: add}
	return ask(s, func(reply func([]error, error)) { s.m.addPartitions(req, reply) })
}

func (s *script) add(p Producer, partitions ...rillog.TopicPartition) *answer[[]error] {
	return s.addPartitions(p, true, partitions...)
}

// begin starts an instance with a transaction open on both partitions.
func (s *script) begin() Producer {
	p := s.init(NoProducer()).ok()
	s.add(p, orders, audit).ok()
	return p
}

func (s *script) end(p Producer, commit, bump bool) *answer[Producer] {
	return ask(s, func(reply func(Producer, error)) { s.m.end(End{"id", p, commit, bump}, s.spare(), reply) })
}

func (s *script) commit(p Producer) *answer[Producer] { return s.end(p, true, true) }
func (s *script) abort(p Producer) *answer[Producer]  { return s.end(p, false, true) }

func (s *script) wantState(want State, partitions ...rillog.TopicPartition) {
	s.t.Helper()
	d, err := s.m.describe("id")
	require.NoError(s.t, err)
	require.Equal(s.t, want, d.State)
	require.ElementsMatch(s.t, partitions, d.Partitions)
}

func (s *script) lastMarker(tp rillog.TopicPartition) partition.MarkerRequest {
	s.t.Helper()
	require.NotEmpty(s.t, s.markers[tp])
	return s.markers[tp][len(s.markers[tp])-1]
}

// startAt stores the id as it is after very many transactions.
func (s *script) startAt(epoch int16) Producer {
	p := Producer{7, epoch}
	s.log = append(s.log, record("id", &entry{Producer: p, timeout: timeout, updated: s.now.Wall, previous: NoProducer(), nextID: -1}))
	s.failOver()
	return p
}
