package partition

import (
	"slices"
	"time"
)

// ISRReview is what a leader judges its followers by.
type ISRReview struct {
	Now time.Time
	// MaxLag is replica.lag.time.max.ms, and MaxLagRecords replica.lag.max.messages or 0.
	MaxLag        time.Duration
	MaxLagRecords int64
	// Followers has an entry for each broker with a fetch session.
	Followers map[int32]FetchTimes
	// ResumedAt is when this broker last came back from a pause.
	ResumedAt time.Time
}

// FetchTimes is what a follower's fetch session says of all its partitions at once.
type FetchTimes struct {
	// LastFetch is when its last request came.
	LastFetch time.Time
	// LastDelayed is when the leader's own disk last kept it waiting. Lag counts only from then.
	LastDelayed time.Time
}

// alreadyInISR stands for the broker epoch of a member that is in the ISR already.
const alreadyInISR = -1

// joinWait is how long the high watermark waits for a follower to join, and how long one that was refused waits.
func joinWait(r ISRReview) time.Duration { return min(time.Second, r.MaxLag/4) }

type proposal struct {
	isr []BrokerSession
	// answered says that the epochs have moved on, and the role is on its way.
	answered bool
}

// review returns the ISR to ask the controller for, or nil, and whether time
// alone may change the answer. It repeats a proposal until that is answered.
func (t *isrTracker) review(r ISRReview, watermark, end int64) (isr []BrokerSession, again bool) {
	changed := false
	isr = []BrokerSession{{ID: t.self, Epoch: alreadyInISR}}
	for i := range t.followers {
		f := &t.followers[i]
		switch {
		case f.inSync && (f.lagging(r, end) || f.silent(r)):
			changed = true
		case f.inSync:
			isr, again = append(isr, BrokerSession{ID: f.id, Epoch: alreadyInISR}), again || f.synced < end || !f.probedAt.IsZero()
		case !f.candidate(r, end):
			f.joining = false
			again = again || f.attached && f.synced >= watermark
		case r.Now.Before(f.retryJoinAt):
			again = true
		case f.synced >= max(watermark, t.epochStart):
			if t.pending == nil {
				isr, changed, f.proposed = append(isr, BrokerSession{ID: f.id, Epoch: f.brokerEpoch}), true, true
			}
		default:
			f.holdWatermark(r)
			again = again || f.joining
		}
	}
	if changed && t.pending == nil {
		t.pending = &proposal{isr: isr}
	}
	if t.pending == nil || t.pending.answered {
		return nil, again
	}
	return t.pending.isr, true
}

func (f *follower) tooFar(r ISRReview, end int64) bool {
	return r.MaxLagRecords > 0 && f.synced >= 0 && end-f.synced > r.MaxLagRecords
}

// lagging is never true of a follower that has everything, however long ago it said so.
func (f *follower) lagging(r ISRReview, end int64) bool {
	if f.synced >= end {
		return false
	}
	times, since := r.Followers[f.id], f.caughtUpAt
	if times.LastFetch.Before(since) {
		since = times.LastFetch
	}
	delayed := slices.MaxFunc([]time.Time{times.LastDelayed, r.ResumedAt}, time.Time.Compare)
	since = slices.MaxFunc([]time.Time{since, f.admittedAt, delayed}, time.Time.Compare)
	return f.failed || r.Now.Sub(since) > r.MaxLag || f.tooFar(r, end) && r.Now.Sub(delayed) > joinWait(r)
}

// candidate reports whether a follower outside the ISR is fetching, and would not be removed at once.
func (f *follower) candidate(r ISRReview, end int64) bool {
	return f.attached && !f.failed && f.partitionEpoch >= f.removedAt && !f.tooFar(r, end) &&
		r.Now.Sub(r.Followers[f.id].LastFetch) <= r.MaxLag
}

// holdWatermark holds the high watermark, briefly, for a follower that is close behind
// it. Under steady load a follower would otherwise never be seen to reach it.
func (f *follower) holdWatermark(r ISRReview) {
	switch {
	case !f.joining && r.Now.Sub(f.caughtUpAt) <= joinWait(r):
		f.joining, f.admittedAt = true, r.Now
	case f.joining && r.Now.Sub(f.admittedAt) > joinWait(r):
		f.joining, f.retryJoinAt = false, r.Now.Add(r.MaxLag)
	}
}

// handleResult takes the result on a proposal.
func (t *isrTracker) handleResult(asked Proposal, v ProposalResult, r ISRReview) {
	newcomer := func(member BrokerSession) bool { return member.Epoch != alreadyInISR }
	for _, member := range asked.ISR {
		if f := t.find(member.ID); f != nil && v.Code != 0 && newcomer(member) {
			f.joining, f.retryJoinAt = false, r.Now.Add(joinWait(r))
		}
	}
	switch {
	case t.pending == nil || asked.PartitionEpoch != t.partitionEpoch:
	case v.Partition.PartitionEpoch > asked.PartitionEpoch:
		t.pending.answered = true
	case v.Code == 0:
		t.pending = nil
		for i := range t.followers {
			t.followers[i].proposed = false
		}
	default:
		// A copy of the proposal may still be on its way, and meet a controller
		// that has changed its mind. Only a new partition epoch rules that out,
		// so the next proposal asks for no more than can be had.
		t.pending.isr = slices.DeleteFunc(slices.Clone(t.pending.isr), newcomer)
	}
}
