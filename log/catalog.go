package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs"
)

func (s *Store) allLogs() []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.logs), func(a, b *Log) int { return cmp.Compare(a.id, b.id) })
}

// Names lists the logs that have been written, in order of name.
func (s *Store) Names() []string {
	var names []string
	for _, l := range s.allLogs() {
		l.mu.Lock()
		if l.m.revision > 0 && l.m.pendingOp < opRemove {
			names = append(names, l.name)
		}
		l.mu.Unlock()
	}
	slices.Sort(names)
	return names
}

// Log opens the named log, which takes no space until it is first written.
// Opening it again gives the same Log, with the new Config. Names that differ
// only by case are refused, since some file systems would give them one directory.
func (s *Store) Log(ctx context.Context, name string, cfg Config) (*Log, error) {
	cfg, err := cfg.withDefaults()
	if err = errors.Join(err, checkName(name)); err != nil {
		return nil, err
	}
	for {
		l, err := s.lookUp(name, cfg)
		if err != nil {
			return nil, err
		}
		err = l.exclusively(ctx, func() error { return l.attach(name, cfg) })
		if err == nil {
			return l, nil
		}
		if !errors.Is(err, errRemoved) {
			return nil, err
		}
	}
}

func (s *Store) lookUp(name string, cfg Config) (*Log, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Load() {
		return nil, rillog.ErrClosed
	}
	l := s.logs[strings.ToLower(name)]
	if l == nil {
		l = s.register(manifest{id: s.nextID, name: name, owner: cfg.Owner})
	}
	return l, nil
}

// attach readies a log for the caller of Store.Log.
func (l *Log) attach(name string, cfg Config) error {
	if l.m.pendingOp == opRemove {
		return cmp.Or(l.finishFileOp(), errRemoved)
	}
	if name != l.name {
		return fmt.Errorf("%w: log name %q differs only by case from %q", rillog.ErrInvalidConfig, name, l.name)
	}
	if cfg.Owner != l.m.owner {
		return fmt.Errorf("%w: %s belongs to %q, not %q", rillog.ErrInconsistentTopicID, l.dir, l.m.owner, cfg.Owner)
	}
	if cfg.optedOut() && !l.cfg.optedOut() {
		// From now on every write counts as safe from a crash of the process, so none may be only in memory.
		if err := l.awaitRound(); err != nil {
			return err
		}
	}
	l.mu.Lock()
	l.cfg = cfg
	l.mu.Unlock()
	if err := l.load(); err != nil {
		return err
	}
	// Reading needs neither, and the next change tries again.
	if err := cmp.Or(l.finishFileOp(), l.applyFlushPolicy()); !vfs.IsFull(err) {
		return err
	}
	return nil
}

// Remove deletes a log and its files, even if it is damaged. Removing a log
// that does not exist is no error. Its Log fails with [rillog.ErrClosed] afterwards.
func (s *Store) Remove(ctx context.Context, name string) error {
	l := s.find(name)
	if l == nil {
		return s.Err()
	}
	if err := l.change(ctx, l.drop); !errors.Is(err, errRemoved) {
		return err
	}
	return nil
}

// find returns nil if there is no such log.
func (s *Store) find(name string) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.logs[strings.ToLower(name)]; l != nil && l.name == name {
		return l
	}
	return nil
}

// Owner returns the Config.Owner that a log was created with, or "" if there is no such log.
func (s *Store) Owner(name string) string {
	l := s.find(name)
	if l == nil {
		return ""
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.m.owner
}

func (l *Log) drop() error {
	// After a failed commit, the journal may list files that the manifest here does not.
	if err := l.store.Err(); err != nil {
		return err
	}
	if l.m.revision == 0 && l.m.pendingOp != opRemove {
		if err := l.setDirectoryAside(); err != nil {
			return err
		}
	}
	if l.m.pendingOp != opRemove {
		m := &l.m
		if m.revision == 0 && l.loaded {
			// Nothing was stored, unless a first segment was left empty.
			l.install(manifest{id: m.id, name: m.name, pendingOp: opRemove, generation: 1}, true)
		} else if err := l.commitManifest(manifest{id: m.id, name: m.name, generation: m.generation + 1, pendingOp: opRemove}, 0); err != nil {
			return err
		}
	}
	return l.finishCommittedOp()
}
