package jobs

import (
	"github.com/rillog/rillog/consumer/queue/inbox"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

// summary is what applying needs of a job's record. It is a third of a Job, which counts
// where a load hands millions from one processor to another.
type summary struct {
	// when is that of the entry.
	seq, when      int64
	session, lease int64
	lane           laneID
	// unique is empty once the job has given it up.
	name, key, unique, destination string
	state                          protocol.State
	started                        bool
}

// summarize fills in s, which must be zero.
func (s *summary) summarize(j *protocol.Job) {
	s.seq, s.when, s.session, s.lease = j.Seq, j.Due, j.Session, j.Lease
	s.name, s.destination, s.state, s.started = j.Name, j.Destination(), j.State, j.Started
	// The key, the lane and the unique key of a follow-up count only where it arrives.
	if s.destination == "" {
		if s.lane = (laneID{j.Tenant, j.Kind, j.Priority}); j.Crashes >= inbox.FreeCrashes {
			s.lane.priority = suspectPriority
		}
		if s.key = j.Key; !j.State.Finished() || j.UniqueUntil > j.Finished {
			s.unique = j.Unique
		}
	}
	if j.State == protocol.Done || j.State == protocol.Cancelled {
		if s.when = j.Finished; s.unique != "" {
			s.when = j.UniqueUntil
		}
	}
}

// onlyMoves reports whether the record leaves a job that waits for a time as it is. Such jobs
// are most of what is written forward, and filing them again would take them out of their order.
func (s *summary) onlyMoves(e *entry) bool {
	return (s.state == protocol.Delayed || s.state == protocol.Done || s.state == protocol.Cancelled) &&
		e.state == s.state && e.when == s.when && e.lane.id == s.lane && e.is(started) == s.started && e.is(holdsUnique) == (s.unique != "")
}
