package faults

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/producer"
)

func (t *harness) queueAdmin(name string) *queue.Admin {
	return queue.NewAdmin(t.work.outside.conn, name)
}

// stopSchedule removes the schedule once it has made up for the ticks that it missed.
func (t *harness) stopSchedule() {
	ctx, q, until := t.t.Context(), t.queueAdmin(mainQueue), time.Now()
	t.await("the schedule to catch up", func() error {
		all, err := q.Schedules(ctx)
		i := slices.IndexFunc(all, func(s queue.ScheduleInfo) bool { return s.Name == tickSchedule })
		if err == nil && (i < 0 || !t.plan.queue.clocksDiffer && all[i].Next.Before(until)) {
			err = fmt.Errorf("%+v", all)
		}
		return err
	})
	t.work.h.record(func(tick) { t.work.h.scheduledTo = until })
	t.await("the schedule to go", func() error {
		if err := q.Unschedule(ctx, tickSchedule); !errors.Is(err, queue.ErrNotFound) {
			return err
		}
		return nil
	})
}

// drainQueues waits until only parked jobs are left. The main queue goes first, since it feeds the second.
func (t *harness) drainQueues() {
	for _, name := range []string{mainQueue, secondQueue} {
		last := t.sendLastJobs(name)
		t.await("the inbox of "+name+" to be read", func() (err error) {
			t.work.h.record(func(tick) {
				if i := slices.IndexFunc(last, func(j *job) bool { return !j.hasRun }); i >= 0 {
					err = fmt.Errorf("%v has not run", last[i])
				}
			})
			return err
		})
		t.await("the queue "+name+" to empty", func() error { return t.checkQueueEmpty(name) })
	}
}

// sendLastJobs ends each partition of an inbox with a job. Once those have run, the queue has taken all before them.
func (t *harness) sendLastJobs(name string) (last []*job) {
	ctx := t.t.Context()
	p := must(producer.New(t.work.outside.conn, producer.Config{}))
	for partition := range int32(inboxPartitions[name]) {
		j := &job{to: name, script: script{first: succeeded}}
		t.work.h.beginJobs(j)
		rec := j.inboxRecord()
		rec.Route = rillog.ToPartition(partition)
		_, err := p.Send(ctx, rec)
		require.NoError(t.t, err)
		t.work.h.answerJob(j, done, "")
		last = append(last, j)
	}
	require.NoError(t.t, p.Close(ctx))
	return last
}

func (t *harness) checkQueueEmpty(name string) error {
	ctx, h, q := t.t.Context(), t.work.h, t.queueAdmin(name)
	delayed, err := listJobs(ctx, q, queue.Delayed)
	if err != nil {
		return err
	}
	parked := int64(0)
	for _, info := range delayed {
		var j *job
		if h.record(func(tick) { j = h.jobWith(info.Args) }); j != nil && j.parked {
			parked++
		} else if t.plan.queue.clocksDiffer {
			// By this leader's clock it may be due in 20 minutes.
			err = errors.Join(err, q.Reschedule(ctx, info.ID, time.Now().Add(-time.Hour)))
		}
	}
	stats, failure := q.Stats(ctx)
	if stats.Waiting+stats.Running+stats.FollowUps > 0 || stats.Delayed != parked {
		err = errors.Join(err, fmt.Errorf("%+v, with %d parked", stats, parked))
	}
	return errors.Join(err, failure)
}

// checkSessionsEnded is for when the workers have gone. The queue writes the end of a dead one's session, so its log is not at rest before.
func (t *harness) checkSessionsEnded() error {
	for name := range inboxPartitions {
		if stats, err := t.queueAdmin(name).Stats(t.t.Context()); err != nil || stats.Processes > 0 {
			return errors.Join(err, fmt.Errorf("%s has %+v", name, stats))
		}
	}
	return nil
}

func listJobs(ctx context.Context, q *queue.Admin, state queue.State) (all []queue.Info, err error) {
	for filter := (queue.Filter{State: state, Limit: 1000}); ; {
		page, err := q.Jobs(ctx, filter)
		if all = append(all, page.Jobs...); err != nil || page.Next == "" {
			return all, err
		}
		filter.Cursor = page.Next
	}
}

// readQueues completes the history with what the queues hold, and what they have emitted.
func (t *harness) readQueues() {
	if !t.plan.has(jobs) {
		return
	}
	ctx, cancel := context.WithTimeout(t.t.Context(), recoveryTimeout)
	defer cancel()
	h := t.work.h
	for name := range inboxPartitions {
		all, err := listJobs(ctx, t.queueAdmin(name), "")
		require.NoError(t.t, err)
		h.listed[name] = all
	}
	c := must(consumer.New(t.work.outside.conn, consumer.Config{Topics: []string{emittedTopic}}))
	defer func() { _ = c.Close(context.WithoutCancel(ctx)) }() // it has nothing to commit
	h.emitted = nil
	for rec, err := range c.CatchUp(ctx) {
		require.NoError(t.t, err)
		h.emitted = append(h.emitted, slices.Clone(rec.Value))
	}
}

// queueState lists what the queues' leaders derive from their logs. Its jobs are those of the last readQueues.
func (t *harness) queueState(finished finishedJobs) (lines []string) {
	ctx := t.t.Context()
	for name, all := range t.work.h.listed {
		stats, err := t.queueAdmin(name).Stats(ctx)
		require.NoError(t.t, err)
		stats.OldestAge = 0 // it grows by itself
		schedules, err := t.queueAdmin(name).Schedules(ctx)
		require.NoError(t.t, err)
		lines = append(lines, fmt.Sprintf("queue %s: %+v, schedules %+v", name, stats, schedules))
		for _, info := range all {
			sum := crc32.ChecksumIEEE(info.Args)
			info.Args = nil
			if line := fmt.Sprintf("queue %s: %+v, arguments %x", name, info, sum); !t.plan.queue.mayForget || !finished.excuses(name, info, line) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// finishedJobs has the first description of each job that was done or cancelled. On a full disk a leader forgets
// such jobs by deleting its log's head, and may be replaced before the other replicas have deleted theirs.
type finishedJobs map[string]string

// excuses reports whether another replica may lack the job. Those that do have it must still agree.
func (f finishedJobs) excuses(name string, info queue.Info, description string) bool {
	if info.State != queue.Done && info.State != queue.Cancelled {
		return false
	}
	key := fmt.Sprintln(name, info.ID, info.EnqueuedAt)
	if f[key] == "" {
		f[key] = description
	}
	return f[key] == description
}

func TestOnlyAFinishedJobMayBeForgottenByOneReplica(t *testing.T) {
	f, done := finishedJobs{}, queue.Info{ID: "a", State: queue.Done}
	require.True(t, f.excuses(mainQueue, done, "first"))
	require.True(t, f.excuses(mainQueue, done, "first"))
	require.False(t, f.excuses(mainQueue, done, "another result"))
	require.False(t, f.excuses(mainQueue, queue.Info{ID: "b", State: queue.Dead}, "dead"))
}
