package txn

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/partition"
)

func TestANewInstanceKeepsTheIDAbortsAndFencesTheOld(t *testing.T) {
	s := newScript(t)
	old := s.begin()
	s.failOver()
	fresh := s.init(NoProducer()).ok()
	require.Equal(t, old.ID, fresh.ID)
	require.Equal(t, partition.MarkerRequest{Marker: partition.Marker{ProducerID: old.ID, ProducerEpoch: 1, CoordinatorEpoch: 2}, Bumped: true}, s.lastMarker(orders))
	s.add(fresh, audit).ok()

	s.add(old, orders).fails(rillog.ErrProducerFenced)
	s.abort(old).fails(rillog.ErrProducerFenced)
	s.end(old, true, false).fails(rillog.ErrProducerFenced)
	s.init(old).fails(rillog.ErrProducerFenced)
	s.add(Producer{old.ID + 1, 0}, orders).fails(rillog.ErrInvalidProducerIDMapping)
	s.wantState(Ongoing, audit)
}

func TestABumpWhoseReplyWasLostCanBeRepeated(t *testing.T) {
	s := newScript(t)
	p := s.init(NoProducer()).ok()
	for _, open := range []bool{false, true} {
		if open {
			s.add(p, orders).ok()
		}
		bumped := s.init(p).ok()
		require.Equal(t, Producer{p.ID, p.Epoch + 1}, bumped)
		s.failOver()
		require.Equal(t, bumped, s.init(p).ok())
		p = bumped
	}
}

func TestAFailedWriteBurnsNoEpochAndDecidesNothing(t *testing.T) {
	s := newScript(t)
	p := s.begin()
	for cause, want := range map[error]error{rillog.ErrNotEnoughReplicas: rillog.ErrCoordinatorNotAvailable, rillog.ErrNotLeader: rillog.ErrNotCoordinator} {
		s.refusal = cause
		require.Equal(t, errcode.Of(want), errcode.Of(s.init(NoProducer()).err))
		require.Equal(t, errcode.Of(want), errcode.Of(s.commit(p).err))
	}
	require.Empty(t, s.markers)
	s.refusal = nil
	require.Equal(t, Producer{p.ID, 1}, s.commit(p).ok())
}

func TestNothingIsAnsweredOrMarkedBeforeItIsStored(t *testing.T) {
	s := newScript(t)
	p := s.init(NoProducer()).ok()
	s.stalled = true
	require.False(t, s.add(p, orders).given)
	require.False(t, s.addPartitions(p, false, orders).given)
	s.stalled = false
	s.flush()
	s.stalled = true
	require.False(t, s.commit(p).given)
	require.Empty(t, s.markers)
	s.failOver()
	s.wantState(Ongoing, orders)
}

func TestAnExhaustedEpochBringsANewID(t *testing.T) {
	for name, exhaust := range map[string]func(*script, Producer) Producer{
		"commit":         func(s *script, p Producer) Producer { return s.commit(p).ok() },
		"bump":           func(s *script, p Producer) Producer { return s.init(p).ok() },
		"new instance":   func(s *script, _ Producer) Producer { return s.init(NoProducer()).ok() },
		"timeout, abort": func(s *script, p Producer) Producer { s.pass(timeout); return s.abort(p).ok() },
		"repeated commit": func(s *script, p Producer) Producer {
			first := s.commit(p).ok()
			s.failOver()
			require.Equal(s.t, first, s.commit(p).ok())
			return first
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			p := s.startAt(lastEpoch - 1)
			s.add(p, orders).ok()
			next := exhaust(s, p)
			require.NotEqual(t, p.ID, next.ID)
			require.Zero(t, next.Epoch)
			marker := s.lastMarker(orders)
			require.Equal(t, Producer{p.ID, lastEpoch}, Producer{marker.ProducerID, marker.ProducerEpoch})
			s.add(next, orders).ok()
		})
	}
}

func TestALateEndCannotEndTheNextTransaction(t *testing.T) {
	s := newScript(t)
	first := s.begin()
	second := s.commit(first).ok()
	require.Equal(t, second, s.commit(first).ok())
	s.abort(first).fails(rillog.ErrInvalidTransactionState)
	s.add(first, orders).fails(rillog.ErrProducerFenced)
	s.add(second, orders).ok()
	s.commit(first).fails(rillog.ErrProducerFenced)
	s.wantState(Ongoing, orders)
}

func TestWithoutAnOpenTransactionOnlyABumpingAbortIsTaken(t *testing.T) {
	s := newScript(t)
	s.commit(Producer{}).fails(rillog.ErrInvalidProducerIDMapping)
	require.Empty(t, s.m.ids)
	p := s.init(NoProducer()).ok()
	s.commit(p).fails(rillog.ErrInvalidTransactionState)
	s.end(p, false, false).fails(rillog.ErrInvalidTransactionState)
	require.Equal(t, Producer{p.ID, 1}, s.abort(p).ok(), "a write may still be on its way")
	require.Empty(t, s.markers)
}

func TestAnOlderProducerKeepsItsEpochAndIsVerified(t *testing.T) {
	s := newScript(t)
	p := s.init(NoProducer()).ok()
	s.add(p, orders).ok()
	require.Equal(t, []error{rillog.ErrTxnAbortable, nil}, s.addPartitions(p, false, audit, orders).ok())
	for range 2 {
		require.Equal(t, p, s.end(p, true, false).ok())
	}
	require.False(t, s.lastMarker(orders).Bumped)
	s.end(p, false, false).fails(rillog.ErrInvalidTransactionState)
	require.Equal(t, []error{rillog.ErrTxnAbortable}, s.addPartitions(p, false, orders).ok())
}

func TestADecidedTransactionIsFinishedWhateverIntervenes(t *testing.T) {
	s := newScript(t)
	p := s.begin()
	s.down[audit] = true
	committing := s.commit(p)
	require.False(t, committing.given)
	s.pass(markerWait)
	next := committing.ok()
	adding := s.add(next, orders)
	s.pass(2 * timeout)
	adding.fails(rillog.ErrConcurrentTransactions)
	s.wantState(PrepareCommit, audit)
	require.Len(t, s.markers[orders], 1)

	s.failOver()
	repeat, adding := s.commit(p), s.add(next, orders)
	s.down[audit] = false
	s.pass(100 * time.Millisecond)
	require.Equal(t, next, repeat.ok())
	adding.ok()
	require.Equal(t, partition.Marker{ProducerID: p.ID, ProducerEpoch: 1, CoordinatorEpoch: 2, Commit: true}, s.lastMarker(audit).Marker)
}

func TestABusyProducerCostsTwoRecordsATransaction(t *testing.T) {
	s := newScript(t)
	p := s.commit(s.begin()).ok()
	before := len(s.log)
	s.add(p, orders).ok()
	p = s.commit(p).ok()
	require.Len(t, s.log, before+2)

	s.stalled = true
	waiting := []*answer[[]error]{s.add(p, orders), s.add(p, audit), s.add(p, rillog.TopicPartition{Topic: "third"})}
	s.stalled = false
	s.flush()
	for _, a := range waiting {
		a.ok()
	}
	require.Len(t, s.log, before+4, "AddPartitions requests that wait share a record")

	s.commit(p).ok()
	s.pass(completionDelay)
	clear(s.markers)
	s.failOver()
	require.Empty(t, s.markers)
}

func TestATransactionTimesOutFromItsBeginning(t *testing.T) {
	s := newScript(t)
	p := s.begin()
	s.pass(timeout / 2)
	s.failOver()
	s.add(p, rillog.TopicPartition{Topic: "third"}).ok()
	s.pass(timeout/2 - time.Millisecond)
	require.Empty(t, s.markers)
	s.refusal = rillog.ErrDiskFull
	s.pass(time.Minute)
	s.refusal = nil
	s.pass(retryBackoff.Max)
	s.wantState(CompleteAbort)
	s.commit(p).fails(rillog.ErrInvalidTransactionState)
	s.add(s.abort(p).ok(), orders).ok()

	for _, bad := range []time.Duration{0, 15*time.Minute + 1} {
		ask(s, func(reply func(Producer, error)) { s.m.init(Init{"id", bad, NoProducer()}, 1, reply) }).fails(rillog.ErrInvalidTransactionTimeout)
	}
}

func TestOnlyAnIdleIDExpires(t *testing.T) {
	s := newScript(t)
	s.m.IDExpiry, s.m.IDExpiryCheckInterval, s.m.nextSweep = time.Second, time.Second, s.now.Mono
	p := s.begin()
	s.pass(timeout / 2)
	s.down[audit] = true
	s.commit(p)
	s.pass(timeout)
	s.wantState(PrepareCommit, audit)
	s.down[audit] = false
	s.pass(timeout)
	require.Empty(t, s.m.ids)
	s.failOver()
	s.add(p, orders).fails(rillog.ErrInvalidProducerIDMapping)
	require.NotEqual(t, p.ID, s.init(NoProducer()).ok().ID)
}

func TestAFullPartitionEvictsOnlyItsLongestIdleIDs(t *testing.T) {
	s := newScript(t)
	for i := range int64(maxIDs) {
		e := entry{Producer: Producer{ID: i}, updated: s.now.Wall - maxIDs + i, previous: NoProducer(), nextID: -1}
		if i == 0 {
			e.state, e.started, e.timeout = Ongoing, s.now.Wall, 2*minIdle
		}
		s.log = append(s.log, record(fmt.Sprint(i), &e))
	}
	s.failOver()
	s.init(NoProducer()).fails(rillog.ErrCoordinatorNotAvailable)
	require.Len(t, s.m.ids, maxIDs)
	ask(s, func(reply func(Producer, error)) { s.m.init(Init{"1", timeout, NoProducer()}, -1, reply) }).ok()

	s.pass(minIdle)
	s.stalled = true
	for range 3 {
		s.init(NoProducer()).fails(rillog.ErrCoordinatorNotAvailable)
	}
	s.stalled = false
	s.flush()
	require.Len(t, s.m.ids, maxIDs-maxIDs/10)
	for id, kept := range map[int]bool{0: true, 1: true, 2: false, maxIDs - 1: true} {
		require.Equal(t, kept, s.m.ids[fmt.Sprint(id)] != nil, "id %d", id)
	}
	s.init(NoProducer()).ok()
}

func TestEveryTransactionOfALargeBacklogGetsItsMarkers(t *testing.T) {
	s := newScript(t)
	for i := range int64(3 * maxSending) {
		e := entry{Producer: Producer{ID: i}, state: PrepareCommit, partitions: []rillog.TopicPartition{orders}, previous: NoProducer(), nextID: -1}
		s.log = append(s.log, record(fmt.Sprint(i), &e))
	}
	s.failOver()
	require.Len(t, s.markers[orders], 3*maxSending)
	require.Len(t, s.m.list(Filter{States: []State{CompleteCommit}, OlderThanMs: -1}), 3*maxSending)
}

func FuzzNoRecordPanicsALoad(f *testing.F) {
	r := record("id", &entry{state: Ongoing, timeout: timeout, partitions: []rillog.TopicPartition{orders}, nextID: -1})
	f.Add(r.Key, r.Value)
	f.Add(r.Key, r.Value[:9])
	f.Fuzz(func(t *testing.T, key, value []byte) {
		r := statelog.Record{Key: key, Value: value}
		if _, _, err := decode(r); err != nil {
			require.Regexp(t, "corrupt|newer", err.Error())
			return
		}
		s := newScript(t)
		s.log = append(s.log, r)
		s.failOver()
		s.pass(time.Hour)
	})
}
