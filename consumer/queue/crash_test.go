package queue_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/test/exhaustive"
)

func TestACrashAtAnyWriteLosesNoJob(t *testing.T) {
	for _, applied := range []bool{false, true} {
		for n, crashed := int32(1), true; crashed; n += exhaustive.Step[int32](5) {
			t.Run(fmt.Sprintf("write=%d,applied=%v", n, applied), func(t *testing.T) {
				crashed = false
				simulated(t, 1, func(t *testing.T, f *fixture) { crashed = crashAtWrite(t, f, n, applied) })
			})
			require.True(t, crashed || n > 10, "the scenario has more writes than %d", n)
		}
	}
}

func crashAtWrite(t *testing.T, f *fixture, n int32, applied bool) (crashed bool) {
	f.add("fine")
	f.add("flaky")
	f.add("doomed")
	f.add("delayed", queue.After(1500*time.Millisecond))
	f.add("flaky first", queue.Key("k"))
	f.add("second", queue.Key("k"))
	var succeeded sync.Map
	h := func(_ context.Context, j job) error {
		if j.Args == "doomed" || j.Args[:2] == "fl" && j.Attempt == 1 {
			return errBoom
		}
		if j.Args == "second" {
			_, inOrder := succeeded.Load("flaky first")
			assert.True(t, inOrder)
		}
		succeeded.Store(j.Args, true)
		return nil
	}
	cfg := queue.WorkConfig{MaxAttempts: 2, Backoff: 100 * time.Millisecond, SessionTimeout: 6 * time.Second}
	p := newProcess(f.conn)
	var writes atomic.Int32
	hook := func(req kmsg.Request) {
		if isWrite(req) && writes.Add(1) == n {
			p.kill()
		}
	}
	if applied {
		p.after = hook
	} else {
		p.before = hook
	}
	first := f.workIn(p, cfg, h)
	time.Sleep(2 * time.Second)
	if err := first.stop(); !p.dead() {
		require.NoError(t, err)
	}
	f.work(cfg, h)
	time.Sleep(10 * time.Second)

	for _, args := range []string{"fine", "flaky", "delayed", "flaky first", "second"} {
		_, ok := succeeded.Load(args)
		assert.True(t, ok, args)
	}
	letters := f.dead()
	require.NotEmpty(t, letters)
	for _, letter := range letters {
		assert.Equal(t, `"doomed"`, string(letter.Args))
	}
	assert.Equal(t, counts{dead: int64(len(letters))}, f.counts())
	return p.dead()
}

func TestAJobThatKillsItsProcessIsBuriedWithoutItsNeighbours(t *testing.T) {
	for name, c := range map[string]struct {
		cfg  queue.WorkConfig
		runs []int
	}{
		"by crashes":  {queue.WorkConfig{}, []int{1, 1, 1, 2, 3}},
		"by attempts": {queue.WorkConfig{MaxAttempts: 1}, []int{1, 1, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, 2, func(t *testing.T, f *fixture) {
				f.addMany(5, numbered)
				f.add("killer")
				f.addMany(5, func(i int) queue.Item[string] { return numbered(5 + i) })
				var finished atomic.Int32
				for crashed := true; crashed; {
					p := newProcess(f.conn)
					f.workIn(p, c.cfg, func(ctx context.Context, j job) error {
						if j.Args == "killer" {
							time.Sleep(100 * time.Millisecond)
							p.kill()
							return nil
						}
						if time.Sleep(time.Second); !p.dead() {
							finished.Add(1)
						}
						return nil
					})
					select {
					case <-p.life.Done():
					case <-time.After(30 * time.Second):
						crashed = false
					}
					require.LessOrEqual(t, len(f.runsOf("killer")), len(c.runs))
				}
				assert.Equal(t, c.runs, f.attempts("killer"))
				assert.EqualValues(t, 10, finished.Load())
				assert.Equal(t, counts{dead: 1}, f.counts())
				assert.Contains(t, f.dead()[0].Error, "its process died")
			})
		})
	}
}

func TestOneCrashCostsNoAttemptAndNoConcurrency(t *testing.T) {
	simulated(t, 2, func(t *testing.T, f *fixture) {
		f.addMany(8, numbered)
		w := f.work(queue.WorkConfig{MaxAttempts: 1}, hang)
		f.awaitRuns(8)
		w.kill()
		f.awaitCounts(counts{waiting: 8})
		f.work(queue.WorkConfig{MaxAttempts: 1}, hang)
		f.awaitRuns(16) // a job counts as running just before its handler begins
		f.awaitCounts(counts{running: 8})
		assert.Equal(t, []int{1, 1}, f.attempts("3"))
	})
}

func isHeartbeat(req kmsg.Request) bool { return kmsg.Key(req.Key()) == kmsg.Heartbeat }

func TestAReplacedOwnerStartsNoJobAndItsLastWordIsIgnored(t *testing.T) {
	simulated(t, 1, func(t *testing.T, f *fixture) {
		f.add("slow") // keeps the jobs behind it from being deleted
		f.add("overtaken")
		f.addMany(5, numbered)
		// The zombie cannot tell that its session is over: its heartbeats hang, and it
		// believes in a longer session than the group was told.
		p := newProcess(f.conn)
		p.before = func(req kmsg.Request) {
			if join, ok := req.(*kmsg.JoinGroupRequest); ok {
				join.SessionTimeoutMillis = 6000
			}
		}
		wake := make(chan struct{})
		var byZombie atomic.Int32
		zombie := f.workIn(p, queue.WorkConfig{Workers: 2, SessionTimeout: time.Minute}, func(ctx context.Context, j job) error {
			if byZombie.Add(1); j.Args == "slow" {
				return hang(ctx, j)
			}
			<-wake
			return nil
		})
		f.awaitRuns(2)
		zombie.hold(isHeartbeat)
		onlySlowHangs := func(ctx context.Context, j job) error {
			if j.Args == "slow" {
				return hang(ctx, j)
			}
			return nil
		}
		heir := f.work(queue.WorkConfig{}, onlySlowHangs)
		f.awaitRuns(2 + 7)
		f.awaitCounts(counts{running: 1})
		require.Len(t, f.runsOf(), 2+7)

		before := f.stateEnds()
		close(wake)
		time.Sleep(time.Second)
		assert.Equal(t, before+1, f.stateEnds(), "the zombie writes once")
		assert.EqualValues(t, 2, byZombie.Load())
		zombie.kill()
		heir.kill()

		f.work(queue.WorkConfig{}, succeed)
		f.awaitCounts(counts{})
		assert.Equal(t, []string{"slow"}, f.ran()[2+7:])
	})
}

// stateEnds counts the records ever written to the state topic.
func (f *fixture) stateEnds() (sum int64) {
	ends, err := admin.New(f.conn).EndOffsets(f.t.Context(), f.topic("state"))
	require.NoError(f.t, err)
	for _, end := range ends {
		sum += end.Offset
	}
	return sum
}

func TestANewOwnerPassesJobsThatTheOldOneDeletesUnderIt(t *testing.T) {
	simulated(t, 1, func(t *testing.T, f *fixture) {
		f.addMany(5, numbered)
		w := f.work(queue.WorkConfig{Workers: 3}, hang)
		f.awaitRuns(3)
		w.kill()

		p := newProcess(f.conn)
		var loaded atomic.Bool
		p.after = func(req kmsg.Request) {
			if _, ok := req.(*kmsg.ProduceRequest); ok {
				loaded.Store(true)
			}
		}
		p.hold(func(req kmsg.Request) bool {
			fetch, ok := req.(*kmsg.FetchRequest)
			return ok && fetch.Topics[0].Topic == f.topic("jobs")
		})
		f.workIn(p, queue.WorkConfig{}, succeed)
		f.await("the state to be loaded", loaded.Load)
		_, err := admin.New(f.conn).DeleteRecords(t.Context(), f.topic("jobs"), 0, 2)
		require.NoError(t, err)
		p.thaw()
		f.awaitCounts(counts{})
		assert.ElementsMatch(t, []string{"2", "3", "4"}, f.ran()[3:])
	})
}

func TestARebalanceLetsHandlersFinishAndCostsTheRestNoAttempt(t *testing.T) {
	simulated(t, 2, func(t *testing.T, f *fixture) {
		for _, args := range []string{"short", "short", "long", "long"} { // one of each in each partition
			f.add(args)
		}
		cfg := queue.WorkConfig{MaxAttempts: 1}
		f.work(cfg, func(ctx context.Context, j job) error {
			takes := map[string]time.Duration{"short": 8 * time.Second, "long": 30 * time.Second}[j.Args]
			select {
			case <-time.After(takes):
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		f.awaitRuns(4)
		f.work(cfg, succeed)
		f.awaitCounts(counts{})
		assert.Equal(t, []int{1, 1}, f.attempts("short"))
		assert.Equal(t, []int{1, 1, 1}, f.attempts("long"), "only the one whose partition moved runs again")
	})
}

func TestTheStateOfAnEarlierJobsTopicHidesNoJob(t *testing.T) {
	simulated(t, 1, func(t *testing.T, f *fixture) {
		f.addMany(3, numbered)
		w := f.work(queue.WorkConfig{}, succeed)
		f.awaitCounts(counts{})
		require.NoError(t, admin.New(f.conn).DeleteTopic(t.Context(), f.topic("jobs")))
		require.ErrorIs(t, w.wait(), rillog.ErrUnknownTopicOrPartition)

		f.Queue = f.open(t.Context(), f.conn, 1)
		f.addMany(5, numbered)
		f.work(queue.WorkConfig{}, succeed)
		f.awaitCounts(counts{})
		assert.Len(t, f.runsOf(), 3+5)
	})
}

func TestOpenFinishesWhatACrashLeftHalfCreated(t *testing.T) {
	simulated(t, 1, func(t *testing.T, f *fixture) {
		f.name = "half"
		p := newProcess(f.conn)
		p.after = func(req kmsg.Request) {
			if isWrite(req) {
				p.kill()
			}
		}
		_, err := queue.Open[string](t.Context(), p, f.name, queue.Config{Partitions: 3})
		require.Error(t, err)
		f.Queue = f.open(t.Context(), f.conn, 1)
		f.addMany(6, numbered)
		f.work(queue.WorkConfig{}, succeed)
		f.awaitCounts(counts{})
		assert.Len(t, f.runsOf(), 6)
	})
}

func TestAStopThatCannotRecordItsOutcomesSaysSo(t *testing.T) {
	simulated(t, 1, func(t *testing.T, f *fixture) {
		f.add("job")
		finish := make(chan struct{})
		w := f.work(queue.WorkConfig{}, func(context.Context, job) error {
			<-finish
			return nil
		})
		f.awaitRuns(1)
		w.hold(isWrite)
		close(finish)
		err := w.stop()
		require.ErrorIs(t, err, rillog.ErrTimeout)
		assert.ErrorContains(t, err, "will run again")
	})
}
