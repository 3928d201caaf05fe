package compat_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/producer"
)

// The queue reports has all that a queue can store since the broker runs it. A job's arguments are its id, unless it is a tick.

const chart = queue.Kind[string]("chart")

// remembered is both the history's age and a unique key's window. It ends between reopenAt and jobsDue.
const remembered = 15 * time.Minute

var reportLimits = queue.Limits{Running: 3, PerSecond: 1000, RunningPerTenant: 2}

// schedules tick while the set is closed for the second time, between reopenAt and jobsDue.
var schedules = []struct {
	name, times string
	options     []queue.Option
}{
	{"each", "12,13 0 * * *", []queue.Option{queue.RunEachMissed()}},
	{"none", "12,13 0 * * *", []queue.Option{queue.SkipMissed()}},
	{"one", "0 12 0 * * *", []queue.Option{queue.Tenant("acme")}},
}

type reportsState struct {
	// jobs are in order, and have no times.
	jobs     []queue.Info
	nextTick time.Time
}

func report(id string, state queue.State, info queue.Info) queue.Info {
	if info.ID, info.State = id, state; state != queue.Done && state != queue.Cancelled {
		info.Args = []byte(strconv.Quote(id))
	}
	return info
}

func storedReports() reportsState {
	return reportsState{nextTick: epoch.Add(12 * time.Minute), jobs: []queue.Info{
		report("cancelled", queue.Cancelled, queue.Info{}),
		report("done", queue.Done, queue.Info{Attempts: 1, Result: []byte(`"result of done"`)}),
		report("undelivered", queue.Dead, queue.Info{}),
		report("interrupted", queue.Waiting, queue.Info{}),
		report("low", queue.Waiting, queue.Info{Priority: -5}),
		report("high", queue.Waiting, queue.Info{Priority: 7, Kind: string(chart), Tenant: "acme"}),
		report("paused key", queue.Waiting, queue.Info{Key: "paused"}),
		report("paused tenant", queue.Waiting, queue.Info{Tenant: "paused"}),
		report("from the inbox", queue.Waiting, queue.Info{}),
	}}
}

// finish notes the runs of jobs that the queue holds, or that it gained.
func (r *reportsState) finish(ids ...string) {
	for _, id := range ids {
		i := slices.IndexFunc(r.jobs, func(j queue.Info) bool { return j.ID == id })
		if i < 0 {
			i, r.jobs = len(r.jobs), append(r.jobs, queue.Info{ID: id})
		}
		j := &r.jobs[i]
		j.State, j.Attempts, j.Args, j.Result = queue.Done, 1, nil, []byte(strconv.Quote("result of "+id))
	}
}

// runReports requires these jobs to run, and returns them in the order in which they did.
func (s *deployment) runReports(q *queue.Queue[string], also func(context.Context, queue.Job[string]) error, want ...string) (ran []string) {
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	handle := func(ctx context.Context, job queue.Job[string]) error {
		if ran = append(ran, job.ID); len(ran) == len(want) {
			cancel()
		}
		return errors.Join(also(ctx, job), queue.SetResult(ctx, "result of "+job.ID))
	}
	require.NoError(s, q.WorkKinds(ctx, queue.WorkConfig{Workers: 1}, q.Kind().Handle(queue.KindConfig{}, handle), chart.Handle(queue.KindConfig{}, handle)))
	require.ElementsMatch(s, want, ran)
	return ran
}

// followUp adds a job to the backlog, and a record to the topic sent.
func followUp(ctx context.Context, offset int64) error {
	return errors.Join(queue.FollowUp(ctx, "backlog", "follow-up"), queue.Emit(ctx, note("sent", 0, offset).Record))
}

// awaitStats is for what a queue does in the background: forwarding follow-ups, and taking jobs from its inbox.
func (s *deployment) awaitStats(name string, done func(queue.Stats) bool) {
	require.EventuallyWithT(s, func(c *assert.CollectT) {
		stats, err := queue.NewAdmin(s.conn, name).Stats(s.Context())
		require.NoError(c, err)
		require.True(c, done(stats), "%s: %+v", name, stats)
	}, 10*time.Second, 20*time.Millisecond)
}

func (s *deployment) awaitFollowUps(backlog int64) {
	s.awaitStats("reports", func(stats queue.Stats) bool { return stats.FollowUps == 0 })
	s.awaitStats("backlog", func(stats queue.Stats) bool { return stats.Waiting >= backlog })
}

func (s *deployment) fillReports() {
	ctx, q := s.Context(), s.queue("reports")
	require.NoError(s, errors.Join(q.SetLimits(ctx, reportLimits), q.SetHistory(ctx, queue.History{Age: remembered}), q.PauseKey(ctx, "paused")))
	for _, schedule := range schedules {
		require.NoError(s, queue.Of(q, chart).Schedule(ctx, schedule.name, schedule.times, "tick", schedule.options...))
	}
	s.enqueue(q, "cancelled")
	require.NoError(s, q.Cancel(ctx, "cancelled"))
	s.enqueue(q, "done", queue.Unique("by its window", remembered))
	s.runReports(q, func(ctx context.Context, _ queue.Job[string]) error {
		return errors.Join(followUp(ctx, 0), queue.FollowUp(ctx, "missing", "undelivered", queue.ID("undelivered")))
	}, "done")
	s.awaitFollowUps(backlogCount)
	require.NoError(s, q.Close(ctx))
}

// leaveReportsUnfinished leaves the only handler busy with a job, and others waiting.
func (s *deployment) leaveReportsUnfinished() {
	ctx, q := s.Context(), s.queue("reports")
	s.enqueue(q, "interrupted")
	started := make(chan struct{})
	s.workers.Go(func() {
		_ = q.Work(ctx, queue.WorkConfig{Workers: 1, Timeout: time.Hour}, func(ctx context.Context, _ queue.Job[string]) error { // it loses its broker
			close(started)
			<-ctx.Done()
			return ctx.Err()
		})
	})
	<-started

	require.NoError(s, q.PauseTenant(ctx, "paused"))
	s.enqueue(q, "low", queue.Priority(-5))
	s.enqueue(queue.Of(q, chart), "high", queue.Priority(7), queue.Tenant("acme"), queue.Header("trace", "high"), queue.Unique("by its job", 0))
	s.enqueue(q, "paused key", queue.Key("paused"))
	s.enqueue(q, "paused tenant", queue.Tenant("paused"))
	s.sendToInbox(0, "from the inbox")
	s.awaitStats("reports", func(stats queue.Stats) bool { return stats.Waiting == 5 })
}

func (s *deployment) sendToInbox(offset int64, id string) {
	rec := record("queue.reports.jobs", 0, offset, nil, []byte(strconv.Quote(id)))
	rec.Headers = []rillog.Header{{Key: "job-id", Value: []byte(id)}}
	s.send(producer.Config{}, rec)
}

func (s *deployment) checkReports(want *v2Contents) {
	ctx, q := s.Context(), queue.NewAdmin(s.conn, "reports")
	page, err := q.Jobs(ctx, queue.Filter{})
	require.NoError(s, err)
	for i := range page.Jobs {
		j := &page.Jobs[i]
		require.WithinRange(s, j.EnqueuedAt, epoch, time.Now())
		j.EnqueuedAt, j.DueAt, j.FinishedAt = time.Time{}, time.Time{}, time.Time{}
		if j.ID == "interrupted" && j.State == queue.Running { // until its session is found to have ended
			j.State, j.Attempts = queue.Waiting, j.Attempts-1
		}
		if j.State == queue.Dead {
			require.NotEmpty(s, j.Error)
			j.Error = ""
		}
	}
	require.ElementsMatch(s, want.reports.jobs, page.Jobs)

	stats, err := q.Stats(ctx)
	require.NoError(s, err)
	require.Equal(s, reportLimits, stats.Limits)
	require.Zero(s, stats.FollowUps)

	listed, err := q.Schedules(ctx)
	require.NoError(s, err)
	require.Len(s, listed, len(schedules))
	for i, schedule := range schedules {
		listed[i].Next = listed[i].Next.UTC()
		require.Equal(s, queue.ScheduleInfo{Name: schedule.name, Times: schedule.times, Kind: string(chart), Args: []byte(`"tick"`), Next: want.reports.nextTick}, listed[i])
	}
}

func (s *deployment) workReports(want *contents) {
	ctx, q := s.Context(), s.queue("reports")
	for key, holder := range map[string]string{"by its window": "done", "by its job": "high"} {
		id, err := q.Enqueue(ctx, "duplicate", queue.Unique(key, 0))
		require.ErrorIs(s, err, queue.ErrDuplicate)
		require.Equal(s, holder, id)
	}
	n, err := q.Discard(ctx, func(d queue.DeadLetter) bool { return d.Destination == "queue.missing.jobs" })
	require.NoError(s, err)
	require.Equal(s, 1, n)
	reports := &want.v2.reports
	reports.jobs = slices.DeleteFunc(reports.jobs, func(j queue.Info) bool { return j.State == queue.Dead })
	s.sendToInbox(1, "next in the inbox")

	// The first follow-up and its marker come before the second.
	const sentAt = 2
	ran := s.runReports(q, func(ctx context.Context, job queue.Job[string]) error {
		if job.Header("trace") == "high" {
			return followUp(ctx, sentAt)
		}
		return nil
	}, "high", "interrupted", "from the inbox", "next in the inbox", "low")
	require.Equal(s, "high", ran[0])
	require.Less(s, slices.Index(ran, "from the inbox"), slices.Index(ran, "low"))
	reports.finish(ran...)
	want.records = append(want.records, note("sent", 0, sentAt))
	want.v2.backlog++
	s.awaitFollowUps(want.v2.backlog)
	require.NoError(s, q.Close(ctx))
}

func (s *deployment) workDueReports(want *v2Contents) {
	ctx, q, reports := s.Context(), s.queue("reports"), &want.reports
	require.NoError(s, errors.Join(q.ResumeKey(ctx, "paused"), q.ResumeTenant(ctx, "paused")))
	s.enqueue(q, "again", queue.Unique("by its window", 0))
	ids := []string{"paused key", "paused tenant", "again"}
	for _, tick := range []queue.Info{{ID: "each@2000-01-01T00:12:00Z"}, {ID: "each@2000-01-01T00:13:00Z"}, {ID: "one@2000-01-01T00:12:00Z", Tenant: "acme"}} {
		tick.Kind = string(chart)
		ids, reports.jobs = append(ids, tick.ID), append(reports.jobs, tick)
	}
	reports.finish(s.runReports(q, func(context.Context, queue.Job[string]) error { return nil }, ids...)...)
	reports.jobs = slices.DeleteFunc(reports.jobs, func(j queue.Info) bool { return j.ID == "cancelled" }) // the age of done counts from the end of its window
	reports.nextTick = reports.nextTick.Add(24 * time.Hour)
	require.NoError(s, q.Close(ctx))
}

// The queue backlog is paused, with more plain jobs than get an entry in memory. The last was cancelled, and a follow-up came instead.
const backlogCount = 2060

func (s *deployment) fillBacklog() {
	q, items := s.queue("backlog"), make([]queue.Item[string], backlogCount)
	for i := range items {
		items[i].Args = fmt.Sprint(i)
	}
	require.NoError(s, q.Pause(s.Context()))
	ids, err := q.EnqueueMany(s.Context(), items)
	require.NoError(s, err)
	require.NoError(s, errors.Join(q.Cancel(s.Context(), ids[len(ids)-1]), q.Close(s.Context())))
}

func (s *deployment) checkBacklog(want *v2Contents) {
	stats, err := queue.NewAdmin(s.conn, "backlog").Stats(s.Context())
	require.NoError(s, err)
	stats.OldestAge = 0
	require.Equal(s, queue.Stats{Waiting: want.backlog, Paused: want.backlog > 0}, stats)
}

func (s *deployment) workBacklog(want *v2Contents) {
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	q, ran := s.queue("backlog"), make(chan string, 2*backlogCount)
	require.NoError(s, q.Resume(ctx))
	require.NoError(s, q.Work(ctx, queue.WorkConfig{Workers: 1024}, func(_ context.Context, job queue.Job[string]) error {
		if ran <- job.Args; int64(len(ran)) >= want.backlog {
			cancel()
		}
		return nil
	}))
	require.NoError(s, q.Close(s.Context()))
	close(ran)
	wantRuns, runs := map[string]int{"follow-up": 2}, map[string]int{}
	for i := range backlogCount - 1 {
		wantRuns[fmt.Sprint(i)] = 1
	}
	for args := range ran {
		runs[args]++
	}
	require.Equal(s, wantRuns, runs)
	want.backlog = 0
}
