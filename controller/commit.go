package controller

import (
	"errors"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
)

func (r *reign) put(key string, value []byte) error {
	return r.commit(r.cluster.keys.write(key, value))
}

// commit stores the changes atomically, and then applies them.
func (r *reign) commit(changes ...coordinator.Change) error {
	if r.over != nil {
		return notController(r.over)
	}
	if len(changes) == 0 {
		return nil
	}
	err := r.term.Commit(r.ctx, changes)
	switch {
	case errors.Is(err, rillog.ErrOutcomeUnknown):
		r.over = err
		return err
	case overtaken(err):
		r.over = err
		return notController(err)
	case err != nil:
		return err
	}
	entries := make([]coordinator.Entry, len(changes))
	for i, change := range changes {
		entries[i] = r.cluster.keys.committed(change)
	}
	for _, e := range entries {
		r.cluster.apply(e)
	}
	return nil
}

// overtaken reports a commit that was refused because the world has moved on.
func overtaken(err error) bool {
	return errors.Is(err, coordinator.ErrFenced) || errors.Is(err, coordinator.ErrConflict) || errors.Is(err, coordinator.ErrSessionExpired)
}

// commitInParts stores independent changes in as few commits as their bounds allow.
func (r *reign) commitInParts(changes []coordinator.Change) error {
	_, err := r.commitLeading(changes)
	return err
}

// commitLeading is commitInParts, and counts the changes that were stored.
func (r *reign) commitLeading(changes []coordinator.Change) (done int, err error) {
	for done < len(changes) {
		n := fitting(changes[done:])
		if err = r.commit(changes[done : done+n]...); err != nil {
			if done > 0 {
				err = unfinished(err)
			}
			break
		}
		done += n
	}
	return done, err
}

// fitting counts the leading changes that make one commit, and is at least 1.
func fitting(changes []coordinator.Change) int {
	size := 0
	for i, c := range changes {
		size += len(c.Key) + len(c.Value)
		if i == coordinator.MaxChanges || i > 0 && size > coordinator.MaxCommitBytes {
			return i
		}
	}
	return len(changes)
}
