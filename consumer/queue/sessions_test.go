package queue_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/consumer/queue"
)

func TestARepeatedEnqueueAndALostLeaseMakeNoSecondJob(t *testing.T) {
	onCluster(t, 3, func(t *testing.T, f clustered) {
		f.work(queue.WorkConfig{}, succeed)
		f.wait(f.add("before"))
		leader := f.leader()
		f.LoseReplies(brokertest.Clients, leader)
		time.AfterFunc(time.Second, func() {
			f.PowerOff(leader)
			f.Heal()
		})
		items := make([]queue.Item[string], 300) // several chunks
		for i := range items {
			items[i] = item(fmt.Sprintf("%1000d", i), queue.Unique(fmt.Sprint(i), time.Hour))
		}
		ids, err := f.EnqueueMany(t.Context(), items)
		require.NoError(t, err, "a repeat is no duplicate of itself")
		f.awaitCounts(counts{})
		var ran []string
		for _, r := range f.runsOf()[1:] {
			ran = append(ran, r.ID)
		}
		assert.ElementsMatch(t, ids, ran)
	})
}

func TestARepeatThatFindsNothingDoesNotDenyWhatItsFirstAttemptDid(t *testing.T) {
	onCluster(t, 3, func(t *testing.T, f clustered) {
		require.NoError(t, f.Schedule(t.Context(), "rare", "@every 8760h", "job"))
		leader := f.leader()
		f.LoseReplies(brokertest.Clients, leader)
		time.AfterFunc(time.Second, func() {
			f.PowerOff(leader)
			f.Heal()
		})
		err := f.Unschedule(t.Context(), "rare")
		require.ErrorIs(t, err, queue.ErrNotFound)
		require.ErrorIs(t, err, rillog.ErrOutcomeUnknown)
	})
}

func TestTheOutcomeOfAWorkerWhoseSessionHasEndedIsIgnored(t *testing.T) {
	simulated(t, 1, func(t *testing.T, f *fixture) {
		id := f.add("job")
		finishing := func(result string, d time.Duration) handler {
			return func(ctx context.Context, j job) error {
				if j.Args != "job" {
					return nil
				}
				time.Sleep(d)
				return errors.Join(queue.FollowUp(ctx, f.name, "by "+result), queue.SetResult(ctx, result))
			}
		}
		paused := f.work(queue.WorkConfig{}, finishing("paused", 12*time.Second))
		f.awaitRuns(1)
		paused.freeze()
		f.work(queue.WorkConfig{}, finishing("heir", 20*time.Second))
		time.Sleep(15 * time.Second)
		paused.thaw()
		assert.JSONEq(t, `"heir"`, string(f.wait(id).Result))
		f.awaitCounts(counts{})
		assert.Equal(t, []string{"job", "job", "by heir"}, f.ran())
		assert.Equal(t, 2, f.stats().Processes, "it has joined again")
	})
}

func TestHandlersOutlastAnOutageOfLessThanThreeSessionTimeouts(t *testing.T) {
	for outage, runs := range map[time.Duration]int{20 * time.Second: 1, 35 * time.Second: 2} {
		onCluster(t, 1, func(t *testing.T, f clustered) {
			id := f.add("job")
			f.work(queue.WorkConfig{MaxAttempts: 1}, takes(45*time.Second))
			f.awaitRuns(1)
			f.PowerOff(1)
			time.Sleep(outage)
			f.Restart(1)
			assert.Equal(t, queue.Done, f.wait(id).State)
			assert.Len(t, f.runsOf(), runs)
		})
	}
}

func TestASessionEndsWithTheBrokerInItsProcess(t *testing.T) {
	for _, brokers := range []int{1, 3} {
		onCluster(t, brokers, func(t *testing.T, f clustered) {
			host := f.IDs()[0]
			if brokers > 1 {
				host = f.Others(f.leader())[0]
			}
			f.add("job")
			q, err := queue.Open[string](t.Context(), f.Broker(host), f.name, queue.Config{})
			require.NoError(t, err)
			done := make(chan error)
			go func() { done <- q.Work(t.Context(), queue.WorkConfig{SessionTimeout: time.Hour}, hang) }()
			f.awaitCounts(counts{running: 1})
			f.Kill(host)
			require.ErrorIs(t, <-done, rillog.ErrClosed)
			require.NoError(t, q.Close(t.Context()))
			if brokers == 1 {
				f.Restart(host)
			}
			f.awaitCounts(counts{waiting: 1})
		})
	}
}

func TestAnIdleWorkerGetsAJobAfterOneSync(t *testing.T) {
	const syncTime = 10 * time.Millisecond
	onCluster(t, 1, func(t *testing.T, f clustered) {
		f.conn = f.Broker(1)
		f.Queue = f.open(t.Context(), f.conn, 1)
		f.work(queue.WorkConfig{}, succeed)
		f.wait(f.add("first"))
		f.InterceptDisk(1, func(op, _ string) error {
			if op == "sync" {
				time.Sleep(syncTime)
			}
			return nil
		})
		time.Sleep(10 * time.Second)
		began := time.Now()
		f.wait(f.add("second"))
		assert.Equal(t, 1, int(f.runsOf("second")[0].at.Sub(began)/syncTime))
	})
}

func TestARemoteQueueUsesAtMostFourConnections(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	b, err := broker.Open(ctx, broker.Config{Dir: t.TempDir(), Listener: listener})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close(ctx)) })
	var open atomic.Int32
	conn, err := remote.Dial(ctx, remote.Config{Brokers: []string{b.Addr()}, Dial: func(ctx context.Context, addr string) (net.Conn, error) {
		c, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		open.Add(1)
		return countedConn{c, sync.OnceFunc(func() { open.Add(-1) })}, err
	}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close(ctx)) })

	f := newFixture(t, conn, 4)
	var using sync.WaitGroup
	defer using.Wait()
	using.Go(func() { assert.NoError(t, f.Work(ctx, queue.WorkConfig{}, succeed)) })
	for range 20 {
		id := f.add("later", queue.After(time.Hour))
		using.Go(func() {
			_, err := f.Wait(ctx, id)
			assert.ErrorIs(t, err, rillog.ErrClosed)
		})
	}
	f.wait(f.add("soon", queue.After(50*time.Millisecond)))
	assert.LessOrEqual(t, open.Load(), int32(4))
	for range 20 {
		f.stats()
	}
	assert.LessOrEqual(t, open.Load(), int32(4))
	require.NoError(t, f.Close(ctx))
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func TestAnIdleWorkerInTheLeadersProcessKeepsItsSessionWithFewPolls(t *testing.T) {
	onCluster(t, 1, func(t *testing.T, f clustered) {
		f.Queue = f.open(t.Context(), f.Broker(1), 1)
		polls := func() (n int64) {
			for _, r := range f.Broker(1).Stats().Requests {
				if r.Name == "Queue" {
					n = r.Latency.Count
				}
			}
			return n
		}
		go func() {
			assert.NoError(t, f.Work(t.Context(), queue.WorkConfig{SessionTimeout: time.Second}, takes(10*time.Second)))
		}()
		time.Sleep(time.Second)
		before := polls()
		time.Sleep(5 * time.Minute)
		assert.InDelta(t, 10, polls()-before, 1)
		info := f.wait(f.add("job"))
		assert.WithinDuration(t, info.EnqueuedAt.Add(10*time.Second), info.FinishedAt, 10*time.Millisecond)
	})
}

func TestAStopSaysSoIfItsSessionEndedBeforeItsOutcomesWereRecorded(t *testing.T) {
	simulated(t, 1, func(t *testing.T, f *fixture) {
		f.add("job")
		w := f.work(queue.WorkConfig{SessionTimeout: 3 * time.Second}, takes(2*time.Second))
		f.awaitRuns(1)
		w.hold(isWrite)
		w.cancel()
		time.Sleep(8 * time.Second)
		w.thaw()
		require.ErrorContains(t, w.wait(), "will run again")
	})
}
