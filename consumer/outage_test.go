package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
)

func TestCallsOutlastAnOutageUntilTheirDeadline(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic, conn := w.topic(1), newTap(w.conn)
		w.send(topic, 0, "a")
		c := w.consumerOn(conn, consumer.Config{Partitions: []partition{{Topic: topic}}, Group: "g", Commit: consumer.CommitManual})
		outage := func() {
			conn.cut.Store(true)
			time.AfterFunc(3*time.Minute, func() { conn.cut.Store(false) })
		}
		outage()
		assert.Equal(t, []string{"a"}, w.catchUp(c))
		outage()
		require.ErrorIs(t, c.Commit(context.WithoutCancel(w.ctx)), rillog.ErrTimeout, "without a deadline")
		require.NoError(t, c.Commit(w.ctx))
		assert.EqualValues(t, 1, w.committed("g", topic))
	})
}

// The group keeps a static member that misses a rebalance, but not its partitions.
func TestAStaticMemberThatMissedAGenerationHasLostItsPartitions(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic, conn := w.topic(2), newTap(w.conn)
		w.send(topic, 0, "a")
		w.send(topic, 1, "b")
		var armed, joining atomic.Bool
		conn.before = func(req kmsg.Request) error {
			switch key := kmsg.Key(req.Key()); {
			case key == kmsg.JoinGroup && armed.Load():
				joining.Store(true)
				return rillog.ErrNetwork
			case key == kmsg.Heartbeat && joining.Load():
				return rillog.ErrNetwork
			}
			return nil
		}
		cfg := consumer.Config{
			Topics: []string{topic}, Group: "g", Commit: consumer.CommitManual, Assignors: []consumer.Assignor{consumer.CooperativeSticky},
			SessionTimeout: 10 * time.Minute, MaxPollInterval: 20 * time.Second, HeartbeatInterval: time.Second,
		}
		other := w.consumer(cfg)
		var revoked, lost atomic.Int64
		count := func(n *atomic.Int64) consumer.Callback {
			return func(_ context.Context, partitions []partition) error { n.Add(int64(len(partitions))); return nil }
		}
		cfg.InstanceID, cfg.OnRevoke, cfg.OnLost = "absent", count(&revoked), count(&lost)
		absent := w.follow(w.consumerOn(conn, cfg))
		w.eventually("both records", func() bool { return len(absent.seen()) == 2 })

		armed.Store(true)
		successor := w.follow(other)
		time.Sleep(cfg.MaxPollInterval + 5*time.Second)
		require.Len(t, successor.seen(), 1)
		armed.Store(false)
		time.Sleep(10 * time.Second)
		assert.Zero(t, revoked.Load(), "it could have committed over its successor")
		assert.EqualValues(t, 2, lost.Load())
		w.shares([]int{1, 1}, absent, successor)
	})
}

func TestAPartitionIsHandedOnThoughItsStaticOwnerRestartsBetweenTheRounds(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic, conn := w.topic(2), newTap(w.conn)
		cfg := consumer.Config{Topics: []string{topic}, Group: "g", Commit: consumer.CommitManual, Assignors: []consumer.Assignor{consumer.CooperativeSticky}}
		newcomer := w.consumer(cfg)
		cfg.InstanceID = "owner"
		restarted := w.consumer(cfg)
		cfg.OnRevoke = func(context.Context, []partition) error { conn.cut.Store(true); return nil }
		crashing := w.consumerOn(conn, cfg)
		w.shares([]int{2}, w.follow(crashing))

		owed := w.follow(newcomer)
		w.eventually("the first round", conn.cut.Load)
		began := time.Now()
		w.shares([]int{1, 1}, owed, w.follow(restarted))
		assert.Less(t, time.Since(began), 20*time.Second)
	})
}
