package jobs

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/consumer/queue/protocol"
)

func TestHeldUniqueKeysAreSeldomMovedAndStillBoundTheLog(t *testing.T) {
	const rounds, each = 100, 200
	r := newRig(t)
	for round := range rounds {
		jobs := make([]protocol.Job, each)
		for i := range jobs {
			jobs[i] = protocol.Job{Unique: strconv.Itoa(round*each + i), UniqueFor: time.Hour.Milliseconds(), Args: make([]byte, 1<<10)}
		}
		r.enqueue(jobs...)
		r.finish(each)
		for range 2 * settleTime / busyInterval {
			r.pass(busyInterval)
		}
		for r.m.cleaning() {
			r.pass(time.Millisecond)
		}
	}
	const jobs = rounds * each
	moved := r.log.end - 2*jobs
	assert.Less(t, moved, int64(4*jobs))
	assert.Less(t, r.m.space.total, 2*r.m.space.live+jobs*moveCost+2*leastGain)

	for range 3 {
		r.pass(idleInterval)
		for r.m.cleaning() {
			r.pass(time.Millisecond)
		}
	}
	assert.Less(t, r.m.space.total, 2*r.m.space.live+leastGain, "once idle")

	r.reload()
	r.enqueue(protocol.Job{Unique: "0"}, protocol.Job{Unique: strconv.Itoa(jobs - 1)})
	assert.Empty(t, r.finish(2), "both are duplicates")
}

func TestSpaceListsLiveRecordsAcrossAGap(t *testing.T) {
	var s space
	for _, offset := range []int64{5, 6, 7, math.MaxInt32} {
		s.add(offset, 1, time.Time{})
		s.keep(offset, 1)
	}
	s.free(6, 1)
	assert.Equal(t, []int64{5, 7}, s.liveInHead())
	s.free(5, 1)
	s.free(7, 1)
	assert.EqualValues(t, math.MaxInt32, s.floor(math.MaxInt32+1))
	assert.Equal(t, []int64{math.MaxInt32}, s.liveInHead())
}
