package log

import (
	"context"
	"errors"
	"time"

	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/vfs"
)

const (
	// idleCheckpointInterval is how often a quiet store checkpoints, and closes idle files.
	idleCheckpointInterval = 30 * time.Second
	// checkpointRetry is the pause after a checkpoint fails.
	checkpointRetry = time.Second
)

func (s *Store) maintain() {
	ticker := time.NewTicker(idleCheckpointInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.stop:
			return
		case <-ticker.C:
			s.files.Sweep()
			s.measureVolume()
			s.keepSpare()
		case <-s.checkpointWanted:
		}
		err := s.runCheckpoint()
		if err == nil || s.failed() != nil {
			continue
		}
		s.madeRoom(context.Background(), Write{}, err)
		s.logger.Warn("checkpoint failed", "dir", s.dir, "error", err)
		select {
		case <-s.stop:
		case <-time.After(checkpointRetry):
		}
	}
}

// requestCheckpoint and noteAppended need s.mu.
func (s *Store) requestCheckpoint() *task {
	if s.checkpointing == nil {
		s.checkpointing = newTask()
		chans.Nudge(s.checkpointWanted)
	}
	return s.checkpointing
}

func (s *Store) noteAppended(n int) {
	s.stale = true
	s.appended += int64(n)
	if s.appended >= s.tuning.appendBytes || s.journal.Used() >= s.journalFor(len(s.logs)) {
		s.requestCheckpoint()
	}
}

// throttle holds back appends while checkpoints lag, which bounds the journal.
// The caller must not hold a write lock, since a checkpoint takes each in turn.
func (s *Store) throttle(ctx context.Context) error {
	for {
		s.mu.Lock()
		if err := s.Err(); err != nil || s.journal.Used() < 2*s.journalLimit {
			s.mu.Unlock()
			return err
		}
		t := s.requestCheckpoint()
		s.mu.Unlock()
		if err := t.wait(ctx); err != nil {
			return err
		}
	}
}

func (s *Store) runCheckpoint() error {
	s.mu.Lock()
	if s.checkpointing == nil {
		s.checkpointing = newTask()
	}
	t, a, stale := s.checkpointing, s.storeScrub, s.changed.Swap(false) || s.stale || s.storeScrub != nil
	s.storeScrub = nil
	s.mu.Unlock()
	err := s.failed()
	if stale && err == nil {
		err = vfs.Classify(s.checkpoint(a))
	}
	s.mu.Lock()
	s.checkpointing = nil
	s.stale = s.stale || err != nil
	s.mu.Unlock()
	t.finish(err)
	if a != nil {
		a.end(err)
	}
	return err
}

// checkpoint makes the segments hold all that the older journal file does, and frees that file.
func (s *Store) checkpoint(a *storeScrub) error {
	s.mu.Lock()
	r := s.open
	r.switchFiles, s.appended, s.stale = true, 0, false
	s.mu.Unlock()
	if err := s.await(r); err != nil {
		return err
	}
	if a != nil {
		a.run(s)
	}
	if err := s.spare.refill(); err != nil {
		return err
	}

	p := &checkpoint{id: s.id, salt: s.salt, sequence: int64(r.switched.Sequence), frame: int64(r.switched.Frame)}
	var (
		logs     []*Log
		paths    []string
		flushErr error
	)
	for _, l := range s.allLogs() {
		m, path, err := l.capture()
		// Go on after an error: what the others flush is safer for it.
		flushErr = errors.Join(flushErr, err)
		if m.revision > 0 && m.pendingOp != opRemoved {
			logs, p.logs = append(logs, l), append(p.logs, m)
		}
		if path != "" {
			paths = append(paths, path)
		}
	}
	if err := errors.Join(s.syncFiles(paths), flushErr); err != nil {
		return err
	}
	// A directory that has taken this one's place has a checkpoint of its own.
	if err := s.checkJournalNames(); err != nil {
		return err
	}
	s.mu.Lock()
	p.nextID = s.nextID
	s.mu.Unlock()
	if err := writeCheckpoint(s.fs, s.dir, p); err != nil {
		if !vfs.IsFull(err) && !vfs.IsOutOfFiles(err) {
			return s.fail(err)
		}
		return err
	}
	s.checkpointBytes.Store(p.size)
	for i, l := range logs {
		l.markStable(&p.logs[i])
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.journal.Release(r.switched)
	// Entries that preceded this checkpoint may still lie in the current file.
	s.stale = s.stale || s.journal.Used() >= s.journalFor(len(s.logs))
	return nil
}

// capture flushes a log, and returns the manifest that holds once the returned segment, if any, is synced.
func (l *Log) capture() (m manifest, unsynced string, err error) {
	_ = l.writeLock.Lock(context.Background())
	defer l.unlock()
	if l.m.pendingOp == opRemove {
		_ = l.finishFileOp() // if this fails, the next checkpoint or opening tries again
	}
	if len(l.tail) > 0 {
		err = l.restoreTail()
	}
	if l.loaded {
		l.flushIndex()
	}
	l.summarize()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.tail) == 0 {
		l.tail = nil
	}
	if !l.mayHaveLost.Load() && (l.store.closing.Load() || !l.cfg.optedOut()) {
		l.m.flags &^= flagUnsynced // no write that opts out can follow without storing it again
	}
	m = l.m.clone()
	if m.watermark = l.watermark.Load(); l.loaded {
		m.syncedEnd = m.end()
	}
	if active := m.active(); active != nil {
		m.syncedSize = max(m.syncedSize, active.size)
		unsynced = l.activePath
	}
	return m, unsynced, err
}

func (l *Log) markStable(m *manifest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if active := m.active(); active != nil && l.m.generation == m.generation {
		l.stable = *active
	}
}
