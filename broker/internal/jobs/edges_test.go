package jobs

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/consumer/queue/protocol"
)

func TestAFollowUpMayTakeTheUniqueKeyThatItsRunGivesUp(t *testing.T) {
	r := newRig(t)
	r.enqueue(protocol.Job{Unique: "sync"})
	next := protocol.Job{Queue: "q", Unique: "sync", UniqueFor: time.Hour.Milliseconds()}
	require.Len(t, r.finish(9, next, next), 1)
	require.Len(t, r.finish(9, next), 1, "the first follow-up runs, and the second is its duplicate")
	assert.Empty(t, r.finish(9), "a window outlasts its job")
}

func TestReceiptsExpireHoweverOftenTheyAreWrittenForward(t *testing.T) {
	r := newRig(t)
	r.call(protocol.Request{Op: protocol.OpEnqueue, Caller: 7, Jobs: encodeAll(protocol.Job{})})
	for range receiptLifetime/time.Minute + 2 {
		for range 2 {
			r.enqueue(protocol.Job{Args: make([]byte, protocol.MaxJobSize)})
		}
		r.finish(9)
		for range 6 {
			r.pass(10 * time.Second)
		}
	}
	require.Positive(t, r.log.start)
	assert.Equal(t, 1, r.m.settingCounts[receiptSetting], "only that of the caller who is still there")
}

func TestALostAdoptionMakesNoSecondEntry(t *testing.T) {
	r := newRig(t)
	r.enqueue(make([]protocol.Job, backlogFrom)...)
	r.enqueue(make([]protocol.Job, 10)...)
	adoption := len(r.log.batches) - 1
	require.NotNil(t, r.m.recordAt(r.log.batches[adoption].BaseOffset()).adopt)
	require.Len(t, r.finish(backlogFrom+5), backlogFrom+5)

	r.log.lose(adoption)
	r.reload()
	assert.Len(t, r.finish(99), 5)
	assert.Equal(t, protocol.Stats{Processes: 1}, r.m.stats())
}

func TestARunningJobKeepsItsKeyFromAnImportedOneThatHasStarted(t *testing.T) {
	r := newRig(t)
	r.enqueue(protocol.Job{Name: "first", Key: "a"})
	leases := r.call(pollOf(1, 0, 9)).Leases
	require.Len(t, leases, 1)
	r.call(protocol.Request{Op: protocol.OpIntake, Chunks: []protocol.Chunk{{
		Position: protocol.Position{Source: "old/0", Next: 1}, Jobs: encodeAll(protocol.Job{Key: "a", State: protocol.Waiting, Started: true, Attempts: 1}),
	}}})
	r.call(protocol.Request{Op: protocol.OpCancel, Name: "first"}) // which rewrites it, as the cleaner does
	assert.Empty(t, r.call(pollOf(1, leases[0].Token, 9)).Leases)
}

func TestABacklogThatFailsStaysWithinTheLimitOnEntries(t *testing.T) {
	const jobs, batch, limit = 16_000, 1000, 4000
	r := newRig(t)
	r.m.env.maxEntries = limit
	r.call(protocol.Request{Op: protocol.OpSetHistory, History: protocol.History{Jobs: 1}})
	for range jobs / batch {
		r.enqueue(make([]protocol.Job, batch)...)
	}
	for range jobs / batch {
		var outcomes []protocol.Outcome
		for _, l := range r.call(pollOf(1, 0, batch)).Leases {
			outcomes = append(outcomes, protocol.Outcome{Lease: l.Token, Verdict: protocol.Retry, Delay: 1000})
		}
		r.call(pollOf(1, 0, 0, outcomes...))
	}
	assert.Less(t, r.m.entries(), 2*limit)

	r.pass(time.Second)
	done := 0
	for n := -1; n != 0; done += n {
		n = len(r.finish(batch))
	}
	assert.Equal(t, jobs, done)
}

func TestASessionThatHasLostOneJobHasEndedWhereverTheLogIsCut(t *testing.T) {
	const session, jobs = 1, 3
	r := newRig(t)
	var seen int64
	for range jobs {
		r.enqueue(protocol.Job{Args: make([]byte, protocol.ChunkSize)})
		seen = r.call(pollOf(session, seen, 1)).Leases[0].Token
	}
	whole, before := r.log, len(r.log.batches)
	r.m.sessions[session].expired = true
	r.m.expireSessions()
	require.Greater(t, len(whole.batches), before+1)

	for kept := before + 1; kept <= len(whole.batches); kept++ {
		r.log = whole.cut(kept)
		r.reload()
		heartbeat := pollOf(session, seen, 0)
		heartbeat.Poll.Worker = protocol.Worker{}
		assert.True(t, r.call(heartbeat).SessionGone, "its worker must stop the handlers, with %d batches kept", kept)
		assert.EqualValues(t, jobs, r.m.stats().Waiting)
		assert.Empty(t, r.m.sessions)
	}
}

func TestAWorkerThatLeavesHasNotCrashed(t *testing.T) {
	r := newRig(t)
	r.enqueue(protocol.Job{})
	leave := pollOf(1, r.call(pollOf(1, 0, 1)).Leases[0].Token, 0)
	leave.Poll.Leave = true
	r.call(leave)
	assert.EqualValues(t, 1, r.m.stats().Waiting)
	assert.Zero(t, r.m.activity.Runs.Crashed)
}

func TestNoJobOfAKeyStartsOutOfTurnWhereverItsCancellationIsCut(t *testing.T) {
	r, key := newRig(t), strings.Repeat("k", 200)
	r.enqueue(protocol.Job{Name: "first", Key: key})
	r.enqueue(slices.Repeat([]protocol.Job{{Key: key}}, 2*protocol.ChunkSize/len(key))...)
	whole, before := r.log, len(r.log.batches)
	_, err := r.m.cancelAll(&protocol.Filter{Key: key})
	require.NoError(t, err)
	require.Greater(t, len(whole.batches), before+1)

	for kept := before + 1; kept < len(whole.batches); kept++ {
		r.log = whole.cut(kept)
		r.reload()
		leases := r.call(pollOf(1, 0, 9)).Leases
		require.Len(t, leases, 1)
		assert.Equal(t, "first", r.decode(leases[0].Job).Name)
	}
}
