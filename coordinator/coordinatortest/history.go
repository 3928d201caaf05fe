package coordinatortest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/anishathalye/porcupine"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
)

// Every write gives the same value to both keys, so half a commit shows.
const left, right = "/pair/left", "/pair/right"

// register is the model: the pair of keys, and the epoch that may write them.
type register struct {
	epoch   int32
	value   string
	version int64
}

// step is an operation with its result. It says whether it could have happened
// in a state, and gives the state after.
type step interface {
	after(register) (bool, register)
}

// elected names the epoch announced before it. Only that order can be right,
// and without it the checker would try every subset of the elections.
type elected struct{ previous, epoch int32 }

func (e elected) after(s register) (bool, register) {
	return s.epoch == e.previous && e.epoch > s.epoch, register{e.epoch, s.value, s.version}
}

// ended follows all that returned. A write of unknown outcome that never landed
// goes after it, or the checker would try every subset of those at every step.
type ended struct{}

const endEpoch = math.MaxInt32

func (ended) after(register) (bool, register) { return true, register{epoch: endEpoch} }

// readAtElection is the state that the winner of an epoch had been sent when it was elected.
type readAtElection register

func (t readAtElection) after(s register) (bool, register) {
	return s.epoch >= t.epoch && s.value == t.value && s.version == t.version, s
}

type writeAttempt struct {
	epoch   int32
	value   string
	version int64
	// result is nil, coordinator.ErrConflict or rillog.ErrOutcomeUnknown.
	result error
}

func (w writeAttempt) after(s register) (bool, register) {
	matches := w.version == coordinator.AnyVersion || w.version == s.version
	switch {
	case errors.Is(w.result, coordinator.ErrConflict):
		return !matches, s
	case matches && w.epoch == s.epoch:
		return true, register{s.epoch, w.value, s.version + 1}
	default:
		return w.result != nil && s.epoch == endEpoch, s
	}
}

// history records the writes of a test run.
type history struct {
	*testRun
	// writes is guarded by the testRun's mu.
	writes []porcupine.Operation
}

// write leaves out a commit that claims to have done nothing: if it did, a
// later read has no explanation.
func (h *history) write(e *election, version int64) error {
	call := h.tick()
	value := fmt.Sprint("write-", call)
	err := e.Commit(h.ctx, []coordinator.Change{change(left, value, version), change(right, value, version)})
	w, returned := writeAttempt{e.Epoch(), value, version, nil}, h.tick()
	switch {
	case errors.Is(err, rillog.ErrOutcomeUnknown):
		// It may land at any later time, or after everything, which is never.
		w.result, returned = rillog.ErrOutcomeUnknown, math.MaxInt64
	case errors.Is(err, coordinator.ErrConflict):
		w.result = coordinator.ErrConflict
	case err != nil:
		return err
	}
	h.update(func() { h.writes = append(h.writes, porcupine.Operation{Input: w, Call: call, Return: returned}) })
	return err
}

// raceWriters has two writers race for each version, and injects f while they do.
func (h *history) raceWriters(e *election, f fault) {
	var version atomic.Int64
	version.Store(e.keys[left].Version)
	h.must("commit before "+f.name, h.write(e, version.Add(1)-1))

	var writers sync.WaitGroup
	defer writers.Wait()
	busy := make(chan struct{})
	start := sync.OnceFunc(func() { close(busy) })
	for range 2 {
		writers.Go(func() {
			for range 8 {
				expected := version.Load()
				err := h.write(e, expected)
				if start(); err == nil {
					version.CompareAndSwap(expected, expected+1)
				} else if !errors.Is(err, coordinator.ErrConflict) {
					return
				}
			}
		})
	}
	<-busy
	f.inject(e)
	h.electedAfter(e.Epoch())
	// The zombie writes regardless of versions, so only the fence can stop it.
	writers.Go(func() { _ = h.write(e, coordinator.AnyVersion) })
	f.heal(e)
}

func fencedWritesAreLinearizable(r *testRun) {
	h, all := &history{testRun: r}, r.joinAll()
	for range 2 {
		for _, f := range r.faults() {
			e := r.awaitMembers(all...)
			h.raceWriters(e, f)
			all[e.winner.self.ID-1] = r.rejoin(e.winner)
			// An election is the only read that is sure to be up to date.
			e = r.awaitMembers(all...)
			r.must("resign", e.Resign(r.ctx))
			r.electedAfter(e.Epoch())
			h.verify()
		}
	}
}

func (h *history) verify() {
	ops := []porcupine.Operation{{Input: ended{}, Call: math.MaxInt64 - 1, Return: math.MaxInt64}}
	var elections []*election
	h.update(func() { ops, elections = append(ops, h.writes...), h.elections })
	var previous int32
	for _, e := range slices.SortedFunc(slices.Values(elections), func(a, b *election) int { return cmp.Compare(a.Epoch(), b.Epoch()) }) {
		l, r := e.keys[left], e.keys[right]
		if l.Version != r.Version || string(l.Value) != string(r.Value) {
			h.failf("the controller of epoch %d was told half of a commit: %v", e.Epoch(), e.keys)
		}
		// Nobody calls for an election, so all that is known is when it was over.
		ops = append(ops,
			porcupine.Operation{Input: elected{previous, e.Epoch()}, Return: e.announcedAt},
			porcupine.Operation{Input: readAtElection{e.Epoch(), string(l.Value), l.Version}, Return: e.announcedAt})
		previous = e.Epoch()
	}
	model := porcupine.Model{
		Init: func() any { return register{} },
		Step: func(state, input, _ any) (bool, any) { return input.(step).after(state.(register)) },
	}
	if porcupine.CheckOperations(model, ops) {
		return
	}
	var b strings.Builder
	for _, op := range ops {
		fmt.Fprintf(&b, "\n%d to %d: %T%+v", op.Call, op.Return, op.Input, op.Input)
	}
	h.failf("no order of these operations has one controller at a time and loses no write:%s", b.String())
}
