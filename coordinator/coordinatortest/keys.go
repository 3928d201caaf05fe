package coordinatortest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
)

// keysBehaveAsAMap uses keys that nest, which a backend with a tree must hide.
func keysBehaveAsAMap(r *testRun) {
	names := []string{"/a", "/a/b", "/a/b/c", "/a/b/d", "/a-b", "/brokers", "/brokers/topics/é"}
	rng := rand.New(rand.NewPCG(1, 2))
	e, model := r.lead(), keys{}
	for step := range 60 {
		var changes []coordinator.Change
		for _, i := range rng.Perm(len(names))[:rng.IntN(5)] {
			c := change(names[i], strings.Repeat(fmt.Sprint("\x00\xff", step), rng.IntN(3)), model[names[i]].Version)
			if rng.IntN(4) == 0 {
				c.Version = coordinator.AnyVersion
			}
			changes = append(changes, c)
		}
		r.commit(e, model, changes...)
		if step%20 == 19 {
			e = r.reelect(e, model)
		} else if rng.IntN(2) == 0 {
			r.awaitKeys(e.winner, model)
		}
	}
}

func conflictChangesNothing(r *testRun) {
	e, model := r.lead(), keys{}
	r.commit(e, model, change("/k", "1", 0))
	r.commit(e, model, change("/k", "2", 1))
	for _, c := range []coordinator.Change{
		change("/k", "v", 0), change("/k", "v", 1), change("/k", "v", 3), change("/k", "", 1),
		change("/missing", "v", 1), change("/missing", "", 1),
	} {
		err := e.Commit(r.ctx, []coordinator.Change{change("/a", "v", 0), c, change("/z", "v", 0)})
		r.wantError(fmt.Sprintf("commit %s at version %d", c.Key, c.Version), err, coordinator.ErrConflict)
	}
	r.commit(e, model, change("/k", "3", 2))
	r.reelect(e, model)
}

func badCommitIsRefusedWhole(r *testRun) {
	e, good := r.lead(), change("/good", "v", 0)
	for _, key := range []string{
		"", "/", "a", "/a/", "/a//b", "/a/../b", "/a\x00", good.Key,
		"/controller", "/controller_epoch", "/brokers/ids", "/brokers/ids/2", "/zookeeper/quota",
	} {
		err := e.Commit(r.ctx, []coordinator.Change{good, change(key, "v", coordinator.AnyVersion)})
		if err == nil || errors.Is(err, rillog.ErrOutcomeUnknown) {
			r.failf("commit of %s and %q: got the error %v, want a refusal", good.Key, key, err)
		}
	}
	r.wantError("commit of too many changes", e.Commit(r.ctx, sizedChanges(coordinator.MaxChanges+1, 20)), coordinator.ErrTooLarge)
	r.wantError("commit of too many bytes", e.Commit(r.ctx, sizedChanges(1, coordinator.MaxCommitBytes+1)), coordinator.ErrTooLarge)
	r.reelect(e, keys{})
}

func largestCommitsAreTaken(r *testRun) {
	e, model := r.lead(), keys{}
	r.commit(e, model, sizedChanges(1, coordinator.MaxCommitBytes)...)
	r.commit(e, model, sizedChanges(coordinator.MaxChanges, coordinator.MaxCommitBytes/coordinator.MaxChanges)...)
	r.reelect(e, model)
}

// sizedChanges gives count changes, each with size bytes of key and value.
func sizedChanges(count, size int) (changes []coordinator.Change) {
	for i := range count {
		key := fmt.Sprint("/big/", i)
		changes = append(changes, change(key, strings.Repeat("x", size-len(key)), coordinator.AnyVersion))
	}
	return changes
}
