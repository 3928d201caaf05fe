package queue

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// patrolInterval is how often the scheduler looks for what is overdue, while anything can be.
const patrolInterval = time.Second

// scheduler shares the workers among the partitions. It is one goroutine, which
// never waits for I/O. Each partition has one snapshot being written at a time,
// and the next one carries every start and outcome since.
type scheduler struct {
	w      *worker
	events chan func()
	exited chan struct{}

	desks []*desk
	turn  int // the desk that is offered workers first
	// running counts the handlers that have not returned. Stuck ones among them were given up.
	running, stuck int
	// alone is the suspect that has the worker to itself, until its outcome is durable.
	alone     *entry
	aloneDesk *desk

	alarm    *time.Timer
	alarmAt  time.Time // zero while it is not set
	patrolAt time.Time
}

func newScheduler(w *worker) *scheduler {
	return &scheduler{w: w, events: make(chan func(), 256), exited: make(chan struct{}), alarm: time.NewTimer(patrolInterval)}
}

// post has the scheduler run event, and then act on what it changed.
func (s *scheduler) post(event func()) {
	select {
	case s.events <- event:
		return
	default:
	}
	select {
	case s.events <- event:
	case <-s.exited:
	}
}

func (s *scheduler) run(ctx context.Context) {
	defer close(s.exited)
	defer s.alarm.Stop()
	for ctx.Err() == nil {
		select {
		case event := <-s.events:
			event()
		case <-s.alarm.C:
			s.alarmAt = time.Time{}
		case <-ctx.Done():
		}
		for range len(s.events) {
			(<-s.events)()
		}
		s.advance(time.Now(), s.w.wall())
	}
}

func (s *scheduler) add(d *desk) {
	d.runs = map[*entry]time.Time{}
	s.desks = append(s.desks, d)
}

func (s *scheduler) remove(d *desk) {
	s.desks = slices.DeleteFunc(s.desks, func(other *desk) bool { return other == d })
	if s.aloneDesk == d {
		s.alone, s.aloneDesk = nil, nil
	}
}

func (s *scheduler) recorded(d *desk) {
	d.cleared, d.claimed = append(d.cleared, d.claimed...), d.claimed[:0]
	d.writeBegan, d.stalled = time.Time{}, false
}

func (s *scheduler) advance(now time.Time, wall int64) {
	if !now.Before(s.patrolAt) {
		s.patrol(now)
	}
	for _, d := range s.desks {
		s.launch(d, now)
	}
	if s.alone != nil && s.alone.phase != started && s.aloneDesk.recordedAll() {
		s.alone, s.aloneDesk = nil, nil
	}
	if s.alone == nil && !s.isolate(wall) {
		s.share(wall)
	}
	for _, d := range s.desks {
		s.tend(d, now, wall)
	}
}

// patrol gives up handlers that outlast their timeout, and notes slow writes.
func (s *scheduler) patrol(now time.Time) {
	s.patrolAt = now.Add(patrolInterval)
	for _, d := range s.desks {
		d.stalled = d.busy() && now.Sub(d.writeBegan) >= patrolInterval
		for e, deadline := range d.runs {
			if !now.Before(deadline) {
				s.abandon(d, e)
			}
		}
	}
}

// isolate reports whether a suspect is ready, in which case no other job may
// start. It starts the suspect once the others have finished.
func (s *scheduler) isolate(wall int64) bool {
	for _, d := range s.desks {
		if d.book == nil || d.book.suspects == 0 || d.stalled || d.reading.Err() != nil {
			continue
		}
		for e := range d.book.ready(wall) {
			own := e.crashes - freeCrashes
			switch {
			case !e.suspect():
				continue
			case own >= s.w.cfg.MaxCrashes || own > 0 && e.attempt() >= s.w.cfg.MaxAttempts:
				s.bury(d, e, fmt.Sprintf("its process died or lost the partition %d times in a row while the job ran, the last %d with no other job running", e.crashes, own))
				continue
			case d.taking() && s.running == s.stuck && !slices.ContainsFunc(s.desks, (*desk).promised):
				s.alone, s.aloneDesk = e, d
				d.claim(e)
			}
			return true
		}
	}
	return false
}

// share gives the free workers to the desks in turn.
func (s *scheduler) share(wall int64) {
	free := s.w.cfg.Workers - s.running
	for _, d := range s.desks {
		if free -= len(d.cleared); !d.stalled {
			free -= len(d.claimed)
		}
	}
	for i, first := 0, s.turn; i < len(s.desks) && free > 0; i++ {
		at := (first + i) % len(s.desks)
		d := s.desks[at]
		if !d.taking() || d.book.idle == 0 {
			continue
		}
		for e := range d.book.ready(wall) {
			d.claim(e)
			s.turn = at + 1
			if free--; free == 0 {
				break
			}
		}
	}
}

// tend tells a tenure what it has to do, and sets the alarm for it.
func (s *scheduler) tend(d *desk, now time.Time, wall int64) {
	if d.book != nil && d.book.dirty && !d.busy() {
		d.writeBegan = now
		d.snapshots <- d.book.snapshot()
	}
	if d.wantsRoom && d.book.hasRoom() {
		d.wantsRoom = false
		d.room <- struct{}{}
	}
	if !d.isQuiet && len(d.runs) == 0 && d.reading.Err() != nil {
		d.isQuiet = true
		close(d.quiet)
	}
	if d.isQuiet && !d.isSettled && d.recordedAll() && !d.promised() {
		d.isSettled = true
		close(d.settled)
	}

	if len(d.runs) > 0 || d.busy() {
		s.setAlarm(now, s.patrolAt.Sub(now))
	}
	for len(d.wakeAt) > 0 && d.wakeAt[0] <= wall {
		d.wakeAt = d.wakeAt[1:]
	}
	if len(d.wakeAt) > 0 {
		s.setAlarm(now, time.Duration(min(d.wakeAt[0]-wall, clockCheck.Milliseconds()))*time.Millisecond)
	}
}

func (s *scheduler) setAlarm(now time.Time, after time.Duration) {
	if at := now.Add(after); s.alarmAt.IsZero() || at.Before(s.alarmAt) {
		s.alarmAt = at
		s.alarm.Reset(after)
	}
}
