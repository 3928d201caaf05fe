package jobs

import (
	"time"

	"github.com/rillog/rillog/consumer/queue/protocol"
)

const postponement = time.Minute

// outcome has its follow-ups decoded, checked and authorized.
type outcome struct {
	*protocol.Outcome
	followUps []protocol.Job
}

// recordOutcomes ends the leases that the session still has. The tokens are distinct.
func (m *machine) recordOutcomes(s *session, outcomes []outcome) error {
	d := m.draft(essential)
	d.records = make([]record, 0, len(outcomes))
	jobs := borrowJobs(len(outcomes))
	defer returnJobs(jobs)
	for i, o := range outcomes {
		l := s.leases[o.Lease]
		if l == nil {
			continue
		}
		l.verdict = o.Verdict
		j := m.takeBack(l, &(*jobs)[i])
		if j.State == protocol.Waiting {
			m.conclude(j, d.affordable(o, l.entry))
		}
		if d.put(j); j.State == protocol.Done {
			d.addFollowUps(o.followUps)
		}
		if err := d.writeIfFull(); err != nil {
			return err
		}
	}
	return d.write()
}

// affordable postpones a success whose follow-ups would take the last of the memory or of the reserve, without which
// the queue could finish no job again. One that frees about as much as it adds always passes.
func (d *draft) affordable(o outcome, e *entry) *protocol.Outcome {
	const smallChain = 1 << 10
	m := d.m
	var lacking string
	switch {
	case len(o.followUps) == 0 || o.Verdict != protocol.Succeeded:
	case m.entries()+d.added+len(o.followUps) > m.env.maxEntries+m.env.maxEntries/4:
		lacking = "memory"
	case int64(o.Size()) > e.weight.bytes()+smallChain && m.env.disk.ReserveLow():
		lacking = "disk space"
	}
	if lacking == "" {
		return o.Outcome
	}
	m.env.logger.Warn("job will run again, since the queue has no room for its follow-ups", "lacking", lacking, "after", postponement)
	return &protocol.Outcome{Verdict: protocol.Snooze, Delay: postponement.Milliseconds()}
}

// takeBack reads a leased job into j, as it is without its lease: waiting, or cancelled.
func (m *machine) takeBack(l *lease, j *protocol.Job) *protocol.Job {
	m.peek(l.entry, j)
	if j.Session, j.Lease = 0, 0; j.State == protocol.Stopping {
		j.State = protocol.Cancelled
	} else {
		j.State = protocol.Waiting
	}
	return j
}

func (m *machine) conclude(j *protocol.Job, o *protocol.Outcome) {
	if o.Verdict == protocol.Release {
		return
	}
	if j.Crashes = 0; o.Verdict != protocol.Snooze {
		j.Attempts, j.Error = j.Attempts+1, o.Error
	}
	switch o.Verdict {
	case protocol.Succeeded:
		m.finish(j, protocol.Done)
		j.Result = o.Result
	case protocol.Bury:
		j.State, j.Finished = protocol.Dead, m.wall()
	default:
		if j.Due = m.wall() + o.Delay; o.Delay > 0 {
			j.State = protocol.Delayed
		}
	}
}

// finish leaves out what only a run needs, so that the history keeps no arguments on disk.
func (m *machine) finish(j *protocol.Job, state protocol.State) {
	j.State, j.Finished, j.Args, j.Headers = state, m.wall(), nil, nil
}

// addFollowUps puts them in the batch of their outcome, so that they are stored if and only if it is.
func (d *draft) addFollowUps(followUps []protocol.Job) {
	m := d.m
	for i := range followUps {
		j := &followUps[i]
		if j.Queue == m.env.queue {
			j.Queue = ""
		}
		if j.Topic == "" {
			j.Stamp(m.wall())
		} else {
			j.Enqueued = m.wall()
		}
		if j.Destination() == "" {
			d.admitOrBury(j)
			continue
		}
		if j.State = protocol.Outgoing; !d.claimDestination(j.Destination()) {
			m.buryFollowUp(j, errTooManyDestinations)
		}
		d.putNew(j)
	}
}
