package coordinatortest

import (
	"context"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
)

func firstMemberLeads(r *testRun) {
	e := r.lead()
	if e.Epoch() != 1 {
		r.failf("the first controller has epoch %d", e.Epoch())
	}
	r.wantKeysAtElection(e, keys{})
	if !slices.Equal(e.members, []coordinator.Member{e.winner.self}) {
		r.failf("the first controller was elected knowing the members %v, want %v", e.members, e.winner.self)
	}
}

func controllerIsSentMembers(r *testRun) {
	third, first, second := r.join(3), r.join(1), r.join(2)
	r.awaitMembers(first, second, third)
	r.must("close a session", second.Close(r.ctx))
	r.awaitEnd(second, rillog.ErrClosed)
	r.must("close a session twice", second.Close(r.ctx))
	r.awaitMembers(first, third)
	if r.Expire != nil {
		r.must("expire a session", r.Expire(r.ctx, 1))
		r.awaitEnd(first, coordinator.ErrSessionExpired)
		r.awaitMembers(third)
	}
}

// eachJoinHasAHigherEpoch bounces a member, which must show even if the
// controller never sees it gone.
func eachJoinHasAHigherEpoch(r *testRun) {
	controller, m := r.lead().winner, r.join(2)
	for range 3 {
		before := m
		m = r.rejoin(before)
		r.wantHigher(m, before)
		r.awaitMembers(controller, m)
	}
}

func (r *testRun) wantHigher(now, before *member) {
	if now.Epoch() <= before.Epoch() {
		r.failf("broker %d joined with epoch %d after epoch %d", now.self.ID, now.Epoch(), before.Epoch())
	}
}

func onlySameDirectoryTakesOver(r *testRun) {
	old, model := r.lead(), keys{}
	duplicate := describe(1)
	duplicate.Directory = "another"
	_, err := r.handles[1].Join(r.ctx, duplicate)
	r.wantError("join with an id in use", err, coordinator.ErrDuplicateMember)
	r.commit(old, model, change("/k", "v", 0))

	next := r.join(1)
	r.wantHigher(next, old.winner)
	r.awaitEnd(old.winner, coordinator.ErrSessionExpired)
	r.wantFenced(old, "being replaced")
	r.must("close the replaced session", old.winner.Close(r.ctx))
	e := r.awaitMembers(next)
	r.wantKeysAtElection(e, model)
	r.commit(e, model, change("/k", "w", 1))
}

func resignedMemberStaysACandidate(r *testRun) {
	e, model := r.lead(), keys{}
	for version := range int64(3) {
		r.commit(e, model, change("/k", "v", version))
		old := e
		if e = r.reelect(old, model); e.Epoch() != old.Epoch()+1 {
			r.failf("epoch %d follows epoch %d", e.Epoch(), old.Epoch())
		}
		r.wantFenced(old, "resigning")
		// This must leave the new term alone, as the next commit shows.
		r.must("resign twice", old.Resign(r.ctx))
	}
}

func lostControllerIsReplaced(r *testRun) {
	all, model := r.joinAll(), keys{}
	for version, f := range r.faults() {
		old := r.awaitMembers(all...)
		r.commit(old, model, change("/k", f.name, int64(version)))
		f.inject(old)
		r.wantKeysAtElection(r.electedAfter(old.Epoch()), model)
		// A member that is cut off must work out for itself that it no longer leads.
		r.await("the old controller to step down after "+f.name, func() bool { return old.winner.leading != old || old.winner.end != nil })
		f.heal(old)
		if f.end != nil {
			r.awaitEnd(old.winner, f.end)
		}
		r.wantFenced(old, f.name)
		all[old.winner.self.ID-1] = r.rejoin(old.winner)
	}
	r.awaitKeys(r.awaitMembers(all...).winner, model)
}

// cancelledReaderMissesNothing also shows that commits do not wait for a reader.
func cancelledReaderMissesNothing(r *testRun) {
	m, model := r.register(1), keys{}
	reading, stop := context.WithCancel(r.ctx)
	defer stop()
	r.follow(reading, m)
	e := r.electedAfter(0)
	r.commit(e, model, change("/gone", "v", 0))
	r.awaitKeys(m, model)
	stop()
	r.awaitEnd(m, context.Canceled)

	for version := range int64(40) {
		r.commit(e, model, change("/k", "v", version))
	}
	r.commit(e, model, change("/gone", "", 1))
	r.follow(r.ctx, m)
	r.awaitKeys(m, model)
}

func closedHandleEndsItsSessions(r *testRun) {
	old := r.lead()
	other, handle := r.join(2), r.handles[1]
	closed := make(chan error, 1)
	r.running.Go(func() { closed <- handle.Close(r.ctx) })
	r.must("close a handle", handle.Close(r.ctx))
	r.must("close a handle twice at once", <-closed)

	r.awaitEnd(old.winner, rillog.ErrClosed)
	r.wantFenced(old, "closing the handle")
	_, err := handle.Join(r.ctx, describe(1))
	r.wantError("join through a closed handle", err, rillog.ErrClosed)
	r.commit(r.awaitMembers(other), keys{}, change("/k", "v", 0))
}

func keysAndEpochsOutliveHandles(r *testRun) {
	e, model := r.lead(), keys{}
	r.commit(e, model, change("/gone", "v", 0), change("/a/kept", "1", 0))
	r.commit(e, model, change("/gone", "", 1), change("/a/kept", "2", 1))
	if r.Restart != nil {
		r.must("restart", r.Restart(r.ctx))
	}
	_ = r.closeAll(r.ctx) // their backend has crashed
	r.openAll()

	m := r.join(1)
	r.wantHigher(m, e.winner)
	next := r.awaitMembers(m)
	if next.Epoch() <= e.Epoch() {
		r.failf("epoch %d follows epoch %d after a restart", next.Epoch(), e.Epoch())
	}
	r.wantKeysAtElection(next, model)
	r.commit(next, model, change("/a/kept", "3", 2))
}
