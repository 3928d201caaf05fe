package controller

import (
	"errors"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
)

func (ac *activeController) put(key string, value []byte) error {
	return ac.commit(ac.cluster.keys.write(key, value))
}

// commit stores the changes atomically, and then applies them.
func (ac *activeController) commit(changes ...coordinator.Change) error {
	if ac.mustResign != nil {
		return notController(ac.mustResign)
	}
	if len(changes) == 0 {
		return nil
	}
	err := ac.term.Commit(ac.ctx, changes)
	switch {
	case errors.Is(err, rillog.ErrOutcomeUnknown):
		ac.mustResign = err
		return err
	case isFenced(err):
		ac.mustResign = err
		return notController(err)
	case err != nil:
		return err
	}
	entries := make([]coordinator.Entry, len(changes))
	for i, change := range changes {
		entries[i] = ac.cluster.keys.committed(change)
	}
	for _, e := range entries {
		ac.cluster.apply(e)
	}
	return nil
}

// isFenced reports a commit that was refused because the world has moved on.
func isFenced(err error) bool {
	return errors.Is(err, coordinator.ErrFenced) || errors.Is(err, coordinator.ErrConflict) || errors.Is(err, coordinator.ErrSessionExpired)
}

// commitInParts stores independent changes in as few commits as their bounds allow.
func (ac *activeController) commitInParts(changes []coordinator.Change) error {
	_, err := ac.commitPrefix(changes)
	return err
}

// commitPrefix is commitInParts, and counts the changes that were stored.
func (ac *activeController) commitPrefix(changes []coordinator.Change) (done int, err error) {
	for done < len(changes) {
		n := fitting(changes[done:])
		if err = ac.commit(changes[done : done+n]...); err != nil {
			if done > 0 {
				err = unfinished(err)
			}
			break
		}
		done += n
	}
	return done, err
}

// fitting counts how many of the first changes make one commit, and is at least 1.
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
