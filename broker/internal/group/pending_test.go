package group

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/partition"
)

func (s *script) hold(producer int64, c Membership, offset int64) error {
	req := commitOf(c, orders, offset)
	req.Within = &statelog.Transaction{ProducerID: producer}
	a := s.send(req)
	if err := a.failure(); err != nil {
		return err
	}
	return a.value[0]
}

func (s *script) mark(producer int64, commit bool) *answer[struct{}] {
	end := partition.MarkerRequest{Marker: partition.Marker{ProducerID: producer, Commit: commit}}
	return ask(s, func(reply func(struct{}, error)) { s.m.end(end, reply) })
}

func (s *script) end(producer int64, commit bool) { s.mark(producer, commit).ok() }

func (s *script) fetchStable(partitions ...rillog.TopicPartition) []Offset {
	return ask(s, func(reply func([]Offset, error)) { s.m.fetch("g", partitions, true, reply) }).ok()
}

func TestAStableFetchIsRefusedWhileAnOffsetIsPending(t *testing.T) {
	for commit, want := range map[bool]int64{true: 50, false: 40} {
		s := newScript(t, Config{})
		require.NoError(t, s.commit(outsider, orders, 40))
		require.NoError(t, s.hold(1, outsider, 50))
		for range 2 {
			unstable := Offset{TopicPartition: orders, Offset: -1, LeaderEpoch: -1, Unstable: true}
			require.Equal(t, []Offset{unstable, {TopicPartition: audit, Offset: -1, LeaderEpoch: -1}}, s.fetchStable(orders, audit))
			require.Equal(t, []Offset{unstable}, s.fetchStable())
			s.wantOffset(orders, 40)
			s.reload()
		}
		s.end(1, commit)
		for range 2 {
			require.Equal(t, []Offset{{TopicPartition: orders, Offset: want}}, s.fetchStable(orders))
			s.reload()
		}
	}
}

func TestATransactionalCommitMustBeOfTheCurrentGeneration(t *testing.T) {
	s := newScript(t, Config{})
	member := claim(s.alone())
	stale, unknown := member, member
	stale.Generation--
	unknown.MemberID = "gone"
	require.ErrorIs(t, s.hold(1, stale, 1), rillog.ErrRebalanced)
	require.ErrorIs(t, s.hold(1, unknown, 1), rillog.ErrUnknownMemberID)
	require.NoError(t, s.hold(1, member, 1))
	require.NoError(t, s.hold(1, outsider, 1), "an older producer names no member")
}

func TestTheCommitLatestInTheLogWinsWhateverTheOrderOfMarkers(t *testing.T) {
	for name, steps := range map[string]func(*script){
		"a plain commit": func(s *script) { require.NoError(t, s.commit(outsider, orders, 2)); s.end(1, true) },
		"ended first":    func(s *script) { require.NoError(t, s.hold(2, outsider, 2)); s.end(2, true); s.end(1, true) },
		"ended last":     func(s *script) { require.NoError(t, s.hold(2, outsider, 2)); s.end(1, true); s.end(2, true) },
		"a reload":       func(s *script) { require.NoError(t, s.commit(outsider, orders, 2)); s.reload(); s.end(1, true) },
	} {
		t.Run(name, func(t *testing.T) {
			bothStores(t, func(t *testing.T, s *script) {
				require.NoError(t, s.hold(1, outsider, 1))
				steps(s)
				s.wantOffset(orders, 2)
				s.reload()
				s.wantOffset(orders, 2)
			})
		})
	}
}

func TestAGroupWithAPendingOffsetNeitherExpiresNorIsDeleted(t *testing.T) {
	s := newScript(t, hourly)
	require.NoError(t, s.commit(outsider, orders, 1))
	require.NoError(t, s.hold(1, outsider, 2))
	s.pass(3 * time.Hour)
	require.ErrorIs(t, s.deleteGroup().failure(), rillog.ErrGroupNotEmpty)
	s.wantOffset(orders, 1)
	s.end(1, false)
	s.pass(time.Hour)
	require.Empty(t, s.m.groups)

	require.NoError(t, s.hold(1, outsider, 2))
	s.end(1, false)
	require.Empty(t, s.m.groups, "an abort leaves nothing behind")
}

// bothStores runs a test with offsets in the topic and in the coordinator.
func bothStores(t *testing.T, test func(*testing.T, *script)) {
	for name, inCoordinator := range map[string]bool{"topic": false, "coordinator": true} {
		t.Run(name, func(t *testing.T) { test(t, newScript(t, Config{OffsetsInCoordinator: inCoordinator})) })
	}
}

func TestACommitThatArrivesWhileATransactionEndsWins(t *testing.T) {
	bothStores(t, func(t *testing.T, s *script) {
		require.NoError(t, s.hold(1, outsider, 1))
		s.stalled = true
		ending := s.mark(1, true)
		plain := s.send(commitOf(outsider, orders, 2))
		s.resume()
		ending.ok()
		require.Equal(t, []error{nil}, plain.ok())
		s.wantOffset(orders, 2)
		s.reload()
		s.wantOffset(orders, 2)
	})
}

func TestAnOffsetThatIsPendingCannotBeDeleted(t *testing.T) {
	bothStores(t, func(t *testing.T, s *script) {
		require.NoError(t, errors.Join(s.commit(outsider, orders, 1), s.commit(outsider, audit, 1), s.hold(1, outsider, 2)))
		errs := s.deleteOffsets(orders, audit).ok()
		require.ErrorIs(t, errs[0], rillog.ErrGroupSubscribedToTopic)
		require.NoError(t, errs[1])
		s.reload()
		s.end(1, false)
		s.wantOffset(orders, 1)
		s.wantOffset(audit, -1)
	})
}

// Writes are held back at random, and a reload may come between any two.
func TestTheLatestCommitThatTookEffectWinsInAnyMix(t *testing.T) {
	bothStores(t, func(t *testing.T, first *script) {
		for seed := range uint64(200) {
			s, rng := newScript(t, first.env.Config), rand.New(rand.NewPCG(seed, 0))
			var want int64 = -1
			held, ended := map[int64]int64{}, map[int64]bool{}
			for offset := range int64(20) {
				switch producer := offset - rng.Int64N(4); {
				case rng.IntN(4) == 0:
					s.send(commitOf(outsider, orders, offset))
					want = offset
				case held[producer] == 0 && offset > 0:
					req := commitOf(outsider, orders, offset)
					req.Within = &statelog.Transaction{ProducerID: producer}
					s.send(req)
					held[producer] = offset
				case held[producer] > 0 && !ended[producer]:
					commit := rng.IntN(3) > 0
					if ended[producer] = true; commit {
						want = max(want, held[producer])
					}
					s.mark(producer, commit)
				}
				if s.stalled = rng.IntN(3) > 0; rng.IntN(5) == 0 {
					s.resume()
					s.reload()
				} else if len(s.queue) > 0 && rng.IntN(2) == 0 {
					s.finishWrite()
				}
			}
			s.resume()
			require.Equal(t, want, s.fetch(orders).ok()[0].Offset, "seed %d", seed)
		}
	})
}
