package coordinatortest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rillog/rillog/coordinator"
)

// keys is the key space, as a member knows it or as it should be.
type keys map[string]coordinator.Entry

func (k keys) equal(other keys) bool {
	return maps.EqualFunc(k, other, func(a, b coordinator.Entry) bool {
		return a.Version == b.Version && string(a.Value) == string(b.Value)
	})
}

func (k keys) String() string {
	var b strings.Builder
	for _, key := range slices.Sorted(maps.Keys(k)) {
		fmt.Fprintf(&b, "%s=%.20q@%d ", key, k[key].Value, k[key].Version)
	}
	return fmt.Sprintf("{%.400s}", strings.TrimSpace(b.String()))
}

// member is a session, and what its updates have told it.
type member struct {
	coordinator.Session
	self coordinator.Member

	keys    keys
	members []coordinator.Member
	leading *election
	// end is why the last reader stopped, or nil while it reads.
	end error
}

// election is a term, with the keys and members that its winner had been sent by then.
type election struct {
	coordinator.Term
	winner      *member
	keys        keys
	members     []coordinator.Member
	announcedAt int64
}

func describe(id int32) coordinator.Member {
	m := coordinator.Member{ID: id, Directory: fmt.Sprint("directory-", id)}
	if id != Brokers { // the last has no listener
		m.Host, m.Port, m.Rack = fmt.Sprintf("broker-%d.invalid", id), 9090+id, fmt.Sprint("rack-", id)
		m.Protocol = "SASL_SSL"
	}
	return m
}

// register joins without reading the updates.
func (r *testRun) register(id int32) *member {
	self := describe(id)
	s, err := r.handles[id].Join(r.ctx, self)
	r.must(fmt.Sprint("join as broker ", id), err)
	self.Epoch = s.Epoch()
	return &member{Session: s, self: self, keys: keys{}}
}

func (r *testRun) join(id int32) *member {
	m := r.register(id)
	r.follow(r.ctx, m)
	return m
}

func (r *testRun) joinAll() (all []*member) {
	for id := int32(1); id <= Brokers; id++ {
		all = append(all, r.join(id))
	}
	return all
}

// follow reads m's updates in the background, until ctx or the session ends.
func (r *testRun) follow(ctx context.Context, m *member) {
	r.update(func() { m.end = nil })
	r.running.Go(func() {
		var end error
		for u, err := range m.Updates(ctx) {
			if end != nil {
				r.failf("the updates of broker %d went on after the error %v", m.self.ID, end)
			}
			if end = err; err == nil {
				r.update(func() { err = r.apply(m, u) })
				r.must(fmt.Sprint("an update to broker ", m.self.ID), err)
			}
		}
		if end == nil {
			r.failf("the updates of broker %d ended without a reason", m.self.ID)
		}
		r.update(func() { m.end = end })
	})
}

// apply checks the rules that every update must keep. It needs mu.
func (r *testRun) apply(m *member, u coordinator.Update) error {
	if u.Deposed {
		m.leading = nil
	}
	if u.Reset {
		m.keys, m.members = keys{}, nil
	}
	for _, e := range u.Entries {
		if (e.Version == 0) != (len(e.Value) == 0) || e.Version < 0 {
			return fmt.Errorf("%s has version %d and a value of %d bytes", e.Key, e.Version, len(e.Value))
		}
		if m.keys[e.Key] = e; e.Version == 0 {
			delete(m.keys, e.Key)
		}
	}
	if u.Members != nil {
		m.members = u.Members
	}
	if !slices.IsSortedFunc(u.Members, func(a, b coordinator.Member) int { return cmp.Compare(a.ID, b.ID) }) {
		return fmt.Errorf("the members are not in order of id: %v", u.Members)
	}
	if u.Elected == nil {
		return nil
	}
	if m.leading != nil {
		return errors.New("elected again without being deposed")
	}
	if slices.ContainsFunc(r.elections, func(e *election) bool { return e.Epoch() == u.Elected.Epoch() }) {
		return fmt.Errorf("epoch %d has had a controller already", u.Elected.Epoch())
	}
	r.clock++
	m.leading = &election{Term: u.Elected, winner: m, keys: maps.Clone(m.keys), members: m.members, announcedAt: r.clock}
	r.elections = append(r.elections, m.leading)
	return nil
}

// currentTerm gives the newest election, or nil if that term is known to be over.
// An earlier winner may not have heard yet that its own is. It needs mu.
func (r *testRun) currentTerm() *election {
	if len(r.elections) == 0 {
		return nil
	}
	e := slices.MaxFunc(r.elections, func(a, b *election) int { return cmp.Compare(a.Epoch(), b.Epoch()) })
	if e.winner.leading != e || e.winner.end != nil {
		return nil
	}
	return e
}

// electedAfter waits for a current controller with an epoch above the given one.
func (r *testRun) electedAfter(epoch int32) (e *election) {
	r.await(fmt.Sprint("a controller after epoch ", epoch), func() bool {
		e = r.currentTerm()
		return e != nil && e.Epoch() > epoch
	})
	return e
}

// lead makes broker 1 the only member, and so the controller.
func (r *testRun) lead() *election {
	r.join(1)
	return r.electedAfter(0)
}

// awaitMembers waits until a controller knows of exactly these members.
func (r *testRun) awaitMembers(live ...*member) (controller *election) {
	var want []coordinator.Member
	for _, m := range live {
		want = append(want, m.self)
	}
	r.await(fmt.Sprint("the controller to hear of the members ", want), func() bool {
		controller = r.currentTerm()
		return controller != nil && slices.Contains(live, controller.winner) && slices.Equal(controller.winner.members, want)
	})
	return controller
}

func (r *testRun) awaitKeys(m *member, want keys) {
	r.await(fmt.Sprint("the controller to hear of the keys ", want), func() bool { return m.keys.equal(want) })
}

func (r *testRun) awaitEnd(m *member, want error) {
	var end error
	what := fmt.Sprint("the end of the updates of broker ", m.self.ID)
	r.await(what, func() bool { end = m.end; return end != nil })
	r.wantError(what, end, want)
}

// commit makes changes that must succeed, and applies them to model.
func (r *testRun) commit(e *election, model keys, changes ...coordinator.Change) {
	r.must(fmt.Sprint("commit in epoch ", e.Epoch()), e.Commit(r.ctx, changes))
	for _, c := range changes {
		if model[c.Key] = (coordinator.Entry{Key: c.Key, Value: c.Value, Version: model[c.Key].Version + 1}); len(c.Value) == 0 {
			delete(model, c.Key)
		}
	}
}

func (r *testRun) wantKeysAtElection(e *election, want keys) {
	if !e.keys.equal(want) {
		r.failf("the controller of epoch %d was elected knowing %v, want %v", e.Epoch(), e.keys, want)
	}
}

// reelect ends a term, and checks that the next one starts from model.
func (r *testRun) reelect(e *election, model keys) *election {
	r.must("resign", e.Resign(r.ctx))
	next := r.electedAfter(e.Epoch())
	r.wantKeysAtElection(next, model)
	return next
}

func (r *testRun) wantFenced(e *election, after string) {
	// A wrong version too, since being deposed is the news that matters.
	for _, version := range []int64{coordinator.AnyVersion, 99} {
		err := e.Commit(r.ctx, []coordinator.Change{change("/stale", "v", version)})
		r.wantError("commit after "+after, err, coordinator.ErrFenced)
	}
}

func change(key, value string, version int64) coordinator.Change {
	return coordinator.Change{Key: key, Value: []byte(value), Version: version}
}
