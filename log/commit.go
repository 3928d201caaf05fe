package log

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log/internal/journal"
)

// round is one group commit. It syncs the segments that were written directly,
// and only then the journal. So a durable journal entry implies that all before
// it in its log is durable, and the same commit records how far each is synced.
type round struct {
	task
	// wanted is set by the first to ask for the commit. So no request is left over to start the next one early.
	wanted atomic.Bool
	// writers counts those who wrote and then asked for the commit. unclaimed is set between the two.
	writers   atomic.Int32
	unclaimed atomic.Bool

	logs     []roundLog
	segments []string
	// switchFiles asks to end the journal's file with this round; switched is the new file's start.
	switchFiles bool
	switched    journal.Position
}

// roundLog is a log in a round, with the durable end that it has once that is done.
type roundLog struct {
	log     *Log
	end     int64
	syncing bool // its segment is in the round
}

func newRound() *round { return &round{task: task{done: make(chan struct{})}} }

// submission is a log's part in the next commit.
type submission struct {
	head, body []byte // a journal entry
	reserve    int    // journal space to leave free
	appended   int
	// end is the log's durable end afterwards; segment, if set, is synced first.
	end     int64
	segment string
}

// submit adds to the next commit, without starting it. If it fails, nothing was
// added. Otherwise publish has run, under the log's mutex and before the commit can end.
func (s *Store) submit(l *Log, sub submission, publish func()) (*round, error) {
	if s.awaitsRoom.Load() {
		return nil, errNoRoomToOverwrite
	}
	for {
		s.mu.Lock()
		if err := s.Err(); err != nil {
			s.mu.Unlock()
			return nil, err
		}
		growth := s.journal.Room(len(sub.head) + len(sub.body) + sub.reserve)
		if growth == nil {
			break
		}
		s.mu.Unlock()
		if err := growth.Run(); err != nil {
			s.mu.Lock()
			s.requestCheckpoint() // the other file may have room
			s.mu.Unlock()
			return nil, vfs.Classify(err)
		}
	}
	defer s.mu.Unlock()
	s.journal.Add(sub.head, sub.body)
	r := s.open
	r.unclaimed.Store(true)
	if l.round != r {
		s.latest.Store(r)
		l.round, l.roundIndex = r, len(r.logs)
		r.logs = append(r.logs, roundLog{log: l})
	}
	mine := &r.logs[l.roundIndex]
	mine.end = max(mine.end, sub.end)
	if sub.segment != "" && !mine.syncing {
		mine.syncing = true
		r.segments = append(r.segments, sub.segment)
	}
	s.noteAppended(sub.appended)
	l.mu.Lock()
	defer l.mu.Unlock()
	publish()
	return r, nil
}

// StartSync begins a commit of all that [Log.Write] has queued, on any log, and does not wait.
func (s *Store) StartSync() { s.start(s.latest.Load()) }

func (s *Store) start(r *round) {
	if r == nil {
		return
	}
	if r.unclaimed.Load() && r.unclaimed.Swap(false) {
		r.writers.Add(1)
	}
	if !r.wanted.Load() && !r.wanted.Swap(true) {
		chans.Nudge(s.commitWanted)
	}
}

// await waits for a round that the caller took part in. It cannot hang on
// Close, since the committer outlives every holder of a log's write lock.
func (s *Store) await(r *round) error {
	s.start(r)
	return r.wait(context.Background())
}

func (s *Store) commitLoop() {
	for {
		select {
		case <-s.commitWanted:
			s.gather()
			s.drainTails(s.commit(newRound()))
		case <-s.stopCommits:
			last := newRound()
			s.commit(last)
			last.finish(s.Err())
			return
		}
	}
}

// lastCommit is what the committer remembers, to judge whether the next commit is worth holding back.
type lastCommit struct {
	writers int32 // those that it served, and those that were already waiting for the next
	took    time.Duration
}

// gather holds the commit while the writers that the last one woke are coming back, but for no longer than that one took.
func (s *Store) gather() {
	last := s.lastCommit
	if last.writers <= 1 {
		return
	}
	began := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	chans.Gather(&s.mu, func() int {
		if time.Since(began) >= last.took {
			return 0
		}
		return int(last.writers - s.open.writers.Load())
	})
}

// drainTails uses the pause after a commit for the flushes that the next writes would wait for.
func (s *Store) drainTails(committed []roundLog) {
	for _, x := range committed {
		if len(s.commitWanted) > 0 || s.Err() != nil || s.spare.refill() != nil {
			return
		}
		x.log.drainTail()
	}
}

// commit runs the open round, and returns the logs that took part.
func (s *Store) commit(next *round) []roundLog {
	s.mu.Lock()
	r := s.open
	s.open, s.syncing = next, r
	frame := s.journal.Take()
	if r.switchFiles {
		r.switched = s.journal.Switch()
	}
	s.mu.Unlock()

	began := time.Now()
	err := s.syncFiles(r.segments)
	if err == nil {
		if err = s.commitFrame(frame); err != nil {
			err = s.fail(err)
		}
	}
	if err == nil {
		err = s.checkJournalNamesIfDue()
	}
	s.lastCommit = lastCommit{r.writers.Load() + next.writers.Load(), time.Since(began)}
	if err == nil {
		for _, x := range r.logs {
			x.log.advanceDurable(x.end)
		}
	}
	s.mu.Lock()
	s.syncing = nil
	s.mu.Unlock()
	for _, x := range r.logs {
		x.log.callSyncedHook()
	}
	logs := r.logs
	r.logs = nil // each log keeps its last round
	r.finish(err)
	return logs
}

// syncFiles overlaps syncs, which lets the file system and the disk merge their work.
func (s *Store) syncFiles(paths []string) error {
	const most = 16
	workers := min(len(paths), most)
	share := func(first int) {
		for i := first; i < len(paths) && s.failed() == nil; i += workers {
			_ = s.syncFile(paths[i]) // read below
		}
	}
	if workers <= 1 {
		share(0)
		return s.failed()
	}
	var wg sync.WaitGroup
	for first := range workers {
		wg.Go(func() { share(first) })
	}
	wg.Wait()
	return s.failed()
}
