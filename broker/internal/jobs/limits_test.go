package jobs

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

// The numbers here are those of docs/limits.md, and so are not the constants.

// refuses wants an error that has the text, and nothing written.
func (r *rig) refuses(req protocol.Request, kind error, text string) {
	r.t.Helper()
	end := r.log.end
	_, err := r.try(req)
	require.ErrorIs(r.t, err, kind)
	require.ErrorContains(r.t, err, text)
	assert.Equal(r.t, end, r.log.end)
}

// refusalOf enqueues a job, and returns why it was not added, if it was not.
func (r *rig) refusalOf(j protocol.Job) string {
	r.t.Helper()
	before := r.m.waiting()
	notAdded := r.call(protocol.Request{Op: protocol.OpEnqueue, Jobs: encodeAll(j)}).Receipts[0].NotAdded
	if len(notAdded) == 0 {
		return ""
	}
	assert.Equal(r.t, before, r.m.waiting())
	return notAdded[0].Refusal
}

func (r *rig) deadLetters() (letters []protocol.Job) {
	for _, data := range r.call(protocol.Request{Op: protocol.OpList, Filter: protocol.Filter{State: protocol.Dead, Limit: protocol.MaxPage}}).Jobs {
		letters = append(letters, r.decode(data))
	}
	return letters
}

func (r *rig) resendAll() *protocol.Response {
	req := protocol.Request{Op: protocol.OpResend}
	for _, j := range r.deadLetters() {
		req.Seqs, req.FinishedAt = append(req.Seqs, j.Seq), append(req.FinishedAt, j.Finished)
	}
	return r.call(req)
}

func TestAtTheLimitOnEntriesOnlyPlainJobsAreTaken(t *testing.T) {
	require.Equal(t, 20_000_000, defaultMaxEntries)
	r := newRig(t)
	r.m.env.maxEntries = 3
	require.Empty(t, r.refusalOf(protocol.Job{Key: "counts as one more"}))
	require.Empty(t, r.refusalOf(protocol.Job{Name: "last"}))
	assert.Contains(t, r.refusalOf(protocol.Job{Name: "too many"}), "limit of 3 keys and jobs")
	intake := protocol.Request{Op: protocol.OpIntake, Chunks: []protocol.Chunk{{
		Position: protocol.Position{Source: "inbox/0", Next: 1}, Jobs: encodeAll(protocol.Job{State: protocol.Waiting}),
	}}}
	r.refuses(intake, rillog.ErrPolicyViolation, "limit of 3 keys and jobs")

	r.m.env.maxEntries = 2 * backlogFrom
	r.enqueue(make([]protocol.Job, backlogFrom)...)
	r.m.env.maxEntries = r.m.entries()
	assert.Empty(t, r.refusalOf(protocol.Job{}))
}

func TestFollowUpsThatMemoryHasNoRoomForPostponeTheirJob(t *testing.T) {
	r := newRig(t)
	r.m.env.maxEntries = 4
	r.enqueue(protocol.Job{})
	five := slices.Repeat([]protocol.Job{{Topic: "t"}}, 5)
	require.Len(t, r.finish(1, five...), 1)
	assert.Equal(t, protocol.Stats{Delayed: 1, Processes: 1}, r.m.stats())

	r.pass(time.Minute)
	again := r.finish(1, five[1:]...)
	require.Len(t, again, 1)
	assert.Zero(t, again[0].Attempts)
	assert.EqualValues(t, 4, r.m.stats().FollowUps)
}

func TestTheLimitOnCombinationsRefusesOnlyNewOnes(t *testing.T) {
	const limit = 1_000_000
	r, unused := newRig(t), new(lane)
	r.m.lanes.byID = make(map[laneID]*lane, limit)
	for i := range limit - 1 {
		r.m.lanes.byID[laneID{priority: 1000 + i}] = unused
	}
	require.Empty(t, r.refusalOf(protocol.Job{Tenant: "last"}))
	assert.Contains(t, r.refusalOf(protocol.Job{Tenant: "last", Priority: 1}), "1000000 combinations")
	assert.Empty(t, r.refusalOf(protocol.Job{Tenant: "last"}))
}

func TestTheLimitsOnSchedulesRefuseOnlyNewOrLongOnes(t *testing.T) {
	r := newRig(t)
	setTo := func(name, times string) protocol.Request {
		return protocol.Request{Op: protocol.OpSchedule, Schedule: protocol.Schedule{Name: name, Spec: times, Job: new(protocol.Job).Encode()}}
	}
	name, times := strings.Repeat("n", 200), fmt.Sprintf("%255s", "@daily")
	r.refuses(setTo(name+"n", times), rillog.ErrInvalidConfig, "200 bytes")
	r.refuses(setTo(name, times+" "), rillog.ErrInvalidConfig, "at most 255")
	for i := range 999 {
		r.m.schedules.byName[strconv.Itoa(i)] = new(schedule)
	}
	r.call(setTo(name, times))
	r.refuses(setTo("too many", "@daily"), rillog.ErrPolicyViolation, "1000 schedules")
	r.call(setTo(name, "@hourly"))
	r.call(protocol.Request{Op: protocol.OpUnschedule, Name: name})
	r.call(setTo("in its place", "@daily"))
}

func TestPausedKeysAndPausedTenantsEachHaveTheirLimit(t *testing.T) {
	r := newRig(t)
	for typ, filter := range map[settingType]func(string) protocol.Filter{
		pausedKey:    func(name string) protocol.Filter { return protocol.Filter{Key: name} },
		pausedTenant: func(name string) protocol.Filter { return protocol.Filter{Tenant: name} },
	} {
		r.m.settingCounts[typ] = 100_000 - 1
		last, next := protocol.Request{Op: protocol.OpPause, Filter: filter("last")}, protocol.Request{Op: protocol.OpPause, Filter: filter("next")}
		r.call(last)
		r.refuses(next, rillog.ErrPolicyViolation, "100000 paused")
		r.call(last)
		r.call(protocol.Request{Op: protocol.OpResume, Filter: last.Filter})
		r.call(next)
	}
}

func TestTheLimitOnSessionsRefusesOnlyNewOnes(t *testing.T) {
	r := newRig(t)
	for id := range int64(10_000 - 1) {
		r.m.session(-1 - id).deadline = r.now.Mono.Add(time.Hour)
	}
	r.call(pollOf(1, 0, 1))
	r.refuses(pollOf(2, 0, 1), rillog.ErrPolicyViolation, "10000 calls of Work")
	leave := pollOf(1, 0, 0)
	leave.Poll.Leave = true
	r.call(leave)
	r.call(pollOf(2, 0, 1))
}

func TestTheLimitOnReceiptsRefusesOnlyNewCallers(t *testing.T) {
	r := newRig(t)
	enqueue := func(caller int64) protocol.Request {
		return protocol.Request{Op: protocol.OpEnqueue, Caller: caller, Jobs: encodeAll(protocol.Job{})}
	}
	r.m.settingCounts[receiptSetting] = 250_000 - 1
	r.call(enqueue(1))
	r.refuses(enqueue(2), rillog.ErrPolicyViolation, "250000 callers")
	r.call(enqueue(1))
	r.pass(11 * time.Minute)
	r.call(enqueue(2))
}

func TestAFollowUpPastTheLimitOnDestinationsIsDeadUntilThereIsRoom(t *testing.T) {
	r := newRig(t)
	emit := func(from, to int) {
		var records []protocol.Job
		for i := from; i < to; i++ {
			records = append(records, protocol.Job{Topic: strconv.Itoa(i)})
		}
		r.enqueue(protocol.Job{})
		r.finish(1, records...)
	}
	emit(0, 999)
	emit(998, 1002) // one run passes the limit
	assert.EqualValues(t, 1001, r.m.stats().FollowUps)
	letters := r.deadLetters()
	require.Len(t, letters, 2)
	assert.Contains(t, letters[0].Error, "limit of 1000 topics")

	delivered, err := r.m.beginRound("0", 1)
	require.NoError(t, err)
	require.NoError(t, r.m.endRound("0", delivered.number, true, nil))
	assert.Equal(t, &protocol.Response{Count: 1, NoRoom: 1}, r.resendAll())
	assert.Equal(t, letters[1:], r.deadLetters())
}

func TestTheDefaultHistoryKeepsTenThousandJobsForADay(t *testing.T) {
	r := newRig(t)
	known := func(id string) bool { return len(r.call(protocol.Request{Op: protocol.OpGet, Name: id}).Jobs) > 0 }
	r.enqueue(protocol.Job{Name: "first"}, protocol.Job{Name: "second"})
	for left := 10_000 - 1; left > 0; left -= 2000 {
		r.enqueue(make([]protocol.Job, min(left, 2000))...)
		r.finish(protocol.MaxBatch)
	}
	assert.False(t, known("first"))
	r.pass(24*time.Hour - time.Second)
	assert.True(t, known("second"))
	r.pass(2 * time.Second)
	assert.False(t, known("second"))
}

func TestAWatchThatWaitsGetsJobsThatTheHistoryHasNoRoomFor(t *testing.T) {
	r := newRig(t)
	r.call(protocol.Request{Op: protocol.OpSetHistory, History: protocol.History{Jobs: 1}})
	first := r.call(protocol.Request{Op: protocol.OpEnqueue, Jobs: encodeAll(make([]protocol.Job, 3)...)}).Receipts[0].First
	var got *protocol.Response
	r.m.handle(&request{Request: &protocol.Request{Op: protocol.OpWatch, Serial: 1, WaitMillis: 10_000, Seqs: []int64{first, first + 1, first + 2}}},
		func(resp *protocol.Response, _ error) { got = resp })
	r.finish(3)
	require.NotNil(t, got)
	assert.Len(t, got.Jobs, 3)
	assert.Equal(t, 1, r.m.finished.len())
}
