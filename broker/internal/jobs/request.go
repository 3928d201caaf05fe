package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
)

const (
	// maxScheduleName leaves room for a tick's time in the id of its job.
	maxScheduleName = 200
	maxSpec         = 255
	longestSession  = 24 * time.Hour
)

// Authorize refuses a caller a right. Nil grants all.
type Authorize wire.Authorize

// request is a protocol.Request that is decoded, checked and authorized. That is done on
// the caller's goroutine, and the machine trusts it.
type request struct {
	*protocol.Request
	// jobs has those of Jobs, or of all the Chunks.
	jobs []protocol.Job
	// borrowed, unless nil, holds those of Jobs, and is the machine's to return.
	borrowed *[]protocol.Job
	outcomes []outcome
	ticks    ticks
	// internal says that it comes from the queue's own inbox.
	internal bool
}

func (a Authorize) onTopic(topic string, ops ...kmsg.ACLOperation) error {
	for _, op := range ops {
		if a == nil {
			break
		}
		if err := a(op, kmsg.ACLResourceTypeTopic, topic); err != nil {
			return fmt.Errorf("%w: %v on %s", err, op, topic)
		}
	}
	return nil
}

// check applies the rights on the inbox and on the group.
func (a Authorize) check(req *protocol.Request) error {
	const describe, read, write = kmsg.ACLOperationDescribe, kmsg.ACLOperationRead, kmsg.ACLOperationWrite
	if a == nil {
		return nil
	}
	inbox := kafka.QueueInbox(req.Queue)
	if req.Clock != 0 { // it makes every job due
		if err := a.onTopic(inbox, read, write); err != nil {
			return err
		}
	}
	switch req.Op {
	case protocol.OpOpen: // the log that it makes empties the inbox, and shuts out the first release's workers
		if a.onTopic(inbox, read) == nil {
			return nil
		}
		return a.onTopic(inbox, write)
	case protocol.OpStats, protocol.OpWake:
		return a.onTopic(inbox, describe)
	case protocol.OpEnqueue:
		return a.onTopic(inbox, write)
	case protocol.OpPoll:
		return cmp.Or(a(read, kmsg.ACLResourceTypeGroup, kafka.QueueGroup(req.Queue)), a.onTopic(inbox, read))
	default:
		if req.Op.ReadOnly() {
			return a.onTopic(inbox, read)
		}
		return a.onTopic(inbox, read, write)
	}
}

func prepare(raw *protocol.Request, may Authorize) (*request, error) {
	if err := cmp.Or(protocol.CheckQueueName(raw.Queue), may.check(raw)); err != nil {
		return nil, err
	}
	req := &request{Request: raw}
	req.Clock, req.At, req.WaitMillis = bounded(req.Clock), bounded(req.At), bounded(req.WaitMillis)
	switch f := &req.Filter; req.Op {
	case protocol.OpEnqueue:
		return req, req.prepareJobs()
	case protocol.OpPoll:
		return req, req.preparePoll(may)
	case protocol.OpIntake:
		return req, req.prepareChunks()
	case protocol.OpSchedule:
		return req, req.prepareSchedule()
	case protocol.OpSetLimits:
		return req, req.Limits.Check()
	case protocol.OpSetHistory:
		req.History.Millis = min(req.History.Millis, protocol.Forever)
		return req, req.History.Check()
	case protocol.OpPause, protocol.OpResume:
		return req, protocol.CheckName("the tenant", f.Tenant)
	case protocol.OpList:
		return req, malformedUnless(f.Limit > 0 && f.Limit <= protocol.MaxPage && f.From >= 0)
	case protocol.OpCancelAll:
		return req, malformedUnless(f.Key != "" || f.Tenant != "")
	case protocol.OpResend, protocol.OpDiscard:
		return req, malformedUnless(len(req.Seqs) == len(req.FinishedAt))
	default:
		return req, nil
	}
}

func malformedUnless(valid bool) error {
	if valid {
		return nil
	}
	return protocol.ErrMalformed
}

// bounded keeps a time or a duration from overflowing a sum.
func bounded(millis int64) int64 { return min(max(millis, 0), protocol.Forever) }

// decodeNew keeps only the fields that a caller may set.
func decodeNew(data []byte, j *protocol.Job) error {
	if err := j.Decode(data); err != nil {
		return err
	}
	*j = protocol.Job{
		Name: j.Name, Key: j.Key, Tenant: j.Tenant, Kind: j.Kind, Priority: j.Priority, Unique: j.Unique, Headers: j.Headers, Args: j.Args,
		Due: bounded(j.Due), Delay: bounded(j.Delay), UniqueFor: bounded(j.UniqueFor),
		Queue: j.Queue, Topic: j.Topic, Partition: j.Partition, RecordKey: j.RecordKey,
	}
	return j.Check()
}

func (req *request) prepareJobs() error {
	req.borrowed = borrowJobs(len(req.Jobs))
	req.jobs = *req.borrowed
	for i, data := range req.Jobs {
		if err := decodeNew(data, &req.jobs[i]); err != nil {
			return err
		}
		if req.jobs[i].Destination() != "" {
			return protocol.ErrMalformed
		}
	}
	return nil
}

func (req *request) prepareChunks() error {
	const mostJobs = 32 * protocol.MaxBatch
	for _, chunk := range req.Chunks {
		if len(req.jobs) > mostJobs || len(chunk.Source) > protocol.MaxNameSize {
			return protocol.ErrMalformed
		}
		for _, data := range chunk.Jobs {
			var j protocol.Job
			if j.Decode(data) != nil || j.State != protocol.Waiting && j.State != protocol.Delayed && j.State != protocol.Dead {
				return protocol.ErrMalformed
			}
			req.jobs = append(req.jobs, protocol.Job{
				Name: j.Name, Key: j.Key, Tenant: j.Tenant, Kind: j.Kind, Priority: j.Priority, Unique: j.Unique, Headers: j.Headers, Args: j.Args,
				State: j.State, Enqueued: bounded(j.Enqueued), Due: bounded(j.Due), Finished: bounded(j.Finished), UniqueUntil: bounded(j.UniqueUntil),
				Attempts: min(max(j.Attempts, 0), protocol.MaxAttempts), Crashes: min(max(j.Crashes, 0), protocol.MaxAttempts),
				Started: j.Started, Error: protocol.CutError(j.Error),
			})
		}
	}
	return nil
}

func (req *request) preparePoll(may Authorize) error {
	p := &req.Poll
	p.Worker.TimeoutMillis = min(p.Worker.TimeoutMillis, longestSession.Milliseconds())
	for _, k := range p.Worker.Kinds {
		if err := protocol.CheckName("a kind", k.Name); err != nil {
			return err
		}
	}
	req.outcomes = make([]outcome, len(p.Outcomes))
	for i := range p.Outcomes {
		o := &p.Outcomes[i]
		if o.Verdict < protocol.Succeeded || o.Verdict > protocol.Release {
			return protocol.ErrMalformed
		}
		followUps, err := checkEffects(o, may)
		if err != nil {
			*o = protocol.Outcome{Lease: o.Lease, Verdict: protocol.Bury, Error: "the handler succeeded, but nothing that it added took effect: " + err.Error()}
		}
		o.Delay, o.Error = bounded(o.Delay), protocol.CutError(o.Error)
		req.outcomes[i] = outcome{o, followUps}
	}
	// In the order of their leases, jobs are mostly in that of the log too, which is the fastest to find and to forget.
	slices.SortFunc(req.outcomes, func(a, b outcome) int { return cmp.Compare(a.Lease, b.Lease) })
	return malformedUnless(len(slices.CompactFunc(req.outcomes, func(a, b outcome) bool { return a.Lease == b.Lease })) == len(p.Outcomes))
}

// checkEffects holds a run's result and follow-ups against the limits, and against its worker's own rights.
func checkEffects(o *protocol.Outcome, may Authorize) ([]protocol.Job, error) {
	if len(o.Result) > protocol.MaxResultSize || o.Size() > protocol.MaxFollowUpsSize+2*protocol.MaxResultSize {
		return nil, fmt.Errorf("%w: the result or the follow-ups are over their limit", rillog.ErrRecordTooLarge)
	}
	if len(o.FollowUps) == 0 {
		return nil, nil
	}
	followUps := make([]protocol.Job, len(o.FollowUps))
	for i, data := range o.FollowUps {
		j := &followUps[i]
		if err := cmp.Or(decodeNew(data, j), malformedUnless(j.Destination() != "")); err != nil {
			return nil, err
		}
		if err := may.onTopic(j.Destination(), kmsg.ACLOperationWrite); err != nil {
			return nil, err
		}
	}
	return followUps, nil
}

func (req *request) prepareSchedule() (err error) {
	s := &req.Schedule
	switch {
	case s.Name == "" || len(s.Name) > maxScheduleName || len(s.Spec) > maxSpec:
		return fmt.Errorf("%w: a schedule needs a name of 1 to %d bytes, and times of at most %d", rillog.ErrInvalidConfig, maxScheduleName, maxSpec)
	case len(s.Job) > protocol.MaxScheduleSize:
		return fmt.Errorf("%w: the schedule's job takes %d bytes, and the limit is %d", rillog.ErrRecordTooLarge, len(s.Job), protocol.MaxScheduleSize)
	case s.Missed > protocol.RunEach:
		return fmt.Errorf("%w: there is no policy %d for missed ticks", rillog.ErrInvalidConfig, s.Missed)
	}
	var j protocol.Job
	if err := cmp.Or(decodeNew(s.Job, &j), malformedUnless(j.Destination() == "")); err != nil {
		return err
	}
	if j.Due != 0 {
		return fmt.Errorf("%w: a schedule's job cannot have the option At", rillog.ErrInvalidConfig)
	}
	s.Job = j.Encode()
	req.ticks, err = parseTicks(s.Spec)
	return err
}
