package coordinatortest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// flaw is one way to spoil a sound backend.
type flaw struct {
	commit func(ctx context.Context, own, newest coordinator.Term, changes []coordinator.Change) error
	update func(*coordinator.Update)
	join   func(*coordinator.Member)
	// epoch and termEpoch replace the true numbers, unless they are 0.
	epoch     int64
	termEpoch int32
	forgetful bool
}

type flawed struct {
	flaw
	mu     sync.Mutex
	newest coordinator.Term
}

func (f flaw) backend() Backend {
	return Backend{Synctest: true, New: func(*testing.T) Cluster {
		state, disk, handles := &flawed{flaw: f}, simdisk.New(1), map[int32]*watch.Coordinator{}
		return Cluster{
			Open: func(ctx context.Context, id int32) (_ coordinator.Coordinator, err error) {
				if id > 1 {
					handles[id], err = handles[1].Share()
				} else {
					handles[id], err = watch.Open(ctx, watch.Config{Dir: "/meta", FS: disk})
				}
				return flawedHandle{handles[id], state}, err
			},
			Expire: func(_ context.Context, id int32) error { handles[id].Expire(); return nil },
			Restart: func(context.Context) error {
				if f.forgetful {
					disk = simdisk.New(2)
				}
				return nil
			},
		}
	}}
}

type flawedHandle struct {
	coordinator.Coordinator
	f *flawed
}

func (h flawedHandle) Join(ctx context.Context, m coordinator.Member) (coordinator.Session, error) {
	if h.f.join != nil {
		h.f.join(&m)
	}
	s, err := h.Coordinator.Join(ctx, m)
	return flawedSession{s, h.f}, err
}

type flawedSession struct {
	coordinator.Session
	f *flawed
}

func (s flawedSession) Epoch() int64 {
	if s.f.epoch != 0 {
		return s.f.epoch
	}
	return s.Session.Epoch()
}

func (s flawedSession) Updates(ctx context.Context) iter.Seq2[coordinator.Update, error] {
	return func(yield func(coordinator.Update, error) bool) {
		for u, err := range s.Session.Updates(ctx) {
			if u.Elected != nil {
				s.f.mu.Lock()
				s.f.newest, u.Elected = u.Elected, flawedTerm{u.Elected, s.f}
				s.f.mu.Unlock()
			}
			if s.f.update != nil {
				s.f.update(&u)
			}
			if !yield(u, err) {
				return
			}
		}
	}
}

type flawedTerm struct {
	coordinator.Term
	f *flawed
}

func (t flawedTerm) Epoch() int32 {
	if t.f.termEpoch != 0 {
		return t.f.termEpoch
	}
	return t.Term.Epoch()
}

func (t flawedTerm) Commit(ctx context.Context, changes []coordinator.Change) error {
	if t.f.commit == nil {
		return t.Term.Commit(ctx, changes)
	}
	t.f.mu.Lock()
	newest := t.f.newest
	t.f.mu.Unlock()
	return t.f.commit(ctx, t.Term, newest, changes)
}

func unfenced(ctx context.Context, _, newest coordinator.Term, changes []coordinator.Change) error {
	return newest.Commit(ctx, changes)
}

// leakyFence writes for a deposed controller, and tells it that it did not.
func leakyFence(ctx context.Context, own, newest coordinator.Term, changes []coordinator.Change) error {
	err := own.Commit(ctx, changes)
	if errors.Is(err, coordinator.ErrFenced) {
		_ = newest.Commit(ctx, changes)
	}
	return err
}

func unversioned(ctx context.Context, own, _ coordinator.Term, changes []coordinator.Change) error {
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].Version = coordinator.AnyVersion
	}
	return own.Commit(ctx, changes)
}

func piecemeal(ctx context.Context, own, _ coordinator.Term, changes []coordinator.Change) error {
	for one := range slices.Chunk(changes, 1) {
		if err := own.Commit(ctx, one); err != nil {
			return err
		}
	}
	return nil
}

func losing(ctx context.Context, own, _ coordinator.Term, _ []coordinator.Change) error {
	return own.Commit(ctx, nil)
}

func caseNamed(t *testing.T, name string) testCase {
	i := slices.IndexFunc(testCases(), func(p testCase) bool { return p.name == name })
	require.NotEqual(t, -1, i, name)
	return testCases()[i]
}

func TestSuiteCatchesEachFlaw(t *testing.T) {
	const linearizable, noOrder = "FencedWritesAreLinearizable", "no order of these operations"
	hideRemovals := func(u *coordinator.Update) {
		u.Entries = slices.DeleteFunc(u.Entries, func(e coordinator.Entry) bool { return e.Version == 0 })
	}
	tellNothing := func(u *coordinator.Update) { u.Entries = nil }
	membersOnce := func(u *coordinator.Update) {
		if !u.Reset {
			u.Members = nil
		}
	}
	for _, c := range []struct {
		name           string
		flaw           flaw
		testCase, want string
	}{
		{"no fence", flaw{commit: unfenced}, linearizable, noOrder},
		{"no fence", flaw{commit: unfenced}, "LostControllerIsFencedAndReplaced", "commit after resigning"},
		{"leaky fence", flaw{commit: leakyFence}, linearizable, noOrder},
		{"lost writes", flaw{commit: losing}, linearizable, noOrder},
		{"no versions", flaw{commit: unversioned}, "ConflictChangesNothing", "commit /k at version 0"},
		{"not atomic", flaw{commit: piecemeal}, "ConflictChangesNothing", "was elected knowing {/a"},
		{"not atomic", flaw{commit: piecemeal}, "BadCommitIsRefusedWhole", "got the error"},
		{"hidden removals", flaw{update: hideRemovals}, "KeysBehaveAsAVersionedMap", "gave up waiting"},
		{"hidden removals", flaw{update: hideRemovals}, "CancelledReaderMissesNothing", "gave up waiting"},
		{"ignorant winner", flaw{update: tellNothing}, "LargestCommitsAreTaken", "was elected knowing {}"},
		{"stale members", flaw{update: membersOnce}, "ControllerIsSentMembers", "gave up waiting"},
		{"silent deposal", flaw{update: func(u *coordinator.Update) { u.Deposed = false }}, "ResignedMemberStaysACandidate", "without being deposed"},
		{"one term epoch", flaw{termEpoch: 1}, "ClosedHandleEndsItsSessions", "has had a controller already"},
		{"late first epoch", flaw{termEpoch: 2}, "FirstMemberLeadsAnEmptyCluster", "has epoch 2"},
		{"one broker epoch", flaw{epoch: 1}, "EachJoinHasAHigherEpoch", "with epoch 1 after epoch 1"},
		{"any directory", flaw{join: func(m *coordinator.Member) { m.Directory = "d" }}, "OnlyTheSameDirectoryTakesOverAnID", "id in use"},
		{"not durable", flaw{forgetful: true}, "KeysAndEpochsOutliveTheHandles", "epoch 1"},
	} {
		t.Run(c.name+"/"+c.testCase, func(t *testing.T) {
			assert.ErrorContains(t, c.flaw.backend().run(t, caseNamed(t, c.testCase)), c.want)
		})
	}
}

func TestWrapperWithoutAFlawPasses(t *testing.T) { Run(t, flaw{}.backend()) }

func TestUnknownOutcomesAreAllowedEitherWay(t *testing.T) {
	for _, applied := range []bool{true, false} {
		var calls sync.Map
		unknownOutcome := func(ctx context.Context, own, _ coordinator.Term, changes []coordinator.Change) error {
			// The first commit of a term is one that must succeed.
			if _, later := calls.LoadOrStore(own.Epoch(), true); !later {
				return own.Commit(ctx, changes)
			}
			if applied {
				_ = own.Commit(ctx, changes)
			}
			return fmt.Errorf("%w: the reply was lost", rillog.ErrOutcomeUnknown)
		}
		assert.NoError(t, flaw{commit: unknownOutcome}.backend().run(t, caseNamed(t, "FencedWritesAreLinearizable")))
	}
}

func TestIncompleteBackendIsRefused(t *testing.T) {
	require.ErrorContains(t, Backend{}.run(t, testCases()[0]), "no New")
	assert.ErrorContains(t, Backend{New: func(*testing.T) Cluster { return Cluster{} }}.run(t, testCases()[0]), "needs Open")
}
