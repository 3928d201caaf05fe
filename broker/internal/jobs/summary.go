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
	name, unique, destination string
	key                       keyID
	state                     protocol.State
	keyed, started            bool
}

// summarize fills in s, which must be zero.
func (s *summary) summarize(j *protocol.Job, keys *lastKey) {
	s.seq, s.when, s.session, s.lease = j.Seq, j.Due, j.Session, j.Lease
	s.name, s.destination, s.state, s.started = j.Name, j.Destination(), j.State, j.Started
	// The key, the lane and the unique key of a follow-up count only where it arrives.
	if s.destination == "" {
		if s.lane = (laneID{j.Tenant, j.Kind, j.Priority}); j.Crashes >= inbox.FreeCrashes {
			s.lane.priority = suspectPriority
		}
		if s.keyed = j.Key != ""; s.keyed {
			s.key = keys.idOf(j.Key)
		}
		if !j.State.Finished() || j.UniqueUntil > j.Finished {
			s.unique = j.Unique
		}
	}
	if j.State == protocol.Done || j.State == protocol.Cancelled {
		if s.when = j.Finished; s.unique != "" {
			s.when = j.UniqueUntil
		}
	}
}
