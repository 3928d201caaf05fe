package jobs

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

const (
	// defaultMaxEntries bounds the jobs that memory holds, at about 100 bytes each. A key counts as one more.
	defaultMaxEntries = 20_000_000
	maxLanes          = 1_000_000
	maxReceipts       = 250_000
)

func (m *machine) entries() int { return m.bySeq.size + len(m.keys) }

// enqueue stores each chunk of jobs with a receipt, which answers a repeat of the request.
// An error is for the jobs that no receipt covers.
func (m *machine) enqueue(req *request) (*protocol.Response, error) {
	defer returnJobs(req.borrowed)
	for _, p := range req.Positions {
		if m.position(p.Source) < p.Next {
			return &protocol.Response{Waiting: "the queue has yet to take the caller's earlier jobs from its inbox"}, nil
		}
	}
	resp := new(protocol.Response)
	for first := 0; first < len(req.jobs); {
		name := strconv.FormatInt(req.Caller, 36) + "/" + strconv.Itoa(len(resp.Receipts))
		var receipt protocol.Receipt
		switch known := m.get(receiptSetting, name, &receipt); {
		case !known && m.settingCounts[receiptSetting] >= maxReceipts:
			return resp, fmt.Errorf("%w: over %d callers have enqueued within %v; keep a queue open, and share it", rillog.ErrPolicyViolation, maxReceipts, receiptLifetime)
		case receipt.Serial > req.Serial:
			return resp, fmt.Errorf("%w: a later enqueue has overtaken this one", rillog.ErrInvalidRequest)
		case receipt.Serial < req.Serial || !known:
			d := m.draft(addsWork)
			receipt = d.admitAll(req.jobs[first : first+chunkLength(req.Jobs[first:])])
			receipt.Serial = req.Serial
			d.add(set(receiptSetting, name, &receipt))
			if err := d.write(); err != nil {
				return resp, err
			}
		}
		resp.Receipts, first = append(resp.Receipts, receipt), first+max(receipt.Count, 1)
	}
	return resp, nil
}

func chunkLength(jobs [][]byte) int {
	size := len(jobs[0])
	for i, j := range jobs[1:] {
		if size += len(j); size > protocol.ChunkSize {
			return i + 1
		}
	}
	return len(jobs)
}

func (d *draft) admitAll(jobs []protocol.Job) protocol.Receipt {
	receipt := protocol.Receipt{Count: len(jobs), First: d.offset()}
	d.records = make([]record, 0, len(jobs)+1)
	for i := range jobs {
		j := &jobs[i]
		j.Stamp(d.m.wall())
		if id, err := d.admit(j, true); err != nil {
			receipt.NotAdded = append(receipt.NotAdded, protocol.NotAdded{Index: i, Refusal: err.Error()})
		} else if id != "" {
			receipt.NotAdded = append(receipt.NotAdded, protocol.NotAdded{Index: i, ID: id})
		}
	}
	receipt.Nonce = d.nonce
	return receipt
}

// admit adds a new job that is waiting or delayed. If another has its unique key, it returns that one's id instead.
// Only a bounded one is refused for the number of jobs.
func (d *draft) admit(j *protocol.Job, bounded bool) (duplicateOf string, err error) {
	m := d.m
	if j.Unique != "" {
		if id := d.holderOf(j.Unique, noJob); id != "" {
			return id, nil
		}
	}
	j.Plain = isPlain(j) && (m.backlog.count > 0 || m.counts[protocol.Waiting]+int64(d.added) >= backlogFrom)
	if bounded && !j.Plain && m.entries()+d.added >= m.env.maxEntries {
		return "", fmt.Errorf("the queue holds its limit of %d keys and jobs that are not plain", m.env.maxEntries)
	}
	if err := d.checkLane(j); err != nil {
		return "", err
	}
	if j.Key != "" && j.State == protocol.Waiting {
		if k := m.keys[idOfKey(j.Key)]; k != nil {
			j.Due = max(j.Due, k.latest)
		}
		j.Due = max(j.Due, d.latestKeyed)
		d.latestKeyed = j.Due
	}
	d.putNew(j)
	d.claimUnique(j)
	return "", nil
}

// claimUnique keeps a job's unique key, if it has one, from the later jobs of the draft.
func (d *draft) claimUnique(j *protocol.Job) {
	if j.Unique == "" {
		return
	}
	if d.uniques == nil {
		d.uniques = map[string]string{}
	}
	d.uniques[j.Unique] = j.ID()
}

// admitOrBury is admit for a job whose sender cannot be told of a refusal.
func (d *draft) admitOrBury(j *protocol.Job) {
	err := j.CheckLabels()
	if err == nil {
		_, err = d.admit(j, false)
	}
	if err != nil {
		d.buryNew(j, err)
	}
}

// buryNew makes a dead letter of a job that the queue cannot take. Its error keeps the labels that memory has no room for.
func (d *draft) buryNew(j *protocol.Job, cause error) {
	j.Error = protocol.CutError(fmt.Sprintf("%v (kind %.300q, tenant %.300q, unique key %.300q)", cause, j.Kind, j.Tenant, j.Unique))
	j.State, j.Finished, j.Plain = protocol.Dead, d.m.wall(), false
	j.Kind, j.Tenant, j.Unique, j.Priority = "", "", "", 0
	d.m.env.logger.Error("job cannot be taken, and goes to the dead letters", "error", j.Error)
	d.putNew(j)
}

func (d *draft) putNew(j *protocol.Job) {
	if d.nonce == 0 {
		d.nonce = rand.Int64() | 1
	}
	j.Seq, j.Nonce = d.offset(), d.nonce
	d.added++
	d.put(j)
}

// noJob is the sequence number of none.
const noJob = -1

// holderOf returns the id of the job that has a unique key, if any does but the one with the sequence number except.
func (d *draft) holderOf(unique string, except int64) string {
	if id := d.uniques[unique]; id != "" {
		return id
	}
	m := d.m
	for _, e := range m.uniques.candidates(unique) {
		switch j := d.latest(e); {
		case j.Unique != unique || e.seq == except:
		case !j.State.Finished() || j.UniqueUntil > m.wall():
			return j.ID()
		case e.state == protocol.Dead:
			m.uniques.remove(e)
		}
	}
	return ""
}

// latest is an entry's job as the draft leaves it, so that a follow-up is no duplicate of the run that adds it.
func (d *draft) latest(e *entry) *protocol.Job {
	if e.running() {
		for _, r := range slices.Backward(d.records) {
			if r.job != nil && r.job.Seq == e.seq {
				return r.job
			}
		}
	}
	return d.m.read(e)
}

// checkLane bounds what tenants, kinds and priorities cost in memory and in choosing a job.
func (d *draft) checkLane(j *protocol.Job) error {
	all := &d.m.lanes
	if j.Kind == "" && j.Tenant == "" {
		return nil
	}
	if len(all.byID) >= maxLanes && all.byID[laneID{j.Tenant, j.Kind, j.Priority}] == nil {
		return fmt.Errorf("the queue's jobs have its limit of %d combinations of tenant, kind and priority", maxLanes)
	}
	if j.Kind == "" || all.kinds[j.Kind] != nil || d.kinds[j.Kind] {
		return nil
	}
	if len(all.kinds)+len(d.kinds) >= protocol.MaxKinds {
		return fmt.Errorf("the queue's jobs have its limit of %d kinds", protocol.MaxKinds)
	}
	if d.kinds == nil {
		d.kinds = map[string]bool{}
	}
	d.kinds[j.Kind] = true
	return nil
}
