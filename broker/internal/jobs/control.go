package jobs

import (
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

// maxPaused bounds the paused keys, and the paused tenants.
const maxPaused = 100_000

// rewrite stores the jobs that change reports to have changed, and counts them. The draft is empty, and the sequence numbers are distinct.
func (d *draft) rewrite(seqs []int64, change func(*protocol.Job) bool) (int, error) {
	m, n := d.m, 0
	for _, seq := range seqs {
		if m.bySeq.get(seq) == nil && m.plainAt(seq) != nil {
			if err := m.write(record{adopt: &adoption{to: seq + 1, only: true}}); err != nil {
				return 0, err
			}
		}
	}
	for _, seq := range seqs {
		if j := m.job(seq); j != nil && change(j) {
			d.put(j)
			n++
		}
		if err := d.writeIfFull(); err != nil {
			return 0, err
		}
	}
	return n, d.write()
}

func (m *machine) seqsWithID(id string) (seqs []int64) {
	for j := range m.withID(id) {
		seqs = append(seqs, j.Seq)
	}
	return seqs
}

// cancelJob leaves a running job its lease, and so its key and its place under the limits, until its handler has returned.
func (m *machine) cancelJob(j *protocol.Job) bool {
	switch j.State {
	case protocol.Running:
		m.finish(j, protocol.Stopping)
		j.Attempts++
	case protocol.Waiting, protocol.Delayed:
		m.finish(j, protocol.Cancelled)
	default:
		return false
	}
	return true
}

func (m *machine) cancel(id string) (found int, err error) {
	seqs := m.seqsWithID(id)
	_, err = m.draft(essential).rewrite(seqs, m.cancelJob)
	return len(seqs), err
}

// cancelAll takes every job in one step, so that none starts because the one ahead of it was cancelled.
// The heads of keys go last, since a change of leader may keep only the first of its writes until the caller repeats it.
func (m *machine) cancelAll(f *protocol.Filter) (int, error) {
	var seqs, heads []int64
	matches := m.matcher(f)
	for e := range m.bySeq.from(0) {
		switch {
		case e.state.Finished() || !matches(e):
		case e.key != nil && e.key.head == e:
			heads = append(heads, e.seq)
		default:
			seqs = append(seqs, e.seq)
		}
	}
	return m.draft(essential).rewrite(append(seqs, heads...), m.cancelJob)
}

func (m *machine) reschedule(id string, at int64) (found int, err error) {
	seqs, movable := m.seqsWithID(id), 0
	_, err = m.draft(addsWork).rewrite(seqs, func(j *protocol.Job) bool {
		if j.State != protocol.Waiting && j.State != protocol.Delayed {
			return false
		}
		movable++
		switch {
		case at > m.wall():
			j.State, j.Due = protocol.Delayed, at
		case j.State == protocol.Waiting:
			return false
		default:
			m.makeDue(j)
		}
		return true
	})
	if err == nil && movable == 0 && len(seqs) > 0 {
		err = fmt.Errorf("%w: the job is running or has finished", rillog.ErrInvalidRequest)
	}
	return len(seqs), err
}

// makeDue puts an old job behind those of its key that are due, though its sequence number is lower.
func (m *machine) makeDue(j *protocol.Job) {
	j.State, j.Due = protocol.Waiting, m.wall()
	if k := m.bySeq.get(j.Seq).key; k != nil && k.head != nil {
		j.Due = max(j.Due, k.latest+1)
	}
}

// stillDead lists the dead letters of a request that are as its caller saw them, so that a repeat takes none that has died again.
func (m *machine) stillDead(req *request) (seqs []int64) {
	for i, seq := range req.Seqs {
		if j := m.job(seq); j != nil && j.State == protocol.Dead && j.Finished == req.FinishedAt[i] {
			seqs = append(seqs, seq)
		}
	}
	slices.Sort(seqs)
	return slices.Compact(seqs)
}

// resend leaves dead, and counts, the letters that the queue would not take as new jobs or follow-ups.
func (m *machine) resend(req *request) (resp *protocol.Response, err error) {
	d, resp := m.draft(addsWork), new(protocol.Response)
	resp.Count, err = d.rewrite(m.stillDead(req), func(j *protocol.Job) bool {
		switch to := j.Destination(); {
		case to != "" && !d.claimDestination(to):
			resp.NoRoom++
			return false
		case to != "":
			j.State = protocol.Outgoing
		case j.Unique != "" && d.holderOf(j.Unique, j.Seq) != "":
			resp.Duplicates++
			return false
		default:
			m.makeDue(j)
			d.claimUnique(j)
		}
		j.Attempts, j.Crashes, j.Started, j.Error, j.Finished = 0, 0, false, "", 0
		return true
	})
	return resp, err
}

func (m *machine) discard(req *request) (int, error) {
	seqs := m.stillDead(req)
	if len(seqs) == 0 {
		return 0, nil
	}
	return len(seqs), m.write(record{drop: &drop{seqs}})
}

func (m *machine) pause(f *protocol.Filter, paused bool) error {
	key := settingKey{pausedTenant, f.Tenant}
	if f.Key != "" {
		id := idOfKey(f.Key)
		key = settingKey{pausedKey, string(id[:])}
	}
	switch {
	case key.name == "":
		return m.configure(func(c *config) { c.paused = paused })
	case paused == (m.settings[key] != nil):
		return nil
	case !paused:
		return m.write(unset(key.typ, key.name))
	case m.settingCounts[key.typ] >= maxPaused:
		return fmt.Errorf("%w: the queue has its limit of %d paused keys or tenants", rillog.ErrPolicyViolation, maxPaused)
	}
	return m.write(record{setting: &settingChange{key, []byte{}}})
}
